"""Leave-one-out densities from fits without the rows or units in question."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ddplang.design.design import Design
from ddplang.fitting.run import Settings, run
from ddplang.ir.domains import Levels, Points
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.leaving.integrals import enough_draws
from ddplang.posterior.leaving.own_components import OwnComponents, can_integrate_components
from ddplang.posterior.likelihood import allocations, left_out_units, summed_mixture, unit_terms
from ddplang.symbolic.tails import special

MOST_FOLDS = 10
_CHAINS, _DRAWS = 2, 1000
_AMPLE = 50  # draws of overlap, which leave an error of about 0.15


def folds_of(fitted: Fitted, chosen: np.ndarray) -> list[np.ndarray]:
    """Units that tell of each other, through a level, a nearby point or a component, are dealt to different folds."""
    design, units = fitted.design, left_out_units(fitted)
    rows, domains = units.rows[units.starts[chosen]], dict.fromkeys(each.domain for each in fitted.program.variables)
    keys = [design.by_row(each.position)[rows] for each in domains if isinstance(each, Levels | Points)]
    index = summed_mixture(fitted)
    [last] = allocations(fitted, index, np.array([len(fitted.samples) - 1]))
    keys.append(last[fitted.problem.units[index].unit_of_rows(design.size)[rows]])
    dealt = chosen[np.lexsort(sorted(keys, key=lambda key: len(np.unique(key))))]
    return [np.sort(dealt[first::MOST_FOLDS]) for first in range(min(MOST_FOLDS, len(chosen)))]


def _without(design: Design, rows: np.ndarray) -> Design:
    """The rows stay in the table, so its summaries, levels and knots are those of the whole fit."""
    reduced = design.refitted(design.columns)
    reduced.sampled_rows = np.setdiff1d(design.sampled_rows, rows)
    return reduced


def bridged(with_it: np.ndarray, without: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's log predictive density, and the number of draws in which its two posteriors overlap.

    These are its log likelihoods in draws given it, and not given it. Their densities differ by just that likelihood
    over the predictive density, which Meng and Wong's (1996) bridge sampling finds even where few draws suit both.
    """
    shift, expit = np.log(len(with_it) / len(without)), special("expit")
    both = np.concatenate([with_it, without]) + shift
    low, high = np.where(np.isfinite(both), both, np.inf).min(axis=0) - 50, both.max(axis=0) + 50
    for _ in range(100):
        middle = np.sinh((np.arcsinh(low) + np.arcsinh(high)) / 2)
        gained, lost = expit(without + shift - middle).sum(axis=0), expit(middle - with_it - shift).sum(axis=0)
        low, high = np.where(gained > lost, middle, low), np.where(gained > lost, high, middle)
    return middle, gained


def refitted(fitted: Fitted, fold: np.ndarray, logs: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """What `bridged` gives for the units of one fold, which have these log likelihoods in the whole fit.

    `settings` gives that fit's seed, warm-up and thinning.
    """
    units = left_out_units(fitted).some(fold)
    problem = replace(fitted.problem, design=_without(fitted.design, units.rows))
    seed = int(np.random.SeedSequence([settings.seed or 0, int(fold[0])]).generate_state(1)[0])
    draws = min(_DRAWS, len(fitted.samples) // _CHAINS)
    asked = Settings(_CHAINS, draws, settings.warmup, settings.thin, seed, fitted.cores)
    refit = Fitted(problem, run(problem, asked, lambda _: {}, lambda *_: None).samples, _CHAINS, fitted.cores)
    elpd, overlap = bridged(logs, unit_terms(refit, fold, fitted))
    if can_integrate_components(fitted) and (poor := np.flatnonzero(overlap < _AMPLE)).size:
        # An outlier needs a component that no draw without it has, so that is integrated out on both sides.
        rng, whole = np.random.default_rng(seed), OwnComponents(enough_draws(fitted), fold[poor])
        if whole.fill_a_cluster:
            given = whole.integrated(rng, thorough=True).logs
            again = np.array(bridged(given, OwnComponents(refit, fold[poor], whole).integrated(rng).logs))
            better = again[1] > overlap[poor]
            elpd[poor[better]], overlap[poor[better]] = again[:, better]
    return elpd, overlap
