"""Leave-one-out cross-validation, and the comparison of models by it."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ddplang.analysis.evaluate import NeedsData
from ddplang.design.generator import row_generator
from ddplang.diagnostics import DdpWarning, UsageError
from ddplang.fitting.run import Settings
from ddplang.posterior.comparable import require_comparable, term_order
from ddplang.posterior.compiled.leaving_out import leave_out
from ddplang.posterior.copies import as_tabulated, singled_out
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.leaving.integrals import Integrated, enough_draws
from ddplang.posterior.leaving.own_components import OwnComponents, can_integrate_components
from ddplang.posterior.leaving.own_effects import OwnEffects, owned_elements
from ddplang.posterior.leaving.refits import folds_of, refitted
from ddplang.posterior.likelihood import conditioning, distinct_terms, left_out_column, left_out_units, unit_copies
from ddplang.posterior.reader import in_chunks
from ddplang.posterior.results import Table, beside

_LEAST_DRAWS = 100
_ROWS_A_CHUNK = 64
_MOST_WRITTEN_OUT = 20_000
_DOUBTFUL_K, _DOUBTFUL_PARAMETERS = 0.5, 0.2
_REPLICATES, _MOST_OWN_SHARE = (24, 200), 0.25
_LEAST_OVERLAP, _NO_OVERLAP = 3, 1e-3

SAMPLED, INTEGRATED, REFIT, FOLD = "importance sampling", "integrated", "refit", "refit in folds"


@dataclass(frozen=True, repr=False)
class Loo:
    """`pointwise` has the `elpd`, `p_loo`, `pareto_k` and `method` of each row or unit.

    Under a `frequency` they are those of one copy, and `copies` says how many times each counts.
    A refitted term has no k, unless it could not be found well even so; then its k is infinite.
    """

    elpd: float
    se: float
    p_loo: float
    good_k: float
    conditions_on: str
    pointwise: Table

    @property
    def pareto_k(self) -> np.ndarray:
        return self.pointwise["pareto_k"]

    @property
    def methods(self) -> dict[str, int]:
        """How many terms were found in each way."""
        return dict(Counter(row["method"] for row in self.pointwise).most_common())

    @property
    def unreliable(self) -> int:
        return int(np.count_nonzero(self.pareto_k > self.good_k))

    def warn_if_unreliable(self) -> None:
        if self.unreliable:
            message = (
                f"{self.unreliable} of {len(self.pointwise)} terms are rough, since hardly a draw made without them "
                "suits them; they have an infinite Pareto k in `loo().pointwise`"
            )
            warnings.warn(message, DdpWarning, stacklevel=3)

    def __repr__(self) -> str:
        methods = ", ".join(f"{count:,} {method}" for method, count in self.methods.items())
        rough = f" {self.unreliable:,} of them are rough." if self.unreliable else ""
        return (
            f"elpd_loo {self.elpd:.1f} (se {self.se:.1f}), p_loo {self.p_loo:.1f}\n"
            f"Terms by method: {methods}.{rough}\n"
            f"It leaves out {self.conditions_on}."
        )


def pointwise_loo(logs: np.ndarray, cores: int) -> np.ndarray:
    """The elpd, Pareto k and effective parameters of each row, from log likelihoods by chain, draw and row."""
    chains, draws, rows = logs.shape
    found = np.empty((rows, 3))

    def some(chosen: slice) -> None:
        by_row = np.ascontiguousarray(logs[..., chosen].reshape(chains * draws, -1).T)
        work = np.empty(2 * chains * draws)
        leave_out(by_row.ravel(), np.sort(by_row).ravel(), len(by_row), chains, draws, work, found[chosen].ravel())

    in_chunks(some, rows, _ROWS_A_CHUNK, cores)
    return found


def _good_k(fitted: Fitted) -> float:
    return float(min(1 - 1 / np.log10(len(fitted.samples)), 0.7))


def _fails(fitted: Fitted, k: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """Pareto k is itself estimated, and often too low, so a term's effective parameters are heeded too."""
    return (k > _good_k(fitted)) | (parameters > np.where(k > _DOUBTFUL_K, 1, 2))


class _Terms:
    """The figures of the distinct rows or units; `units` names one unit for each, and ascends."""

    def __init__(self, fitted: Fitted, logs: np.ndarray, units: np.ndarray) -> None:
        self.fitted, self.logs, self.columns = fitted, logs.reshape(-1, len(units)), np.argsort(units)
        self.elpd, self.k, parameters = pointwise_loo(logs, fitted.cores)[self.columns].T
        self.units, self.within = np.sort(units), self.elpd + parameters
        self.method = np.full(len(units), SAMPLED, object)
        self.doubtful = np.isfinite(self.elpd) & ((self.k > _DOUBTFUL_K) | (parameters > _DOUBTFUL_PARAMETERS))
        self.wrong = np.isfinite(self.elpd) & _fails(fitted, self.k, parameters)

    def _take(self, few: Fitted, chosen: np.ndarray, found: Integrated) -> None:
        elpd, k, parameters = pointwise_loo(few.by_chain(found.logs), few.cores).T
        good = ~_fails(few, k, parameters) & (found.own_share <= _MOST_OWN_SHARE)
        terms = np.searchsorted(self.units, chosen)
        self.wrong[terms], terms = ~good, terms[good]
        self.elpd[terms], self.k[terms], self.method[terms] = elpd[good], k[good], INTEGRATED
        self.doubtful[terms] = False

    def integrate(self, rng: np.random.Generator) -> None:
        few = enough_draws(self.fitted)
        owned = owned_elements(few)
        has_effects = np.isin(self.units, np.concatenate([[], *(each.units for each in owned)]))
        for replicates in _REPLICATES:
            if (chosen := self.units[self.doubtful & has_effects]).size:
                with suppress(NeedsData, np.linalg.LinAlgError):
                    self._take(few, chosen, OwnEffects(few, owned, chosen).integrated(replicates, rng))
        if can_integrate_components(few) and (chosen := self.units[self.doubtful & ~has_effects]).size:
            self._take(few, chosen, OwnComponents(few, chosen).integrated(rng))

    def refit(self, settings: Settings) -> None:
        for fold in folds_of(self.fitted, self.units[self.wrong]):
            terms = np.searchsorted(self.units, fold)
            self.elpd[terms], overlap = refitted(self.fitted, fold, self.logs[:, self.columns[terms]], settings)
            if (lost := fold[~(overlap >= _NO_OVERLAP)]).size:
                rows = self.fitted.design.columns.describe_rows(np.sort(left_out_units(self.fitted).some(lost).rows))
                raise UsageError(
                    f"leave-one-out cannot be found for {rows}: a fit to the other rows has no draw that comes near. "
                    "Check the values there, or widen the priors so that such values are expected"
                )
            self.k[terms] = np.where(overlap < _LEAST_OVERLAP, np.inf, np.nan)
            self.method[terms] = REFIT if len(fold) == 1 else FOLD


def loo(fitted: Fitted, settings: Settings | None = None) -> Loo:
    """`settings` gives the seed, warm-up and thinning of any refits."""
    count, settings = len(fitted.samples), settings or Settings()
    if count < _LEAST_DRAWS or count < 8 * fitted.chains:
        raise UsageError(f"leave-one-out needs {_LEAST_DRAWS} draws, and 8 in each chain; use `extend`")
    if (copies := unit_copies(fitted)).max() > 1:
        # What is left out is a single copy, so it needs a row of its own.
        is_short = copies.sum() <= _MOST_WRITTEN_OUT
        fitted, _ = singled_out(fitted, fitted.design.copies if is_short else np.ones(fitted.design.size))
    logs, places, axis = distinct_terms(fitted)
    if len(places) < 2:
        raise UsageError("leave-one-out needs two rows or units")
    units = np.unique(places, return_index=True)[1]
    terms = _Terms(fitted, logs, units)
    with np.errstate(all="ignore"):
        if terms.doubtful.any():
            terms.integrate(row_generator(settings.seed or 0))
        if terms.wrong.any():
            terms.refit(settings)
        spread, copies = np.searchsorted(terms.units, units[places]), unit_copies(fitted)
        if is_tabulated := fitted.program.frequency and not left_out_column(fitted.program):
            numbers, firsts, rows = np.unique(np.asarray(axis["row"]), return_index=True, return_inverse=True)
            axis, spread, copies = {"row": numbers}, spread[firsts], np.bincount(rows, copies)
        elpd, p_loo = terms.elpd[spread], (terms.within - terms.elpd)[spread]
        total, se = _total(elpd, copies)
    figures = {"elpd": elpd, "p_loo": p_loo, "pareto_k": terms.k[spread], "method": list(terms.method[spread])}
    pointwise = Table.from_columns(beside(axis, figures | ({"copies": copies.astype(int)} if is_tabulated else {})))
    return Loo(total, se, float(copies @ p_loo), _good_k(fitted), conditioning(fitted), pointwise)


def _total(terms: np.ndarray, copies: np.ndarray) -> tuple[float, float]:
    """With its standard error."""
    total = float((copies * terms).sum())
    return total, float(np.sqrt(copies @ (terms - total / copies.sum()) ** 2))


def stacking_weights(pointwise: np.ndarray, copies: np.ndarray | None = None) -> np.ndarray:
    """The mixture of models that predicts best, from their elpds by model and term (Yao and others, 2018)."""
    from scipy.optimize import minimize

    # Weights do not change when each term is measured from its best model, and nothing then underflows.
    densities, count = np.exp(np.maximum(pointwise - pointwise.max(axis=0), -100)), len(pointwise)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Its least value has weights that sum to 1, with no constraint to say so."""
        mixed = weights @ densities
        return weights.sum() - np.average(np.log(mixed), weights=copies), 1 - np.average(densities / mixed, 1, copies)

    bounds, options = [(1e-12, None)] * count, {"ftol": 0, "gtol": 1e-10}
    found = minimize(loss, np.full(count, 1 / count), jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return found / found.sum()


def compare(fits: Mapping[str, tuple[Fitted, Callable[[], Loo]]]) -> Table:
    """Each fit comes with the function that gives its `Loo`, which is called only if they are comparable."""
    tables = {name: as_tabulated(fitted) for name, (fitted, _) in fits.items()}
    require_comparable(tables)
    results = {name: find() for name, (_, find) in fits.items()}
    ranked = sorted(results, key=lambda name: -results[name].elpd)
    pointwise = {name: results[name].pointwise["elpd"][term_order(tables[name])] for name in ranked}
    copies = unit_copies(best := tables[ranked[0]])[term_order(best)]
    if not np.isfinite(results[ranked[-1]].elpd):
        raise UsageError(f"`{ranked[-1]}` gives some row no probability in some draws, so its elpd is not finite")
    weights, table = stacking_weights(np.array(list(pointwise.values())), copies), Table()
    for name, weight in zip(ranked, weights, strict=True):
        result, (difference, se) = results[name], _total(pointwise[name] - pointwise[ranked[0]], copies)
        table.append(
            {
                "model": name,
                "elpd": result.elpd,
                "se": result.se,
                "p_loo": result.p_loo,
                "elpd_diff": difference,
                "se_diff": se,
                "weight": round(float(weight), 6),
                "high_k": result.unreliable,
            }
        )
    return table
