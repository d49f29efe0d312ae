"""The formatter, on every model in the project and on ragged copies of them."""

import random
import re
from dataclasses import fields, is_dataclass
from pathlib import Path

import pytest

from ddplang.diagnostics import ModelError, Source
from ddplang.shell.cli import main
from ddplang.syntax.formatting import formatted
from ddplang.syntax.parser import parse, tokens

ROOT = Path(__file__).parents[2]
MODELS = [path.read_text("utf-8") for folder in ("examples", "stdlib") for path in (ROOT / folder).rglob("*.ddp")]
MODELS += [
    block
    for page in (ROOT / "docs").glob("*.md")
    for block in re.findall(r"^```ddp.*?\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    if re.search(r"^kernel ", block, re.M)
]


def tidy(text):
    return formatted(Source("m.ddp", text))


def meaning(text):
    def bare(node):
        if is_dataclass(node):
            return type(node), [bare(getattr(node, each.name)) for each in fields(node) if each.name != "span"]
        return list(map(bare, node)) if isinstance(node, tuple) else node

    return bare(parse(Source("m.ddp", text)))


def ragged(text, rng):
    """With random spaces around its tokens, and comments and blank lines where a statement ends."""
    pieces, stop = [], 0
    for token in tokens(text):
        extra = rng.choice(["", "\n", " # a; b\n", "\n\n\t# c #\n\n", ";"]) if token.type == "_END" else ""
        pieces += [text[stop : token.start_pos], rng.choice(["", " ", "\t "]), token, extra]
        stop = token.end_pos
    return "".join(pieces) + text[stop:]


def comments(text):
    return [found.rstrip() for found in re.findall(r'"[^"\n]*"|#.*', text)]


def test_it_keeps_meaning_and_comments_and_is_idempotent():
    rng = random.Random(1)
    assert len(MODELS) > 30
    for model in MODELS:
        once = tidy(messy := ragged(model, rng))
        assert (meaning(once), comments(once), tidy(once)) == (meaning(model), comments(messy), once), messy


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", ""),
        ("\n\n  # alone  ", "# alone\n"),
        ("a=-b^-2*( c-1 )+f( x,y=-1 ) [ 1 ]", "a = -b ^ -2 * (c - 1) + f(x, y = -1)[1]\n"),
        ('data a ,b :group["x#1",-1]missing -9', 'data a, b: group ["x#1", -1] missing -9\n'),
        ("kernel(a,b)~N(G . mu)censored right if not(d)", "kernel (a, b) ~ N(G.mu) censored right if not (d)\n"),
        ("e~Linear(a : b,log(x):c,coef=N(0,1))", "e ~ Linear(a:b, log(x):c, coef = N(0, 1))\n"),
        ("family L(a):(-1,1){cdf(y)=y}", "family L(a): (-1, 1) { cdf(y) = y }\n"),
        ('data m [ ]:ordinal["a"]from "a*","b"', 'data m[]: ordinal ["a"] from "a*", "b"\n'),
        ("a=1;b=2 ;\n\n\n\nc=3# why", "a = 1; b = 2\n\nc = 3  # why\n"),
        ("mixture G{\n\nmasses{V=1;}\n# last\n\n}", "mixture G {\n  masses { V = 1 }\n  # last\n}\n"),
        ("a = b +\nc\nd = if e\nthen f\n      else g", "a = b +\n  c\nd = if e\n  then f\n  else g\n"),
        ("a ~ N(f( # why\nb,\n\n\nc),\nd,\n  )", "a ~ N(f(  # why\n  b,\n\n  c),\n  d,\n)\n"),
        ("a=1\r\nb=2 # c\r\n", "a = 1\r\nb = 2  # c\r\n"),
    ],
)
def test_the_style(before, after):
    assert tidy(before) == after


def test_it_refuses_rather_than_change_what_a_word_is():
    with pytest.raises(ModelError, match="cannot be formatted"):
        tidy("a = 1;\nthen(\nx) = 2")


def test_the_command(tmp_path, capsys):
    files = {"a.ddp": b"a = (", "b.ddp": b"b=1\r\n", "c.ddp": b"c = 1\r\n"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert main(["fmt", "--check", str(tmp_path / "c.ddp")]) == 0
    assert main(["fmt", "--check", str(tmp_path / "b.ddp")]) == 1
    assert "b.ddp is not formatted" in capsys.readouterr().out
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files
    assert main(["fmt", str(tmp_path)]) == 1
    assert "is not closed" in capsys.readouterr().err
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files | {"b.ddp": b"b = 1\r\n"}
