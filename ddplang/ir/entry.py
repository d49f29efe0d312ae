"""Delayed entry: a row is in the table only because each kernel that has an `entered at` came after its entry.

Its likelihood is divided by the chance of that under the whole mixture. The sampler has no such divisor: it draws the
*unseen* rows that ended before their entry. Each is a copy of a fitted row, of which only that much is known.
"""

from __future__ import annotations

from dataclasses import replace

from ddplang.families.base import Distribution, Family
from ddplang.families.modifiers import Spike, Truncated
from ddplang.ir.model import Kernel, Program
from ddplang.symbolic.expr import INF, ZERO, Expr, call, exp, maximum, total, where
from ddplang.symbolic.interval import FLAG
from ddplang.symbolic.operators import declare

declare("unseen_row", range=FLAG)


def entering(program: Program) -> list[Kernel]:
    return [kernel for kernel in program.kernels if kernel.entry is not None]


def is_unseen(program: Program) -> Expr:
    """It is 0 in every row of a user's table."""
    return next((Expr("unseen_row", kernel.columns[0].leaf) for kernel in entering(program)), ZERO)


def least_after(law: Distribution, entry: Expr) -> Expr:
    """The lower end, itself included, of the values that exceed an entry."""
    if law.discrete:
        return call("floor", entry) + 1
    return entry + (1e-300 + 1e-15 * call("abs", entry)) if law.has_atoms else entry


def log_seen(program: Program, entry: Expr | None = None) -> Expr:
    """The log chance that a row is seen, in one component; or that it would be, at another `entry`."""
    laws = ((kernel.law.finite, kernel.entry) for kernel in entering(program))
    return total(law.log_survival(entry or own) for law, own in laws if own and isinstance(law, Distribution))


def after_entry(law: Distribution, entry: Expr) -> Distribution:
    """The law of a value that exceeds the entry."""
    least = least_after(law, entry)
    if isinstance(law, Spike):
        chance = where(law.at >= least, law.p * exp(-law.log_survival(entry)), 0)
        return Spike(law.at, chance, after_entry(law.slab, entry))
    if isinstance(law, Truncated):
        return replace(law, lower=maximum(law.lower, least))
    assert isinstance(law, Family)
    return Truncated(law, least, INF)
