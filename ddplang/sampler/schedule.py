"""The moves of a sweep, in their order. A chain runs this list, and `explain` prints it.

Each move declares what it reads, what it leaves stale and what it draws afresh. Copies of the table are brought up to
date where a move needs them. An order in which a move would read anything else that is stale is refused.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import starmap
from typing import NamedTuple

from ddplang.plan.explain import Explanation, Step, process_steps
from ddplang.plan.planner import Plan
from ddplang.sampler import nested_schedule
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.collapsed_allocation import CollapsedAllocation
from ddplang.sampler.moves.entry_walk import EntryWalk
from ddplang.sampler.moves.exchange import Exchange
from ddplang.sampler.moves.gibbs import RedrawMasses, UpdateLocations, UpdateShared, UpdateSticks
from ddplang.sampler.moves.group_jumps import GroupJumps
from ddplang.sampler.moves.jumps import Jumps
from ddplang.sampler.moves.labels import Reorder, SwapLabels
from ddplang.sampler.moves.look_ahead import LookAhead
from ddplang.sampler.moves.move import Move, Setting, Value
from ddplang.sampler.moves.rescale import Rescale
from ddplang.sampler.moves.ridge import RidgeSteps
from ddplang.sampler.moves.seating import MarkTables, SeatTables
from ddplang.sampler.moves.sequential_split import SequentialSplit
from ddplang.sampler.moves.split_merge import SplitMerge
from ddplang.sampler.moves.standard import (
    Restore,
    SliceUnobserved,
    Standardise,
    UpdateLocationsStandard,
    UpdateSharedStandard,
    UpdateUnobserved,
)
from ddplang.sampler.moves.stick_walks import StickWalks
from ddplang.sampler.moves.tables import ReadOthers, SortUnits
from ddplang.sampler.moves.transfer import Transfer
from ddplang.sampler.moves.unseen import Unseen
from ddplang.sampler.problem import Problem

_COPIES: dict[Value, tuple[type[Move], ...]] = {Value.OTHERS: (ReadOthers,), Value.SORTED: (SortUnits, MarkTables)}


class Turn(NamedTuple):
    kind: type[Move]
    setting: Setting


class StaleValue(Exception):
    """A fault in the order of the moves, and never in a model."""


def _candidates(plan: Plan, problem: Problem | None) -> Iterator[Turn]:
    settings = [Setting(plan, index, problem) for index in range(len(plan.mixtures))]
    first: tuple[type[Move], ...]
    last: tuple[type[Move], ...]
    # Units that have unobserved values are allocated at the end of the sweep, while those are standardised.
    first, last = ((), (LookAhead, Allocation)) if plan.unobserved else ((LookAhead, Allocation), ())
    if settings[0].has_entry:  # the unseen rows are drawn with the allocations, and summed out at the end
        first, last = (LookAhead, Unseen), (EntryWalk,)
    yield from starmap(Turn, nested_schedule.opening(plan, settings))
    alone = [setting for setting in settings if not plan.program.nest_of(setting.index)]
    for setting in alone:
        yield from (Turn(kind, setting) for kind in (*first, SeatTables, SplitMerge, Transfer, Exchange))
        yield from (Turn(kind, setting) for kind in (SequentialSplit, CollapsedAllocation))
        if setting.mixture.has_lone_field:
            from ddplang.sampler.moves.crossed import RegroupCrossed  # these bring in LAPACK
            from ddplang.sampler.moves.regroup import Regroup
            from ddplang.sampler.moves.shifting_regroup import ShiftingRegroup

            yield Turn(RegroupCrossed, setting)
            if (crossed := setting.mixture.crossed) and not RegroupCrossed.declines(setting):
                yield Turn(UpdateLocations, settings[crossed.other.mixture or 0])
            else:
                yield Turn(ShiftingRegroup if crossed and not ShiftingRegroup.declines(setting) else Regroup, setting)
        yield from (Turn(kind, setting) for kind in (UpdateLocations, UpdateSticks, SwapLabels, Reorder))
    yield from (Turn(kind, settings[0]) for kind in (UpdateUnobserved, SliceUnobserved, UpdateShared))
    yield from (Turn(kind, settings[0]) for kind in (RidgeSteps, Rescale, Standardise))
    yield from (Turn(UpdateLocationsStandard, setting) for setting in settings)
    yield Turn(UpdateSharedStandard, settings[0])
    yield from starmap(Turn, nested_schedule.redrawing(plan, settings))
    yield from (
        Turn(kind, setting) for setting in alone for kind in (RedrawMasses, Jumps, StickWalks, GroupJumps, *last)
    )
    yield from starmap(Turn, nested_schedule.allocations(plan, settings) if plan.unobserved else ())
    yield Turn(Restore, settings[0])


def _verdicts(kind: type[Move], setting: Setting) -> list[tuple[Turn, str | None]]:
    """The turns that are needed for a candidate, each with any reason to decline."""
    if not setting.mixture.mixture.allocations:
        return [(Turn(kind, setting), kind.declines(setting))] if kind.is_needed(setting) else []
    from ddplang.sampler.field_schedule import IN_PLACE_OF, objection_to

    kinds = (each for each in IN_PLACE_OF.get(kind, [kind]) if each.is_needed(setting))
    return [(Turn(each, setting), objection_to(each) or each.declines(setting)) for each in kinds]


def checked(turns: Iterable[Turn]) -> list[Turn]:
    """The same turns, with the steps that copy the table. Only those and unseen rows may be stale after it."""
    done: list[Turn] = []
    stale: set[tuple[Value, int]] = set()

    def take(turn: Turn) -> None:
        effects = turn.kind.effects(turn.setting)
        for value, index in sorted(effects.reads & stale, key=lambda each: (each[0].name, each[1])):
            if value not in _COPIES:
                raise StaleValue(f"{turn.kind.__name__} would read {value.value} of mixture {index} while stale")
            for kind in _COPIES[value] if (value, index) in stale else ():
                if kind.is_needed(setting := replace(turn.setting, index=index)):
                    take(Turn(kind, setting))
        done.append(turn)
        stale.update(effects.integrates_out)
        stale.difference_update(effects.redraws)

    for turn in turns:
        if not done:
            stale.update(turn.setting.every(*_COPIES, *[Value.UNSEEN] * turn.setting.has_entry))
        take(turn)
    if left := sorted(value.value for value, _ in stale if value not in (*_COPIES, Value.UNSEEN)):
        raise StaleValue(f"a draw would keep {left[0]} while stale")
    return done


class Schedule:
    """Without a problem, it has the moves that suit some data."""

    def __init__(self, plan: Plan, problem: Problem | None = None) -> None:
        self.plan, self.problem = plan, problem
        found = [(turn.kind, _verdicts(*turn)) for turn in _candidates(plan, problem)]
        verdicts = [verdict for _, each in found for verdict in each]
        self.allocating = [each[-1][0] for kind, each in found if each and kind in (Allocation, Unseen)]
        self.declined = [(turn, reason) for turn, reason in verdicts if reason]
        self.turns = checked(turn for turn, reason in verdicts if not reason)

    def explanation(self) -> Explanation:
        """The moves that declined to serve a mixture stand under its allocation."""
        steps: list[Step] = []
        for kind, setting in self.turns:
            declined = tuple((turn.kind.title, why) for turn, why in self.declined if turn.setting == setting)
            steps += [
                replace(each, declined=declined) if (kind, setting) in self.allocating and not k else each
                for k, each in enumerate(kind.describe(setting))
            ]
        return Explanation([*steps, *process_steps(self.plan, self.problem.design if self.problem else None)])
