"""Each row's probability of each head component, and of the tail."""

from __future__ import annotations

import numpy as np
from scipy.special import softmax

from ddplang.diagnostics import UsageError
from ddplang.ir.model import Mixture, Program
from ddplang.posterior.compiled.loading import LOG_MEAN
from ddplang.posterior.compiled.reading import evaluate_draws
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.likelihood import row_likelihood
from ddplang.posterior.points import pinned_units
from ddplang.posterior.reader import Reader
from ddplang.posterior.results import Table


def mixture_named(program: Program, name: str | None) -> Mixture:
    found = [mixture for mixture in program.mixtures if name in (None, mixture.name)]
    if len(found) != 1:
        names = ", ".join(repr(mixture.name) for mixture in program.mixtures)
        raise UsageError(
            f"say which mixture is meant: `mixture=` one of {names}" if names else "the model has no mixture"
        )
    return found[0]


def classes(fitted: Fitted, name: str | None) -> Table:
    mixture, design = mixture_named(fitted.program, name), fitted.design
    if not mixture.head:
        raise UsageError(f"`{mixture.name}` has no head, so its components have no names; use `clusters`")
    kinds = len(mixture.kinds)
    rows, arguments = np.tile(np.arange(design.size), kinds), np.repeat(np.arange(kinds, dtype=float), design.size)
    sums: dict[int, np.ndarray] = {}

    def take(draws: slice, logs: np.ndarray) -> None:
        sums[draws.start] = softmax(logs.reshape(len(logs), kinds, design.size), axis=1).sum(axis=0)

    fields = {"mode": LOG_MEAN, "group": 1, "arguments": arguments, "by_kind": True, "target": mixture.index}
    reader = Reader(fitted, design, row_likelihood(fitted), rows, pinned_units(fitted, design), fields)
    reader.run(evaluate_draws, len(rows), take)
    shares = np.sum([sums[first] for first in sorted(sums)], axis=0) / len(fitted.samples)
    names = [*(component.name for component in mixture.head), "tail"]
    return Table.from_columns(dict(zip(names, shares, strict=False)))
