"""Which responses and latent draws each kernel reads."""

from __future__ import annotations

from collections.abc import Iterable
from graphlib import TopologicalSorter

from ddplang.ir.model import Column, Kernel, Program, Unobserved, Variable
from ddplang.ir.units import ROW
from ddplang.symbolic.expr import Expr

# What gives a row some of its values: a kernel, or the law of a latent draw.
Giver = Kernel | Unobserved


def parents(program: Program, nodes: Iterable[Expr]) -> list[Giver]:
    """Those whose values the expressions read directly."""
    read = {leaf.data for node in nodes for leaf in node.leaves if leaf.op in ("column", "variable")}
    latents = (each for each in program.unobserved if not read.isdisjoint(each.variables))
    if read.isdisjoint(program.responses):  # as is usual; a set may have thousands of kernels to look through
        return [*latents]
    kernels = (each for each in program.kernels if any(c in read or c.owner in read for c in each.columns))
    return [*latents, *kernels]


def in_order(program: Program) -> list[Giver]:
    """Each comes after those that it reads. Raises graphlib.CycleError if there is no such order."""
    givers: list[Giver] = [*program.unobserved, *program.kernels]
    return list(TopologicalSorter({each: parents(program, each.law.arguments) for each in givers}).static_order())


def ancestors(program: Program, nodes: Iterable[Expr]) -> list[Giver]:
    """Those whose values the expressions read, directly or not; in order."""
    found = parents(program, nodes)
    for giver in found:
        found += [each for each in parents(program, giver.law.arguments) if each not in found]
    return [each for each in in_order(program) if each in found] if found else []


def through_latents(program: Program, nodes: Iterable[Expr]) -> list[Expr]:
    """The expressions, and the arguments of the latent draws behind them."""
    found = list(nodes)
    for node in found:
        laws = (each.law for each in parents(program, [node]) if isinstance(each, Unobserved))
        found += [argument for law in laws for argument in law.arguments if argument not in found]
    return found


def with_ancestors(program: Program, nodes: Iterable[Expr]) -> list[Expr]:
    """The expressions, and the arguments of all the responses and latent draws behind them."""
    found = list(nodes)
    return found + [argument for each in ancestors(program, found) for argument in each.law.arguments]


def reads_latents(program: Program, node: Expr) -> bool:
    return any(isinstance(each, Unobserved) for each in parents(program, [node]))


def mixtures_in(nodes: Iterable[Expr]) -> set[int]:
    leaves = {leaf for node in nodes for leaf in node.leaves}
    owners = {index for leaf in leaves if leaf.op == "variable" for index in mixtures_of(leaf.data)}
    return owners | {leaf.data for leaf in leaves if leaf.op == "kind"}


def mixtures_of(variable: Variable) -> frozenset[int]:
    """Those whose components decide which of its values a row has."""
    if variable.combination:
        return variable.combination.members
    return frozenset(() if variable.mixture is None else (variable.mixture,))


def with_outer(program: Program, mixtures: Iterable[int]) -> set[int]:
    """These mixtures, and all that their masses depend on."""
    found = list(mixtures)
    for index in found:
        found += program.mixtures[index].masses_given
    return set(found)


def modelled_covariates(program: Program) -> set[Column]:
    """The responses that a kernel or a latent draw reads."""
    givers: list[Giver] = [*program.unobserved, *program.kernels]
    read = {column for giver in givers for each in giver.law.arguments for column in each.sources("column")}
    return program.plain(read) & program.responses


def level_columns(program: Program) -> list[Column]:
    """Those whose groups have masses of their own."""
    return list(dict.fromkeys(level.column for mixture in program.mixtures for level in mixture.levels))


def place_columns(program: Program) -> set[Column]:
    """Those that say where in its unit a row lies, for `allocations`."""
    return {column for each in program.mixtures if each.allocations for column in each.allocations.columns}


def outer_columns(program: Program) -> list[Column]:
    """Those whose units pick a component that other mixtures lie within."""
    outer = (program.mixtures[index].per for nest in program.nests for index in nest.mixtures[:-1])
    return list(dict.fromkeys(filter(None, outer)))


def unit_columns(program: Program) -> set[Column]:
    """Those that say which rows share a component, a latent draw or their masses."""
    return {each.per for each in program.with_units if each.per} - {ROW} | set(level_columns(program))
