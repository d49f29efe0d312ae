"""Made-up tables, which tell a model that some data would make valid from one that none would."""

from __future__ import annotations

import random
from collections.abc import Mapping
from typing import Any

import numpy as np

from ddplang.analysis.evaluate import Evaluator, NeedsData
from ddplang.analysis.ranges import Ranges
from ddplang.ir.domains import Cells, Knots
from ddplang.ir.graph import Climb, chain, climb
from ddplang.symbolic.expr import Expr

ROWS, ENTRIES = 16, 2


class Invented(Evaluator):
    """Each numeric column has one value, while flags and levels vary. The first tables are the most ordinary."""

    def __init__(self, constants: Mapping[str, float], number: int) -> None:
        super().__init__(constants)
        self._number, self._rng = number, random.Random(number)
        self._by_type = Ranges(Evaluator(constants))
        self._levels: dict[Expr, list[str]] = {}

    def _codes(self, count: int) -> np.ndarray:
        codes = [row % count for row in range(ROWS)]
        self._rng.shuffle(codes)
        return np.array(codes, float)

    def _value(self, node: Expr) -> float:
        possible, rng = self._by_type(node), self._rng
        # Ordinary tables have all their columns of one size and sign.
        power = (-1, 1, -4, 4, -1)[self._number] if self._number < 5 else rng.choice([-4, -1, -1, 0, 1, 4])
        is_negative = self._number == 4 or (self._number > 4 and rng.random() < 0.2)
        size = rng.randrange(11, 99) * 10.0 ** (power - 1)
        size = float(np.ceil(size) + (self._number < 5)) if possible.whole else size
        options = [-size] * is_negative + [size, possible.low + size, possible.high - size]
        return next(filter(possible.has, options), (possible.low + possible.high) / 2)

    def from_data(self, node: Expr) -> Any:
        match node.op:
            case "column" if node.data.type in ("flag", "group"):
                return self._codes(2)
            case "column":
                return np.full(ROWS, self._value(node))
            case "summary":
                return np.float64(self._value(node))
            case "length":
                return np.float64(ENTRIES)
            case "index":
                return np.arange(float(ENTRIES))[:, None]
            case "place_of_label":
                return np.float64(0)
            case "place_of_level":
                return self._codes(ENTRIES)
            case "sum" | "largest" | "pick":
                return np.full(ROWS, self._value(node)) if node.sources("column") else np.float64(self._value(node))
            case "rank":
                return np.full(ROWS, 0.5)
            case "is_level":
                levels = self._levels.setdefault(node.args[0], [])
                levels.append(node.data)
                return 1.0 * (self.evaluate(node.args[0]) == len(levels) - 1)
            case "position":
                return self._codes(_size(node.data) if isinstance(node.data, Cells) else 1)
            case "basis":  # the rows are at the two ends of the spline
                return 1.0 * (np.arange(ROWS) % 2 * node.data[0].degree == node.data[1])
            case "array" if node.data[0] == "links":
                links = _climb(node.data[1]).links
                return np.array([_size(node.data[1]), len(links), *np.ravel(links)], float)
        raise NeedsData


def _size(domain: Cells | Knots) -> int:
    """The least that the data could give it."""
    if isinstance(domain, Cells):
        return len(domain.order.cells) or 2
    return (len(domain.knots) if isinstance(domain.knots, tuple) else 2) + domain.degree - 1


def _climb(domain: Cells | Knots) -> Climb:
    trend = domain.direction if isinstance(domain, Knots) else domain.order.trend
    edges = domain.order.edges if isinstance(domain, Cells) and not trend else chain(_size(domain), trend)
    return climb(_size(domain), edges)
