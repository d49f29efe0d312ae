"""A problem with its draws, and the named quantities among them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from ddplang.design.design import Design
from ddplang.ir.domains import Positions
from ddplang.ir.likelihood import presence
from ddplang.ir.model import Program, Quantity, shape_of
from ddplang.posterior.results import Axis, Draws, entries_of, unused
from ddplang.sampler.limits import core_count
from ddplang.sampler.problem import Problem
from ddplang.sampler.sampler import Sampler
from ddplang.sampler.samples import CLUSTERS, LOG_REST, Samples


@dataclass(frozen=True)
class Fitted:
    """`samples` holds chain after chain. `headers` are the renamed columns of the fitted table."""

    problem: Problem
    samples: Samples
    chains: int
    cores: int = field(default_factory=core_count)
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def design(self) -> Design:
        return self.problem.design

    @property
    def program(self) -> Program:
        return self.design.program

    @property
    def has_responses(self) -> bool:
        return self.design.has(*(each for kernel in self.program.written.kernels for each in presence(kernel)))

    def by_chain(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(self.chains, len(values) // self.chains, *values.shape[1:])

    def select(self, draws: slice | np.ndarray) -> Fitted:
        """Some draws, in ascending order, as one chain."""
        return replace(self, samples=self.samples.select(draws), chains=1)

    def thinned(self, most: int) -> Fitted:
        return self.select(slice(None, None, -(-len(self.samples) // most)))

    def thinned_in_chains(self, least: int) -> Fitted:
        """As far as leaves each chain this many draws."""
        by_chain = self.by_chain(np.arange(len(self.samples)))
        step = by_chain.shape[1] // least
        return replace(self, samples=self.samples.select(by_chain[:, ::step].ravel())) if step > 1 else self

    def without_remainders(self) -> Fitted:
        """The mass that an urn's clusters leave over is dropped, and one prior draw of no mass stands for it."""
        trace = self.samples.trace.copy()
        trace[:, np.add(self.samples.layout.summaries, LOG_REST)] = -np.inf
        return replace(self, samples=replace(self.samples, trace=trace))

    def prior(self, draws: int) -> Fitted:
        """Draws of the random distributions before any data, with this fit's levels, knots and summaries."""
        problem = replace(self.problem, rows="none")
        return Fitted(problem, Sampler(problem, np.random.SeedSequence(0)).draw(draws, 1), 1, self.cores)

    def _axes(self, quantity: Quantity) -> list[Axis]:
        """Its levels, if it has any, and then its rows and columns."""
        axes: list[Axis] = []
        if domain := quantity.domain:
            cells = self.design.cells(domain)
            axes.append({name: [cell[j] for cell in cells] for j, name in enumerate(domain.names)})
        for letter, part in zip("ij", shape_of(quantity.value), strict=False):
            part = Positions(part) if isinstance(part, int) else part
            name, labels = (
                (letter, range(1, part.count + 1))
                if isinstance(part, Positions)
                else (part.names[0], self.design.entries(part))
            )
            axes.append({unused(name, [taken for axis in axes for taken in axis]): labels})
        return axes

    def labelled(self, quantity: Quantity, values: np.ndarray) -> Draws:
        """The last of three axes, which runs through the quantity's entries, gets its shape and its labels."""
        return Draws.of(values.reshape(*values.shape[:2], *self.design.shape_of(quantity)), self._axes(quantity))

    def quantities(self, declared_only: bool = False) -> dict[str, Draws]:
        """They are views of the trace, which a large Gaussian process makes too wide to copy."""
        layout, trace, found = self.samples.layout, self.by_chain(self.samples.trace), {}
        trace.flags.writeable = False
        for quantity in self.program.quantities:
            if quantity.declared or not declared_only:
                found[quantity.name] = self.labelled(quantity, trace[:, :, layout.quantities[quantity.name]])
        for mixture in self.program.mixtures:
            found[f"{mixture.name}.clusters"] = Draws.of(
                trace[:, :, layout.summaries[mixture.index] + CLUSTERS].astype(int)
            )
        return found

    def scalars(self, declared_only: bool = False) -> dict[str, np.ndarray]:
        """Every entry of every quantity, under a name such as `shift[small]`."""
        return entries_of(self.quantities(declared_only))

    @property
    def log_likelihood(self) -> np.ndarray:
        return self.by_chain(self.samples.trace[:, 0])
