"""Draws a row's latent values and responses in order, each from its law given those before it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from ddplang.design.design import Design
from ddplang.families.base import Distribution
from ddplang.families.multivariate import Elliptical
from ddplang.ir.dependence import Giver, in_order
from ddplang.ir.likelihood import presence
from ddplang.ir.model import Kernel, Program
from ddplang.ir.units import is_by_row, is_sampled
from ddplang.ir.unobserved import mapped, with_values
from ddplang.ir.unrolling import as_one_loop
from ddplang.plan.sites import TILE
from ddplang.posterior.channels import channel_routine
from ddplang.posterior.compiled.reading import predict_draws
from ddplang.posterior.conditional import reads_of, require_whole_sets
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.points import ELSEWHERE
from ddplang.posterior.reader import Reader
from ddplang.sampler.limits import require_memory
from ddplang.symbolic.arrays import entries_of
from ddplang.symbolic.expr import KEY, ZERO, Expr, fold, where
from ddplang.symbolic.loops import every_entry

# For some responses and latent draws: the rows in which each is not to be drawn, and its value there.
Kept = Mapping[Expr, tuple[Expr, Expr]]


def fitted_latents(design: Design, of_rows: bool = False) -> dict[Expr, tuple[Expr, Expr]]:
    """The draws of the fitted units that a design names; with `of_rows`, those of its own rows too."""
    parts = (each for each in design.program.unobserved if of_rows or not is_by_row(each.domain))
    named = (each for each in parts if design.has(is_sampled(each.domain)))
    return {read: (is_sampled(each.domain), read) for each in named for read in each.reads}


class Ancestral:
    """`values` has each latent draw's stored number, and each response by its column; `responses` has them by name."""

    def __init__(self, program: Program, design: Design | None = None, kept: Kept | None = None) -> None:
        """The `design` is needed only if it may lack the columns that name units."""
        self.design, self.kept = design, kept or {}
        self.values: dict[Expr, Expr] = {}
        self.responses: dict[str, Expr] = {}
        require_whole_sets(program, (each for kernel in program.kernels for each in kernel.law.arguments), self.kept)
        numbers = {giver: number for number, giver in enumerate([*program.kernels, *program.unobserved])}
        entries: dict[Giver, Expr] = {}
        for giver in in_order(program):
            if giver not in entries and isinstance(giver, Kernel) and (whole := as_one_loop(program, giver)):
                members = [each for each in program.kernels if each.written is whole]
                entries |= zip(members, self._drawn_along(whole, members, numbers[members[0]]), strict=True)
            drawn = [entries[giver]] if giver in entries else self._drawn(giver, numbers[giver])
            if isinstance(giver, Kernel):
                self.responses |= dict(zip(giver.names, drawn, strict=True))
            if not (isinstance(giver, Kernel) and giver.how == "between"):
                self.values |= dict(zip(reads_of(giver), drawn, strict=True))
        self.responses = {name: self.responses[name] for kernel in program.kernels for name in kernel.names}

    def resolved(self, node: Expr) -> Expr:
        return with_values(node, self.values)

    def _key(self, giver: Giver, number: int) -> Expr:
        """The rows of a unit share its draw. Rows that name no unit are all of one new unit."""
        if isinstance(giver, Kernel) or is_by_row(giver.domain):
            return fold(fold(KEY, number), Expr("row"))
        return fold(
            fold(KEY, number),
            ZERO if self.design and not self.design.has(giver.domain.position) else giver.domain.position,
        )

    def _drawn_along(self, whole: Kernel, members: Sequence[Kernel], number: int) -> list[Expr]:
        """The columns of a set, in one loop. If any is kept, so is all that a row has recorded of them."""
        [index], law = whole.across, mapped(whole.law.finite, partial(with_values, values=self.values))
        assert isinstance(law, Distribution)
        drawn = law.draw(fold(self._key(whole, number), index))
        if any(each.columns[0].leaf in self.kept for each in (whole, *members)):
            drawn = where(presence(whole)[0], whole.leaves[0], drawn)
        return every_entry(drawn, index, len(members))

    def _drawn(self, giver: Giver, number: int) -> list[Expr]:
        law = mapped(giver.law.finite, partial(with_values, values=self.values))
        count = len(giver.names) if isinstance(giver, Kernel) else len(giver.variables)
        marks, values = zip(*(self.kept.get(read, (ZERO, ZERO)) for read in reads_of(giver)[:count]), strict=True)
        key = self._key(giver, number)
        if isinstance(law, Distribution):
            drawn = law.draw(key)
            return [
                where(marks[0], values[0], drawn if isinstance(giver, Kernel) else giver.variables[0].to_stored(drawn))
            ]
        if isinstance(giver, Kernel) and isinstance(law, Elliptical) and set(marks) != {ZERO}:
            return entries_of(law.draw_given(key, values, marks), count)
        return list(map(where, marks, values, entries_of(law.draw(key), count)))


def in_components(
    fitted: Fitted,
    design: Design,
    rows: np.ndarray,
    pinned: Sequence[np.ndarray],
    values: Sequence[Expr],
    salt: int = 0,
    given: Mapping[Expr, np.ndarray] | None = None,
) -> np.ndarray:
    """The values in one component picked for each unit, with shape (draw, row, value)."""
    draws, width = len(fitted.samples), len(rows) * len(values)
    require_memory(draws * width, f"{draws:,} draws of {len(rows):,} rows", "predict fewer rows at a time")
    results = np.empty((draws, width))
    if width:
        pinned = [  # the rows of a new unit share its fields
            np.where(each < 0, ELSEWHERE, each) if index in fitted.problem.visits else each
            for index, each in enumerate(pinned)
        ]
        routine, channels, count = channel_routine(fitted, design, values)
        reader = Reader(fitted, design, routine, rows, pinned, {"channels": count, "salt": salt}, given or {})
        reader.work, places = count * TILE, (count * np.arange(len(rows))[:, None] + channels).ravel()
        reader.run(predict_draws, len(rows) * count, lambda draws, found: results.__setitem__(draws, found[:, places]))
    return results.reshape(draws, len(rows), len(values))
