"""Finds priors that are far from the data's scale, going by where the chains have ended."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ddplang.analysis.evaluate import Evaluator, NeedsData
from ddplang.design.design import Design
from ddplang.families.base import Distribution
from ddplang.families.matrices import Covariance
from ddplang.families.multivariate import Elliptical
from ddplang.ir.model import Program, Variable
from ddplang.sampler.probing import log_likelihoods, slots_of_rows
from ddplang.sampler.sampler import Sampler
from ddplang.symbolic.arrays import entry_of
from ddplang.symbolic.expr import ZERO, Expr, number

PRIOR_OF = "the prior of"

_FAR_TAIL = 1e-4
# A prior is too wide where all components lie within this much of its probability, and a move by that much
# costs a typical row this much log density. For normals, its sd is then a thousand times the kernel's.
_SLIVER, _LOSS = 1e-3, 3.0
_MEND = "check the data's units, or write the prior in terms of `median(...)` and `mad(...)` of the data"


class _State(Evaluator):
    """Values have shape (component, element), over one mixture's occupied tail or the one shared block."""

    def __init__(self, sampler: Sampler, owner: int | None) -> None:
        super().__init__(sampler.design.constants)
        self.sampler, self.starts, self.counts = sampler, np.zeros(1, int), np.ones(1, int)
        self.owner = owner
        if owner is not None:
            mix = sampler.mixtures[owner]
            slots = mix.order[mix.heads : mix.used]
            slots = slots[mix.count[slots] > 0]
            self.starts, self.counts = mix.offset[slots], mix.count[slots]

    def places(self, variable: Variable) -> np.ndarray:
        starts = self.starts[:, None] if variable.mixture is not None else np.zeros((len(self.starts), 1), int)
        return starts + np.array(self.sampler.places.of(variable), int)

    def from_data(self, node: Expr) -> Any:
        if node.known and not node.sources("column"):
            return np.transpose(self.sampler.design.evaluate(node))  # a vector lies along the elements
        if node.op == "variable" and node.data.mixture in (None, self.owner):
            return self.sampler.chain.memory.values[self.places(node.data)]
        if node.op == "item" and node.args[0].op == "variable" and node.args[1].op in ("number", "element", "index"):
            index = [int(node.args[1].data)] if node.args[1].op == "number" else slice(None)
            return self.evaluate(node.args[0])[:, index]
        raise NeedsData

    def typical(self, node: Expr) -> float:
        """The median over units and elements."""
        values = self.evaluate(node)
        if not values.size:
            return np.nan
        units = np.broadcast_to(self.counts[:, None], values.shape)
        return -float(np.quantile(-values, 0.5, weights=units, method="inverted_cdf"))  # the higher of two


def _behind_the_kernels(program: Program) -> list[Variable]:
    found = {v for kernel in program.kernels for each in kernel.law.arguments for v in each.sources("variable")}
    for variable in reversed(program.variables):
        if variable in found:
            found |= {v for each in variable.law.arguments for v in each.sources("variable")}
    return [variable for variable in program.variables if variable in found and not variable.is_whole]


def _margins(variable: Variable, design: Design) -> Iterator[tuple[Distribution, Expr]]:
    law = variable.law
    if isinstance(law, Distribution):
        yield law, variable.from_stored(variable.stored)
    elif isinstance(law, Elliptical | Covariance) and not variable.levels:
        value = variable.value_at(ZERO)
        for k in map(number, range(int(design.evaluate(law.size)))):
            if isinstance(law, Elliptical):
                yield law.marginal(k), entry_of(value, k)
            else:
                yield law.diagonal(k), entry_of(value, k, k)


def _is_too_wide(state: _State, variable: Variable, law: Distribution, value: Expr) -> bool:
    if variable.mixture is None or variable.scale != "identity" or not state.counts.size:
        return False
    if not isinstance(variable.law, Distribution) or not np.ptp(np.exp(state.evaluate(law.log_cdf(value)))) < _SLIVER:
        return False
    sampler, places = state.sampler, state.places(variable)
    values, rows = sampler.chain.memory.values, np.arange(len(slots_of_rows(sampler, variable.mixture)))
    before, kept = log_likelihoods(sampler, variable.mixture, rows), values[places]
    try:
        values[places] += _SLIVER * np.exp(-state.typical(law.log_density(value)))
        return bool(np.median(before - log_likelihoods(sampler, variable.mixture, rows)) > _LOSS)
    finally:
        values[places] = kept


def _finding(variable: Variable, states: Sequence[_State]) -> str | None:
    for law, value in _margins(variable, states[0].sampler.design):
        for side, tail in (("below", law.log_cdf(value)), ("above", law.log_survival(value))):
            if all(state.typical(tail) < np.log(_FAR_TAIL) for state in states):
                return f"the data put it near {states[0].typical(value):.3g}, {side} nearly all that the prior allows"
        if all(_is_too_wide(state, variable, law, value) for state in states):
            return "it is about a thousand times wider than the data, or more, which keeps new components from forming"
    return None


def distant_priors(samplers: Sequence[Sampler]) -> tuple[str, ...]:
    """Each is a failed check. They are stored with the fit, as finding them takes its chains."""
    found = []
    for variable in _behind_the_kernels(samplers[0].plan.program):
        try:
            with np.errstate(all="ignore"):
                finding = _finding(variable, [_State(sampler, variable.mixture) for sampler in samplers])
        except NeedsData:  # its prior differs from level to level
            continue
        if finding:
            subject = f"{PRIOR_OF} `{variable.name}` (line {variable.span.line})"
            found.append(f"{subject} is far from the data's scale: {finding}; {_MEND}")
    return tuple(found)
