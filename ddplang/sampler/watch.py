"""Checks, on the draws of a run, the domains that the checker could not decide.

A sampler rejects a proposal whose density is not a number, so its draws would stay valid while the prior was quietly
cut short. The check is therefore also made around each draw, as far out as several times their spread, and on
components that no row has taken.
"""

from __future__ import annotations

import numpy as np

from ddplang.analysis.trials import Trials
from ddplang.check.breaches import Search, demand, parts, rows_to_try
from ddplang.check.domains import decided, has_data, mend_of
from ddplang.design.design import Design
from ddplang.diagnostics import SamplingError
from ddplang.ir.model import Variable
from ddplang.plan.planner import Plan
from ddplang.plan.sites import KIND
from ddplang.sampler.engine import places_for
from ddplang.sampler.samples import Samples

_TRIALS_A_DRAW, _LEAST_TRIALS, _MOST_TRIALS = 24, 1_000, 40_000
_REACHES = [0, 0, 0.25, 0.5, 1, 2, 4]
_UNOCCUPIED = 0.25


def watch(plan: Plan, fitted: Design, samples: Samples, design: Design) -> None:
    """At the rows of `design`, for draws that were made on `fitted`."""
    for requirement in decided(plan.program, design).undecided:
        if len(samples) and has_data(parts(requirement), design):
            rng = np.random.default_rng(samples.keys[:1].astype(np.uint64))
            count = int(np.clip(_TRIALS_A_DRAW * len(samples), _LEAST_TRIALS, _MOST_TRIALS))
            rows = rows_to_try(requirement, design, count, rng)
            around = _Around(plan, fitted, samples, len(rows), rng)
            if breach := Search(requirement, Trials(plan.program, design, rows, rng, around.stored)).breach():
                span = requirement.span
                on = "" if breach.row is None else f"on {design.columns.describe_rows(np.array([breach.row]))} "
                raise SamplingError(
                    f"in `{' '.join(span.text.split())}` (line {span.line}), {demand(requirement)}, but {on}"
                    f"{breach.example}, so the model is not valid; {mend_of(requirement)}"
                )


class _Around:
    """Each trial is a draw, moved by a multiple of the difference between two others."""

    def __init__(self, plan: Plan, fitted: Design, samples: Samples, count: int, rng: np.random.Generator) -> None:
        self.places, self.rng = places_for(plan, fitted), rng
        self.reach = rng.choice(_REACHES, count)
        draws = rng.integers(len(samples), size=(3, count))
        self.blocks: dict[int | None, tuple[np.ndarray, np.ndarray]] = {}
        self.blocks[None] = samples.trace[:, samples.layout.shared], draws
        for index, (mixture, rows) in enumerate(zip(plan.mixtures, samples.components, strict=True)):
            in_tail = rows[:, 1 + KIND] == len(mixture.mixture.head)
            firsts = np.concatenate([[0], np.cumsum(in_tail)])[samples.firsts[index]]
            sizes = np.diff(firsts)[draws]
            # The row after the last is blank, which leaves the trial to values that the prior allows.
            slots = np.vstack([rows[in_tail, 1:], np.full(rows.shape[1] - 1, np.nan)])
            chosen = np.where(sizes > 0, firsts[draws] + (rng.random(draws.shape) * sizes).astype(int), -1)
            chosen[0, rng.random(count) < _UNOCCUPIED] = -1
            self.blocks[index] = slots, chosen

    def stored(self, variable: Variable, elements: np.ndarray) -> np.ndarray:
        if not (length := self.places.length.get(variable)):  # the sticks of an urn are not kept
            return elements * np.nan
        block, chosen = self.blocks[variable.mixture]
        here, one, other = block[chosen, self.places.offset[variable] + elements % length]
        # Without the jitter, two draws that a chain has yet to move apart would seem to be equal by law.
        jitter = 1e-9 * (1 + abs(here)) * self.rng.standard_normal(here.shape)
        return here + self.reach * np.nan_to_num(one - other) + jitter
