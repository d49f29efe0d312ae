"""Warns where the data run against an order, which the posterior can only answer with a tie.

Two cells conflict when the responses are reversed both as recorded and against their own predictions.
The first alone would blame confounders, and the second alone any other misfit.
"""

from __future__ import annotations

import warnings

import numpy as np
from scipy.special import betaln, stdtr

from ddplang.design.design import Design
from ddplang.diagnostics import DdpWarning
from ddplang.families.base import Distribution
from ddplang.ir.domains import Cells, Knots
from ddplang.ir.graph import chain
from ddplang.ir.likelihood import marginal, record
from ddplang.ir.model import Kernel
from ddplang.ir.orders import cell_name
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import response_names
from ddplang.posterior.predict import in_components, response_draws
from ddplang.symbolic.expr import walk

_FALSE_ALARM, _CONFIRMED = 1e-3, 0.01
_BINS, _DRAWS = 5, 100


def warn_of_order_conflicts(fitted: Fitted) -> None:
    program = fitted.program
    ordered = [each for each in program.processes if each.ordered and each.inputs]
    for kernel in program.kernels:
        for name in kernel.names:
            used = set(walk(*(marginal(kernel, name) or kernel.law).arguments))
            for domain in dict.fromkeys(each.domain for each in ordered if each.value in used):
                assert isinstance(domain, Cells | Knots)
                if pair := _conflict(fitted, kernel, name, domain):
                    message = (
                        f"the data conflict with the order: `{name}` should be no larger where "
                        f"{cell_name(domain.names)} is {pair[0]} than where it is {pair[1]}, but it clearly is. "
                        "The posterior must obey the order, so it shows a tie or misfits both; "
                        "check the order's direction and the labels"
                    )
                    warnings.warn(message, DdpWarning, stacklevel=4)


def _groups(design: Design, domain: Cells | Knots) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Each row's group, the groups' names, and whether the order puts one group below another."""
    if isinstance(domain, Cells):
        groups, edges = design.by_row(domain.position).astype(int), design.edges(domain)
        names = [cell_name(cell) for cell in design.cells(domain)]
    else:
        x = design.by_row(domain.inputs[0])
        cuts = np.unique(np.quantile(x, np.arange(1, _BINS + 1) / _BINS, method="inverted_cdf"))
        groups, edges = np.searchsorted(cuts, x), chain(len(cuts), domain.direction)
        names = [f"{x[groups == k].min():.4g} to {cut:.4g}" for k, cut in enumerate(cuts)]
    below = np.zeros((len(names), len(names)), bool)
    for low, high in edges:
        below[low, high] = True
    for middle in range(len(names)):
        below[below[:, middle]] |= below[middle]
    return groups, names, below


def _bounds(design: Design, kernel: Kernel, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The least and the most that each response can be, and a value that stands for it; NaN where it is missing."""
    if not isinstance(kernel.law, Distribution):
        values = design.by_row(kernel.columns[kernel.names.index(name)].leaf)
        return values, values, values
    seen = record(kernel)
    exact, values = design.by_row(seen.exact) > 0, design.by_row(seen.value)
    low, high = (np.where(exact, values, design.by_row(bound)) for bound in (seen.low, seen.high))
    return low, high, np.where(np.isnan(values), design.by_row(kernel.columns[-1].leaf), values)


def _conflict(fitted: Fitted, kernel: Kernel, name: str, domain: Cells | Knots) -> tuple[str, str] | None:
    design, (groups, names, below) = fitted.design, _groups(fitted.design, domain)
    low, high, values = _bounds(design, kernel, name)
    rows = np.flatnonzero(~np.isnan(values))
    per = next((each.per for each in fitted.program.mixtures if each.per), None)
    units = design.distinct((per.leaf,)).positions[rows] if per else rows
    _, positions, counts = np.unique(values[rows], return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2)[positions]
    chances = _chances(ranks, groups[rows], units, len(names))
    suspect = below & (chances * below.sum() < _FALSE_ALARM)
    if not suspect.any():
        return None
    few = fitted.thinned(_DRAWS)
    new_units = [np.full(design.size, -1)] * len(fitted.problem.units)
    drawn = in_components(few, design, rows, new_units, response_draws(fitted.program))
    drawn = drawn[:, :, response_names(fitted.program).index(name)]
    residuals = (drawn < low[rows]).mean(axis=0) + (drawn <= high[rows]).mean(axis=0)
    suspect &= _chances(residuals, groups[rows], units, len(names)) < _CONFIRMED
    first, second = np.unravel_index(np.where(suspect, chances, np.inf).argmin(), chances.shape)
    return (names[first], names[second]) if suspect.any() else None


def _chances(scores: np.ndarray, groups: np.ndarray, units: np.ndarray, count: int) -> np.ndarray:
    """For each two groups, the chance that the first would score this much higher if they were alike."""
    pairs, members = np.unique(units * count + groups, return_inverse=True)
    scores, groups = np.bincount(members, scores) / np.bincount(members), pairs % count
    with np.errstate(all="ignore"):
        sizes = np.bincount(groups, minlength=count)
        means = np.bincount(groups, scores, count) / sizes
        squares = np.bincount(groups, (scores - means[groups]) ** 2, count)
        both = sizes[:, None] + sizes
        pooled = (squares[:, None] + squares) / (both - 2) * (1 / sizes[:, None] + 1 / sizes)
        # Pooling understates the error of a small group that is the more spread out.
        apart = squares / (sizes * np.maximum(sizes - 1, 1))
        t = (means[:, None] - means) / np.sqrt(np.maximum(pooled, apart[:, None] + apart))
        # No arrangement of the rows is rarer than one in all of them.
        rarest = (both + 1) * np.exp(betaln(sizes[:, None] + 1, sizes + 1))
        return np.nan_to_num(np.maximum(stdtr(both - 2, -t), rarest), nan=1.0)
