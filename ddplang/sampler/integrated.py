"""Sets up the moves that integrate a mixture's Gaussian process out, where the data are of a size to suit them."""

from __future__ import annotations

import numpy as np

from ddplang.plan.planner import MixturePlan
from ddplang.sampler.sampler import Sampler
from ddplang.sampler.state import Mixture, Move

_MOST_OWN_VALUES, _MOST_OTHER_POINTS, _MOST_UNITS = 300, 50, 30
_SCANS, _PROPOSALS_A_UNIT = 3, 2


def _exact_points(mix: Mixture) -> float:
    """Of the process that is updated first; infinite where it is kept at knots."""
    field = mix.updates[0].field
    return field.knots if field.taps == 1 and field.knots == field.point_count else np.inf


def regrouping(plan: MixturePlan, mix: Mixture) -> Move | None:
    if not plan.has_lone_field:
        return None
    from ddplang.sampler.moves import regroup  # it brings in LAPACK

    if _exact_points(mix) > regroup.MOST_POINTS:
        return None
    mix.updates[0].integrated = True
    work = np.zeros(regroup.work_size(mix.units, mix.updates[0].size))
    return Move(apply=regroup.regroup.address, mixture=mix, rate=1.0, repeats=_SCANS, work=work)


def crossing(sampler: Sampler, plan: MixturePlan, mix: Mixture) -> Move | None:
    if not plan.crossed:
        return None
    from ddplang.sampler.moves import crossed

    other = sampler.mixtures[plan.crossed.other.mixture or 0]
    # The other's process must be redrawn before anything looks at it.
    if sampler.plan.mixtures[other.index].updates[0].variables != [plan.crossed.other]:
        return None
    values, other_points = mix.units * _exact_points(mix), _exact_points(other)
    if mix.units > _MOST_UNITS or values > _MOST_OWN_VALUES or other_points > _MOST_OTHER_POINTS:
        return None
    other.updates[0].integrated = True
    own_rows, other_rows = sampler.units[mix.index].rows, sampler.units[other.index].rows
    ascending = np.argsort(own_rows)
    return Move(
        apply=crossed.redraw_crossed.address,
        mixture=mix,
        rate=1.0,
        other=other,
        other_rows=np.tile(ascending[np.searchsorted(own_rows[ascending], other_rows)], 2),
        routine=sampler.address(plan.crossed.routine),
        repeats=_PROPOSALS_A_UNIT * mix.units,
        work=np.zeros(crossed.work_size(mix.rows, int(values), int(other_points))),
    )
