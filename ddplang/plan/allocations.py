"""The routines that the sampler needs for `allocations`."""

from __future__ import annotations

from ddplang.ir.model import Mixture
from ddplang.plan.routines import Add, Put, Routine
from ddplang.symbolic.expr import log, log1m, number


def allocation_routines(mixture: Mixture) -> dict[str, Routine]:
    """The ranges and period of its processes; and the stick of each kind of component, a head's included."""
    if not mixture.allocations:
        return {}
    ranges = tuple(Add(number(k), each) for k, each in enumerate(mixture.allocations.points.parameters))
    routines = {"ranges": Routine(f"ranges_{mixture.name}", "Of the processes of `allocations`.", None, ranges)}
    for kind, stick in enumerate(mixture.sticks):
        logs, purpose = (Put(0, log(stick)), Put(1, log1m(stick))), "log(V) and log(1 - V) in each row."
        routines[f"log_sticks_{kind}"] = Routine(f"log_sticks_{mixture.name}", purpose, mixture.index, logs)
    return routines
