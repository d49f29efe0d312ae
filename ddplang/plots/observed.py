"""The observed mean or risk at each value of a covariate, with its classical interval."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri, stdtrit

from ddplang.design.summaries import quantile
from ddplang.families.transformed import SampleMean, SampleSD
from ddplang.plots.marks import Dots
from ddplang.plots.subject import Subject

_MOST_VALUES, _BINS = 20, 10


def _pooled(places: np.ndarray, values: np.ndarray, sizes: np.ndarray, copies: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's group, and each group's place, size and mean. Many values fall into bins of about equal size."""
    distinct, bins = np.unique(places, return_inverse=True)
    if len(distinct) > _MOST_VALUES:
        edges = quantile(places, copies, np.linspace(0, 1, _BINS + 1)[1:-1])
        bins = np.unique(np.searchsorted(edges, places), return_inverse=True)[1]
    totals, x = np.bincount(bins, copies * sizes), np.bincount(bins, copies * places) / np.bincount(bins, copies)
    return bins, x, totals, np.bincount(bins, copies * sizes * values) / totals


def _risks(places: np.ndarray, events: np.ndarray, trials: np.ndarray, copies: np.ndarray, level: float) -> Dots:
    """Wilson's intervals, widened by Rao and Scott's design effect where rows are litters."""
    bins, x, totals, risks = _pooled(places, events / trials, trials, copies)
    rows, z = np.bincount(bins, copies), ndtri((1 + level) / 2)
    squares = np.bincount(bins, copies * (events - trials * risks[bins]) ** 2) * rows / np.maximum(rows - 1, 1)
    sizes = totals / np.where((rows > 1) & (totals > rows), np.fmax(squares / (totals * risks * (1 - risks)), 1), 1)
    centres, reach = sizes * risks + z**2 / 2, z * np.sqrt(sizes * risks * (1 - risks) + z**2 / 4)
    return Dots(x, risks, "observed", None, ((centres - reach) / (sizes + z**2), (centres + reach) / (sizes + z**2)))


def _means(
    places: np.ndarray, means: np.ndarray, sizes: np.ndarray, sds: np.ndarray, copies: np.ndarray, level: float
) -> Dots:
    """Student's intervals."""
    bins, x, totals, pooled = _pooled(places, means, sizes, copies)
    by_row = np.where(sizes > 1, (sizes - 1) * sds**2, 0) + sizes * (means - pooled[bins]) ** 2
    squares = np.bincount(bins, copies * by_row)
    reach = stdtrit(totals - 1, (1 + level) / 2) * np.sqrt(squares / (totals - 1) / totals)
    return Dots(x, pooled, "observed", None, (pooled - reach, pooled + reach))


def _sample_sds(subject: Subject, law: SampleMean) -> np.ndarray:
    """Those that the table gives beside its means, or NaN."""
    design = subject.design
    for kernel in subject.fitted.program.kernels:
        if isinstance(kernel.law, SampleSD) and kernel.law.sd is law.sd and design.has(kernel.columns[0].leaf):
            return design.by_row(kernel.columns[0].leaf)
    return design.by_row(law.sd) if law.sd.known else np.full(design.size, np.nan)


def observed(
    subject: Subject, places: np.ndarray, rows: np.ndarray, level: float, beyond: tuple[float, bool] | None = None
) -> list[Dots]:
    """The mean of one individual or, with a limit and whether low values count, the share `beyond` it.

    Nothing where the data cannot give that, as when they are censored.
    """
    (values, limits), law, sizes = subject.recorded, subject.law, np.ones(subject.design.size)
    if subject.is_summary or (subject.is_proportion and not beyond):
        if beyond or not subject.size.known:
            return []
        sizes = subject.design.by_row(subject.size)
    rows = rows[~np.isnan(values[rows]) & (sizes[rows] > 0)]
    if not rows.size or limits[rows].any() or subject.kernel.entry is not None:
        return []
    with np.errstate(all="ignore"):
        if beyond or subject.is_proportion:
            events = 1.0 * ((values <= beyond[0]) == beyond[1]) if beyond else values
            return [_risks(places[rows], events[rows], sizes[rows], subject.design.copies[rows], level)]
        sds = _sample_sds(subject, law) if isinstance(law, SampleMean) else np.zeros(len(values))
        return [_means(places[rows], values[rows], sizes[rows], sds[rows], subject.design.copies[rows], level)]


def observed_share(subject: Subject, places: np.ndarray, rows: np.ndarray, level: float, code: int) -> list[Dots]:
    """Of one level of the response."""
    values, limits = subject.recorded
    rows = rows[~np.isnan(values[rows])]
    if not rows.size or limits[rows].any():
        return []
    events, copies = 1.0 * (values[rows] == code), subject.design.copies[rows]
    with np.errstate(all="ignore"):
        return [_risks(places[rows], events, np.ones(len(rows)), copies, level)]
