"""The derivative of an ordered process's values."""

from __future__ import annotations

from ddplang.native.jit import helper, shifted, stack
from ddplang.native.processes import climb
from ddplang.native.structs import Floats


@helper
def climb_along(
    rates: Floats, starts: Floats, steps: Floats, start_rates: Floats, step_rates: Floats, links: Floats
) -> None:
    """Each cell of `climb` changes as the link that gives it its value does."""
    values = stack(int(links[0]))
    climb(values, starts, steps, links)
    for k in range(int(links[1])):
        link = shifted(links, 2 + 4 * k)
        cell, source, step = int(link[0]), int(link[1]), int(link[2])
        value = values[source] if source >= 0 else starts[-1 - source]
        rate = rates[source] if source >= 0 else start_rates[-1 - source]
        if step >= 0:
            value, rate = value + link[3] * steps[step], rate + link[3] * step_rates[step]
        if not value < values[cell]:
            rates[cell] = rate
