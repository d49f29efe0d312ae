"""The likelihood of a unit in a cluster whose conjugate locations are integrated out.

The conditional of such locations has parameters T = T_0 + sum_i t_i, where the prior gives T_0 and each unit of the
cluster a t_i. If Z(T) is its normalising constant, a further unit has the predictive density

    h(y) Z(T + t) / Z(T).

The log of that ratio is the unit's *gain*. If all the locations are conjugate, h is the same in every cluster. The
statistics of normal means are taken about a slot's values, and for them h is the unit's likelihood in that slot.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ddplang.design.blanks import partly_blank_vectors
from ddplang.design.design import Design
from ddplang.native.covariances import add_multiple
from ddplang.native.jit import helper, invoke, shifted, stack
from ddplang.native.matrices import fill
from ddplang.native.special import INF, log, log_rising
from ddplang.native.structs import Floats, Ints, Struct, virtual
from ddplang.plan import update as planned
from ddplang.plan.arrays import NORMAL_INVERSE_WISHART
from ddplang.plan.sites import ATOMS, ROWS
from ddplang.sampler.moves.move import Setting
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import Mixture
from ddplang.sampler.targets import scatters
from ddplang.sampler.updates import dirichlet, normal_gamma

_MOST_NUMBERS_A_COLUMN, _MOST_DRAWN_ENTRIES = 100, 100


class Family(Struct):
    """The statistics of one exact update, in its own layout: `width` numbers for each of `count` entries."""

    prior: int  # a routine
    rows: int  # and another, or 0
    first: int  # among those of all the updates
    count: int
    size: int
    exponent: float

    width: ClassVar[int] = 2

    def __init__(self, engine: Assembly, update: planned.Update, first: int) -> None:
        routines = {term.site.where: engine.address(term.routine) for term in update.terms if term.routine}
        super().__init__(prior=routines[ATOMS], rows=routines.get(ROWS, 0), first=first, exponent=update.exponent)
        self.count = engine.places.length[update.variables[0]]
        self.size = self.width * self.count

    @virtual
    def begin(self, totals: Floats) -> None:
        """Completes T_0, where it keeps more than the prior's routine gives."""

    @virtual
    def note(self, added: Floats) -> None:
        """Sees each t once, before it is weighed in every cluster."""

    @virtual
    def log_gain(self, totals: Floats, added: Floats) -> float:  # type: ignore[empty-body]
        """log Z(T + t) - log Z(T)."""

    @virtual
    def add(self, totals: Floats, added: Floats, sign: float) -> float:  # type: ignore[empty-body]
        """Adds t to T, or takes it away."""


class Summed(Family):
    """One that keeps T as the plain sum."""

    def add(self, totals: Floats, added: Floats, sign: float) -> float:
        add_multiple(totals, added, self.size, sign)
        return 0.0


@helper
def _log_risings(totals: Floats, added: Floats, count: int, width: int, scale: float, shift: float) -> float:
    """The change in the sum of lgamma(scale T + shift). Shapes often just count rows, so neighbours tend to agree."""
    total, base, step, found = 0.0, 0.0, 0.0, 0.0
    for j in range(count):
        if totals[width * j] != base or added[width * j] != step:
            base, step = totals[width * j], added[width * j]
            found = log_rising(scale * base + shift, scale * step)
        total += found
    return total


class Normals(Summed):
    """With the slope b and the negative curvature c, Z = exp(b^2 / 2c) / sqrt(c)."""

    def log_gain(self, totals: Floats, added: Floats) -> float:
        total = 0.0
        for j in range(self.count):
            b, c = totals[2 * j], totals[2 * j + 1]
            new_b, new_c = b + added[2 * j], c + added[2 * j + 1]
            total += new_b * new_b / new_c - b * b / c - log(new_c / c)
        return total / 2


class Gammas(Summed):
    """With the shape s = A / exponent, Z = Gamma(s) / B^s."""

    def log_gain(self, totals: Floats, added: Floats) -> float:
        total = 0.0
        for j in range(self.count):
            rate = totals[2 * j + 1] + added[2 * j + 1]
            total += totals[2 * j] * log(totals[2 * j + 1] / rate) - added[2 * j] * log(rate)
        return total / self.exponent + _log_risings(totals, added, self.count, 2, 1 / self.exponent, 0.0)


class NormalGammas(Summed):
    """With the shape s and the rate R that `updates.normal_gamma` gives, Z = Gamma(s) / (R^s sqrt(c))."""

    width: ClassVar[int] = normal_gamma.WIDTH

    def log_gain(self, totals: Floats, added: Floats) -> float:
        total, scale = 0.0, 1 / self.exponent
        for j in range(self.count):
            old, more = shifted(totals, normal_gamma.WIDTH * j), shifted(added, normal_gamma.WIDTH * j)
            r, b, c = old[normal_gamma.R], old[normal_gamma.B], old[normal_gamma.C]
            new_b, new_c = b + more[normal_gamma.B], c + more[normal_gamma.C]
            rate, new_rate = r - b * b / (2 * c), r + more[normal_gamma.R] - new_b * new_b / (2 * new_c)
            total += (scale * old[normal_gamma.A] - 0.5) * log(rate / new_rate) - log(new_c / c) / 2
            total -= scale * more[normal_gamma.A] * log(new_rate)
        return total + _log_risings(totals, added, self.count, normal_gamma.WIDTH, scale, -0.5)


@helper
def _times_rising(product: float, base: float, step: float, log_rest: Floats, sign: float) -> float:
    """Multiplies in (Gamma(base + step) / Gamma(base))^sign. A step of 1 is common, and needs no logarithm."""
    if step == 1 and 1e-100 < product < 1e100 and 1e-100 < base < 1e100:
        return product * base if sign > 0 else product / base
    if step == 0:
        return product
    log_rest[0] += sign * log_rising(base, step) + np.log(product)
    return 1.0


class Betas(Summed):
    """Z = Gamma(a) Gamma(b) / Gamma(a + b)."""

    def log_gain(self, totals: Floats, added: Floats) -> float:
        product, log_rest = 1.0, stack(1)
        log_rest[0] = 0.0
        for j in range(self.count):
            a, b, more_a, more_b = totals[2 * j], totals[2 * j + 1], added[2 * j], added[2 * j + 1]
            product = _times_rising(_times_rising(product, a, more_a, log_rest, 1.0), b, more_b, log_rest, 1.0)
            product = _times_rising(product, a + b, more_a + more_b, log_rest, -1.0)
        return log_rest[0] + np.log(product)


class Shares(Family):
    """For each run of entries, with the concentrations and counts a, Z = prod Gamma(a) / Gamma(sum a).

    A unit counts in few of the entries, so only those are visited. T ends with each run's sum a.
    """

    sum_of_run: Ints  # for each entry, that sum's place in T
    counted: Ints  # the entries that the present unit counts in
    earlier: Floats  # for each of those, its counts before that in the same run
    found: int

    width: ClassVar[int] = dirichlet.WIDTH

    def __init__(self, engine: Assembly, update: planned.Update, first: int) -> None:
        super().__init__(engine, update, first)
        (self.sum_of_run, self.counted), self.earlier = np.zeros((2, self.count), int), np.zeros(self.count)
        self.size += self.count

    def begin(self, totals: Floats) -> None:
        for j in range(self.count):
            own = shifted(totals, dirichlet.WIDTH * j)
            goes_on = j > 0 and own[dirichlet.RUN] == totals[dirichlet.WIDTH * (j - 1) + dirichlet.RUN]
            self.sum_of_run[j] = self.sum_of_run[j - 1] if goes_on else dirichlet.WIDTH * self.count + j
            totals[self.sum_of_run[j]] += own[dirichlet.COUNT] + own[dirichlet.CONCENTRATION]

    def note(self, added: Floats) -> None:
        counted, found = self.counted, 0
        for j in range(self.count):
            counted[found] = j
            found += added[dirichlet.WIDTH * j + dirichlet.COUNT] != 0
        for k in range(found):
            last = counted[max(k - 1, 0)]
            goes_on = k > 0 and self.sum_of_run[counted[k]] == self.sum_of_run[last]
            self.earlier[k] = self.earlier[k - 1] + added[dirichlet.WIDTH * last + dirichlet.COUNT] if goes_on else 0.0
        self.found = found

    def add(self, totals: Floats, added: Floats, sign: float) -> float:
        for k in range(self.found):
            place = dirichlet.WIDTH * self.counted[k] + dirichlet.COUNT
            totals[place] += sign * added[place]
            totals[self.sum_of_run[self.counted[k]]] += sign * added[place]
        return 0.0

    def log_gain(self, totals: Floats, added: Floats) -> float:
        product, total = 1.0, 0.0
        for k in range(self.found):
            own, step = (
                shifted(totals, dirichlet.WIDTH * self.counted[k]),
                added[dirichlet.WIDTH * self.counted[k] + dirichlet.COUNT],
            )
            a, whole = (
                own[dirichlet.COUNT] + own[dirichlet.CONCENTRATION],
                totals[self.sum_of_run[self.counted[k]]] + self.earlier[k],
            )
            if step != 1:
                total += log_rising(a, step) - log_rising(whole, step)
            elif product * a > 1e-200 * whole:  # a step of 1 is common, and needs no logarithm
                product *= a / whole
            else:
                total += np.log(a / whole)
        return total + np.log(product)


class Scatters(Family):
    """Of a mean with its covariance; see `targets.scatters`."""

    def __init__(self, engine: Assembly, update: planned.Update, first: int) -> None:
        super().__init__(engine, update, first)
        self.size = scatters.totals_size(self.count)

    def log_gain(self, totals: Floats, added: Floats) -> float:
        return scatters.log_gain(totals, added, self.count)

    def add(self, totals: Floats, added: Floats, sign: float) -> float:
        scatters.add_unit(totals, added, self.count, sign)
        return 0.0


def has_drawn_statistics(design: Design, updates: Sequence[planned.Update]) -> bool:
    """Whether a row's t rests on draws of blanks or of Student t weights. Then a gain can only guide a proposal."""
    pairs = [each for each in updates if each.kernel == NORMAL_INVERSE_WISHART]
    return bool(pairs) and (not all(each.exact for each in pairs) or bool(partly_blank_vectors(design).any()))


_FAMILIES: dict[str, type[Family]] = {
    "independent_normals": Normals,
    "gamma": Gammas,
    "normal_gamma": NormalGammas,
    NORMAL_INVERSE_WISHART: Scatters,
    "beta": Betas,
    "dirichlet": Shares,
}


class Predictive(Struct):
    """Statistics are taken at a slot, which gives the locations that are not integrated out."""

    mix: Mixture
    families: list[Family]
    count: int
    size: int
    unit: Floats  # the t of the unit that was last read

    def __init__(self, engine: Assembly, index: int, updates: Sequence[planned.Update]) -> None:
        families, size = [], 0
        for update in updates:
            families.append(family := _FAMILIES[update.kernel](engine, update, size))
            size += family.size
        super().__init__(mix=engine.mixtures[index], families=families, count=len(families), size=size)
        self.unit = np.zeros(size)

    @staticmethod
    def declines(setting: Setting) -> str | None:
        if setting.has_entry:
            return "under delayed entry the unseen rows are not among its totals"
        if not (problem := setting.problem):
            return None
        if problem.rearranged and problem.rearranged.is_merged:
            return "the rows repeat so often that moves which take their copies in bulk are quicker"
        assert (collapsible := setting.mixture.collapsible)
        domains = (update.variables[0].domain for update in collapsible.updates)
        numbers = sum(problem.design.size_of(domain) for domain in domains if domain)
        if numbers > _MOST_DRAWN_ENTRIES and has_drawn_statistics(problem.design, collapsible.updates):
            return "each row would need its own factor of a large covariance"
        is_sparse = numbers > _MOST_NUMBERS_A_COLUMN * len(problem.tables[setting.index])
        return "each row bears on few of the many locations" if is_sparse else None

    def start(self, slot: int, totals: Floats) -> None:
        """Sets T to T_0."""
        mix = self.mix
        fill(totals, self.size, 0.0)
        for k in range(self.count):
            family = self.families[k]
            out = shifted(totals, family.first)
            invoke(family.prior, mix.chain.memory, mix.offset[slot], mix.data.table, 0, 0, out)
            family.begin(out)

    def read(self, slot: int, unit: int) -> None:
        mix = self.mix
        start, stop, at = mix.row_at(mix.data, unit), mix.row_at(mix.data, unit + 1), mix.offset[slot]
        fill(self.unit, self.size, 0.0)
        for k in range(self.count):
            family = self.families[k]
            out = shifted(self.unit, family.first)
            if family.rows:
                mix.chain.team.over_rows(family.rows, at, mix.data.table, start, stop, out, family.size)
            family.note(out)

    def add_to(self, totals: Floats, sign: float) -> None:
        for k in range(self.count):
            family = self.families[k]
            family.add(shifted(totals, family.first), shifted(self.unit, family.first), sign)

    def log_gain(self, totals: Floats) -> float:
        total = 0.0
        for k in range(self.count):
            family = self.families[k]
            total += family.log_gain(shifted(totals, family.first), shifted(self.unit, family.first))
        return total if total < INF else -INF
