"""Blank covariates: which must be drawn, and how a model would provide for one that cannot be."""

from __future__ import annotations

import numpy as np

from ddplang.design.design import Design
from ddplang.families.multivariate import Elliptical
from ddplang.ir.dependence import modelled_covariates, unit_columns
from ddplang.ir.likelihood import presence, responses_absent, responses_present
from ddplang.ir.model import Column, Kernel
from ddplang.ir.unobserved import not_recorded
from ddplang.symbolic.expr import total

# For each type of column, the parameters and the law of a plain kernel.
_KERNELS = {
    "real": (
        "{x}_mean ~ Normal(mean({x}), sd({x})); {x}_sd ~ HalfNormal(sd({x}))",
        "Normal({x}_mean, {x}_sd)",
    ),
    "positive": (
        "{x}_mean ~ Normal(mean(log({x})), sd(log({x}))); {x}_sd ~ HalfNormal(sd(log({x})))",
        "LogNormal({x}_mean, {x}_sd)",
    ),
    "count": ("{x}_mean ~ Exponential(1 / mean({x})); {x}_size ~ Gamma(2, 0.2)", "NegBinomial({x}_mean, {x}_size)"),
    "flag": ("{x}_share ~ Beta(1, 1)", "Bernoulli({x}_share)"),
    "group": ("{x}_shares[{x}] ~ Dirichlet(1)", "Categorical({x}_shares)"),
}


def drawn_kernels(design: Design) -> tuple[Kernel, ...]:
    """Those of the modelled covariates that some row does not record exactly."""
    program, read = design.program.written, modelled_covariates(design.program.written)
    kernels = (each for each in program.kernels if not read.isdisjoint(each.columns) and design.has(*presence(each)))
    return tuple(each for each in kernels if design.by_row(total(not_recorded(each))).any())


def mend_of_blank(design: Design, column: Column) -> str:
    """With the lines that would model the column, if it can have a kernel."""
    program = design.program
    deciding = unit_columns(program) | program.responses
    deciding |= {each for mixture in program.mixtures for stick in mixture.sticks for each in stick.sources("column")}
    if design.fitted is not design or column in deciding:
        return "fill it in or remove the row"
    parameters, law = (each.format(x=column.name) for each in _KERNELS[column.type])
    return f"fill it in, or give it a kernel so that its blanks are drawn: `kernel {column.name} ~ {law}; {parameters}`"


def partly_blank_vectors(design: Design) -> np.ndarray:
    """For each row, whether a normal or Student t vector lacks some of its entries there, but not all."""
    found = np.zeros(design.size, bool)
    for kernel in design.program.written.kernels:
        is_partial = responses_absent(kernel) * responses_present(kernel)
        if isinstance(kernel.law, Elliptical) and design.has(is_partial):
            found |= design.by_row(is_partial) > 0
    return found
