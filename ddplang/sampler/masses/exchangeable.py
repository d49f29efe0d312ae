"""Masses whose components have no order, and whose partition has a known law: an urn.

With a concentration M and a discount d, a unit joins a cluster of n others with weight n - d, and starts a new one
beside k clusters with weight M + k d (Pitman 2006, section 3.2). So N units fall into clusters of sizes n_1..n_k with
probability

    prod_{j<k} (M + j d)  prod_j Gamma(n_j - d) / Gamma(1 - d)  /  (Gamma(M + N) / Gamma(M + 1)).

Given those sizes, the clusters' weights and the rest are Dirichlet(n_1 - d, .., n_k - d, M + k d). The next component
takes a Beta(1 - d, M + (k + 1) d) share of the rest. A negative discount allows M / -d components and no more.

The state holds the occupied components with their weights, and the rest. Nothing is truncated.
"""

from __future__ import annotations

import numpy as np

from ddplang.ir.model import MAX_COMPONENTS
from ddplang.native.jit import invoke, stack
from ddplang.native.matrices import fill
from ddplang.native.random import draw_log_gamma, draw_log_odds, fold
from ddplang.native.special import INF, lgamma, log_rising, logaddexp, softplus
from ddplang.native.structs import Floats, Singles, virtual
from ddplang.plan.sites import KIND, STICK_TOLERANCE
from ddplang.sampler.engine import Engine
from ddplang.sampler.masses.interface import LOG_NEGLIGIBLE, UNDRAWN, Masses
from ddplang.sampler.state import UnitTable

# A stored draw's rest is broken this often. What is then left is spread evenly over prior atoms: at least so many, and
# enough to give a functional its right variance to within this share.
_MOST_BROKEN, _USUAL_SPREAD, _EXCESS_VARIANCE = 64, 128, 0.01


class Exchangeable(Masses):
    routine: int  # gives the next two
    concentration: float
    discount: float
    most: float  # components

    def __init__(self, engine: Engine, index: int) -> None:
        super().__init__(engine, index, routine=engine.address(engine.plan.mixtures[index].routines["urn"]))

    def most_clusters(self) -> float:
        self.log_partition()  # which reads the parameters
        return self.most

    def read(self) -> None:
        """Brings the parameters up to date with the shared variables."""
        out = stack(2)
        out[0], out[1] = 0.0, 0.0
        invoke(self.routine, self.mix.chain.memory, 0, self.mix.data.table, 0, 0, out)
        self.concentration, self.discount = min(out[0], 1e300), out[1]
        self.most = np.floor(0.5 - out[0] / out[1]) if out[1] < 0 else INF

    def opening(self, clusters: int) -> float:
        return self.concentration + clusters * self.discount if clusters < self.most else 0.0

    def log_cluster(self, size: float) -> float:
        return log_rising(1 - self.discount, size - 1.0) if self.discount else lgamma(size)

    def log_joining(self, clusters: int, size: float) -> float:
        """The factor of a partition's probability for one more cluster beside so many."""
        return self.log_cluster(size) + (np.log(self.opening(clusters)) if clusters else 0.0)

    def break_off(self, key: int) -> None:
        """The first free slot comes into use, with a size-biased share of the rest."""
        mix = self.mix
        slot, mix.used = mix.order[mix.used], mix.used + 1
        log_odds = draw_log_odds(key, 1 - self.discount, self.opening(mix.used - mix.heads))
        mix.log_weight[slot] = self.log_rest - softplus(-log_odds)
        self.log_rest -= softplus(log_odds)

    def give_back(self, slot: int) -> None:
        self.log_rest = logaddexp(self.log_rest, self.mix.log_weight[slot])
        self.mix.vacate(slot)

    def uncover(self, log_floor: float) -> None:
        """Draws unoccupied components until the rest is under a floor."""
        mix = self.mix
        while self.log_rest > log_floor and mix.reserve(1):
            mix.draw_slot(mix.order[mix.used], 0, mix.chain.next_key())
            self.break_off(mix.chain.next_key())

    @virtual
    def reveal(self, log_threshold: float) -> bool:  # type: ignore[empty-body]
        """Gives a slot to every component whose weight is above a threshold, if that is cheap. Says whether it did."""

    @virtual
    def weight_law(self, more: int, log_threshold: float, out: Floats) -> None:
        """Given all else, the m weights above the threshold have a density G(m) prod w^e(m), as a point process.

        For an m that exceeds the present one by `more`, this gives log G(m + 1) - log G(m), and e(m).
        """

    @virtual
    def recount(self, more: int) -> None:
        """Is told that a move has left so many more components above the threshold."""

    # The interface

    def weigh(self, start: int, size: int) -> int:
        mix = self.mix
        if self.log_rest > -INF:
            self.read()
            self.uncover(np.log(STICK_TOLERANCE / mix.total))
        for position in range(mix.used):
            self.listed[position] = slot = mix.order[position]
            fill(mix.terms[slot], size, mix.log_weight[slot])
        return 0 if mix.chain.halted else mix.used

    def log_take(self, slot: int, start: int, size: int, log_reach: Floats, terms: Floats) -> None:
        for i in range(size):
            terms[i] += self.mix.log_weight[slot]

    def take(self, slot: int, start: int, size: int, reach: Singles, densities: Singles) -> None:
        weight = np.float32(np.exp(self.mix.log_weight[slot]))
        for i in range(size):
            densities[i] *= weight

    def redraw(self) -> None:
        mix, clusters = self.mix, self.mix.used - self.mix.heads
        self.read()
        self.log_rest = top = draw_log_gamma(mix.chain.next_key(), self.opening(clusters)) if clusters else 0.0
        for position in range(mix.heads, mix.used):
            slot = mix.order[position]
            mix.log_weight[slot] = draw_log_gamma(mix.chain.next_key(), mix.count[slot] - self.discount)
            top = max(top, mix.log_weight[slot])
        total = np.exp(self.log_rest - top)
        for position in range(mix.heads, mix.used):
            total += np.exp(mix.log_weight[mix.order[position]] - top)
        log_sum = top + np.log(total)
        self.log_rest -= log_sum
        for position in range(mix.heads, mix.used):
            mix.log_weight[mix.order[position]] -= log_sum

    def tidy(self) -> None:
        mix = self.mix
        for position in range(mix.used - 1, mix.heads - 1, -1):
            if mix.count[mix.order[position]] == 0:
                self.give_back(mix.order[position])

    def log_membership(self, slot: int, units: UnitTable, first: int, last: int) -> float:
        self.read()
        return self.log_cluster(float(self.mix.copies_in(units.table, first, last)))

    def vacancy(self) -> int:
        return self.mix.order[self.mix.used]

    def log_opening(self, slot: int) -> float:
        self.read()
        return np.log(self.opening(self.mix.used - self.mix.heads - (self.mix.count[slot] > 0)))

    def log_partition(self) -> float:
        mix, units, total = self.mix, 0, 0.0
        self.read()
        for k in range(mix.used - mix.heads):
            size = mix.count[mix.order[mix.heads + k]]
            units, total = units + size, total + self.log_joining(k, float(size))
        return total - log_rising(self.concentration + 1, units - 1.0) if units else 0.0

    def complete(self, key: int) -> None:
        mix, stored, squares = self.mix, self.mix.used, 0.0
        self.read()
        while mix.used < stored + _MOST_BROKEN and self.log_rest >= LOG_NEGLIGIBLE and mix.reserve(1):
            self.break_off(fold(fold(key, mix.used), 1 << 20))
        # A variance goes by the sum of the squared weights. This many equal ones have the sum that the rest expects.
        matched = (self.opening(mix.used - mix.heads) + 1) / (1 - self.discount)
        for slot in range(mix.heads, mix.used):
            squares += np.exp(2 * (mix.log_weight[slot] - self.log_rest))
        enough = max(1 / (1 / matched + _EXCESS_VARIANCE * (squares + 1 / matched)), _USUAL_SPREAD)
        count = 1 if self.log_rest < LOG_NEGLIGIBLE else int(min(matched + 0.5, enough, MAX_COMPONENTS))
        for _ in range(count if mix.reserve(count) else 0):
            mix.log_weight[mix.used], mix.used = self.log_rest - np.log(count), mix.used + 1
        for slot in range(stored, mix.used):
            mix.values(slot)[KIND], mix.count[slot] = mix.heads, UNDRAWN
        self.log_rest = -INF

    def hidden_law(self, more: int, out: Floats) -> None:
        """`weight_law`, where only occupied components have slots. Their k weights and the rest r have the density

        prod_{j<k} (M + j d) prod w^(-1 - d) r^(M + k d - 1) / (Gamma(1 - d)^k Gamma(M + k d)), up to a constant.
        """
        after, d = self.opening(self.mix.used - self.mix.heads + more + 1), self.discount
        out[0], out[1] = np.log(after) if after > 0 else np.nan, -1 - d
        if d != 0 and after > 0:
            out[0] = log_rising(after, 1 - d) - log_rising(1.0, -d) + d * self.log_rest
