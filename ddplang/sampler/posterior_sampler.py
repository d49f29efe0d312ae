"""A chain on the posterior: its working room, its warm-up, and the checks on its draws."""

from __future__ import annotations

import numpy as np

from ddplang.diagnostics import SamplingError
from ddplang.ir.domains import Points
from ddplang.ir.joint import OrderedNormal
from ddplang.ir.model import Variable
from ddplang.plan import update as planned
from ddplang.plan.planner import MixturePlan
from ddplang.sampler.driver import call_routine
from ddplang.sampler.moves import start
from ddplang.sampler.probing import log_likelihoods
from ddplang.sampler.sampler import Sampler
from ddplang.sampler.samples import Samples
from ddplang.sampler.starting import start_chain
from ddplang.sampler.state import COMPANIONS, FEW_STICKS, Batch, Mixture, Update
from ddplang.sampler.sweep import posterior_sweep
from ddplang.sampler.units import Units
from ddplang.sampler.updates.building import build_updates
from ddplang.sampler.workspace import Sketcher, workspace_for

_STAGES = 16  # of warm-up
_LEAST_LOOKING_AHEAD = 400  # sweeps
LEAST_UNITS, _MOST_ROWS_A_UNIT = 50, 25


def _has_small_units(mix: Mixture, plan: MixturePlan) -> bool:
    """A unit of many rows is sure of its component, and nothing is gained by summing over it."""
    can_move = plan.has_urn and mix.workspace.movable_count > 0 and not plan.has_lone_field
    return can_move and mix.units >= max(LEAST_UNITS, mix.rows / _MOST_ROWS_A_UNIT)


class PosteriorSampler(Sampler):
    has_data = True

    def _prepare(self) -> None:
        chain = self.chain
        chain.has_data = True
        self._built: dict[planned.Update, Update] = {}
        self.sketchers: list[Sketcher] = []
        for mix, plan, units in zip(self.mixtures, self.plan.mixtures, self.units, strict=True):
            self._equip(mix, plan, units)
        chain.updates = build_updates(self, self.plan.updates, self._built)
        chain.update_count = len(chain.updates)
        moves, self._urn_moves = posterior_sweep(self)
        self._schedule(moves)
        assert start.restart.address and start.seed_atoms.address

    def _equip(self, mix: Mixture, plan: MixturePlan, units: Units) -> None:
        mix.log_likelihoods = self.addresses(plan.log_likelihoods)
        for name, routine in plan.routines.items():
            setattr(mix, name, self.address(routine))
        laws = [v.law for v in self.plan.variables if (v.mixture, v.in_masses) == (mix.index, False)]
        mix.log_normaliser = sum(self.design.log_normaliser(law) for law in laws if isinstance(law, OrderedNormal))
        mix.updates = build_updates(self, plan.updates, self._built)
        mix.stick_updates = build_updates(self, plan.stick_updates, self._built)
        mix.update_count, mix.stick_update_count = len(mix.updates), len(mix.stick_updates)
        mix.columns, mix.source_rows = len(mix.data.table), units.rows
        mix.row_offsets = np.zeros(self.design.size * (len(self.mixtures) > 1))
        mix.by_slot, mix.spare = self._spare_batch(mix), self._spare_batch(mix)
        mix.members, mix.sides = np.zeros((2, mix.total + 1), np.int64)
        mix.amounts, mix.sticks_as_log_odds = np.zeros(mix.total * mix.merged), plan.sticks_as_log_odds
        mix.companions = np.repeat(np.arange(units.count * mix.grouped), COMPANIONS)
        mix.workspace = workspace_for(self, mix, plan)
        if mix.has_tail and (not mix.grouped or _has_small_units(mix, plan)):
            self.sketchers.append(Sketcher(self, mix, plan))

    @staticmethod
    def _spare_batch(mix: Mixture) -> Batch:
        """Pages that are never written cost no memory."""
        table = [np.zeros(max(mix.rows, mix.total)) for _ in mix.data.table]
        if mix.merged:
            table[mix.copies_column][: mix.rows] = 1
        else:
            table[mix.copies_column] = mix.data.table[mix.copies_column]
        return Batch(table=table, starts=np.zeros(mix.grouped * mix.units + 1, np.int64))

    def _tuned_parts(self) -> list[tuple[str, object, str]]:
        fields = "spread spread_weight stick_scales walker_scales tail_units shares attempts successes checks passes"
        return [
            *((f"update{k}", update, "widths") for k, update in enumerate(self._built.values())),
            *((f"mixture{mix.index}", mix, "companions") for mix in self.mixtures),
            *((f"workspace{mix.index}", mix.workspace, fields) for mix in self.mixtures),
            *((f"sketch{k}", sketcher, "level") for k, sketcher in enumerate(self.sketchers)),
        ]

    def start(self, number: int) -> None:
        start_chain(self, number)

    def warm_up(self, sweeps: int, total: int) -> None:
        """Its first half looks hard for clusters to split and merge; its second measures what is worth doing."""
        chain, stop = self.chain, self.chain.sweeps + sweeps
        for stage in range(1, _STAGES + 1):
            end = total * stage // _STAGES
            if chain.sweeps < min(stop, end):
                self._advance(min(stop, end) - chain.sweeps, 1, np.zeros((0, 0)))
                if chain.sweeps == end:
                    self._end_stage(stage)
        if chain.sweeps == total:
            if chain.adapting and any(plan.looks_ahead for plan in self.plan.mixtures):
                # How many sticks come before a null component is part of the model, so it cannot be left to a guess.
                self._advance(max(_LEAST_LOOKING_AHEAD - total, 0), 1, np.zeros((0, 0)))
                chain.sweeps = total
            # A chain that went on adapting would not be exact.
            chain.adapting = 0
            for moves in self._urn_moves:
                moves.settle()

    def _end_stage(self, stage: int) -> None:
        for moves in self._urn_moves if stage == _STAGES // 2 else ():
            moves.measure()
        for sketcher in self.sketchers:
            sketcher.adapt(may_coarsen=stage < _STAGES - 2)

    def draw(self, count: int, thin: int) -> Samples:
        samples = super().draw(count, thin)
        if not (samples.trace[-1:, 0] > -1e99).all():
            self._check_possible()
        for variable in self.plan.variables:
            if isinstance(domain := variable.domain, Points) and self.design.basis(domain).weights is not None:
                points, parameters = self.design.coordinates(domain), self._field_parameters(variable)[1:]
                self.design.basis(domain).require_accurate(domain, points, parameters)
        return samples

    def raise_if_halted(self) -> None:
        if self.chain.halted == FEW_STICKS:
            raise SamplingError(
                "the sticks before `null` reach further than they did during warm-up, which fixed their number, and "
                "leaving the later ones out would bias the result. Use a longer `warmup`, or write their number into "
                "the model with `components`."
            )
        super().raise_if_halted()

    def _field_parameters(self, variable: Variable) -> np.ndarray:
        """A Gaussian process's present sd, ranges and period; in its largest component if each has its own."""
        [update] = [built for each, built in self._built.items() if variable in each.variables and not each.partner]
        [term], found = update.extras, np.zeros(update.field.columns + 2)
        at = term.mixture.offset[term.mixture.heads + term.mixture.count[term.mixture.heads :].argmax()]
        call_routine(term.routine, self.chain.memory, int(at), term.mixture.data.table, found)
        return found

    def _check_possible(self) -> None:
        units = self.problem.units[-1]
        wrong = ~np.isfinite(log_likelihoods(self, len(self.mixtures) - 1, np.arange(len(units.rows))))
        if wrong.any():
            rows = self.design.columns.describe_rows(np.sort(units.rows[wrong]))
            raise SamplingError(
                f"the model gives no probability to {rows} under any values that the sampler could find; "
                "check those rows against the kernel's support and the priors' bounds"
            )
