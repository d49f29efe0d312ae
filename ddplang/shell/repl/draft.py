"""A model under construction: statements that are checked as they arrive, and replace those of the same name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ddplang.api.model import examine
from ddplang.diagnostics import Diagnostic, ModelError, Source, UsageError, suggestion
from ddplang.syntax import tree
from ddplang.syntax.parser import parse

NAME = "<model>"

_TRAILING = re.compile(r"[ \t;]*(#[^\n]*)?")
_WAITS_FOR = re.compile(r"unknown (?:name|def|mixture or head component) `(.+)`")
# A model is checked only once it has a kernel, so a draft without one borrows this.
_STAND_IN = "data _response: real\nkernel _response ~ Normal(0, 1)\n"


@dataclass(frozen=True)
class Statement:
    """`text` has the comments before and beside it. `names` are such as `mu`, `kernel y` and `test mu`."""

    text: str
    names: tuple[str, ...]
    column_type: str = ""  # with any levels and codes

    def without(self, names: set[str]) -> Statement | None:
        """Only a list of columns can lose some names and keep the rest."""
        kept = tuple(name for name in self.names if name not in names)
        if kept == self.names:
            return self
        if not (kept and self.column_type):
            return None
        return Statement(f"data {', '.join(kept)}: {self.column_type}", kept, self.column_type)


def _names(node: tree.Node) -> tuple[str, ...]:
    match node:
        case tree.Data():
            return tuple(name.text for name in node.names)
        case tree.Kernel():
            return tuple(f"kernel {name.text}" for name in node.responses)
        case tree.Test():
            return (f"test {node.target.span.text}" + " by cdf" * bool(node.by),)
        case tree.Frequency():
            return ("frequency statement",)
        case tree.Def():
            return (f"def {node.name.text}",)
        case tree.Family():
            return (f"family {node.name.text}",)
        case tree.Import():
            return (f"import {node.path.text}",)
    assert isinstance(node, tree.Const | tree.Declaration | tree.Mixture | tree.Order | tree.Latent)
    return (node.name.text,)


def statements_in(source: Source) -> Iterator[Statement]:
    nodes, start = parse(source), 0
    for node in nodes:
        trailing = _TRAILING.match(source.text, node.span.stop)
        stop = len(source.text) if node is nodes[-1] or not trailing else trailing.end()
        text = source.text[start:stop].removeprefix("\n").lstrip(" \t").rstrip()
        text = text if trailing and trailing[1] else text.rstrip("; \t")
        column_type = source.text[node.type.span.start : node.span.stop] if isinstance(node, tree.Data) else ""
        yield Statement(text, _names(node), column_type)
        start = stop


def with_imports_moved(source: Source, folder: Path) -> Source:
    """An import is relative to its file, so it must change when the text moves to another folder."""
    text = source.text
    for node in reversed(parse(source)):
        if isinstance(node, tree.Import) and not Path(node.path.text).is_absolute():
            moved = Path(os.path.relpath(Path(source.name).parent / node.path.text, folder)).as_posix()
            text = f'{text[: node.path.span.start]}"{moved}"{text[node.path.span.stop :]}'
    return Source(source.name, text)


@dataclass(frozen=True)
class Findings:
    """`waiting` are names that are used and not yet defined, each with a guess at what was meant."""

    waiting: dict[str, str]
    others: list[Diagnostic]


@dataclass(frozen=True)
class Draft:
    statements: tuple[Statement, ...] = ()

    @staticmethod
    def of(source: Source) -> Draft:
        return Draft(tuple(statements_in(with_imports_moved(source, Path()))))

    @property
    def source(self) -> Source:
        return Source(NAME, "".join(f"{each.text}\n" for each in self.statements).lstrip("\n"))

    @property
    def names(self) -> list[str]:
        return [name for each in self.statements for name in each.names]

    def findings(self) -> Findings:
        has_kernel = any(name.startswith("kernel ") for name in self.names)
        found = Findings({}, [])
        for finding in examine(Source(NAME, self.source.text + _STAND_IN * (not has_kernel))).findings:
            if unknown := _WAITS_FOR.fullmatch(finding.message):
                found.waiting[unknown[1]] = finding.help if finding.help.startswith("did you mean") else ""
            elif has_kernel or finding.severity == "error":
                found.others.append(finding)
        return found

    def dropped(self, name: str) -> Draft:
        chosen = {each for each in self.names if name in (each, each.partition(" ")[0])}
        if not chosen:
            hint = suggestion(name, self.names) or f"it has {', '.join(self.names) or 'no statements'}"
            raise UsageError(f"the model has no `{name}`; {hint}")
        return Draft(tuple(filter(None, (each.without(chosen) for each in self.statements))))

    def _with(self, new: Statement) -> Draft:
        """It takes the place of the first statement that it replaces."""
        statements: list[Statement | None] = []
        for old in self.statements:
            statements.append(left := old.without(set(new.names)))
            if left is not old and new not in statements:
                statements.append(new)
        return Draft(tuple(filter(None, statements if new in statements else [*statements, new])))

    def entered(self, new: list[Statement]) -> Draft:
        """Raises `ModelError` if the new statements are themselves wrong. What they break elsewhere is allowed."""
        draft = self
        for statement in new:
            draft = draft._with(statement)
        text, spans, start = draft.source.text, [], 0
        for statement in draft.statements:
            start = text.index(body := statement.text.lstrip("\n"), start)
            spans += [range(start, start + len(body))] * (statement in new)
            start += len(body)
        errors = [finding for finding in draft.findings().others if finding.severity == "error"]
        if own := [
            e for e in errors if e.span and e.span.source.name == NAME and any(e.span.start in s for s in spans)
        ]:
            raise ModelError(*own)
        return draft
