"""Tests of whether ordered distributions differ."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import gammaincinv

from ddplang.codegen.module import Module
from ddplang.data.cells import level_label
from ddplang.design.design import Design
from ddplang.diagnostics import DdpWarning, UsageError
from ddplang.fitting.convergence import mixing_figures
from ddplang.ir.orders import cell_name
from ddplang.posterior.distances import Compared, distances
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.pairs import default_pairs
from ddplang.posterior.prior_inputs import prior_inputs
from ddplang.posterior.results import Table, as_cell, band_levels, quantiles

PRIOR_DRAWS = {"mass": 20_000, "cdf": 4000}
GLOBAL, CONFLICT = "all", "conflict"
_BALANCED = (0.1, 0.9)
_MOST_SHARED = 8
_FEW_DRAWS, _FEW_PRIOR_DRAWS = 20, 10

# For each model, the prior distances that its fits used last.
_shared_priors: WeakKeyDictionary[Module, dict[Hashable, np.ndarray]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Hypotheses:
    """Pairs of cells, each with the null that their distance is at most `within`."""

    compared: Compared
    pairs: tuple[tuple[Any, Any], ...]
    within: float
    by: str
    at: Any = None

    @property
    def labels(self) -> list[tuple[str, str]]:
        def label(cell: Any) -> str:
            parts = (f"{part:.6g}" if isinstance(part, float) else level_label(part) for part in as_cell(cell))
            return cell_name(tuple(parts))

        return [(label(a), label(b)) for a, b in self.pairs]

    def distances(self, fitted: Fitted) -> np.ndarray:
        return distances(fitted, self.compared, self.pairs, self.by, self.at)

    @property
    def key(self) -> Hashable | None:
        """Equal for hypotheses about the same distances; None where that is not worth finding out."""
        cells = [as_cell(cell) for pair in self.pairs for cell in pair]
        return (self.compared.name, self.by, repr(cells)) if self.at is None else None


class Tests(Table):
    """Where the data conflict with the order, neither hypothesis holds, so that is printed in place of the evidence."""

    def texts(self) -> list[list[str]]:
        instead = {"p_null": CONFLICT, "p_bound": "", "mcse": "", "bayes_factor": CONFLICT}
        return Table(row | instead if row["conflict"] else row for row in self).texts()

    def _preview(self) -> tuple[Table, str]:
        shown, note = super()._preview()
        return Tests(shown), note


class Distances:
    """One fit's draws of the tested distances. Each is worked out once, and a prior's once for all fits that agree."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self._posteriors: dict[Hashable, np.ndarray] = {}
        self._priors: dict[str, Fitted] = {}

    def posterior(self, tested: Hypotheses) -> np.ndarray:
        if tested.key is None:
            return tested.distances(self.fitted)
        if tested.key not in self._posteriors:
            self._posteriors[tested.key] = tested.distances(self.fitted)
        return self._posteriors[tested.key]

    def prior(self, tested: Hypotheses) -> np.ndarray:
        inputs = tested.key and prior_inputs(self.fitted.design, tested.compared, tested.by)
        if inputs is None:
            return self._draw_prior(tested)
        shared, key = _shared_priors.setdefault(self.fitted.problem.module, {}), (tested.key, inputs)
        found = shared.pop(key, None)
        shared[key] = found = self._draw_prior(tested) if found is None else found
        for oldest in list(shared)[:-_MOST_SHARED]:
            shared.pop(oldest, None)
        return found

    def _draw_prior(self, tested: Hypotheses) -> np.ndarray:
        if tested.by not in self._priors:
            self._priors[tested.by] = self.fitted.prior(PRIOR_DRAWS[tested.by])
        return tested.distances(self._priors[tested.by])


def hypotheses(
    design: Design,
    name: str | None = None,
    pairs: Sequence[tuple[Any, Any]] | None = None,
    within: float | None = None,
    by: str | None = None,
    at: object = None,
) -> list[Hypotheses]:
    """Those of the model's `test` statements, with whatever the arguments change."""
    program = design.program
    stated = [
        (test.name, float(design.evaluate(test.within)), test.by) for test in program.tests if name in (None, test.name)
    ]
    if not stated and (name or pairs is not None or within is not None):
        ordered = [process.name for process in program.processes if process.ordered]
        if within is None or not (name or len(ordered) == 1):
            raise UsageError("the model has no such `test` statement, so give the process's `name` and `within`")
        stated = [(name or ordered[0], within, "mass")]
    if within is not None and not (isinstance(within, int | float) and 0 <= within < 1):
        raise UsageError(f"`within` must be a number from 0 to below 1, not {within!r}")
    if pairs is not None and not (
        len(pairs) and all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs)
    ):
        raise UsageError('`pairs` must list pairs of cells, such as [("control", "high")]')
    found = []
    for target, tolerance, distance in stated:
        compared = Compared.named(program, target)
        if chosen := tuple(default_pairs(design, compared) if pairs is None else pairs):
            found.append(Hypotheses(compared, chosen, tolerance if within is None else within, by or distance, at))
    return found


def _probability(holds: np.ndarray, effective: float) -> tuple[float, str]:
    """Where no draw falls on one side, the 95% bound of the rule of three."""
    if holds.all() or not holds.any():
        bound = min(3 / effective, 0.5)
        return (1 - bound, ">") if holds.all() else (bound, "<")
    return float(holds.mean()), ""


def _prior_probability(holds: np.ndarray) -> tuple[float, str]:
    """A handful of draws on one side would put the Bayes factor out severalfold, so they give Poisson's 95% bound."""
    if not 0 < (rare := min(holds.sum(), (~holds).sum())) < _FEW_PRIOR_DRAWS:
        return _probability(holds, len(holds))
    bound = float(gammaincinv(rare + 1, 0.95)) / len(holds)
    return (bound, "<") if holds.sum() == rare else (1 - bound, ">")


def test_table(
    fitted: Fitted, tested: Hypotheses, posterior: np.ndarray, prior: np.ndarray, level: float = 0.95
) -> Table:
    """`posterior` and `prior` are draws of the distances. The global null bounds the largest of them."""
    labels = tested.labels
    if len(labels) > 1:
        labels = [*labels, (GLOBAL, GLOBAL)]
        posterior, prior = (np.column_stack([each, each.max(axis=1)]) for each in (posterior, prior))
    table = Table()
    for (a, b), after, before in zip(labels, posterior.T, prior.T, strict=True):
        holds = after <= tested.within
        effective = float(len(after))
        # So few draws on one side say nothing of how they cluster, so the distance's own mixing must.
        if min(holds.sum(), (~holds).sum()) < _FEW_DRAWS:
            [ess] = mixing_figures(fitted.by_chain(after), "ess_bulk")
            effective = effective if np.isnan(ess) else max(ess, 1)
        p_null, bound = _probability(holds, effective)
        [mcse] = [min(p_null, 1 - p_null)] if bound else mixing_figures(fitted.by_chain(1.0 * holds), "mcse")
        mcse = mcse if bound or effective == len(after) else max(mcse, (p_null * (1 - p_null) / effective) ** 0.5)
        p_prior, prior_bound = _prior_probability(before <= tested.within)
        flipped = {"<": ">", ">": "<", "": ""}[bound]
        factor_bound = "?" if flipped and prior_bound and flipped != prior_bound else flipped or prior_bound
        lower, _, upper = quantiles(after, band_levels(level)).tolist()
        table.append(
            {
                "process": tested.compared.name,
                "a": a,
                "b": b,
                "by": tested.by,
                "within": tested.within,
                "mean": float(after.mean()),
                "lower": lower,
                "upper": upper,
                "prior_null": p_prior,
                "prior_bound": prior_bound,
                "p_null": p_null,
                "p_bound": bound,
                "mcse": mcse,
                "bayes_factor": np.nan if factor_bound == "?" else (1 - p_null) / p_null * p_prior / (1 - p_prior),
                "factor_bound": factor_bound.strip("?"),
            }
        )
    return table


def is_lopsided(row: dict[str, Any]) -> bool:
    """Whether the prior all but settles the row's posterior probability. Its Bayes factor allows for that."""
    return not row["conflict"] and not _BALANCED[0] <= row["prior_null"] <= _BALANCED[1]


def warn_of_lopsided_priors(table: Table) -> None:
    lopsided = list(filter(is_lopsided, table))
    if lopsided:
        names = [
            "the global null" if row["a"] == GLOBAL == row["b"] else f"{row['a']} against {row['b']}"
            for row in lopsided
        ]
        listed = "; ".join(
            f"{name}: {row['prior_null']:.3g}" for name, row in zip(names[-4:], lopsided[-4:], strict=True)
        )
        message = (
            f"{len(lopsided)} of these nulls had a prior probability outside {_BALANCED[0]} to {_BALANCED[1]} "
            f"({listed}); report their Bayes factors rather than their probabilities"
        )
        warnings.warn(message, DdpWarning, stacklevel=3)
