"""How often the stopping rule passes synthetic chains that have not mixed, and how long it keeps those that have.

python benchmarks/stopping.py [RUNS]
"""

from __future__ import annotations

import sys
from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter

from ddplang.fitting.convergence import Convergence, Verdict, further_draws
from ddplang.posterior.results import Table

CHAINS, FIRST, LOOKS, KEPT = 4, 1000, 8, 4000
LENGTH = FIRST << LOOKS - 1
WRONG = 0.2  # posterior sds of error in the mean, which is four times what 400 effective draws promise

# Gives the kept draws if it stops at this look.
Rule = Callable[[np.ndarray, bool], np.ndarray | None]


def wandering(rng: np.random.Generator, time: float) -> np.ndarray:
    """Standard normal, with this autocorrelation time."""
    memory = (time - 1) / (time + 1)
    steps = rng.normal(size=(CHAINS, LENGTH))
    steps[:, 1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], steps)


def two_modes(rng: np.random.Generator, stay: float) -> np.ndarray:
    """Two chains start in each."""
    switches = np.cumsum(rng.random((CHAINS, LENGTH)) < 1 / stay, axis=1) + np.arange(CHAINS)[:, None]
    return 0.8 * (-1.0) ** switches + 0.6 * wandering(rng, 2)


def late(rng: np.random.Generator, until: int) -> np.ndarray:
    draws = wandering(rng, 2)
    draws[0, :until] += 3
    return draws


CASES: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
    "two modes, left every 5,000 draws": lambda rng: two_modes(rng, 5000),
    "two modes, left every 50,000 draws": lambda rng: two_modes(rng, 50_000),
    "a fifth of the variance hardly moves": lambda rng: 0.2**0.5 * wandering(rng, 1e5) + 0.8**0.5 * wandering(rng, 2),
    "mixes in 5 draws": lambda rng: wandering(rng, 5),
    "mixes in 100 draws": lambda rng: wandering(rng, 100),
    "one chain arrives after 900 draws": lambda rng: late(rng, 900),
}


def first_pass(draws: np.ndarray, is_first: bool) -> np.ndarray | None:
    """Stops as soon as all of the draws pass, or their later half."""
    parts = [draws] if is_first else [draws, draws[:, draws.shape[1] // 2 :]]
    return next((part for part in parts if Convergence.of({"x": part}).reached), None)


def ddplang_rule(draws: np.ndarray, is_first: bool) -> np.ndarray | None:
    verdict = Verdict.of({"x": draws}, is_first)
    return draws[:, int(verdict.dropped * draws.shape[1]) :] if verdict.stops else None


def outcome(draws: np.ndarray, rule: Rule) -> tuple[bool, int]:
    """Whether it stopped with a wrong mean, and the draws that it made."""
    made, thin = FIRST, 1
    while made <= LENGTH:
        if (kept := rule(seen := draws[:, :made:thin], made == FIRST)) is not None:
            return abs(kept.mean()) > WRONG, made
        thin *= 2 if made // thin >= KEPT else 1
        made += thin * further_draws(made // thin, FIRST, Convergence.of({"x": seen}))
    return False, LENGTH


def main(runs: int = 400) -> None:
    table, rules = Table(), {"first pass": first_pass, "ddplang": ddplang_rule}
    for name, case in CASES.items():
        rng, row = np.random.default_rng(0), {"chains": name}
        found = np.mean([[outcome(d, rule) for rule in rules.values()] for d in map(case, [rng] * runs)], axis=0)
        for rule, (wrong, made) in zip(rules, found, strict=True):
            row |= {f"{rule}: wrong": f"{wrong:.1%}", f"{rule}: draws": f"{made:,.0f}"}
        table.append(row)
    print(table)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
