"""Lets a surrogate take the regressors of a shared `Linear` for one column, which is their weighted sum.

Rows that are alike in many regressors are rare. But the steps on a surrogate hold those coefficients still, so only the
sum matters to them. The coefficients hardly vary on a long table, and those that warm-up has seen serve for the rest.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ddplang.design.design import Design
from ddplang.ir.regressors import coefficients_of
from ddplang.sampler.alike import RowGroups
from ddplang.sampler.engine import Engine
from ddplang.sampler.targets.cells import cells_of
from ddplang.symbolic.expr import Expr


class Predictor(NamedTuple):
    columns: np.ndarray  # of the table
    factors: list[range]  # the places of the coefficients, and of any indicators

    def slopes(self, values: np.ndarray) -> np.ndarray:
        return np.prod([values[each] for each in self.factors], axis=0)


def shared_predictors(engine: Engine) -> Iterator[Predictor]:
    """Of several regressors that no other `Linear` reads."""
    nodes, every = list(engine.module.inputs.columns["rows"]), coefficients_of(engine.plan.program)
    uses = Counter(each.regressors for each in every)
    for each in every:
        variable, node = each.variable, each.regressors.standardised
        if variable.mixture is None and variable.scale == "identity" and uses[each.regressors] == 1 and node in nodes:
            factors = [engine.places.of(part) for part in (variable, each.drawn.indicator) if part]
            first = len(engine.design.spread(nodes[: nodes.index(node)]))
            if len(factors[0]) > 1:
                yield Predictor(first + np.arange(len(factors[0])), factors)


def cells_by_sums(
    design: Design,
    nodes: Sequence[Expr],
    table: np.ndarray,
    sums: Sequence[tuple[np.ndarray, np.ndarray]],
    tolerance: float,
    most: float,
) -> RowGroups | None:
    """Each sum has its columns and their slopes. A cell gets its rows' mean regressors, moved to give it its sum."""
    others = np.setdiff1d(np.arange(len(nodes)), np.concatenate([columns for columns, _ in sums]))
    folded = np.vstack([table[others], *(slopes @ table[columns] for columns, slopes in sums)])
    headed = [nodes[k] for k in (*others, *(columns[0] for columns, _ in sums))]
    if not (groups := cells_of(design, headed, folded, tolerance, most)):
        return None
    cells, sizes = np.empty((len(table), groups.table.shape[1])), np.bincount(groups.cell_of)
    cells[others] = groups.table[: len(others)]
    for (columns, slopes), wanted in zip(sums, groups.table[len(others) :], strict=True):
        means = np.array([np.bincount(groups.cell_of, table[k]) / sizes for k in columns])
        cells[columns] = means + np.outer(slopes / (slopes @ slopes), wanted - slopes @ means)
    return RowGroups(cells, groups.cell_of)
