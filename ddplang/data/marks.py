"""Decimal marks and thousands marks."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from ddplang.data.cells import ANY_NUMBER
from ddplang.data.codes import CODES

OTHER_MARK = {".": ",", ",": "."}
SETTLE_MARK = (
    "say which is the decimal mark with `--decimal .` or `--decimal ,` (in Python, "
    '`ddplang.Data(table, decimal=",")`), or save the numbers without thousands separators'
)

_EITHER = re.compile(r"\s*[-+−]?[1-9]\d{0,2}[.,]\d{3}\s*")
_BARE = re.compile(r"\s*[-+−]?[1-9]\d{0,2}\s*")
_SPACERS = "'’ \xa0\u2009\u202f"
_GROUPED = {
    mark: re.compile(rf"\s*[-+−]?[1-9]\d{{0,2}}([{other}{_SPACERS}])\d{{3}}(\1\d{{3}})*([{mark}]\d+)?\s*", re.ASCII)
    for mark, other in OTHER_MARK.items()
}


def with_point(cell: str, mark: str) -> str | None:
    """A number whose decimal mark is `mark`, with a point and no thousands marks; None for any other cell."""
    if grouped := _GROUPED[mark].fullmatch(cell):
        cell = cell.strip().replace(grouped[1], "")
    elif OTHER_MARK[mark] in cell or not ANY_NUMBER.fullmatch(cell):
        return None
    return cell.replace(",", ".").replace("−", "-")


def shows_decimal_mark(cells: Iterable[str], mark: str) -> bool:
    """Whether some number holds `mark` where it cannot be separating thousands."""
    return any(mark in cell and ANY_NUMBER.fullmatch(cell) and not _EITHER.fullmatch(cell) for cell in cells)


def grouping_shows(cells: Iterable[str]) -> set[str]:
    """The decimal marks that follow from numbers such as `1,234.5`, `1 234,5` and `1.234.567`."""
    longer = [cell for cell in cells if len(cell) > 6 and not ANY_NUMBER.fullmatch(cell)]
    fits = ([mark for mark, grouped in _GROUPED.items() if grouped.fullmatch(cell)] for cell in longer)
    return {marks[0] for marks in fits if len(marks) == 1}


def bare_among_thousands(cells: Iterable[str], mark: str, codes: Collection[float]) -> str | None:
    """Where each mark has three digits after it, a whole number that fits better if those are thousands."""

    def value(cell: str) -> float:
        return float(cell.replace(mark, ".").replace("−", "-"))

    distinct = dict.fromkeys(cells)
    bare = [cell for cell in distinct if mark not in cell and _BARE.fullmatch(cell) and value(cell) not in codes]
    if not (bare := [cell for cell in bare if value(cell) not in CODES] or bare[1:]):
        return None
    marked = [cell.strip() for cell in distinct if mark in cell and _EITHER.fullmatch(cell)]
    largest = max(bare, key=lambda cell: abs(value(cell)))
    # Whatever writes 2 for 2.000 would also write 1.5 for 1.500.
    is_padded = any(cell.endswith("0") for cell in marked)
    return largest if is_padded or abs(value(largest)) > 10 * min(abs(value(cell)) for cell in marked) else None
