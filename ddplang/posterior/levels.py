"""A response with levels is kept as their positions from 0, its codes. Users give and get the labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ddplang.data.cells import POINT_NUMBER, level_label
from ddplang.data.levels import label_among
from ddplang.design.categories import level_numbers, levels_of
from ddplang.design.design import Design
from ddplang.diagnostics import UsageError, suggestion
from ddplang.families.categorical import OnLevels
from ddplang.posterior.results import Draws, Table, band_levels, beside


@dataclass(frozen=True)
class LevelScale:
    """The levels of one response, from the lowest if they are `ranked`."""

    name: str
    labels: tuple[str, ...]
    ranked: bool

    @staticmethod
    def of(design: Design, name: str) -> LevelScale | None:
        """None for a response that is a number."""
        kernel = next((kernel for kernel in design.program.kernels if name in kernel.names), None)
        if kernel is None or not isinstance(kernel.law, OnLevels):
            return None
        column = kernel.columns[0]
        return LevelScale(name, tuple(levels_of(design.fitted.columns, column)), column.ranked)

    @property
    def listing(self) -> str:
        return ", ".join(self.labels[:30]) + ", ..." * (len(self.labels) > 30)

    def require_ranks(self, what: str) -> None:
        if not self.ranked:
            raise UsageError(
                f"the levels of `{self.name}` have no order, so it has no {what}; `density` gives the chance of each "
                "level. If they are ranked, declare the column as `ordinal`"
            )

    def code(self, level: object) -> int:
        if np.asarray(level, object).ndim:
            raise UsageError(f"give one level of `{self.name}`: {self.listing}")
        if (label := label_among(self.labels, level)) not in self.labels:
            hint = suggestion(label, self.labels) or f"its levels are {self.listing}"
            raise UsageError(f"`{self.name}` has no level `{label}`; {hint}")
        return self.labels.index(label)

    def codes(self, levels: object) -> np.ndarray:
        """Of a level, a list of them, or draws of them."""
        given = np.asarray(levels, object)
        if any(np.ndim(each) for each in given.flat[:1]) or not given.size:
            raise UsageError(f"give a level of `{self.name}`, or a list of them: {self.listing}")
        known = {level: self.code(level) for level in dict.fromkeys(given.flat)}
        found = np.fromiter(map(known.__getitem__, given.flat), float, given.size).reshape(given.shape)
        return Draws.of(found, levels.axes, levels.by_row) if isinstance(levels, Draws) else found

    @cached_property
    def values(self) -> np.ndarray:
        """What results hold for each level: numbers where all the labels are, and otherwise the labels."""
        if all(POINT_NUMBER.fullmatch(label) and level_label(float(label)) == label for label in self.labels):
            numbers = np.array(self.labels, float)
            return numbers.astype(int) if np.all((numbers % 1 == 0) & (abs(numbers) < 2**53)) else numbers
        return np.array(self.labels, object)

    def decoded(self, codes: np.ndarray) -> np.ndarray:
        return self.values[np.asarray(codes).astype(int)]

    def figures(self, draws: np.ndarray, level: float) -> dict[str, Any]:
        """What stands for a mean and an interval."""
        shares = np.array([np.mean(draws == value) for value in self.values])
        found = {"mode": self.labels[shares.argmax()]}
        if self.ranked:
            reached = np.searchsorted(shares.cumsum(), np.subtract(band_levels(level), 1e-12))
            found |= {name: self.labels[code] for name, code in zip(("lower", "median", "upper"), reached, strict=True)}
        return found | {f"P({label})": share for label, share in zip(self.labels, shares.tolist(), strict=True)}


def require_numbers(design: Design, name: str) -> None:
    """For a mean or a variance. Of an ordinal with numeric levels, those are of the numbers."""
    if (scale := LevelScale.of(design, name)) and np.isnan(level_numbers(scale.labels, scale.ranked)).any():
        kind = "not numbers that rise with their ranks" if scale.ranked else "only labels"
        raise UsageError(
            f"the levels of `{name}` are {kind}, so it has no mean or variance; `density` gives the chance of each"
        )


class LevelDraws(Draws):
    """Draws that are levels. `scales` has one for each entry of a draw, and None for an entry that is a number."""

    scales: np.ndarray

    @classmethod
    def holding(cls, values: Draws, scales: np.ndarray) -> LevelDraws:
        draws = cls.of(values, values.axes, values.by_row)
        draws.scales = np.broadcast_to(scales, values.shape[2:])
        return draws

    def __array_finalize__(self, parent: Any) -> None:
        super().__array_finalize__(parent)
        if isinstance(parent, LevelDraws):
            self.scales = parent.scales

    def __reduce__(self) -> Any:
        return self.holding, (Draws.of(self, self.axes, self.by_row), self.scales)

    def summary(self, level: float = 0.95) -> Table:
        """The commonest level of each entry and the share of each level; for an ordinal, its median and band too."""
        flat, table = np.asarray(self).reshape(self.shape[0] * self.shape[1], -1), Table()
        for position, scale, draws in zip(self.positions(), self.scales.flat, flat.T, strict=True):
            figures = scale.figures(draws, level) if scale else Draws.of(draws[None]).summary(level)[0]
            table.append(beside(position, figures))
        return table


def labelled(design: Design, codes: Draws, responses: Sequence[str]) -> Draws:
    """Draws of one response, or of one for each position of the last axis, with labels in place of any codes."""
    scales = {name: LevelScale.of(design, name) for name in dict.fromkeys(responses)}
    if not any(scales.values()):
        return codes
    plain = np.asarray(codes)
    kinds = [scale.values if scale else plain for scale in scales.values()]
    found = np.empty(plain.shape, np.result_type(*kinds))
    for name, scale in scales.items():
        own = (..., np.array(responses) == name) if len(scales) > 1 else ...
        found[own] = scale.decoded(plain[own]) if scale else plain[own]
    by_entry = np.array([scales[name] for name in responses] if len(scales) > 1 else scales[responses[0]], object)
    return LevelDraws.holding(Draws.of(found, codes.axes, codes.by_row), by_entry)
