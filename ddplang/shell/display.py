"""Results in a terminal. Everything is passed to rich as text, never as markup."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from ddplang.api.checking import Inadequate
from ddplang.diagnostics import DataError, Diagnostic, ModelError, NotSaved

if TYPE_CHECKING:
    from ddplang.check import Verdict
    from ddplang.posterior.results import Table

_COLOURS = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan", "help": "bold green"}
_MOST_LAID_OUT = 500  # rows; rich takes some milliseconds for each
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(value: object, style: str = "") -> Text:
    """Control characters in a user's text would otherwise drive the terminal."""
    return Text(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(value)), style)


class Display:
    """Results go to standard output; progress, warnings and errors to standard error."""

    def __init__(self) -> None:
        options: dict[str, Any] = {"markup": False, "emoji": False, "highlight": False, "soft_wrap": True}
        self.out, self.err = Console(**options), Console(stderr=True, **options)
        self.failed_to_save = False

    def line(self, text: object = "", style: str = "") -> None:
        self.out.print(plain(text, style))

    def problem(self, severity: str, message: object) -> None:
        self.err.print(Text.assemble((f"{severity}: ", _COLOURS[severity]), plain(message)))

    def warning(self, message: Warning | str, *_: object, **__: object) -> None:
        """Stands in for `warnings.showwarning`. A failed check is shown with the fit's results instead."""
        self.failed_to_save |= isinstance(message, NotSaved)
        if not isinstance(message, Inadequate):
            self.problem("warning", message)

    def error(self, error: Exception) -> None:
        if isinstance(error, ModelError):
            self.findings(error.diagnostics, self.err)
        elif isinstance(error, DataError):
            for line in str(error).split("\n"):
                self.problem("error", line)
        elif isinstance(error, MemoryError):
            self.problem("error", "out of memory; keep fewer draws, or ask for fewer rows at a time")
        elif isinstance(error, OSError):
            self.problem("error", f"{error.filename or 'a file'}: {error.strerror}")
        else:
            self.problem("error", error)

    def findings(self, findings: Iterable[Diagnostic], console: Console) -> None:
        for finding in findings:
            text = plain(finding)
            for word, style in _COLOURS.items():
                text.highlight_regex(rf"(?m)^{word}(\[[\w-]+\])?(?=:)", style)
            text.highlight_regex(r"(?m)\^+$", _COLOURS[finding.severity])
            console.print(text, end="\n\n")

    def verdict(self, verdict: Verdict) -> None:
        self.findings(verdict.findings, self.out)
        for proof in () if verdict.errors else verdict.proofs:
            self.line(f"proved: {proof}")

    def table(self, table: Table, title: str = "") -> None:
        if not table:
            return
        if len(table) > _MOST_LAID_OUT:
            self.line(f"{title}\n{table}\n".removeprefix("\n"))
            return
        head, *rows = table.texts()
        shown = RichTable(
            box=box.SIMPLE_HEAD, title=plain(title) or None, title_justify="left", pad_edge=False, show_edge=False
        )
        for name in head:
            shown.add_column(
                plain(name), justify="left" if isinstance(table[0].get(name), str) else "right", no_wrap=True
            )
        for row in rows:
            shown.add_row(*map(plain, row))
        # A table that is wider than the screen wraps, rather than lose digits to an ellipsis.
        needed = sum(max(map(len, column)) + 3 for column in zip(head, *rows, strict=True))
        usual, self.out.width = self.out.width, max(self.out.width, needed)
        self.out.print(shown, soft_wrap=False)
        self.out.width = usual
        self.line()


def json_text(value: object, indent: int | None = 2) -> str:
    return json.dumps(_for_json(value), indent=indent)


def _for_json(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {str(key): _for_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(each) for each in value]
    if hasattr(value, "tolist"):
        return _for_json(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
