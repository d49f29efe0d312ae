"""Leave-one-out cross-validation, and the comparison of models by it. Stacking is ArviZ's."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ddplang.diagnostics import DdpWarning, UsageError
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.likelihood import conditioning, distinct_terms
from ddplang.posterior.reader import in_chunks
from ddplang.posterior.results import Table, beside
from ddplang.runtime.leaving_out import leave_out

_LEAST_DRAWS = 100
_ROWS_A_CHUNK = 64


@dataclass(frozen=True, repr=False)
class Loo:
    """`pointwise` has the `elpd`, `p_loo` and `pareto_k` of each row or unit; a k above `good_k` is not reliable."""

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
    def unreliable(self) -> int:
        return int(np.count_nonzero(self.pareto_k > self.good_k))

    def warn_if_unreliable(self) -> None:
        if self.unreliable:
            message = (
                f"Pareto k is above {self.good_k:.2f} for {self.unreliable} of {len(self.pointwise)} terms, so the "
                "leave-one-out estimate is likely too favourable; `loo().pointwise` names them"
            )
            warnings.warn(message, DdpWarning, stacklevel=3)

    def __repr__(self) -> str:
        return (
            f"elpd_loo {self.elpd:.1f} (se {self.se:.1f}), p_loo {self.p_loo:.1f}\n"
            f"Pareto k is above {self.good_k:.2f} in {self.unreliable} of {len(self.pointwise)} terms.\n"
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


def loo(fitted: Fitted) -> Loo:
    count = len(fitted.samples)
    if count < _LEAST_DRAWS or count < 8 * fitted.chains:
        raise UsageError(f"leave-one-out needs {_LEAST_DRAWS} draws, and 8 in each chain; use `extend`")
    logs, places, axis = distinct_terms(fitted)
    elpd, k, p_loo = pointwise_loo(logs, fitted.cores)[places].T
    with np.errstate(all="ignore"):
        se = float(np.sqrt(len(elpd) * np.var(elpd)))
    pointwise = Table.from_columns(beside(axis, {"elpd": elpd, "p_loo": p_loo, "pareto_k": k}))
    good_k = float(min(1 - 1 / np.log10(count), 0.7))
    return Loo(float(elpd.sum()), se, float(p_loo.sum()), good_k, conditioning(fitted), pointwise)


def _responses(fitted: Fitted) -> list[bytes]:
    """The recorded values, whatever the model calls them."""
    values = fitted.design.columns.values
    recorded = [values[column.name] for column in fitted.program.responses if column.name in values]
    return sorted(np.nan_to_num(each, nan=np.inf).tobytes() for each in recorded)


def _terms(result: Loo) -> list[list[object]]:
    return [list(row.values())[:-3] for row in result.pointwise]


def _stacking_weights(pointwise: Mapping[str, np.ndarray]) -> Mapping[str, float]:
    import xarray as xr
    from arviz_stats import compare
    from arviz_stats.utils import ELPDData

    # Weights do not change when each term is measured from its best model, and nothing then underflows.
    best, given = np.max(list(pointwise.values()), axis=0), {}
    for name, terms in pointwise.items():
        shifted = np.maximum(terms - best, -500)
        given[name] = ELPDData("loo", shifted.sum(), 0, 0, 1, len(terms), "log", False, 0.7, xr.DataArray(shifted))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return compare(given, method="stacking")["weight"].to_dict()


def compare(fits: Mapping[str, tuple[Fitted, Callable[[], Loo]]]) -> Table:
    """Each fit comes with the function that gives its `Loo`, so that one made earlier is used again."""
    first, *others = fits
    for name in others:
        if _responses(fits[name][0]) != _responses(fits[first][0]):
            raise UsageError(f"`{first}` and `{name}` were fitted to different responses, so they cannot be compared")
    results = {name: find() for name, (_, find) in fits.items()}
    for name in others:
        if _terms(results[name]) != _terms(results[first]):
            raise UsageError(f"`{first}` and `{name}` leave out different things: one has units that the other lacks")
    ranked = sorted(results, key=lambda name: -results[name].elpd)
    pointwise = {name: results[name].pointwise["elpd"] for name in ranked}
    if not np.isfinite(results[ranked[-1]].elpd):
        raise UsageError(f"`{ranked[-1]}` gives some row no probability in some draws, so its elpd is not finite")
    weights, table = _stacking_weights(pointwise), Table()
    for name in ranked:
        result, differences = results[name], pointwise[name] - pointwise[ranked[0]]
        table.append(
            {
                "model": name,
                "elpd": result.elpd,
                "se": result.se,
                "p_loo": result.p_loo,
                "elpd_diff": float(differences.sum()),
                "se_diff": float(np.sqrt(len(differences) * np.var(differences))),
                "weight": round(float(weights[name]), 6),
                "high_k": result.unreliable,
            }
        )
    return table
