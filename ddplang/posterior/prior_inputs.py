"""What the prior of a distance takes from the data, so that fits which agree in that can share its draws."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterator

import numpy as np

from ddplang.design.bind import summarised
from ddplang.design.design import Design
from ddplang.families.base import Distribution
from ddplang.ir.domains import Cells, Knots, Starts, Steps
from ddplang.ir.model import Variable
from ddplang.posterior.distances import Compared
from ddplang.symbolic.expr import Expr, walk


def prior_inputs(design: Design, compared: Compared, by: str) -> Hashable | None:
    """Two designs of one model with equal inputs give the very same draws. None where the responses may matter."""
    inputs = (_of_ties(design, compared) if by == "mass" else None) or _of_covariates(design)
    return inputs and (inputs, tuple(sorted(design.constants.items())))


def _of_covariates(design: Design) -> Hashable | None:
    program, columns = design.program, design.columns
    if summarised(program) & program.responses:
        return None
    digest = hashlib.sha256(design.sampled_rows.tobytes() + repr(sorted(columns.labels.items())).encode())
    for name in sorted(columns.values.keys() - {column.name for column in program.responses}):
        digest.update(repr((name, columns.size)).encode() + columns.values[name].tobytes())
    return digest.digest()


def _of_ties(design: Design, compared: Compared) -> Hashable | None:
    """The mass that differs rests on the sticks and the steps alone, whose draws have keys of their own."""
    mixtures = design.program.mixtures
    roots = [stick for mixture in mixtures for stick in mixture.sticks]
    roots += [mixture.tail.limit for mixture in mixtures if mixture.tail and mixture.tail.limit]
    roots += [mixture.tail.concentration for mixture in mixtures if mixture.tail and mixture.tail.concentration]
    shapes, never_zero = [], set()
    for process in filter(None, compared.options):
        domain, step = process.domain, process.step
        if not (step and process.at_element and isinstance(domain, Cells | Knots)):
            return None
        elements = design.cells(domain) if isinstance(domain, Cells) else design.knots(domain).tolist()
        shapes.append((tuple(elements), design.edges(domain)))
        roots += [node for node in walk(*domain.inputs) if node.op == "summary"]
        if not design.climb(domain).is_forest:  # the largest of the cells below is taken, so sizes matter
            roots.append(process.at_element)
            continue
        roots.append(step.value)
        if step.variable.scale == "identity" and not step.variable.is_whole:  # one kept as a log can underflow
            never_zero.add(step.variable)
    values = []
    for node in _ancestors(roots, never_zero):
        if node.sources("column") or (node.op == "variable" and not _is_plain(node.data)):
            return None
        if node.known:
            values.append(np.asarray(design.evaluate(node)).tobytes())
    return tuple(shapes), tuple(values)


def _is_plain(variable: Variable) -> bool:
    return isinstance(variable.law, Distribution) and isinstance(variable.domain, Starts | Steps | None)


def _ancestors(roots: list[Expr], never_zero: set[Variable]) -> Iterator[Expr]:
    """Back through the priors to what is known, but for the scale of a step of which only zero or not matters."""
    pending, followed = list(roots), set()
    for root in pending:
        for node in walk(root, stop=lambda node: node.known):
            yield node
            if node.op == "variable" and node not in followed and node.data not in never_zero:
                followed.add(node)
                pending += node.data.law.arguments
