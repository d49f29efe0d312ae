"""Scores chains, all with one estimator, and reports a race."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median, stdev

import numpy as np
from arviz_stats.base import array_stats

OURS = "ddplang"
# Wider than usual: a report makes dozens of comparisons, with errors that are themselves estimates.
AGREEMENT = 4
RELIABLE_ESS = 50


@dataclass(frozen=True)
class Estimate:
    mean: float
    mcse: float
    ess: float


@dataclass(frozen=True)
class Run:
    seed: int
    setup_seconds: float
    seconds: float
    sweeps: int
    draws: int
    quantities: dict[str, Estimate]

    @property
    def least_ess(self) -> float:
        return min(estimate.ess for estimate in self.quantities.values())

    @property
    def score(self) -> float:
        return self.least_ess / self.seconds


# Each contender's runs, one for each seed.
Race = dict[str, list[Run]]


def estimate(draws: np.ndarray) -> Estimate:
    if draws.size < 8 or not np.isfinite(draws).all():
        raise ValueError("the chain is too short to score, or not finite")
    if draws.min() == draws.max():
        # The estimator would count every draw of a stuck chain as independent.
        return Estimate(float(draws[0]), 0.0, 1.0)
    chain = draws[np.newaxis]
    ess, mcse = array_stats.ess(chain, method="bulk"), array_stats.mcse(chain, method="mean")
    return Estimate(float(draws.mean()), float(mcse), float(ess))


def read_chain(path: Path, names: Sequence[str], seed: int) -> Run:
    """Score a file of doubles: set-up seconds, sampling seconds, sweeps, then each draw's quantities."""
    (setup, seconds, sweeps), values = np.split(np.fromfile(path), [3])
    table = values.reshape(-1, len(names))
    estimates = {name: estimate(column) for name, column in zip(names, table.T, strict=True)}
    return Run(seed, float(setup), float(seconds), int(sweeps), len(table), estimates)


def pooled(runs: list[Run], quantity: str) -> tuple[float, float]:
    """The mean over seeds and its error: the larger of what the chains claim and what their spread shows."""
    estimates = [run.quantities[quantity] for run in runs]
    means = [each.mean for each in estimates]
    claimed = math.hypot(*(each.mcse for each in estimates)) / len(runs)
    spread = stdev(means) / math.sqrt(len(runs)) if len(runs) > 1 else 0.0
    return fmean(means), max(claimed, spread)


def disagreements(ours: list[Run], theirs: list[Run]) -> list[str]:
    differing = []
    for quantity in ours[0].quantities:
        (a, a_error), (b, b_error) = pooled(ours, quantity), pooled(theirs, quantity)
        if abs(a - b) > AGREEMENT * math.hypot(a_error, b_error):
            differing.append(quantity)
    return differing


def against_best(race: Race) -> tuple[str, list[float]] | None:
    """The peer with the highest median score, and ddplang's score over that peer's for each seed."""
    peers = [name for name in race if name != OURS]
    if OURS not in race or not peers:
        return None
    best = max(peers, key=lambda name: median(run.score for run in race[name]))
    return best, [a.score / b.score for a, b in zip(race[OURS], race[best], strict=True)]


def figure(x: float) -> str:
    return f"{x:,.0f}" if x >= 100 else f"{x:.3g}"


def median_and_range(values: list[float]) -> str:
    middle = figure(median(values))
    return f"{middle} ({figure(min(values))} to {figure(max(values))})" if len(values) > 1 else middle


def _rate(runs: list[Run], quantity: str) -> float:
    return median(run.quantities[quantity].ess / run.seconds for run in runs)


def describe(name: str, race: Race) -> list[str]:
    runs = race[name]
    rough = "~" if any(run.least_ess < RELIABLE_ESS for run in runs) else ""
    lines = [
        f"{name}: score {rough}{median_and_range([run.score for run in runs])}; "
        f"{figure(median(run.sweeps / run.seconds for run in runs))} sweeps/s "
        f"for {figure(median(run.seconds for run in runs))} s; "
        f"set-up {median(run.setup_seconds for run in runs):.0f} s",
        f"  {'':<24}{'ESS/s':>10}{'mean':>12}  (error)",
    ]
    for quantity in runs[0].quantities:
        mean, error = pooled(runs, quantity)
        lines.append(f"  {quantity:<24}{figure(_rate(runs, quantity)):>10}{mean:>12.5g}  ({error:.2g})")
    if rough:
        lines.append(f"  ~ marks an ESS under {RELIABLE_ESS}: the score and the errors are unreliable")
    if name != OURS and OURS in race:
        differing = disagreements(race[OURS], runs)
        verdict = f"DIFFER from ddplang's: {'; '.join(differing)}" if differing else "agree with ddplang's"
        lines.append(f"  means {verdict}")
        lead, quantity = min((_rate(race[OURS], each) / _rate(runs, each), each) for each in runs[0].quantities)
        lines.append(f"  ddplang's least lead is {figure(lead)} times, in {quantity}")
    return lines


def report(workload: str, race: Race, absent: dict[str, str]) -> str:
    """`absent` says of each contender without runs why it has none."""
    lines = [f"== {workload} =="]
    for name in race:
        lines += describe(name, race)
    lines += [f"{name}: {reason}" for name, reason in absent.items()]
    if comparison := against_best(race):
        best, ratios = comparison
        lines.append(f"{workload}: {OURS} / {best} = {median_and_range(ratios)}")
    return "\n".join(lines)
