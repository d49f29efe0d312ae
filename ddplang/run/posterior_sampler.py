"""A chain on the posterior: the moves of its sweep, and how often each is made."""

from __future__ import annotations

import numpy as np

from ddplang.diagnostics import SamplingError
from ddplang.ir.domains import Points
from ddplang.ir.model import Variable
from ddplang.plan import update as planned
from ddplang.plan.planner import MixturePlan
from ddplang.plan.sites import KIND, TILE
from ddplang.run.crossed import CrossedMove, suits
from ddplang.run.rates import SHORT_TABLE, UrnMoves
from ddplang.run.sampler import Sampler
from ddplang.run.samples import Samples
from ddplang.run.starting import start_chain
from ddplang.run.units import Units
from ddplang.run.updates import build_updates
from ddplang.run.workspace import workspace_for
from ddplang.runtime.driver import advance, call_routine
from ddplang.runtime.moves import gibbs, start, sticks, urn
from ddplang.runtime.moves.reshape import reshape_urn
from ddplang.runtime.moves.reshape_sticks import reshape_sticks
from ddplang.runtime.moves.split_merge import split_or_merge
from ddplang.runtime.moves.transfer import transfer_unit
from ddplang.runtime.state import COMPANIONS, Batch, Mixture, Move, Update


class PosteriorSampler(Sampler):
    def _prepare(self) -> None:
        chain = self.chain
        self._built: dict[planned.Update, Update] = {}
        self._crossed: list[CrossedMove] = []
        self._urn_moves: list[UrnMoves] = []
        before: list[Move] = []
        after: list[Move] = []
        for mix, plan, units in zip(self.mixtures, self.plan.mixtures, self.problem.units, strict=True):
            self._equip(mix, plan, units)
            first, last = self._moves_of(mix, plan)
            before, after = before + first, after + last
        chain.updates = build_updates(self, self.plan.updates, self._built)
        chain.update_count = len(chain.updates)
        # The mixtures before the last have since been sorted against stale allocations of those after them.
        if any(update.partner for update in self.plan.updates):
            for mix in self.mixtures[:-1]:
                before += [self._move(gibbs.read_other_mixtures, mix), self._move(gibbs.sort_units, mix)]
        # Shared variables are updated with the masses of urns, and all that is unoccupied, integrated out.
        self._schedule([*before, self._move(gibbs.update_shared, self.mixtures[0]), *after])
        assert start.restart.address and start.seed_atoms.address

    def _moves_of(self, mix: Mixture, plan: MixturePlan) -> tuple[list[Move], list[Move]]:
        """Those before the shared variables' turn, and those after it."""
        move, summed = self._move, bool(mix.workspace.room)
        refresh = [move(gibbs.read_other_mixtures, mix)] if len(self.mixtures) > 1 else []
        allocation, atoms = self._allocation(mix, plan), [move(gibbs.sort_units, mix), move(gibbs.update_atoms, mix)]
        if plan.has_sticks:
            long = mix.units >= SHORT_TABLE
            reshape = [move(reshape_sticks, mix, 2 if long else 0.5)] if summed else []
            # On a long table the summed-out moves take the sticks further than their own updates do.
            own_rate = 0.5 if long and summed and mix.workspace.stick_place_count else 1
            given = [move(sticks.update_sticks, mix, own_rate), move(sticks.swap_labels, mix)]
            given.append(move(sticks.reorder, mix, 4 if long else 1))
            return [*refresh, *reshape, *allocation, *atoms, *given], [move(sticks.redraw_unoccupied, mix)]
        if not plan.has_urn:
            return [*refresh, *allocation, *atoms], []
        reshapes = [move(reshape_urn, mix)] if summed else []
        split, transfers = move(split_or_merge, mix), [move(transfer_unit, mix)] if mix.grouped else []
        self._urn_moves.append(UrnMoves(mix, allocation[0], split, (*reshapes, Move())[0], (*transfers, Move())[0]))
        self._urn_moves[-1].search()
        masses = [move(urn.draw_urn_masses, mix), *(refresh if summed else []), *reshapes]
        if plan.crossed and suits(self, plan.crossed, mix):
            self._crossed.append(CrossedMove(self, plan.crossed, mix))
            transfers = [*transfers, Move(apply=self._crossed[-1].callback.address, mixture=mix, rate=0.2)]
        return [*refresh, *allocation, split, *transfers, *atoms], masses

    def _equip(self, mix: Mixture, plan: MixturePlan, units: Units) -> None:
        mix.log_likelihoods = self.addresses(plan.log_likelihoods)
        for name, routine in plan.routines.items():
            setattr(mix, name, self.address(routine))
        mix.updates = build_updates(self, plan.updates, self._built)
        mix.stick_updates = build_updates(self, plan.stick_updates, self._built)
        mix.update_count, mix.stick_update_count = len(mix.updates), len(mix.stick_updates)
        mix.columns, mix.source_rows = len(mix.data.table), units.rows
        mix.row_offsets = np.zeros(self.design.size * (len(self.mixtures) > 1))
        mix.by_slot, mix.spare = (
            Batch(table=np.empty_like(mix.data.table), starts=np.zeros(mix.grouped * units.count + 1, np.int64))
            for _ in range(2)
        )
        mix.members, mix.sides = np.zeros((2, units.count + 1), np.int64)
        mix.companions = np.repeat(np.arange(units.count * mix.grouped), COMPANIONS)
        mix.workspace = workspace_for(self, mix, plan)

    def _tuned_parts(self) -> list[tuple[str, object, str]]:
        fields = "spread spread_weight stick_scales shares attempts successes"
        return [
            *((f"update{k}", update, "widths") for k, update in enumerate(self._built.values())),
            *((f"mixture{mix.index}", mix, "companions") for mix in self.mixtures),
            *((f"workspace{mix.index}", mix.workspace, fields) for mix in self.mixtures),
        ]

    def start(self, number: int) -> None:
        start_chain(self, number)

    def warm_up(self, sweeps: int, total: int) -> None:
        """Its first half looks hard for clusters to split and merge; its second measures what is worth doing."""
        chain, stop = self.chain, self.chain.sweeps + sweeps
        for end in (min(stop, total // 2), stop):
            count = max(0, end - chain.sweeps)
            advance(chain, count, 1, np.zeros(0), 0)
            self.raise_if_halted()
            if count and chain.sweeps == total // 2:
                for moves in self._urn_moves:
                    moves.measure()
        if chain.sweeps == total:
            # A chain that went on adapting would not be exact.
            chain.adapting = 0
            for moves in self._urn_moves:
                moves.settle()

    def draw(self, count: int, thin: int) -> Samples:
        samples = super().draw(count, thin)
        if not (samples.trace[-1:, 0] > -1e99).all():
            self._check_possible()
        for variable in self.plan.variables:
            if isinstance(domain := variable.domain, Points) and self.design.basis(domain).weights is not None:
                points, parameters = self.design.coordinates(domain), self.field_parameters(variable)[1:]
                self.design.basis(domain).require_accurate(domain, points, parameters)
        return samples

    def field_parameters(self, variable: Variable) -> np.ndarray:
        """A Gaussian process's present sd, ranges and period; in its largest component if each has its own."""
        [update] = [built for each, built in self._built.items() if variable in each.variables]
        [term], found = update.extras, np.zeros(update.field.columns + 2)
        at = term.mixture.offset[term.mixture.heads + term.mixture.count[term.mixture.heads :].argmax()]
        call_routine(term.routine, self.chain.memory, int(at), term.mixture.data.table, found)
        return found

    def _check_possible(self) -> None:
        mix, memory, out = self.mixtures[-1], self.chain.memory, np.zeros(TILE)
        routines, units = self.plan.mixtures[-1].log_likelihoods, self.problem.units[-1]
        slots, wrong = np.repeat(mix.z, np.diff(units.starts)), np.zeros(mix.rows, bool)
        for slot in np.unique(slots):
            at = int(mix.offset[slot])
            routine = self.module.entry(routines[int(memory.values[at + KIND])])
            for first in range(0, mix.rows, TILE):
                last = min(first + TILE, mix.rows)
                routine(memory, at, mix.data.table, first, last, out)
                wrong[first:last] |= (slots[first:last] == slot) & ~np.isfinite(out[: last - first])
        if wrong.any():
            rows = self.design.columns.describe_rows(np.sort(units.rows[wrong]))
            raise SamplingError(
                f"the model gives no probability to {rows} under any values that the sampler could find; "
                "check those rows against the kernel's support and the priors' bounds"
            )
