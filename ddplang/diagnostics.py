"""Findings and errors as data. Only the shell prints them."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Literal

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Source:
    name: str
    text: str = field(repr=False)

    @property
    def file_name(self) -> str:
        """For results, which get shared. Findings give the whole path."""
        return PurePath(self.name).name


@dataclass(frozen=True)
class Span:
    """Characters `start` to `stop` of a source."""

    source: Source
    start: int
    stop: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.stop]


@dataclass(frozen=True)
class Diagnostic:
    code: str
    message: str
    span: Span | None = None
    note: str = ""
    help: str = ""
    severity: Severity = "error"

    @property
    def line(self) -> int | None:
        return self.span.line if self.span else None

    def __str__(self) -> str:
        lines = [f"{self.severity}[{self.code}]: {self.message}"]
        if span := self.span:
            text = span.source.text.split("\n")[span.line - 1].replace("\t", " ")
            margin = " " * len(str(span.line))
            width = max(1, min(span.stop - span.start, len(text) - span.column + 1))
            lines += [
                f"{margin}--> {span.source.name}:{span.line}:{span.column}",
                f"{span.line} | {text}",
                f"{margin} | {' ' * (span.column - 1)}{'^' * width}",
            ]
        lines += [f"{label}: {text}" for label, text in (("note", self.note), ("help", self.help)) if text]
        return "\n".join(lines)


class DdpError(Exception):
    """The root of every error that a user can cause."""


class ModelError(DdpError):
    """The program is not a valid model."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = list(diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))

    def _render_traceback_(self) -> list[str]:
        """What IPython shows. The fault lies in the model's text, so Python's frames would only hide it."""
        return [str(self)]


class DataError(DdpError):
    """The data do not suit the model. `diagnostics` has each fault, with why it matters and how to mend it."""

    def __init__(self, problem: str, mend: str = "", note: str = "") -> None:
        super().__init__(f"{problem}; {mend}" if mend else problem)
        note = note or "no value is guessed and no row is dropped, since either would change the result unseen"
        self.diagnostics = [Diagnostic("data", problem, None, note, mend or "correct the table")]


class DataFaults:
    """Gathers the errors of checks that do not depend on each other, so that a user can mend them in one go."""

    def __init__(self) -> None:
        self.errors: dict[str, DataError] = {}

    @contextmanager
    def gathered(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            if type(error) is not DataError:  # a caller is waiting for that kind
                raise
            self.errors.setdefault(str(error), error)

    def raise_any(self) -> None:
        if self.errors:
            joined = DataError("\n".join(self.errors))
            joined.diagnostics = [each for error in self.errors.values() for each in error.diagnostics]
            raise joined


class FileError(DdpError):
    """A file cannot be written, or is not a fit that can be read."""


class UsageError(DdpError, ValueError):
    """A call asks for something that cannot be done."""


class UnknownQuantity(UsageError, KeyError):
    """A name in square brackets that the result does not have."""

    __str__ = UsageError.__str__


class SamplingError(DdpError):
    """The sampler cannot give a trustworthy answer for this model and these data."""


class DdpWarning(UserWarning):
    """Something that a user should know before trusting a result."""


class NotSaved(DdpWarning):
    """A run ended well, but could not write its `output`."""


@contextmanager
def caught_warnings() -> Iterator[Callable[[], list[str]]]:
    """Shows no warning, and gives a function that lists the distinct messages of each `DdpWarning` so far."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DdpWarning)
        yield lambda: list(dict.fromkeys(str(each.message) for each in caught if issubclass(each.category, DdpWarning)))


def model_error(code: str, message: str, span: Span | None, note: str, help: str) -> ModelError:
    return ModelError(Diagnostic(code, message, span, note, help))


def suggestion(name: str, known: Iterable[str]) -> str:
    """Asks whether the nearest known name was meant; empty where none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f"did you mean `{by_folded[nearest[0]]}`?" if nearest else ""
