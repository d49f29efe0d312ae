"""Columns that bring their own levels: factors, categoricals and codes with value labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ddplang.data.cells import FLAGS, MISSING_LEVELS, POINT_NUMBER, cell_text, level_label, level_order
from ddplang.data.options import Missing


@dataclass(frozen=True)
class Categories:
    """The name of each value, by its text, in the levels' order. That order may be a ranking."""

    names: Mapping[str, str]
    ranked: bool

    @staticmethod
    def of_levels(levels: Iterable[object], ranked: bool) -> Categories:
        return Categories({text: text for level in levels if (text := cell_text(level).strip())}, ranked)

    @staticmethod
    def of_value_labels(codes: Iterable[object], labels: Mapping[Any, str]) -> Categories:
        """The codes that occur, in order. Two that share a label stay two levels."""
        given = {level_label(code): label.strip() for code, label in labels.items()}
        seen = sorted(
            {cell_text(code).strip() for code in set(codes)} - {""}, key=lambda x: level_order(level_label(x))
        )
        names = {code: given.get(level_label(code)) or level_label(code) for code in seen}
        copies = Counter(names.values())
        names = {code: f"{name} ({level_label(code)})" if copies[name] > 1 else name for code, name in names.items()}
        # Stata's `encode` and SPSS's `autorecode` number the labels from 1 by the alphabet, which ranks nothing.
        in_order = list(names.values())
        is_alphabetic = "0" not in map(level_label, seen) and in_order in (
            sorted(in_order),
            sorted(in_order, key=str.casefold),
        )
        return Categories(names, all(map(POINT_NUMBER.fullmatch, seen)) and not is_alphabetic)

    def _named(self, listed: Collection[str], missing: Missing) -> dict[str, str]:
        """A model may list the codes in place of their labels. Codes for a blank stay codes."""
        blanks = {*MISSING_LEVELS, *missing.texts, *map(level_label, missing.numbers)}
        names = {code: code if level_label(code) in blanks else name for code, name in self.names.items()}
        real = {code: name for code, name in names.items() if level_label(name) not in blanks}
        are_codes_listed, are_names_listed = (
            set(map(level_label, each)) <= set(listed) for each in (real, real.values())
        )
        return names | {code: code for code in real} if are_codes_listed and not are_names_listed else names

    def arranged(
        self, texts: Sequence[str], listed: Collection[str], missing: Missing, with_empty: bool
    ) -> tuple[list[str], list[int]]:
        """The levels of these cells in order, and the place of each cell. A ranking may keep its empty levels."""
        names, seen = self._named(listed, missing), set(texts)
        kept = [code for code in names if code in seen or (with_empty and self.ranked)]
        place = {code: i for i, code in enumerate(dict.fromkeys([*kept, *texts]))}
        return [names.get(code, code) for code in place], [place[text] for text in texts]

    @property
    def flags(self) -> dict[float, float]:
        """What each code means, where the labels are words such as yes and no."""
        words = {code: name.lower() for code, name in self.names.items() if POINT_NUMBER.fullmatch(code)}
        return {float(level_label(code)): FLAGS[word] for code, word in words.items() if word in FLAGS}

    @property
    def misleading_code(self) -> str | None:
        """One whose label is another number, as where doses were read as text and then encoded."""
        numbers = {code: name for code, name in self.names.items() if POINT_NUMBER.fullmatch(name)}
        return next((code for code, name in numbers.items() if level_label(code) != level_label(name)), None)


class Categorised(list[Any]):
    """Cells with their categories."""

    def __init__(self, cells: Iterable[Any], categories: Categories) -> None:
        super().__init__(cells)
        self.categories = categories


def categories_of(column: Any) -> Categories | None:
    """A polars `Categorical` has no order of its own; an `Enum` has."""
    if isinstance(column, Categorised):
        return column.categories
    dtype = getattr(column, "dtype", None)
    if type(dtype).__name__ in ("CategoricalDtype", "Enum"):
        return Categories.of_levels(dtype.categories, getattr(dtype, "ordered", True))  # type: ignore[union-attr]
    return None
