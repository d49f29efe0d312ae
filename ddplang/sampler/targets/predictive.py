"""The likelihood of a unit in a cluster whose conjugate locations are integrated out.

The conditional of such locations has parameters T = T_0 + sum_i t_i, where the prior gives T_0 and each unit of the
cluster a t_i. If Z(T) is its normalising constant, a further unit has the predictive density

    h(y) Z(T + t) / Z(T).

The log of that ratio is the unit's *gain*. If all the locations are conjugate, h is the same in every cluster. The
statistics of normal means are taken about a slot's values, and for them h is the unit's likelihood in that slot.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ddplang.design.blanks import partly_blank_vectors
from ddplang.design.design import Design
from ddplang.native.jit import invoke, shifted
from ddplang.native.lanes import LANES, spread, store
from ddplang.native.matrices import fill
from ddplang.native.special import INF, log
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.plan import update as planned
from ddplang.plan.arrays import NORMAL_INVERSE_WISHART
from ddplang.plan.collapsing import read_by_rows
from ddplang.sampler.moves.move import Setting
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import Mixture
from ddplang.sampler.targets.gains import Family, Gammas, NormalGammas, Normals
from ddplang.sampler.targets.scatters import Scatters
from ddplang.sampler.targets.shares import Betas, Shares

_MOST_NUMBERS_A_COLUMN, _MOST_DRAWN_ENTRIES = 100, 100
_MOST_KEPT = 4_000_000  # numbers, in the records of all the units
_LEAST_LOG_FACTOR = -650.0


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
    """Statistics are taken at a slot, which gives the locations that are not integrated out.

    Where a unit's t depends on no other variable, its record is kept. All are then taken at one `origin`.
    """

    mix: Mixture
    families: list[Family]
    count: int
    added: Floats
    records: Floats
    longest: int  # of one unit's records together
    room: int  # for those that are kept, or 0
    starts: Ints  # of each family's record of each kept unit; otherwise of the unit that was last read
    is_kept: bool
    origin: Floats
    present: int  # where the starts of the unit that was last read begin
    # By lane, the ratio for the unit that was last weighed is exp(log) x factor.
    logs: Floats
    factors: Floats

    def __init__(self, engine: Assembly, index: int, updates: Sequence[planned.Update] | None = None) -> None:
        """By default, of all the locations that are conjugate."""
        mix, collapsible = engine.mixtures[index], engine.plan.mixtures[index].collapsible
        assert collapsible
        updates = collapsible.updates if updates is None else updates
        families = [_FAMILIES[each.kernel](engine, index, each) for each in updates]
        super().__init__(mix=mix, families=families, count=len(families), origin=np.zeros(mix.width))
        self.longest = sum(each.longest for each in families)
        if not (collapsible.others or has_drawn_statistics(engine.design, updates) or any(map(read_by_rows, updates))):
            self.room = min(self.longest * mix.units, _MOST_KEPT)
        self.added, self.records = np.zeros(sum(each.size for each in families)), np.zeros(self.room + self.longest)
        self.starts = np.zeros(self.count * (mix.units if self.room else 1), int)
        mix.provide(self, logs=0.0, factors=0.0)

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

    @property
    def is_quick(self) -> bool:
        """Whether weighing a unit costs about as much as its plain likelihood."""
        return self.room > 0 and all(each.is_quick for each in self.families)

    def forget(self) -> None:
        """For when the table has changed, or the clusters may have moved far from the origin."""
        self.is_kept = False

    def note(self, slot: int, unit: int, end: int) -> int:
        """Writes a unit's records from a place on, and gives where they end."""
        mix = self.mix
        start, stop, at = mix.row_at(mix.data, unit), mix.row_at(mix.data, unit + 1), mix.offset[slot]
        for k in range(self.count):
            family = self.families[k]
            fill(self.added, family.size, 0.0)
            if family.rows_routine:
                mix.chain.team.over_rows(family.rows_routine, at, mix.data.table, start, stop, self.added, family.size)
            self.starts[self.present + k] = end
            end += family.note(self.added, shifted(self.records, end))
        return end

    def begin(self, slot: int) -> None:
        """Takes T_0, and any records that are to be kept."""
        mix, values, end = self.mix, self.mix.values(slot), 0
        for place in range(mix.width if self.room else 0):  # the slot lends its place to the origin
            own = values[place]
            values[place], self.origin[place] = self.origin[place] if self.is_kept else own, own
        for k in range(self.count):
            family = self.families[k]
            fill(family.prior, family.size, 0.0)
            invoke(family.prior_routine, mix.chain.memory, mix.offset[slot], mix.data.table, 0, 0, family.prior)
            family.begin(_LEAST_LOG_FACTOR / self.count)
        for unit in range(0 if self.is_kept else mix.units if self.room else 0):
            self.present = unit * self.count
            end = self.note(slot, unit, end) if end <= self.room else end
        for place in range(mix.width if self.room else 0):
            values[place], self.origin[place] = self.origin[place], values[place]
        self.room = self.room if end <= self.room else 0
        self.is_kept = self.room > 0

    def read(self, slot: int, unit: int) -> None:
        self.present = unit * self.count if self.is_kept else 0
        if not self.is_kept:
            self.note(slot, unit, 0)

    def empty(self, lane: int) -> None:
        for k in range(self.count):
            self.families[k].empty(lane)

    def add(self, lane: int, sign: float) -> None:
        for k in range(self.count):
            self.families[k].add(lane, shifted(self.records, self.starts[self.present + k]), sign)

    def weigh(self, first: int, last: int, own: int) -> bool:
        """The unit that was last read, in some lanes; the `own` one has it already. Says whether there are logs."""
        logs, factors, has_logs = self.logs, self.factors, False
        for block in range(first & -LANES, last, LANES):
            store(logs, block, spread(0.0))
            store(factors, block, spread(1.0))
        for k in range(self.count):
            record = shifted(self.records, self.starts[self.present + k])
            has_logs |= self.families[k].weigh(record, first, last, own, logs, factors) != 0
        return has_logs

    def log_gain(self, lane: int) -> float:
        total = self.logs[lane] + (0.0 if self.factors[lane] == 1 else log(self.factors[lane]))
        return total if total < INF else -INF
