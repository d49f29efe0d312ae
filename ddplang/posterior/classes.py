"""Each row's probability of each head component, and of the tail."""

from __future__ import annotations

import numpy as np
from scipy.special import softmax

from ddplang.diagnostics import UsageError
from ddplang.ir.likelihood import label_pieces, pieces
from ddplang.ir.model import Mixture, Program
from ddplang.plan.routines import Put, Routine
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.points import pinned_units
from ddplang.posterior.reader import Reader
from ddplang.posterior.results import Table
from ddplang.runtime.reading import LOG_MEAN, evaluate_draws
from ddplang.symbolic.expr import ARGUMENT, NEG_INF, equal, where


def mixture_named(program: Program, name: str | None) -> Mixture:
    found = [mixture for mixture in program.mixtures if name in (None, mixture.name)]
    if len(found) != 1:
        names = ", ".join(repr(mixture.name) for mixture in program.mixtures)
        raise UsageError(
            f"say which mixture is meant: `mixture=` one of {names}" if names else "the model has no mixture"
        )
    return found[0]


def row_likelihood(fitted: Fitted) -> list[Put]:
    """Of what each fitted row recorded, its labels included, in one component."""
    program = fitted.program
    puts = [Put(0, piece.value, piece.only_if) for kernel in program.kernels for piece in pieces(kernel)]
    for mixture in program.mixtures:
        for kind in mixture.kinds:
            puts += [Put(0, where(equal(mixture.kind, kind), piece.value, 0)) for piece in label_pieces(mixture, kind)]
    return puts


def classes(fitted: Fitted, name: str | None) -> Table:
    mixture, design = mixture_named(fitted.program, name), fitted.design
    if not mixture.head:
        raise UsageError(f"`{mixture.name}` has no head, so its components have no names; use `clusters`")
    kinds = len(mixture.kinds)
    puts = (*row_likelihood(fitted), Put(0, where(equal(mixture.kind, ARGUMENT), 0, NEG_INF)))
    routine = Routine(
        "class", "A row's log likelihood in components of one kind.", len(fitted.program.mixtures) - 1, puts
    )
    rows, arguments = np.repeat(np.arange(design.size), kinds), np.tile(np.arange(kinds, dtype=float), design.size)
    sums: dict[int, np.ndarray] = {}

    def take(draws: slice, logs: np.ndarray) -> None:
        sums[draws.start] = softmax(logs.reshape(len(logs), design.size, kinds), axis=-1).sum(axis=0)

    fields = {"mode": LOG_MEAN, "group": 1, "arguments": arguments}
    Reader(fitted, design, routine, rows, pinned_units(fitted, design), fields).run(evaluate_draws, len(rows), take)
    shares = np.sum([sums[first] for first in sorted(sums)], axis=0) / len(fitted.samples)
    names = [*(component.name for component in mixture.head), "tail"]
    return Table.from_columns(dict(zip(names, shares.T, strict=False)))
