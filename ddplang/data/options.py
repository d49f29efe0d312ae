"""What a user can say about a table, to settle what its cells leave in doubt."""

from __future__ import annotations

import codecs
import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from ddplang.data.cells import POINT_NUMBER
from ddplang.diagnostics import UsageError

AS_IS = "give `--as-is` (in Python, `ddplang.Data(table, as_is=True)`)"


@dataclass(frozen=True)
class Missing:
    """The codes for a blank in one column. Where the list is `complete`, no other number is suspected."""

    numbers: frozenset[float] = frozenset()
    texts: frozenset[str] = frozenset()
    complete: bool = False

    @staticmethod
    def of(codes: Iterable[Any], complete: bool) -> Missing:
        numbers, texts = set(), set()
        for code in codes:
            if isinstance(code, str) and not POINT_NUMBER.fullmatch(code.strip()):
                texts.add(code.strip())
            elif isinstance(code, str | Real) and not isinstance(code, bool):
                numbers.add(float(str(code).replace("−", "-")))
            else:
                raise UsageError(f'`missing` takes codes such as -999 or "ND", or "none", not {code!r:.80}')
        return Missing(frozenset(number for number in numbers if not math.isnan(number)), frozenset(texts), complete)

    @staticmethod
    def given(codes: object) -> Missing:
        """From the option of a run."""
        listed = list(codes) if isinstance(codes, Iterable) and not isinstance(codes, str | bytes) else [codes]
        kept = [code for code in listed if not (isinstance(code, str) and code == "none")]
        return Missing.of(kept, complete=len(kept) < len(listed) or not listed)

    @property
    def codes(self) -> list[float | str]:
        return [*sorted(self.numbers), *sorted(self.texts)]

    def __or__(self, other: Missing) -> Missing:
        return Missing(self.numbers | other.numbers, self.texts | other.texts, self.complete or other.complete)


def _standard_name(encoding: str) -> str:
    try:
        "a".encode(encoding)  # which also refuses codecs that are not of text
    except (LookupError, TypeError, ValueError):
        raise UsageError(f'`encoding` is a name such as "cp1252" or "utf-16", not {encoding!r:.80}') from None
    return codecs.lookup(encoding).name


@dataclass(frozen=True, eq=False)
class Data:
    """A path, mapping or frame, and how to read it. It goes wherever a table does.

    `missing` has codes for a blank, or "none"; as a mapping it has those of each of the model's columns, and under
    None those of the rest. `decimal` is "." or ",", and the other mark then separates thousands. `as_is` says that
    every row is data, and that levels which look alike, or look like blanks, are real. `encoding` is that of a file's
    text, and `sheet` picks one of a workbook's.
    """

    source: object
    _: KW_ONLY
    missing: object = None
    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    as_is: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise UsageError(f'`decimal` is "." or ",", not {self.decimal!r:.80}')
        if not isinstance(self.as_is, bool | np.bool_):
            raise UsageError(f"`as_is` is True or False, not {self.as_is!r:.80}")
        object.__setattr__(self, "missing", self.codes)
        object.__setattr__(self, "encoding", None if self.encoding is None else _standard_name(self.encoding))

    @staticmethod
    def of(table: object, missing: object = None, encoding: str | None = None, sheet: str | None = None) -> Data:
        data = table if isinstance(table, Data) else Data(table)
        given: dict[str, Any] = {"missing": missing, "encoding": encoding, "sheet": sheet}
        return replace(data, **{name: value for name, value in given.items() if value is not None})

    def __str__(self) -> str:
        return str(self.source)

    @property
    def codes(self) -> dict[str | None, Missing]:
        given = self.missing if isinstance(self.missing, Mapping) else {None: self.missing}
        return {
            name: codes if isinstance(codes, Missing) else Missing.given(codes)
            for name, codes in given.items()
            if codes is not None
        }

    def missing_in(self, name: str | None, declared: Missing) -> Missing:
        """Codes for a named column replace the model's. Those for all add to them, unless those are complete."""
        codes = self.codes
        if name is not None and name in codes:
            return codes[name]
        return declared if declared.complete else declared | codes.get(None, Missing())


class Simulated(dict[str, Any]):
    """Columns that a model drew. Until they are edited, nothing in them is suspected of being a code or a summary."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        super().__init__(columns)
        self._drawn = self._contents()

    def _contents(self) -> list[bytes]:
        return [np.asarray(values).tobytes() for values in self.values()]

    @property
    def is_edited(self) -> bool:
        return self._contents() != self._drawn
