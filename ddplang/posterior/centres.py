"""The masses of each centre: of each group of a column that masses depend on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ddplang.design.bind import columns_in
from ddplang.design.design import Design
from ddplang.diagnostics import UsageError, suggestion
from ddplang.ir.dependence import with_outer
from ddplang.ir.model import Column, Mixture, Program
from ddplang.posterior.classes import mixture_named
from ddplang.posterior.compiled.loading import MEMBERSHIP
from ddplang.posterior.compiled.reading import weigh_units
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.nested import outer_centres
from ddplang.posterior.partitions import Partition
from ddplang.posterior.points import pinned_units, points_at
from ddplang.posterior.reader import Reader, results_for, routine_of
from ddplang.posterior.results import Draws, Table, unused
from ddplang.symbolic.expr import ZERO

POPULATION, OTHER = "(population)", "other"


def centre_columns(program: Program, mixture: Mixture) -> list[Column]:
    """Those whose groups have masses of their own in a mixture, from the outermost."""
    return [level.column for level in mixture.levels] + outer_centres(program, mixture)


def masses_in(fitted: Fitted, design: Design, rows: np.ndarray, index: int, sets: np.ndarray, count: int) -> np.ndarray:
    """The mass of each of `count` sets of a mixture's slots, with shape (draw, row, set).

    `sets` has the set of each of the first slots in each draw. All later slots are in the last set.
    """
    pinned, found = pinned_units(fitted, design), results_for(fitted, len(rows) * count)
    if fitted.program.mixtures[index].per not in outer_centres(fitted.program, fitted.program.mixtures[index]):
        pinned[index] = np.full(design.size, -1)
    fields: dict[str, object] = {"mode": MEMBERSHIP, "target": index, "channels": count, "units": len(rows)}
    fields |= {"unit_starts": np.arange(len(rows) + 1), "arguments": sets.ravel(), "argument_stride": sets.shape[1]}
    reader = Reader(fitted, design, routine_of(fitted, ZERO), rows, pinned, fields)
    reader.run(weigh_units, len(rows) * count, found.__setitem__)
    return found.reshape(len(found), len(rows), count)


def _chosen(program: Program, by: object, name: str | None) -> tuple[Mixture, Column]:
    """By default, the innermost level of the one mixture that has any."""
    mixtures = program.mixtures if name is None else [mixture_named(program, name)]
    found = [(mixture, column) for mixture in mixtures for column in centre_columns(program, mixture)]
    if not found:
        owner = f"`{name}`" if name else "the model"
        raise UsageError(
            f"{owner} has no group with masses of its own, as `masses by` gives; `profiles` gives the shares"
        )
    if not (named := [(mixture, column) for mixture, column in found if by is None or column.name == by]):
        names = list(dict.fromkeys(column.name for _, column in found))
        hint = suggestion(str(by), names) or f"they are by {', '.join(names)}"
        raise UsageError(f"the masses are not by `{by}`; {hint}")
    if len(owners := dict.fromkeys(repr(mixture.name) for mixture, _ in named)) > 1:
        raise UsageError(f"say which mixture is meant: `mixture=` one of {', '.join(owners)}")
    return named[-1]


@dataclass(frozen=True)
class CentreMasses:
    """`masses` has shape (1, draw, centre, cluster). Its last cluster is all the components that no unit has."""

    partition: Partition
    column: Column
    centres: list[str]
    has_population: bool  # as a last centre; masses that depend on columns have no one population
    masses: Draws

    @staticmethod
    def asked(fitted: Fitted, by: object, name: str | None, loss: str) -> CentreMasses:
        mixture, column = _chosen(fitted.program, by, name)
        partition, design = Partition.of(fitted, mixture.name, loss), fitted.design
        has_population = not columns_in(mixture.sticks_above_levels)
        # Where masses depend on columns, only rows can say what a centre's are. So a listed one with none is left out.
        listed = design.columns.labels.get(column.name) if has_population else None
        centres = listed or [label for (label,) in design.distinct((column.leaf,)).cells]
        sticks = (
            each for k in with_outer(fitted.program, [mixture.index]) for each in fitted.program.mixtures[k].sticks
        )
        needed, count = columns_in(sticks), len(partition.sizes) + 1

        def at(given: dict[str, list[str]]) -> np.ndarray:
            points = points_at(partition.fitted, given, needed, True)
            rows = np.arange(points.design.size)
            found = masses_in(partition.fitted, points.design, rows, mixture.index, partition.belongs, count)
            return np.einsum("dprc,r->dpc", found.reshape(len(found), points.count, -1, count), points.weights)

        masses = np.concatenate([at({column.name: centres}), *([at({})] if has_population else [])], axis=1)
        axes = [
            {column.name: [*centres, *[POPULATION] * has_population]},
            {unused("cluster", [column.name]): [*map(str, range(1, count)), OTHER]},
        ]
        return CentreMasses(partition, column, centres, has_population, Draws.of(masses[None], axes))

    @property
    def title(self) -> str:
        return f"The masses of {self.partition.mixture.name} by {self.column.header}"

    @property
    def note(self) -> str:
        return f"The clusters are those of `profiles`, and `{OTHER}` is the mass of the components that no row has."

    def table(self, level: float) -> Table:
        return self.masses.summary(level)
