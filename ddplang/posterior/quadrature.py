"""Nodes over which the unobserved values behind a functional are integrated.

A point's rows are repeated, once for each node, and the nodes are further columns of its design. Up to two continuous
values get a product of trapezoid rules, whose error falls exponentially for a smooth function; more get Sobol points.
Whole values are summed over. The nodes are refined until, in a few draws, that changes nothing that matters.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache
from itertools import count

import numpy as np

from ddplang.design.design import Design
from ddplang.diagnostics import UsageError
from ddplang.ir.model import Column
from ddplang.ir.units import ROW
from ddplang.symbolic.expr import ZERO, Expr
from ddplang.symbolic.tails import special

NORMAL, LINE, WHOLE = "normal", "line", "whole"
_MOST_NODES = 20_000
# The error that is aimed at, and the most that is let pass, in posterior sds; then the same for the log of a mass.
_AIM, _TOLERATED, _AIM_IN_LOGS, _TOLERATED_IN_LOGS = 0.003, 0.1, 1e-3, 0.02


Rule = dict[Column, np.ndarray]


@dataclass(frozen=True, eq=False)
class Node(Column):
    """A standard normal number, a number on the whole line, or a whole number."""

    kind: str = WHOLE


@cache
def node_column(kind: str, tag: object) -> Node:
    return Node(f"{kind} node {tag}", "count" if kind == WHOLE else "real", "", ROW.span, kind=kind)


def kind_of(column: Column) -> str:
    return column.kind if isinstance(column, Node) else WHOLE


LOG_WEIGHT: Column = node_column(LINE, "weight")


@dataclass(frozen=True)
class Integral:
    """A functional is the mean of a value over the components and the `nodes`, each weighed by exp(`log_weight`).

    A column of the model that is among the nodes takes each of its levels. `level` fixes how fine the rule is.
    """

    log_weight: Expr = ZERO
    nodes: tuple[Column, ...] = ()
    sizes: tuple[int | None, ...] = ()  # how many values each whole one has, where that is known
    level: int | None = None

    def rule(self, level: int, read: Collection[Column]) -> Rule:
        """The columns that are read, with `LOG_WEIGHT`, at each node."""
        used = {node: size for node, size in zip(self.nodes, self.sizes, strict=True) if node in read}
        smooth = [node for node in used if kind_of(node) != WHOLE]
        parts = [_sobol(smooth, level)] if len(smooth) > 2 else [_trapezoid(node, level) for node in smooth]
        wholes = ((node, size or 16 << level) for node, size in used.items() if node not in smooth)
        parts += [{node: np.arange(float(size)), LOG_WEIGHT: np.zeros(size)} for node, size in wholes]
        sizes = [len(part[LOG_WEIGHT]) for part in parts]
        if np.prod(sizes, dtype=float) > _MOST_NODES:
            return {}
        rule = {LOG_WEIGHT: np.zeros(int(np.prod(sizes)))}
        for part, places in zip(parts, np.indices(sizes), strict=True):
            taken = {column: values[places.ravel()] for column, values in part.items()}
            rule |= taken | {LOG_WEIGHT: rule[LOG_WEIGHT] + taken[LOG_WEIGHT]}
        return rule


def _stretched(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A doubly exponential map of [-3, 3], which reaches the tail of any law; and the log of its slope."""
    inner = np.pi / 2 * np.sinh(x)
    return np.sinh(inner), np.log(np.cosh(inner) * np.pi / 2 * np.cosh(x))


def _trapezoid(node: Column, level: int) -> Rule:
    if kind_of(node) == NORMAL:
        z = np.linspace(-8, 8, (16 << level) + 1)
        return {node: z, LOG_WEIGHT: -(z**2) / 2 - np.log(np.exp(-(z**2) / 2).sum())}
    x, step = np.linspace(-3, 3, (24 << level) + 1, retstep=True)
    values, log_slopes = _stretched(x)
    return {node: values, LOG_WEIGHT: log_slopes + np.log(step)}


def evenly_spread(dimensions: int, size: int) -> np.ndarray:
    """Sobol's points in the unit cube, each at the middle of its own slab; `size` is a power of 2."""
    from scipy.stats.qmc import Sobol  # slow to import

    return (np.floor(Sobol(dimensions, seed=0).random(size) * size) + 0.5) / size


def _sobol(nodes: list[Column], level: int) -> Rule:
    shares = evenly_spread(len(nodes), 256 << level)
    rule = {LOG_WEIGHT: np.full(len(shares), -np.log(len(shares)))}
    for node, share in zip(nodes, shares.T, strict=True):
        if kind_of(node) == NORMAL:
            rule[node] = special("ndtri")(share)
        else:
            rule[node] = 2 * special("logit")(share)
            rule[LOG_WEIGHT] += np.log(2 / (share * (1 - share)))
    return rule


def at_nodes(design: Design, rule: Rule) -> Design:
    columns = design.columns.take(np.repeat(np.arange(design.size), len(rule[LOG_WEIGHT])))
    values = {column.name: np.tile(each, design.size) for column, each in rule.items()}
    labels = {column.name: design.levels_of(column) for column in rule if column.type == "group"}
    return design.at(replace(columns, values=columns.values | values, labels=columns.labels | labels))


def fine_enough(
    integral: Integral, read: Collection[Column], trial: Callable[[Rule], tuple[np.ndarray, np.ndarray]]
) -> Rule:
    """`trial` gives, for a few draws along the first axis, the results under a rule and the logs of their masses."""
    rule = integral.rule(integral.level or 0, read)
    before, is_tolerable = None, False
    for level in count(1) if rule and integral.level is None else ():
        if not (finer := integral.rule(level, read)):
            break
        if len(finer[LOG_WEIGHT]) == len(rule[LOG_WEIGHT]):
            return rule
        (coarse, coarse_mass), (fine, fine_mass) = before or trial(rule), (before := trial(finer))
        with np.errstate(all="ignore"):
            change, in_logs = (
                np.sqrt(np.mean(np.where((a == b) | np.isnan(b), 0, a - b) ** 2, axis=0))
                for a, b in ((coarse, fine), (coarse_mass, fine_mass))
            )
            spread = np.nan_to_num(fine.std(axis=0) + 1e-3 * abs(fine).mean(axis=0)) + 1e-9
        if (change <= _AIM * spread).all() and (in_logs <= _AIM_IN_LOGS).all():
            return rule
        rule, is_tolerable = finer, (change <= _TOLERATED * spread).all() and (in_logs <= _TOLERATED_IN_LOGS).all()
    if rule and (is_tolerable or integral.level is not None):
        return rule
    raise UsageError(
        f"the latent draws and unnamed responses behind this could not be integrated out with {_MOST_NODES:,} nodes; "
        "name more of the responses in `at`, or summarise the draws of `predict`"
    )
