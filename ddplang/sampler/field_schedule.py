"""Which moves serve a mixture that has `allocations`. Importing this brings in LAPACK."""

from __future__ import annotations

from ddplang.sampler.moves import standard
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.deep_sweeps import DeepSweeps
from ddplang.sampler.moves.field_dynamics import FieldDynamics
from ddplang.sampler.moves.field_search import SearchFields
from ddplang.sampler.moves.field_swaps import SwapFields
from ddplang.sampler.moves.fresh_fields import FreshFields
from ddplang.sampler.moves.gibbs import RedrawMasses, UpdateLocations, UpdateShared, UpdateSticks
from ddplang.sampler.moves.labels import SwapLabels
from ddplang.sampler.moves.look_ahead import LookAhead
from ddplang.sampler.moves.lopsided_sticks import UpdateLopsidedSticks
from ddplang.sampler.moves.mirrored_fields import MirrorFields
from ddplang.sampler.moves.move import Move
from ddplang.sampler.moves.shifted_sticks import ShiftSticks

IN_PLACE_OF: dict[type[Move], tuple[type[Move], ...]] = {
    Allocation: (DeepSweeps, FreshFields, FieldDynamics),
    UpdateSticks: (ShiftSticks, UpdateLopsidedSticks, UpdateSticks),
    SwapLabels: (SwapFields, MirrorFields, SearchFields),
}
# These leave every visit in its component, and know the masses only through their interface.
_GIVEN_COMPONENTS = (
    *(LookAhead, UpdateLocations, UpdateShared, RedrawMasses),
    *(standard.Standardise, standard.UpdateLocationsStandard, standard.Restore),
)


def objection_to(kind: type[Move]) -> str | None:
    """A move declines unless it is known to serve."""
    if issubclass(kind, _GIVEN_COMPONENTS) or any(kind in kinds for kinds in IN_PLACE_OF.values()):
        return None
    return "under `allocations`, places do not pick their components independently"
