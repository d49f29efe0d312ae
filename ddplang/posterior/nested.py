"""What results need to know of mixtures that name each other."""

from __future__ import annotations

import numpy as np

from ddplang.design.design import Design
from ddplang.diagnostics import UsageError
from ddplang.ir.dependence import with_outer
from ddplang.ir.model import Column, Mixture, Program
from ddplang.plan.sites import KIND, LINK, SLOT_HEADER
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.points import pinned_units
from ddplang.sampler.engine import Engine


def has_common_locations(program: Program, mixture: Mixture) -> bool:
    """Otherwise its component h is another one at each component of the outer mixtures."""
    locations = (each for each in program.variables if each.combination and not each.in_masses)
    return all(each.combination and each.combination.home != mixture.index for each in locations)


def outer_centres(program: Program, mixture: Mixture) -> list[Column]:
    """The units of outer mixtures that are best told apart by their masses in this one.

    That is the innermost, if its components mean the same in all of them. Otherwise each outer mixture serves for its
    own units, whose masses are then their chances of its clusters.
    """
    nest = program.nest_of(mixture.index)
    if nest is None:
        return []
    innermost, found = program.mixtures[nest.mixtures[-1]], []
    weighing = with_outer(program, [innermost.index]) if has_common_locations(program, innermost) else set()
    for outer in (program.mixtures[index] for index in nest.mixtures[:-1]):
        if outer.per and mixture is (innermost if outer.index in weighing else outer):
            found.append(outer.per)
    return found


def require_one_new_unit(fitted: Fitted, design: Design, mixture: Mixture) -> None:
    """The rows of any other new unit would tell of each other's components."""
    nest, pinned = fitted.program.nest_of(mixture.index), pinned_units(fitted, design)
    for other in (fitted.program.mixtures[k] for k in nest.mixtures if k != mixture.index) if nest else ():
        is_outer = nest and other.index in nest.outside(mixture.index)
        if other.per and not is_outer:
            raise UsageError(f"`assign` is not built for `{mixture.name}` around the units of `{other.name}`")
        if other.per and (pinned[other.index] < (0 if mixture.per else -1)).any():
            raise UsageError(
                f"`assign` is not built for the clusters of `{mixture.name}` in a new `{other.per.name}`; name a "
                f"fitted one, or assign it as a whole with `mixture={other.name!r}`"
            )


def with_linked_slots(fitted: Fitted, engine: Engine, index: int) -> tuple[np.ndarray, np.ndarray]:
    """The stored combinations that are in use, each followed by the slots that it reads; and each draw's first.

    The engine's first slot becomes as wide as that, so that a routine can be run on any of them there.
    """
    samples, mix, memory = fitted.samples, engine.mixtures[index], engine.chain.memory
    mixture, blocks = engine.plan.mixtures[index].mixture, [samples.components[index][:, 1 : 1 + mix.width].copy()]
    draws = np.repeat(np.arange(len(samples)), np.diff(samples.firsts[index]))
    for j, other in enumerate(engine.plan.links[index]):
        place = SLOT_HEADER + LINK * j
        blocks[0][:, place + 1] = len(memory.values) + sum(block.shape[1] for block in blocks)
        blocks.append(samples.components[other][samples.firsts[other][draws] + blocks[0][:, place].astype(int), 1:])
    is_used = blocks[0][:, KIND] == len((mixture.home or mixture).head)
    slots = np.hstack(blocks)[is_used]
    mix.offset[0], mix.width = len(memory.values), slots.shape[1]
    memory.values = np.append(memory.values, np.zeros(mix.width))
    return slots, np.searchsorted(draws[is_used], np.arange(len(samples) + 1))
