"""Each fitted unit's draws of a latent value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ddplang.analysis.evaluate import Evaluator
from ddplang.ir.model import Latent, flattened, shape_of
from ddplang.ir.units import ROW
from ddplang.posterior.ancestral import Ancestral, in_components
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.results import Axis, Draws
from ddplang.sampler.engine import places_for
from ddplang.symbolic.expr import Expr


class _Stored(Evaluator):
    def __init__(self, fitted: Fitted, numbers: Mapping[Expr, np.ndarray]) -> None:
        super().__init__(fitted.design.constants)
        self.design, self.numbers = fitted.design, numbers

    def from_data(self, node: Expr) -> Any:
        return self.numbers[node] if node in self.numbers else self.design.evaluate(node)


def latent_draws(fitted: Fitted, latent: Latent, from_prior: bool) -> Draws:
    """Of the units that have a response, as the fit says nothing of any other."""
    design, entries, rows = fitted.design, flattened(latent.value), fitted.design.sampled_rows
    elements, firsts = np.unique(design.by_row(latent.parts[0].domain.position)[rows].astype(int), return_index=True)
    if from_prior:
        pinned = [each.tracked_of_rows(design.size) for each in fitted.problem.units]
        found = in_components(
            fitted, design, rows[firsts], pinned, list(map(Ancestral(design.program).resolved, entries))
        )
    else:
        shared, places = fitted.samples.trace[:, fitted.samples.layout.shared], places_for(fitted.problem.plan, design)
        pairs = (pair for part in latent.parts for pair in zip(part.reads, part.variables, strict=True))
        stored = _Stored(fitted, {read: shared[:, places.offset[variable] + elements] for read, variable in pairs})
        found = np.stack([stored.evaluate(entry) for entry in entries], axis=-1)
    units: Axis = {"row": design.columns.row_numbers[rows[firsts]]}
    if latent.per is not ROW:
        units = {latent.per.name: [design.columns.text(latent.per.name, row) for row in rows[firsts]]}
    if shape_of(latent.value):
        return Draws.of(fitted.by_chain(found), [units, {"i": range(1, len(entries) + 1)}])
    return Draws.of(fitted.by_chain(found[:, :, 0]), [units])
