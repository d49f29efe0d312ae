"""An update of some variables given the allocations, and what it acts on."""

from __future__ import annotations

from typing import ClassVar

from ddplang.native.jit import Entry, invoke
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.sampler.masses.interface import Masses
from ddplang.sampler.state import Chain, Mixture

# What an update is asked to do. The last two serve moves that need proposal densities.
SAMPLE, PROPOSE, SCORE = 0, 1, 2


class Term(Struct):
    """A routine, and where to apply it."""

    routine: int
    site: int
    mixture: Mixture
    masses: Masses
    kind: int
    elsewhere: int  # if not 0, an entry that adds it up where it belongs to the combinations of some components


class Update(Struct):
    apply: int
    terms: list[Term]
    term_count: int
    extras: list[Term]  # terms of a second sort, which each rule describes
    extra_count: int
    slopes: list[Term]  # the first two derivatives of the terms, for proposals
    slope_count: int
    size: int
    width: int  # how many of the coordinates make up a vector or a matrix, and so one level; otherwise 1
    places: Ints  # of each coordinate, from the start of its block
    together: int  # whether coordinates are independent given the rest
    whole: int
    exponent: float
    period: int  # a shared update is made once in this many sweeps
    widths: Floats
    work: Floats

    kept: ClassVar[str] = "widths"  # what warm-up has tuned

    @property
    def factoring(self) -> float:
        """The work of factoring its matrix, if it has one."""
        return self.size**3 * (self.size > 1)


class Focus(Struct):
    """What an update acts on: a component and its rows, or with `position` -1 the shared variables."""

    chain: Chain
    mixture: Mixture
    position: int
    at: int
    table: list[Floats]
    start: int
    stop: int
    rows: int  # from start to stop, counting every copy
    mode: int
    goal: Floats  # the values to be scored
    launching: bool  # whether a sample need only be roughly right


class Pieces(Update):
    """Updates of parts of a block, which together take its place."""

    pieces: list[Update]
    count: int


@Entry
def in_turn(update: Pieces, focus: Focus) -> float:
    log_density = 0.0
    for k in range(update.count):
        log_density += invoke(update.pieces[k].apply, update.pieces[k], focus)
    return log_density


class Scan(Struct):
    """The updates of a component's locations, of a stick or of the shared variables, one after another."""

    updates: list[Update]
    count: int
    focus: Focus

    def apply(self, position: int, table: list[Floats], start: int, stop: int, mode: int) -> float:
        """To the slot at a position, given some rows. Returns the log proposal density."""
        focus, mix, log_density = self.focus, self.focus.mixture, 0.0
        focus.position, focus.at, focus.mode = position, mix.offset[mix.order[position]], mode
        focus.table, focus.start, focus.stop, focus.rows = table, start, stop, mix.copies_in(table, start, stop)
        for k in range(self.count):
            log_density += invoke(self.updates[k].apply, self.updates[k], focus)
        return log_density

    def apply_in_place(self, position: int, mode: int) -> float:
        """Given the slot's own rows, which must have been sorted."""
        mix = self.focus.mixture
        slot = mix.order[position]
        return self.apply(position, mix.by_slot.table, mix.first_row[slot], mix.last_row[slot], mode)
