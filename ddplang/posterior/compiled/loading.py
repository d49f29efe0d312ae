"""Loads a stored draw, and weighs its components in each row.

A stored draw holds the components that the data touched. The rest are drawn from the draw's own key, so
every call sees the same random distribution.
"""

from __future__ import annotations

from ddplang.native.jit import choose, helper, invoke, shifted, stack
from ddplang.native.matrices import fill
from ddplang.native.random import fold
from ddplang.native.special import INF, NAN, exp
from ddplang.native.structs import Floats, Ints, Struct, virtual
from ddplang.plan.sites import KIND, TILE
from ddplang.posterior.compiled.bootstrap import Resampling, resample
from ddplang.sampler.masses.interface import UNDRAWN, Masses
from ddplang.sampler.samples import LOG_REST, SLOTS, SUMMARY
from ddplang.sampler.state import Chain, Mixture

LOG_MEAN, MEAN, UNMIXED, ALLOCATION, MEMBERSHIP = range(5)

_HAS_BLANKS = 1  # in a slot's count


class Stored(Struct):
    """One mixture's part of the draws."""

    masses: Masses
    is_ordered: bool
    components: Floats  # each is a log mass, a slot, and what the masses keep
    width: int
    firsts: Ints  # each draw's first component
    summary: int  # where its numbers start in a row of the trace
    sources: Ints  # for each place of a slot, the place in a stored one; -1 for what the fit never saw
    pinned: Ints  # for each row, which tracked unit it belongs to, or -1
    unit_keys: Ints  # rows with equal keys share a new unit's component
    key: int
    positions: Floats


class Nesting(Struct):
    """Takes over where some mixtures depend on others. Its methods take the rows of a tile."""

    @virtual
    def link(self, request: Request) -> None:
        """Readies the combinations of a draw that has been loaded."""

    @virtual
    def reach(self, request: Request, first: int, last: int) -> None:
        """Gives a slot to every component that the rows can take."""

    @virtual
    def mix_tile(self, request: Request, first: int, last: int, out: Floats) -> None:
        """Sums the routine over every choice of components."""

    @virtual
    def by_slot(self, request: Request, first: int, last: int, unit: int) -> None:
        """The same for each slot of the target, into its terms. Its mass counts in the first row of each unit."""

    @virtual
    def pick(self, request: Request, first: int, last: int, key: int) -> None:
        """Draws each row's components, and leaves their offsets in the table."""


class Request(Struct):
    chain: Chain
    is_nested: bool
    nesting: Nesting
    routine: int
    mode: int
    stored: list[Stored]
    trace: Floats
    trace_width: int
    shared_start: int
    shared_sources: Ints
    keys: Ints
    salt: int
    rows: int
    columns: int
    group: int
    row_weights: Floats
    resampling: Resampling  # unless it is empty, each draw has its own `row_weights`
    argument: Floats  # the column of the table that `arguments` are written to
    arguments: Floats  # for each output
    argument_stride: int  # between draws; 0 where all draws have the same
    points: Ints  # outputs at one point have the same rows
    whole: int
    channels: int
    target: int  # the mixture whose units are weighed
    units: int
    unit_starts: Ints
    by_kind: int  # whether a row counts only the target's components of the kind that is its argument
    outputs: int  # of an average, which has one point
    predictor: int  # its second routine
    predictors: Floats  # the column of the table in which the first reads that
    nodes: int  # rows in a run, which share one sum of the weights that the second routine gives
    results: Floats
    work: Floats
    work_size: int


@helper
def _unpack(stored: Floats, sources: Ints, values: Floats, size: int) -> bool:
    """Returns whether anything is left to draw."""
    blanks = False
    for place in range(size):
        values[place] = stored[sources[place]] if sources[place] >= 0 else NAN
        blanks |= sources[place] < 0
    return blanks


@helper
def draw_lacking(mix: Mixture, stored: Stored, slot: int) -> None:
    """An urn's masses do not need its locations, so those wait until they are read."""
    if mix.count[slot] == UNDRAWN:
        mix.draw_slot(slot, 0, fold(stored.key, slot))
    elif mix.count[slot] == _HAS_BLANKS:
        mix.fill_blanks(slot, fold(stored.key, slot))
    mix.count[slot] = 0


@helper
def load_draw(request: Request, draw: int) -> None:
    """Here a stored component's slot is its stored position."""
    chain, row = request.chain, shifted(request.trace, draw * request.trace_width)
    resample(request.resampling, request.keys[draw], request.row_weights)
    chain.memory.draw_key = fold(request.keys[draw], 1 << 20)
    if _unpack(shifted(row, request.shared_start), request.shared_sources, chain.memory.values, chain.shared_size):
        chain.memory.key = fold(request.keys[draw], 0)
        invoke(chain.draw_shared, chain.memory, 0, chain.mixtures[0].data.table, 0, 0, row)
    for index in range(chain.mixture_count):
        mix, stored = chain.mixtures[index], request.stored[index]
        summary = shifted(row, stored.summary)
        stored.key, stored.positions = fold(request.keys[draw], 2 + index), shifted(summary, SUMMARY)
        for position in range(mix.used):
            mix.order[position] = position
        mix.used = 0
        if not mix.reserve(int(summary[SLOTS])):
            return
        mix.used = int(summary[SLOTS])
        for slot in range(mix.used):
            component = shifted(stored.components, (stored.firsts[draw] + slot) * (1 + stored.width))
            mix.log_weight[slot] = component[0]
            stored.masses.load(slot, shifted(component, 1 + stored.width - stored.masses.kept_size))
            blanks = _unpack(shifted(component, 1), stored.sources, mix.values(slot), mix.width)
            mix.count[slot] = _HAS_BLANKS if blanks and slot >= mix.heads else 0
            if stored.is_ordered:
                draw_lacking(mix, stored, slot)
        stored.masses.log_rest = summary[LOG_REST]
        stored.masses.complete(stored.key)
    if request.is_nested:
        request.nesting.link(request)


@helper
def weigh(mix: Mixture, stored: Stored, first: int, last: int) -> None:
    """Each slot's log mass in each row of a tile."""
    shares, size = stack(TILE), last - first
    for position in range(stored.masses.weigh(first, size) - mix.has_null, mix.used - mix.has_null):
        fill(mix.terms[mix.order[max(position, 0)]], size, -INF)
    for slot in range(mix.used):
        terms = mix.terms[slot]
        if mix.heads and slot <= mix.heads:
            mix.unit_terms(slot, mix.data, first, last, shares)
        for i in range(size if mix.heads else 0):
            terms[i] += shares[i]
    own, pins = shares, 0
    for i in range(size):
        unit = stored.pinned[first + i]
        own[i], pins = stored.positions[unit] if unit >= 0 else -1.0, pins + (unit >= 0)
    for slot in range(mix.used if pins else 0):
        terms = mix.terms[slot]
        for i in range(size):
            terms[i] = choose(own[i] < 0, terms[i], choose(own[i] == slot, 0.0, -INF))


@helper
def exponentiate(terms: Floats, size: int) -> None:
    first, unlike = terms[0], 0
    for i in range(size):
        unlike += terms[i] != first
    if not unlike:
        fill(terms, size, exp(first))
    for i in range(size if unlike else 0):
        terms[i] = exp(terms[i])


@helper
def weigh_all(request: Request, first: int, last: int) -> None:
    """A plain mean gets the masses themselves, and the other modes their logs. Nested mixtures are weighed later."""
    for index in range(0 if request.is_nested else request.chain.mixture_count):
        mix = request.chain.mixtures[index]
        weigh(mix, request.stored[index], first, last)
        for slot in range(mix.used if request.by_kind and index == request.target else 0):
            terms, kinds, kind = mix.terms[slot], shifted(request.argument, first), mix.values(slot)[KIND]
            for i in range(last - first):
                terms[i] = choose(kinds[i] == kind, terms[i], -INF)
        for slot in range(mix.used if request.mode == MEAN else 0):
            exponentiate(mix.terms[slot], last - first)
