"""Chooses the columns of a wide set that are checked in full.

Given a draw and each row's component, a right model puts every recorded value at an independent uniform probability.
One pass finds those for all the columns, and the columns whose normal scores look least normal are kept. Each then
stands for many, and its chance of a false alarm is shared among them all.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from ddplang.families.base import Distribution
from ddplang.ir.likelihood import presence, record
from ddplang.ir.model import Kernel
from ddplang.posterior.ancestral import in_components
from ddplang.posterior.channels import along_sets, sets_of
from ddplang.posterior.checks.placing import Recorded, View
from ddplang.posterior.fitted import Fitted
from ddplang.symbolic.expr import KEY, NAN, Expr, call, exp, fold, where

MOST_COLUMNS = 12
_MOST_ROWS, _REACH = 2000, 4.0


def _probability(kernel: Kernel) -> Expr:
    """Where a count, or a censored or rounded value, leaves an interval, it is drawn from that."""
    law, seen = kernel.law.finite, record(kernel)
    assert isinstance(law, Distribution)
    low, high = (where(seen.exact, seen.value, end) for end in (seen.low, seen.high))
    below, above = exp(law.log_cdf(law.just_below(low))), exp(law.log_cdf(high))
    uniform = call("draw_uniform", fold(fold(KEY, Expr("row")), kernel.across[0]))
    return where(presence(kernel)[0], below + uniform * (above - below), NAN)


def _oddness(scores: np.ndarray) -> np.ndarray:
    """By column, of scores with shape (draw, row, column): a chi-square of their first four Hermite moments."""
    polynomials = np.polynomial.hermite_e.hermevander(np.nan_to_num(scores), 4)[..., 1:] / np.sqrt([1, 2, 6, 24])
    seen = ~np.isnan(scores)
    sums = (polynomials * seen[..., None]).sum(axis=1).mean(axis=0)
    return (sums**2).sum(axis=1) / np.maximum(seen.sum(axis=1).mean(axis=0), 1)


def screened(fitted: Fitted, responses: Sequence[Recorded], rows: np.ndarray) -> list[Recorded]:
    """All the responses, but for most columns of each wide set."""
    wide = [names for names in sets_of(fitted.program).values() if len(names) > MOST_COLUMNS]
    if not wide:
        return list(responses)
    rows, probabilities = rows[:: 1 + len(rows) // _MOST_ROWS].copy(), along_sets(fitted.program, _probability)
    view, stands_for = View.of(fitted, len(rows) * sum(map(len, wide))).allocated(rows), dict[str, float]()
    for names in wide:
        found = in_components(view.fitted, fitted.design, rows, view.pinned, [probabilities[name] for name in names])
        oddest = np.argsort(-_oddness(np.clip(ndtri(np.clip(found, 0, 1)), -_REACH, _REACH)))[:MOST_COLUMNS]
        stands_for |= dict.fromkeys(names, 0) | {names[k]: len(names) / MOST_COLUMNS for k in oddest}
    return [replace(each, stands_for=count) for each in responses if (count := stands_for.get(each.name, 1))]
