"""The moves of a sweep on the posterior, in their order."""

from __future__ import annotations

import numpy as np

from ddplang.plan.planner import MixturePlan
from ddplang.sampler.integrated import crossing, regrouping
from ddplang.sampler.moves import copies, gibbs, labels, sticks, urn
from ddplang.sampler.moves.crossover import cross_over
from ddplang.sampler.moves.reshape import reshape_urn
from ddplang.sampler.moves.reshape_sticks import reshape_sticks
from ddplang.sampler.moves.split_merge import split_or_merge
from ddplang.sampler.moves.transfer import transfer_unit
from ddplang.sampler.rates import SHORT_TABLE, UrnMoves
from ddplang.sampler.sampler import Sampler, allocation_moves, move_of
from ddplang.sampler.state import Mixture, Move


def posterior_sweep(sampler: Sampler) -> tuple[list[Move], list[UrnMoves]]:
    """Also gives those whose rates warm-up is to set."""
    before: list[Move] = []
    after: list[Move] = []
    tuned = []
    for mix, plan in zip(sampler.mixtures, sampler.plan.mixtures, strict=True):
        before += _refresh(mix)
        if plan.has_sticks:
            before += _stick_moves(mix, plan)
            after.append(move_of(sticks.redraw_unoccupied, mix))
        elif plan.has_urn and not mix.merged:
            partition, optional = _partition_moves(sampler, mix, plan)
            before += [*partition, *_atoms(mix)]
            after += [
                move_of(urn.draw_urn_masses, mix),
                *([*_refresh(mix), optional.reshape] * bool(mix.workspace.room)),
            ]
            tuned.append(optional)
        elif plan.has_urn:
            reshape = [move_of(copies.break_remainder, mix), move_of(reshape_urn, mix)] if mix.workspace.room else []
            before += [*_after_allocating(mix, plan, reshape), *allocation_moves(mix, plan), *_atoms(mix)]
            after.append(move_of(urn.draw_urn_masses, mix))
        else:
            before += [*allocation_moves(mix, plan), *_atoms(mix)]
    # The mixtures before the last have since been sorted against stale allocations of those after them.
    for mix in sampler.mixtures[:-1] if any(update.partner for update in sampler.plan.updates) else ():
        before += [*_refresh(mix), move_of(gibbs.sort_units, mix)]
    # Shared variables are updated with the masses of urns, and all that is unoccupied, integrated out.
    return [*before, move_of(gibbs.update_shared, sampler.mixtures[0]), *after], tuned


def _refresh(mix: Mixture) -> list[Move]:
    return [move_of(gibbs.read_other_mixtures, mix)] if mix.chain.mixture_count > 1 else []


def _atoms(mix: Mixture) -> list[Move]:
    return [move_of(copies.sort_copies if mix.merged else gibbs.sort_units, mix), move_of(gibbs.update_atoms, mix)]


def _after_allocating(mix: Mixture, plan: MixturePlan, moves: list[Move]) -> list[Move]:
    """Where the copies of merged rows went is not kept from one sweep to the next."""
    return [*allocation_moves(mix, plan), *moves] if moves and mix.merged else moves


def _partition_moves(sampler: Sampler, mix: Mixture, plan: MixturePlan) -> tuple[list[Move], UrnMoves]:
    [allocation], split = allocation_moves(mix, plan), move_of(split_or_merge, mix)
    reshape = move_of(reshape_urn, mix) if mix.workspace.room else None
    transfer = move_of(transfer_unit, mix) if mix.grouped else None
    regroup, crossed = regrouping(plan, mix), crossing(sampler, plan, mix)
    crossover = _crossover(sampler, mix, plan)
    optional = UrnMoves(mix, allocation, split, *(each or Move() for each in (reshape, transfer, regroup, crossover)))
    optional.search()
    integrated = [crossed, *_refresh(crossed.other), *_atoms(crossed.other)] if crossed else [regroup]
    return list(filter(None, [allocation, split, transfer, crossover, *integrated])), optional


def _crossover(sampler: Sampler, mix: Mixture, plan: MixturePlan) -> Move | None:
    read = [set(node.sources("column")) for node in sampler.design.spread(sampler.module.inputs.columns["rows"])]
    columns = np.flatnonzero([bool(each) and each <= plan.covariates for each in read])
    if not columns.size:
        return None
    return Move(apply=cross_over.address, mixture=mix, columns=columns, column_count=len(columns))


def _stick_moves(mix: Mixture, plan: MixturePlan) -> list[Move]:
    allocation, own = allocation_moves(mix, plan), move_of(sticks.update_sticks, mix)
    reshape = [move_of(reshape_sticks, mix, 0.25)] if mix.workspace.room else []
    if reshape and mix.total >= SHORT_TABLE:
        # There the summed-out moves take the sticks further than their own updates do, and allocate as they end.
        reshape[0].rate, own.rate = 1, 0.25 if mix.workspace.stick_place_count else 1
        allocation[-1].rate = 1 if mix.merged or mix.heads or mix.has_null else 1 / 3
    orders = [move_of(labels.swap_labels, mix), move_of(labels.reorder, mix)]
    return [*_after_allocating(mix, plan, reshape), *allocation, *_atoms(mix), own, *orders]
