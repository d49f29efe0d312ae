"""Lays a program out in one style. It changes only what lies between tokens, and keeps the writer's line breaks."""

from __future__ import annotations

from contextlib import suppress
from itertools import zip_longest

from lark import Token, UnexpectedInput

from ddplang.diagnostics import Source, Span, model_error
from ddplang.syntax.parser import parse, tokens

_INDENT = "  "
_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")


def formatted(source: Source) -> str:
    """Raises `ModelError` if the text does not parse. The model need not be valid."""
    parse(source)
    page, stop, at_start = _Page(), 0, True
    for token in tokens(source.text):
        if token.type == "_END":
            at_start = True
            continue
        page.write(token, source.text[stop : token.start_pos], at_start)
        stop, at_start = token.end_pos or 0, False
    page.keep_comments(source.text[stop:], "")
    text = "".join(line + "\n" for line in page.lines)
    _require_same_tokens(source, text)
    return text.replace("\n", "\r\n") if "\r\n" in source.text else text


class _Page:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._written: list[Token] = []
        self._open: list[tuple[str, str]] = []  # each unclosed bracket, and the indent of the line that opened it
        self._indent = ""

    def write(self, token: Token, gap: str, starts_statement: bool) -> None:
        """`gap` is what stood before the token: spaces, line breaks, semicolons and comments."""
        bracket, outer = self._open[-1] if self._open else ("", "")
        inner = outer + _INDENT * bool(bracket)
        if "\n" in gap or not self._written:
            continues = not (starts_statement or bracket in ("(", "[") or token in ("{", "}") or self._follows("{"))
            inner += _INDENT * continues
            self.keep_comments(gap, inner, is_before_code=token not in _CLOSERS)
            self._indent = outer if token in _CLOSERS else inner
            self.lines.append(self._indent + token)
        elif ";" in gap and token != "}" and not self._follows("{"):
            self.lines[-1] += "; " + token
        else:
            self.lines[-1] += " " * (not self._is_tight(token, bracket)) + token
        if token in _OPENERS:
            self._open.append((token, self._indent))
        elif token in _CLOSERS:
            self._open.pop()
        self._written.append(token)

    def keep_comments(self, gap: str, indent: str, is_before_code: bool = False) -> None:
        """One blank line stays for any run of them, except at the start or end of a block."""
        comments = [(line[line.index("#") :].rstrip() if "#" in line else "") for line in gap.split("\n")]
        if self._written and (trailing := comments.pop(0)):
            self.lines[-1] += "  " + trailing
        may_part, is_parted = bool(self._written) and not self._follows(*_OPENERS), False
        for position, comment in enumerate(comments, 1):
            if comment or (is_before_code and position == len(comments)):
                self.lines += [""] * (is_parted and may_part) + [indent + comment] * bool(comment)
            may_part, is_parted = may_part or bool(comment), not comment

    def _follows(self, *texts: str) -> bool:
        return bool(self._written) and self._written[-1] in texts

    def _is_tight(self, token: Token, bracket: str) -> bool:
        earlier, last = [None, *self._written[-2:]][-2:]
        if token in (",", ")", "]", ":", ".") or last in ("(", "[", ".") or (last, token) == ("{", "}"):
            return True
        if last == ":":  # an interaction, and not the type of a column
            return bracket in ("(", "[")
        if last in ("+", "-"):  # a sign
            return not _ends_value(earlier)
        lists_levels = earlier == ":" and token == "[" and not bracket
        return token in ("(", "[") and _ends_value(last) and not lists_levels


def _ends_value(token: Token | None) -> bool:
    return token is not None and (token.type in ("NAME", "NUMBER", "STRING") or token in (")", "]"))


def _meaning(text: str) -> list[Token]:
    """The tokens as far as they parse, without the ends of statements that part nothing."""
    found: list[Token] = []
    with suppress(UnexpectedInput):
        found += tokens(text)
    neighbours = zip(["{", *found], found, [*found[1:], "}"], strict=False)
    return [token for last, token, after in neighbours if token.type != "_END" or (last != "{" and after != "}")]


def _require_same_tokens(source: Source, text: str) -> None:
    """A keyword is also a legal name, so in odd programs a space or a semicolon decides what a word is."""
    for old, new in zip_longest(_meaning(source.text), _meaning(text)):
        if not (old and new and old.type == new.type and (old.type == "_END" or old == new)):
            span = old and Span(source, old.start_pos or 0, old.end_pos or 0)
            note = "the usual layout would make it read differently"
            raise model_error("syntax", "this cannot be formatted", span or None, note, "use no keyword as a name here")
