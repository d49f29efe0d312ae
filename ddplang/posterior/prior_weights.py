"""Importance weights that turn a fit's draws into those of a fit with one prior scaled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from operator import mul
from typing import Any

import numpy as np
from scipy.special import gammaln, softmax

from ddplang.ir.domains import Points
from ddplang.ir.model import Program, Variable
from ddplang.plan.factors import prior_factor
from ddplang.plan.routines import Add, Routine
from ddplang.posterior.compiled.level_weights import weigh_levels
from ddplang.posterior.compiled.stored_sums import add_over_slots
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.nested import with_linked_slots
from ddplang.posterior.points import pinned_units
from ddplang.posterior.reader import Reader, results_for, routine_of
from ddplang.posterior.scaled_priors import Extended, LevelPrior, Prior, scaled_mass
from ddplang.sampler.engine import Engine, table_of
from ddplang.sampler.samples import LOG_REST
from ddplang.symbolic.expr import ONE, ZERO, Expr, number, substitute, where
from ddplang.threads import one_thread

POWER = 4.0
# On each side, the shares of the way from 1 to that power, or its inverse, that are tried in turn.
_REACHES = (1, 1 / 2, 1 / 4, 1 / 16)
_POWERS = np.array([POWER ** (side * reach) for side in (-1, 1) for reach in _REACHES])
_HEAVIEST_TAIL, _LEAST_EFFECTIVE_SHARE = 0.5, 0.2
_MOST_POINTS = 500  # of a Gaussian process: more are slow to factor in every draw, and their weights are only noise


@dataclass(frozen=True)
class Weights:
    """For the farthest `power` at which they are reliable, which is `reach` of the way on the log scale."""

    shares: np.ndarray
    power: float
    reach: float


def are_reliable(logs: np.ndarray) -> bool:
    """By their effective number, and Hill's estimate of their Pareto shape, which is under 1/2 for finite variance."""
    if not np.isfinite(logs.max()):
        return False
    tail = np.sort(logs)[-1 - int(min(len(logs) / 5, 3 * len(logs) ** 0.5)) :]
    effective = 1 / (softmax(logs) ** 2).sum()
    return effective >= _LEAST_EFFECTIVE_SHARE * len(logs) and np.mean(tail - tail[0]) <= _HEAVIEST_TAIL


def prior_weights(fitted: Fitted, priors: Sequence[Prior]) -> dict[Prior, list[Weights]]:
    """The weaker and the stronger side of each prior for which both are reliable."""
    domains = {prior: prior.variables[0].domain if prior.variables else None for prior in priors}
    priors = [p for p, d in domains.items() if not isinstance(d, Points) or fitted.design.size_of(d) <= _MOST_POINTS]
    found = {}
    for prior, logs in zip(priors, log_weights(fitted, priors), strict=True):
        tried = list(zip(logs, _POWERS, 2 * _REACHES, strict=True))
        sides = [
            next((Weights(softmax(each), power, reach) for each, power, reach in side if are_reliable(each)), None)
            for side in (tried[: len(_REACHES)], tried[len(_REACHES) :])
        ]
        if all(sides):
            found[prior] = list(filter(None, sides))
    return found


def log_weights(fitted: Fitted, priors: Sequence[Prior]) -> np.ndarray:
    """With shape (prior, power, draw). What a draw does not store is a fresh prior draw, and has no weight."""
    plan, size = fitted.problem.plan, len(_POWERS)
    statements: dict[int | None, list[Add]] = {}
    for k, prior in enumerate(priors):
        if prior.urn and prior.urn.urn:
            statements.setdefault(None, []).extend(Add(number(k * size + j), x) for j, x in enumerate(prior.urn.urn))
            continue
        for variable in prior.variables:
            usual, in_use = prior_factor(variable, plan.program.mixtures), _in_use(plan.program, variable)
            for j, power in enumerate(_POWERS):
                scaled = prior.scaled(variable, number(power))
                assert scaled
                factor = prior_factor(scaled, plan.program.mixtures)
                ratio = substitute(factor.value, {scaled.leaf: variable.leaf}) - usual.value
                statements.setdefault(variable.mixture, []).append(usual.add(k * size + j, where(in_use, ratio, 0)))
    routines = [Routine("log_weights", "Of scaled priors.", owner, tuple(adds)) for owner, adds in statements.items()]
    logs = _summed(fitted, routines, len(priors) * size).T.reshape(len(priors), size, len(fitted.samples))
    of_levels = cache(partial(_of_levels, fitted))
    for prior, own in zip(priors, logs, strict=True):
        if prior.urn:
            index, mass, discount = prior.urn.mixture.index, own[0].copy(), own[1].copy()
            scaled_masses = scaled_mass(mass, discount, _POWERS[:, None])
            own[:] = _log_urn(fitted, index, scaled_masses, discount) - _log_urn(fitted, index, mass, discount)
        elif isinstance(prior, LevelPrior):
            own[:] = of_levels(prior.mixture)[:, prior.depth].T
    return logs


def _of_levels(fitted: Fitted, index: int) -> np.ndarray:
    """With shape (draw, level, power). It is of the groups that have units, as the others are prior draws."""
    design, levels, units = fitted.design, fitted.program.mixtures[index].levels, fitted.problem.units[index]
    rows = units.rows[np.unique(design.distinct((levels[-1].column.leaf,)).positions[units.rows], return_index=True)[1]]
    fields, found = (
        {"target": index, "arguments": _POWERS, "outputs": len(_POWERS)},
        results_for(fitted, len(levels) * len(_POWERS)),
    )

    def weigh(request: Any, first: int, last: int, out: np.ndarray) -> None:
        weigh_levels(request, request.stored[index].masses, first, last, out)

    if not len(rows):
        return np.zeros((len(found), len(levels), len(_POWERS)))
    reader = Reader(
        fitted.without_remainders(), design, routine_of(fitted, ZERO), rows, pinned_units(fitted, design), fields
    )
    reader.run(weigh, found.shape[1], found.__setitem__)
    return found.reshape(len(found), len(levels), -1)


def _in_use(program: Program, variable: Variable) -> Expr:
    """An idle slab is a prior draw that nothing reads, so its weight would only be noise."""
    indicators = [each.indicator for each in program.drawn if each.variable is variable and each.indicator]
    return reduce(mul, (each.stored for each in indicators), ONE)


def _log_urn(fitted: Fitted, index: int, mass: np.ndarray, discount: np.ndarray) -> np.ndarray:
    """The part of the density of the listed components' masses that depends on the urn's mass."""
    samples = fitted.samples
    listed = np.diff(samples.firsts[index]) - len(fitted.program.mixtures[index].head)
    log_rest = samples.trace[:, samples.layout.summaries[index] + LOG_REST]
    opened = sum(np.log(mass + k * discount) * (k < listed) for k in range(1, listed.max()))
    return np.where(listed > 0, opened + gammaln(mass + 1) - gammaln(mass + listed * discount) + mass * log_rest, 0)


@one_thread()
def _summed(fitted: Fitted, routines: Sequence[Routine], width: int) -> np.ndarray:
    """For each draw, what the routines add up over its shared variables and the stored components of its tails."""
    problem, samples = fitted.problem, fitted.samples
    module = Extended(problem.module, routines)
    table = table_of(fitted.design, module.inputs.columns["rows"], np.zeros(1, int))
    engine = Engine(problem.plan, module, module.inputs, fitted.design, [table] * len(problem.units))
    shared, out = samples.trace[:, samples.layout.shared], np.zeros((len(samples), width))
    for routine in routines:
        mix = engine.mixtures[routine.mixture or 0]
        firsts, slots = samples.firsts[mix.index], samples.components[mix.index][:, 1 : 1 + mix.width]
        if routine.mixture in problem.plan.links:
            slots, firsts = with_linked_slots(fitted, engine, mix.index)
        spans = np.array([firsts[:-1] + mix.heads, firsts[1:] - mix.has_null])
        if routine.mixture is None:  # once in each draw, with a slot that it does not read
            slots, spans[0], spans[1] = np.zeros(mix.width), 0, 1
        add_over_slots(mix, module.entry(routine), shared, slots, spans, out)
    return out
