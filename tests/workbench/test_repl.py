import io
import os
import signal
import sys
from pathlib import Path

import pytest
from pygments.token import Error, Keyword, Name
from workbench_tables import SHORT, TABLES, same_draws, table, write_csv

import ddplang
from ddplang.highlight import DdpLexer
from ddplang.shell.repl import session
from ddplang.shell.templates import starter

RUN = ":run " + " ".join(f"{name}={value}" for name, value in SHORT.items())


@pytest.fixture
def repl(ddp, monkeypatch):
    def run(script, *words):
        monkeypatch.setattr(sys, "stdin", io.StringIO(script))
        return ddp("repl", *words)

    return run


def test_a_piped_script_goes_from_statements_to_a_saved_fit(repl, fit_of):
    write_csv("my data.csv", table("ordered-groups"))
    commands = [
        *(':data "my data.csv"', ":column y=Weight group=Arm", ":check", ":explain", ":simulate seed=1", RUN),
        *(":summary", ":test within=0.2", ":loo", ":plot cdf", ":plot tests a.png", ":save fit.nc", ":save model.ddp"),
    ]
    done = repl(starter("ordered-groups", {}) + "\n".join(commands))
    assert (done.status, "error" in done.err) == (0, False)
    for expected in ("90 rows", "the data suit it", "split-merge", "at most 0.2", "elpd_loo", "Distribution function"):
        assert expected in done.out
    assert same_draws(ddplang.load("fit.nc"), fit_of("ordered-groups"))
    assert Path("model.ddp").read_text().split() == starter("ordered-groups", {}).split()
    assert "of 65 draws" in repl(":extend draws=5", "fit.nc").out


@pytest.mark.parametrize("template", TABLES)
def test_a_loaded_model_is_shown_as_it_was_written(repl, template):
    Path("model.ddp").write_text(starter(template, {}))
    assert starter(template, {}) in repl(":show", "model.ddp").out


@pytest.mark.parametrize(
    ("script", "model"),
    [
        ("m ~ Normal(0, 1)\ns = 2\nm ~ Normal(5, 1)", "m ~ Normal(5, 1)\ns = 2"),
        ("data a, b: real\ndata a: count", "data b: real\ndata a: count"),
        ("a = 1; b = 2  # two\na = 3\n:undo", "a = 1\nb = 2  # two"),
        ("a = 1\n:reset\n:undo\nb = a +\n  2\n:drop a", "b = a +\n  2"),
        ("kernel y ~ Normal(0, 1)\n  rounded to 1", "kernel y ~ Normal(0, 1)\n  rounded to 1"),
        ("kernel y ~ Normal(0, 1)\nkernel y ~ Normal(0, 2)", "kernel y ~ Normal(0, 2)"),
    ],
)
def test_statements_replace_those_of_the_same_name(repl, script, model):
    assert repl(script + "\n:save model.ddp").status == 0
    assert Path("model.ddp").read_text() == model + "\n"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("m ~ Normal(0, -1)", "error[support]"),
        ("m ~ Nromal(0, 1)", "did you mean `Normal`"),
        ("m <- 3", "define with `=`"),
        ("mixture G {\n  locations { mu ~ ~ }\n  masses dirichlet(1)\n}", "error[syntax]"),
        ("mixture G { locations { mu ~ Normal(0, 1) }; masses { V = 0.5 ^ h } }", "mass-not-exhausted"),
        ("m = (1 +", "not closed"),
        ("help", "start with a colon"),
        (":rnu", "did you mean `run`"),
        (":run", "no kernel"),
        (":plot", "no fit yet"),
        (":data missing.csv", "missing.csv"),
        (':data "open', "quote"),
        (":load missing.ddp", "cannot read"),
        (":drop n", "has no `n`"),
        (":save kept.ddp", "exists"),
    ],
)
def test_a_mistake_is_explained_and_loses_nothing(repl, mistake, message):
    Path("kept.ddp").write_text("mine")
    done = repl(f"m ~ Normal(0, 1)\n{mistake}\n:save model.ddp")
    assert done.status == 1
    assert message in done.err
    assert (Path("model.ddp").read_text(), Path("kept.ddp").read_text()) == ("m ~ Normal(0, 1)\n", "mine")


def test_a_name_may_be_used_before_it_is_defined(repl):
    done = repl("data y: real\nkernel y ~ Normal(m, 1)\nm ~ Normal(0, 1)\n:check")
    assert done.status == 0
    assert "not defined yet: m" in done.out


def test_even_a_fault_of_ours_does_not_end_it(repl, monkeypatch):
    monkeypatch.setitem(session.COMMANDS, "check", lambda *_: 1 / 0)
    done = repl("a = 1\n:check\n:show")
    assert "ZeroDivisionError" in done.err
    assert "a = 1" in done.out


def test_imports_follow_a_model_to_another_folder(repl):
    for folder in ("from", "to"):
        Path(folder).mkdir()
    Path("from/blocks.ddp").write_text("def atoms() { mu ~ Normal(0, 1) }")
    Path("from/model.ddp").write_text(
        'import "blocks.ddp"\ndata y: real\n'
        "mixture G { locations atoms(); masses dirichlet(1) }\nkernel y ~ Normal(mu, 1)"
    )
    assert repl(":check\n:save to/model.ddp", "from/model.ddp").status == 0
    assert ddplang.check(Path("to/model.ddp")) == []


def test_the_lexer_knows_keywords_from_columns_of_the_same_name():
    tokens = list(DdpLexer().get_tokens("data order, σ: real\norder up on g { a <= b }\nm ~ Normal(0, 1)"))
    assert [kind for kind, text in tokens if text in ("order", "real", "Normal")] == [
        Name,
        Keyword.Type,
        Keyword,
        Name.Class,
    ]
    assert Error not in dict(tokens)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_in_a_terminal(tmp_path):
    import pexpect

    write_csv(tmp_path / "data.csv", {"y": table("density")["Mass (g)"], "weight_at_birth": range(90)})
    own = {"TERM": "xterm-256color", "PROMPT_TOOLKIT_NO_CPR": "1", "XDG_STATE_HOME": str(tmp_path), "PYTHONUTF8": "1"}
    options = {"cwd": tmp_path, "env": os.environ | own, "encoding": "utf-8", "timeout": 300, "dimensions": (40, 100)}
    # Tests that run as a background job would hand down a Ctrl-C that is ignored.
    child = pexpect.spawn(
        sys.executable, ["-m", "ddplang"], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options
    )

    def type_in(keys, *expected):
        child.send(keys)
        for pattern in expected:
            child.expect(pattern)

    prompt = r"\x1b\[\?2004h"  # each new prompt turns bracketed paste on
    type_in("", prompt)
    type_in(":data data.csv\r", "90 rows", prompt)
    type_in("data y: real", r"\x1b\[0;34;1mdata")
    type_in("\r", prompt)
    type_in("x = weight_a\t", "t_birth")
    type_in("\x03", prompt)
    type_in("mixt\t", "ure")
    type_in(
        " G {\rlocations normal_inverse_gamma(mean(y), 0.1, 2, var(y) / 8)\rmasses dirichlet(M)\r}\r", "yet: M", prompt
    )
    type_in("const M = 1\r", prompt)
    type_in("kernel y ~ Normal(mu, var = mu)\r", r"error\[support\]", prompt)
    type_in("\x1b[A", "kernel")
    type_in("\x7f\x7f\x7fs2)\r", prompt)
    type_in(":run warmup=1000000000\r", "warming up")
    type_in("\x03", "nothing was lost", prompt)
    type_in(RUN + "\r", "[\u2801-\u28ff]", "G.clusters", prompt)
    type_in(":save model.ddp\r", "wrote", prompt)
    type_in("\x04", pexpect.EOF)
    child.close()
    assert child.exitstatus == 0
    assert (tmp_path / "model.ddp").read_text() == (
        "data y: real\nmixture G {\n  locations normal_inverse_gamma(mean(y), 0.1, 2, var(y) / 8)\n"
        "  masses dirichlet(M)\n}\nconst M = 1\nkernel y ~ Normal(mu, var = s2)\n"
    )
