"""Parses source text with lark, and turns its failures into diagnostics."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, cast

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken
from lark.lark import PostLex

from ddplang.diagnostics import ModelError, Source, Span, model_error
from ddplang.resources import resource_folder
from ddplang.syntax import tree

MAX_CHARACTERS = 200_000
MAX_NESTING = 150
_LONG_SUM = 50

_SPOKEN = {
    "_END": "the end of the line",
    "$END": "the end of the file",
    "NAME": "a name",
    "NUMBER": "a number",
    "STRING": "a string",
    "SIDE": "`right` or `left`",
}
_OPERATORS = {"PLUS", "MINUS", "TIMES", "DIVIDE", "CARET", "COMPARISON", "_AND", "_OR", "LSQB", "DOT"}
_HABITS = {
    "<-": "define with `=`: `mu = a + b * x`",
    "**": "write a power with `^`",
    "&": "write `and`",
    "|": "write `or`",
    "!": "write `not`, or `!=` to compare",
    "//": "a comment starts with `#`",
    "'": 'strings take straight double quotes: "placebo"',
    "“": 'strings take straight double quotes: "placebo"',
    "−": "write a plain minus, `-`",
    "≤": "write `<=`",
    "≥": "write `>=`",
    "%": "there is no such operator; write a percentage as a fraction, and a matrix product entry by entry",
}


def read_source(path: Path, span: Span | None = None) -> Source:
    try:
        if path.exists() and not path.is_file():  # a pipe or a device may never end
            raise OSError(0, "it is not a regular file")
        with path.open(encoding="utf-8-sig") as file:
            return Source(str(path), file.read(MAX_CHARACTERS + 1))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "it is not UTF-8 text"
        note = "a model, and each file that it imports, is read as text"
        raise model_error(
            "file", f"cannot read {path}: {reason}", span, note, "give the path of a .ddp file saved as UTF-8"
        ) from None


def parse(source: Source) -> tuple[tree.Node, ...]:
    if len(source.text) > MAX_CHARACTERS:
        message = f"{source.name} is longer than {MAX_CHARACTERS:,} characters"
        note = "models are far shorter than that"
        raise model_error("limit", message, None, note, "check that this is the model and not the data")
    try:
        return _build(_parser().parse(source.text), source, 0)
    except UnexpectedInput as error:
        raise _syntax_error(error, source) from None


class _JoinBracketedLines(PostLex):
    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        depth = 0
        for token in stream:
            depth += (token.type in ("LPAR", "LSQB")) - (token.type in ("RPAR", "RSQB"))
            if not (depth and token.type == "_END" and token[0] == "\n"):
                yield token


@cache
def _parser() -> Lark:
    grammar = (resource_folder("grammar") / "ddp.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", postlex=_JoinBracketedLines(), propagate_positions=True)


def tokens(text: str) -> Iterator[Token]:
    """As the parser sees them, without spaces and comments. `_END` ends a statement."""
    return _parser().parse_interactive(text).iter_parse()


def _part(keyword: str) -> Callable[..., tree.Part]:
    return lambda span, content: tree.Part(span, keyword, content)


def _clause(keyword: str) -> Callable[..., tree.Clause]:
    return lambda span, *items: tree.Clause(span, keyword, items)


def _declaration(random: bool) -> Callable[..., tree.Declaration]:
    def build(span: Span, name: tree.Name, brackets: Any, value: tree.Node) -> tree.Declaration:
        inputs, entries = ((), brackets) if isinstance(brackets, tree.Name) else (brackets or (), None)
        return tree.Declaration(span, name, inputs, value, random, entries)

    return build


def _allocations(span: Span, inputs: tuple[tree.Name, ...], law: tree.Node) -> tree.Part:
    return tree.Part(
        span, "allocations", tree.Declaration(span, tree.Name(span, "allocations"), inputs, law, True, None)
    )


def _head(span: Span, labels: tree.Name | None, *parts: tree.Node) -> tree.Part:
    components = tuple(part for part in parts if isinstance(part, tree.HeadComponent))
    masses = tuple(part for part in parts if part not in components)
    return tree.Part(span, "head", tree.Head(span, labels, components, masses))


def _rest(node: Callable[..., tree.Node], leading: int) -> Callable[..., tree.Node]:
    """Builds a node whose last field gathers the remaining children."""
    return lambda span, *children: node(span, *children[:leading], children[leading:])


_BUILDERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("start", "inputs", "names", "columns", "body", "parts", "one_or_more"), lambda _, *items: items),
    **{keyword: _part(keyword) for keyword in ("locations", "masses", "components", "tail")},
    "drawn_masses": lambda span, law: tree.Part(span, "masses", tree.Clause(span, "~", (law,))),
    "masses_by": tree.MassesBy,
    **{keyword: _clause(keyword) for keyword in ("levels", "header", "missing")},
    "data": _rest(tree.Data, 2),
    "frequency": tree.Frequency,
    "const": tree.Const,
    "draw": _declaration(random=True),
    "define": _declaration(random=False),
    "entries": lambda _, name: name,
    "set_name": lambda _, name: tree.SetName(name.span, name.text),
    "block_def": lambda span, name, parameters, body: tree.Def(span, name, parameters or (), body),
    "import_file": tree.Import,
    "family": lambda span, name, parameters, *rest: tree.Family(span, name, parameters or (), *rest),
    "bounds": _rest(tree.Vector, 0),
    "mixture": tree.Mixture,
    "null": lambda span, _: tree.Part(span, "null", None),
    "allocations": _allocations,
    "head": _head,
    "head_component": tree.HeadComponent,
    "head_masses": lambda _, value: value,
    "order": _rest(tree.Order, 2),
    "chain": lambda span, *items: tree.Chain(span, items[::2], items[1::2]),
    "cell": _rest(tree.Cell, 0),
    "signed": lambda span, sign, digits: tree.String(span, (sign or "") + digits),
    "test": tree.Test,
    "kernel": tree.Kernel,
    "entered": lambda _, entry: entry,
    "latent": tree.Latent,
    "censored": _rest(tree.Observed, 1),
    "between": lambda span, *bounds: tree.Observed(span, "between", bounds),
    "rounded": lambda span, width: tree.Observed(span, "rounded", (width,)),
    "conditional": tree.Conditional,
    "either": lambda span, *operands: tree.Operation(span, "or", operands),
    "both": lambda span, *operands: tree.Operation(span, "and", operands),
    "unary": _rest(tree.Operation, 1),
    "binary": lambda span, left, operator, right: tree.Operation(span, operator, (left, right)),
    "call": _rest(tree.Call, 1),
    "index": _rest(tree.Index, 1),
    "number": lambda span, digits: tree.Number(span, float(digits)),
    "parenthesised": lambda span, inner: replace(inner, span=span),
    "vector": _rest(tree.Vector, 0),
    "keyword": tree.Keyword,
    "interaction": _rest(tree.Interaction, 0),
    "member": tree.Member,
    "name": tree.Name,
    "string": lambda span, quoted: tree.String(span, quoted[1:-1]),
}


def _build(parsed: Tree | Token | None, source: Source, depth: int) -> Any:
    if not isinstance(parsed, Tree):
        return parsed and str(parsed)
    span = Span(source, getattr(parsed.meta, "start_pos", 0), getattr(parsed.meta, "end_pos", 0))
    if depth > MAX_NESTING:
        message = f"this expression is more than {MAX_NESTING} operations deep"
        note = "each operator and each pair of brackets adds a level"
        raise model_error("limit", message, span, note, "split it into definitions")
    first, later = parsed, []
    while first.data == "binary" and first.children[1] in ("+", "-"):
        first, *signed = cast(list[Any], first.children)
        later.append(signed)
    if len(later) < _LONG_SUM:
        return _BUILDERS[parsed.data](span, *[_build(child, source, depth + 1) for child in parsed.children])
    terms = [
        (sign, _build(term, source, depth + len(later).bit_length())) for sign, term in [("+", first), *later[::-1]]
    ]
    return _balanced([term if sign == "+" else tree.Operation(term.span, "-", (term,)) for sign, term in terms])


def _balanced(terms: list[tree.Node]) -> tree.Node:
    """Their sum, by halves, so that a regression on hundreds of columns is not hundreds of operations deep."""
    if len(terms) == 1:
        return terms[0]
    halves = _balanced(terms[: len(terms) // 2]), _balanced(terms[len(terms) // 2 :])
    return tree.Operation(replace(terms[0].span, stop=terms[-1].span.stop), "+", halves)


def _spoken(terminal: str) -> str:
    if terminal in _SPOKEN:
        return _SPOKEN[terminal]
    return "`" + _parser().get_terminal(terminal).pattern.value.split("\\b")[0] + "`"


def _unclosed_brackets(source: Source, stop: int) -> list[Token]:
    opened: list[Token] = []
    for token in tokens(source.text[:stop]):
        if token.type in ("LPAR", "LSQB", "LBRACE"):
            opened.append(token)
        elif token.type in ("RPAR", "RSQB", "RBRACE"):
            opened.pop()
    return opened


def _syntax_error(error: UnexpectedInput, source: Source) -> ModelError:
    token = error.token if isinstance(error, UnexpectedToken) else None
    at_end = token is not None and token.type == "$END"
    start = len(source.text.rstrip()) if at_end else error.pos_in_stream or 0
    text = "" if at_end else (token or source.text[start])
    span = Span(source, start, start + len(text))

    if opened := _unclosed_brackets(source, start):
        bracket = Span(source, opened[-1].start_pos or 0, opened[-1].end_pos or 0)
        if at_end or (bracket.text != "{" and (text == "}" or bracket.line < span.line)):
            closer = {"(": ")", "[": "]", "{": "}"}[bracket.text]
            note = f"it is still open where reading stopped, on line {span.line}"
            mend = f"close it with `{closer}`" + ("" if at_end else ", or add a missing comma")
            return model_error("syntax", f"this `{bracket.text}` is not closed", bracket, note, mend)

    accepted = set(cast(UnexpectedToken, error).interactive_parser.accepts())
    options = sorted({_spoken(terminal) for terminal in accepted - _OPERATORS - {"$END"}})
    if "NUMBER" in accepted and "NAME" in accepted:
        options = ["a value"]
    elif "_KERNEL" in accepted:
        options = ["a statement"]
    elif "TIMES" in accepted:
        options = ["an operator", *(option for option in options if option != "`(`")]
    found = "end of file" if at_end else "end of line" if text[0] == "\n" else f"`{text.strip()[:40]}`"
    mend = "write " + " or ".join(options) + " here"
    if text in ("if", "not", "kernel") and "NAME" in accepted:
        mend = f'`{text}` is reserved: choose another name, and read such a column with `from "{text}"`'
    elif text in ("<", "<=", ">", ">=", "==", "!=") and "_AND" in accepted:
        mend = "comparisons do not chain: write `a < b and b < c`"
    elif text in ("+", "-", "*", "/") and source.text[:start].rstrip(" \t").endswith("\n"):
        mend = "to continue a line, end the one before it with the operator"
    elif text in ("censored", "rounded") and re.search(r"\bentered\s+at\b[^~]*$", source.text[:start]):
        mend = "`entered at` comes last, after any censoring and rounding"
    elif text == "=" and "_THEN" in accepted:
        mend = "compare with `==`"
    elif text == "." and "COLON" in accepted:
        mend = 'name the column without a dot, and give its header: `data mass: real from "body.mass"`'
    elif text == '"':
        mend = "close the string on the same line"
    elif re.match(r"[0-9][0-9.]*+[^\W\d]", source.text[start : start + 40]) and token is None:
        mend = 'write a product with `*`, as in `2 * x`, and put a level such as "10mg" in quotes'
    for habit, advice in _HABITS.items():
        if habit in source.text[max(0, start - len(habit) + 1) : start + len(habit)]:
            mend = advice
    return model_error("syntax", f"unexpected {found}", span, "the grammar does not allow it here", mend)
