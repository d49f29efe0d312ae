"""How far each reported number moves when each prior is scaled in power. docs/sensitivity.md explains the verdicts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtri

from ddplang.posterior import monitors
from ddplang.posterior.coefficients import mixed_coefficients
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.hypotheses import CONFLICT, GLOBAL, PRIOR_DRAWS, Hypotheses, hypotheses
from ddplang.posterior.prior_weights import Weights, prior_weights
from ddplang.posterior.results import Table, entries_of
from ddplang.posterior.scaled_priors import Prior, ScaledDraws, priors_of

Row = dict[str, Any]

DECIDED, SENSITIVE, UNCLEAR, ROBUST = "decided by the prior", "sensitive", "unclear", "robust"
BOUND, NOT_SCALED = "only a bound", "not scaled"
VERDICTS = (DECIDED, SENSITIVE, CONFLICT, BOUND, UNCLEAR, ROBUST, NOT_SCALED)  # the gravest first

_MOST_DRAWS, _TRIAL_DRAWS, _BLOCKS, _FEW_DRAWS = 6000, 200, 20, 10
_SENSITIVE_SDS, _SENSITIVE_PROBABILITY, _SENSITIVE_FACTOR = 0.5, 0.1, 1.5
_GRADES = (1 / 3, 3, 10)  # of a Bayes factor
_IN_PROPORTION = 1.8  # a slab of half the width gives twice the Bayes factor if it is far wider than the effect
_UNKNOWN = dict.fromkeys(("weaker", "stronger", "shift", "mcse", "reach"), np.nan)


def sensitivity(fitted: Fitted, tests: Table, others: Mapping[str, np.ndarray]) -> Table:
    """`tests` are the model's own, and `others` are further numbers by chain and draw."""
    kept, priors = fitted.thinned(_MOST_DRAWS), priors_of(fitted.problem.plan)
    weights = prior_weights(kept, [prior for prior in priors if prior.can_scale])
    reported = entries_of(fitted.quantities() | mixed_coefficients(fitted))
    named = {name: draws.ravel() for name, draws in ({**others} | reported).items()}
    numbers = {name: (draws, draws[:: -(-len(draws) // _MOST_DRAWS)]) for name, draws in named.items()}
    numbers |= {name: (draws.ravel(), draws.ravel()) for name, draws in monitors.functionals(kept).items()}
    found = [*_of_tests(kept, tests, priors, weights)]
    for name, (whole, thinned) in numbers.items():
        if thinned.min() < thinned.max():
            found += _of_number(name, whole, thinned, priors, weights)
    return Table(
        {"number": name, "prior": prior.name, "line": prior.line, "value": value, **_UNKNOWN}
        | {"verdict": UNCLEAR if prior.can_scale else NOT_SCALED}
        | ({"reach": min(side.reach for side in weights[prior])} if prior in weights else {})
        | figures
        for name, value, prior, figures in found
    )


def _jackknifed(figure: Callable[..., np.ndarray], *columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A function of the columns' sums, and its error. Draws are left out in long stretches, as they are correlated."""
    count = min(_BLOCKS, len(columns[0]))
    sums = [np.add.reduceat(each, np.arange(count) * len(each) // count, dtype=float) for each in columns]
    with np.errstate(all="ignore"):
        left_out = figure(*(each.sum(axis=0) - each for each in sums))
        return figure(*(each.sum(axis=0) for each in sums)), np.std(left_out, axis=0) * (count - 1) ** 0.5


def _verdict(shift: float, error: float, sensitive: float, is_decided: bool) -> str:
    if shift >= sensitive and shift - 2 * error > sensitive / 2:
        return DECIDED if is_decided else SENSITIVE
    return ROBUST if shift + 2 * error < 2 * sensitive else UNCLEAR


def _of_number(
    name: str, whole: np.ndarray, draws: np.ndarray, priors: Sequence[Prior], weights: Mapping[Prior, list[Weights]]
) -> Iterator[tuple[str, float, Prior, Row]]:
    """Shifts are measured on normal scores, which heavy tails and infinite draws cannot upset."""
    ascending, by_median = np.sort(draws), not np.isfinite(whole).all()
    ranks = (np.searchsorted(ascending, draws, "left") + np.searchsorted(ascending, draws, "right")) / 2
    scores = ndtri(ranks / len(draws))
    scores = (scores - scores.mean()) / scores.std()

    def typical(values: np.ndarray, shares: np.ndarray | None = None) -> float:
        if by_median:
            return float(np.quantile(values, 0.5, weights=shares, method="inverted_cdf"))
        return float(np.average(values, weights=shares))

    value, before = typical(whole), typical(draws)

    def moved(side: Weights) -> tuple[float, float, float]:
        def ends(total: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
            mean, widening = first / total, np.sqrt(second / total - (first / total) ** 2) - 1
            return np.stack([mean - 2 * widening, mean + 2 * widening], axis=-1)

        def change(*sums: np.ndarray) -> np.ndarray:
            return (ends(*sums[:3]) - ends(*sums[3:])) / side.reach

        shifts, errors = _jackknifed(change, *(w * scores**k for w in (side.shares, 1) for k in range(3)))
        after = typical(draws, side.shares)
        if np.isfinite([after, before, value]).all():
            after = value + (after - before) / side.reach
        return abs(shifts).max(), errors[abs(shifts).argmax()], float(np.clip(after, whole.min(), whole.max()))

    for prior in priors:
        figures: Row = {}
        if prior in weights:
            weaker, stronger = map(moved, weights[prior])
            shift, error, _ = map(float, max(weaker, stronger))
            figures = {"weaker": weaker[2], "stronger": stronger[2], "shift": shift, "mcse": error}
            figures["verdict"] = _verdict(shift, error, _SENSITIVE_SDS, shift >= 2 * _SENSITIVE_SDS)
        yield f"median of {name}" if by_median else name, value, prior, figures


def _nulls(tested: Hypotheses, fitted: Fitted) -> np.ndarray:
    """Which hold in each draw, with the global one last."""
    holds = tested.distances(fitted) <= tested.within
    return np.column_stack([holds, holds.all(axis=1)]) if holds.shape[1] > 1 else holds


def _log_odds_change(before: np.ndarray, after: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each null, the change in its log odds and the error of that."""

    def change(holds: np.ndarray, fails: np.ndarray, held: np.ndarray, failed: np.ndarray) -> np.ndarray:
        return np.log(holds / fails) - np.log(held / failed)

    return np.array(_jackknifed(change, shares[:, None] * after, shares[:, None] * ~after, before, ~before))


def _of_tests(
    fitted: Fitted, tests: Table, priors: Sequence[Prior], weights: Mapping[Prior, list[Weights]]
) -> Iterator[tuple[str, float, Prior, Row]]:
    if not tests or not priors:
        return
    scaled, rows = ScaledDraws(fitted, priors), iter(tests)
    for tested in hypotheses(fitted.design):
        count, unscaled = PRIOR_DRAWS[tested.by] // 2, scaled.under(priors[0], 1)
        posterior, before = _nulls(tested, unscaled), _nulls(tested, unscaled.prior(count))
        trial, changes = tested.distances(unscaled.prior(_TRIAL_DRAWS)), {}
        for prior, sides in weights.items():
            # The same random numbers serve each time, so a prior that has no say changes no distance.
            has_say = not np.allclose(trial, tested.distances(scaled.under(prior, 4).prior(_TRIAL_DRAWS)))
            found = []
            for side in sides:
                under = scaled.under(prior, side.power)
                after = _nulls(tested, under) if has_say and tested.by == "mass" else posterior
                of_prior = _nulls(tested, under.prior(count)) if has_say else before
                pairs = (posterior, after, side.shares), (before, of_prior, np.ones(count))
                found.append(np.array([_log_odds_change(*pair) for pair in pairs]) / side.reach)
            changes[prior] = np.array(found)
        slabs = {each.step.variable for each in tested.compared.options if each and each.step and each.step.indicator}
        for k, holds in enumerate(posterior.T):
            row = next(rows)
            is_bound = min(each.sum() for side in (holds, before[:, k]) for each in (side, ~side)) < _FEW_DRAWS
            judged = []
            for prior in priors:
                is_slab = not slabs.isdisjoint(prior.variables)
                if row["conflict"]:
                    judged.append(({"verdict": CONFLICT},) * 2)
                elif is_bound:
                    is_diluted = is_slab and (~holds).sum() < _FEW_DRAWS and row["bayes_factor"] < _GRADES[0]
                    judged.append(({"verdict": DECIDED if is_diluted else BOUND},) * 2)
                else:
                    judged.append(_of_test(row, changes[prior][..., k], is_slab) if prior in changes else ({}, {}))
            cells = "all" if row["a"] == GLOBAL == row["b"] else f"{row['a']}, {row['b']}"
            for position, (title, column) in enumerate((("BF10", "bayes_factor"), ("P(H0)", "p_null"))):
                name = f"{title} of {row['process']}({cells}) by {row['by']} within {row['within']:g}"
                yield from (
                    (name, row[column], prior, each[position]) for prior, each in zip(priors, judged, strict=True)
                )


def _of_test(row: Row, changes: np.ndarray, is_slab: bool) -> tuple[Row, Row]:
    """The axes of `changes` are weaker or stronger, posterior or prior, and change or error."""
    factor, p_null, (posterior, prior) = row["bayes_factor"], row["p_null"], changes.transpose(1, 2, 0)
    log_ratios, errors = prior[0] - posterior[0], np.hypot(prior[1], posterior[1])
    factors, farther = factor * np.exp(log_ratios), abs(log_ratios).argmax()
    is_regraded = len(set(np.searchsorted(_GRADES, [factor, *factors]))) > 1
    is_diluted = is_slab and factor < _GRADES[-1] and factors[1] >= _IN_PROPORTION * factor
    verdict = _verdict(abs(log_ratios[farther]), errors[farther], np.log(_SENSITIVE_FACTOR), is_regraded or is_diluted)
    ratio = np.exp(abs(log_ratios[farther]))
    of_factor = _figures(factors, ratio, ratio * errors[farther], verdict)

    chances = expit(logit(p_null) + posterior[0])
    farther = abs(chances - p_null).argmax()
    shift, error = abs(chances[farther] - p_null), (chances * (1 - chances) * posterior[1])[farther]
    verdict = _verdict(shift, error, _SENSITIVE_PROBABILITY, chances.min() < 0.5 < chances.max())
    return of_factor, _figures(chances, shift, error, verdict)


def _figures(sides: np.ndarray, shift: float, error: float, verdict: str) -> Row:
    weaker, stronger = sides.tolist()
    return {"weaker": weaker, "stronger": stronger, "shift": float(shift), "mcse": float(error), "verdict": verdict}
