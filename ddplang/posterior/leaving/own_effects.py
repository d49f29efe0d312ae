"""Integrates out the levels of shared processes, and the points of Gaussian ones, that only one row or unit reads."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ddplang.design.fields import JITTER, Nearest
from ddplang.ir.domains import Levels, Points
from ddplang.ir.joint import GaussianProcess
from ddplang.ir.model import Variable
from ddplang.plan.factors import prior_factor
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.leaving.integrals import Integrated, Proposal, SharedValues
from ddplang.posterior.likelihood import left_out_units, unit_terms
from ddplang.sampler.engine import places_for


@dataclass(frozen=True)
class Owned:
    """Elements of a variable, their columns in the trace, and the unit that owns each."""

    variable: Variable
    elements: np.ndarray
    columns: np.ndarray
    units: np.ndarray

    def of_units(self, chosen: np.ndarray) -> Owned:
        kept = np.isin(self.units, chosen)
        return Owned(self.variable, self.elements[kept], self.columns[kept], self.units[kept])


def owned_elements(fitted: Fitted) -> list[Owned]:
    design, units, plan = fitted.design, left_out_units(fitted), fitted.problem.plan
    unit_of, found = units.unit_of_rows(design.size)[units.rows], []
    for variable in (each for each in plan.variables if each in plan.program.variables):
        domain = variable.domain
        has_every_point = isinstance(domain, Points) and design.basis(domain).weights is None
        children = [v for v in plan.program.variables if any(variable.leaf in each.leaves for each in v.law.arguments)]
        # A child's density changes with its parent, so it must be integrated out too.
        is_closed = all(each.mixture is None and isinstance(each.domain, Levels) for each in children)
        if variable.mixture is None and isinstance(domain, Levels | Points) and is_closed:
            readers = np.unique([design.by_row(domain.position)[units.rows].astype(int), unit_of], axis=1)
            elements, owners = readers[:, _occurs_once(readers[0])]
            kept = _occurs_once(owners) & has_every_point if isinstance(domain, Points) else slice(None)
            first = fitted.samples.layout.shared.start + places_for(plan, design).offset[variable]
            found.append(Owned(variable, elements[kept], first + elements[kept], owners[kept]))
    return [each for each in found if each.units.size]


def _occurs_once(values: np.ndarray) -> np.ndarray:
    return np.bincount(values)[values] == 1


def _given_other_points(fitted: Fitted, owned: Owned, law: GaussianProcess) -> tuple[np.ndarray, np.ndarray]:
    """The mean and sd, by draw, of the process at each owned point."""
    domain, shared = law.points, SharedValues(fitted)
    points, first = fitted.design.coordinates(domain), shared.places.offset[owned.variable]
    values, means = shared.block[:, first : first + len(points)], np.empty((len(shared.block), len(owned.elements)))
    sds = np.empty_like(means)
    parameters = np.hstack(list(map(shared.by_draw, domain.parameters))).astype(float)
    if isinstance(basis := fitted.design.basis(domain), Nearest):
        from ddplang.native.neighbours import given_the_rest  # these bring in LAPACK
        from ddplang.sampler.fields import neighbour_field

        field, found = neighbour_field(domain, points, basis, 0), np.empty((2, len(points)))
        for draw, setting in enumerate(np.broadcast_to(parameters, (len(values), parameters.shape[1]))):
            given_the_rest(field, setting.copy(), values[draw].copy(), *found)
            means[draw], sds[draw] = found[:, owned.elements]
        return means, sds * shared.by_draw(law.sd)
    settings, which = np.unique(parameters, axis=0, return_inverse=True)
    for k, setting in enumerate(settings):
        embedded = domain.correlation.embedded(points, setting[:-1], setting[-1])
        correlations = domain.correlation.at(np.linalg.norm(embedded[:, None] - embedded, axis=-1))
        precision = np.linalg.inv(correlations + JITTER * np.eye(len(points)))[:, owned.elements]
        own, draws = precision[owned.elements, np.arange(len(owned.elements))], which.ravel() == k
        means[draws], sds[draws] = values[draws][:, owned.elements] - values[draws] @ precision / own, own**-0.5
    return means, sds * shared.by_draw(law.sd)


class OwnEffects:
    """Raises NeedsData where a level's prior reads something that only compiled code can work out."""

    def __init__(self, fitted: Fitted, owned: list[Owned], chosen: np.ndarray) -> None:
        self.fitted, self.chosen = fitted, chosen
        self.owned = [part for each in owned if (part := each.of_units(chosen)).units.size]
        self.columns = np.concatenate([each.columns for each in self.owned])
        self.owners = np.searchsorted(chosen, np.concatenate([each.units for each in self.owned]))
        whole = np.concatenate([np.full(len(each.units), each.variable.is_whole) for each in self.owned])
        self.by_owner = np.argsort(self.owners, kind="stable")
        self.starts = np.searchsorted(self.owners[self.by_owner], np.arange(len(chosen)))
        self.blocks = np.split(self.by_owner, self.starts[1:])
        self.stored = fitted.samples.trace[:, self.columns]
        self.proposals = [Proposal(self.stored[:, block], whole[block]) for block in self.blocks]
        self.normals = {
            each.variable: _given_other_points(fitted, each, each.variable.law)
            for each in self.owned
            if isinstance(each.variable.law, GaussianProcess)
        }
        self.trial = replace(fitted, samples=replace(fitted.samples, trace=fitted.samples.trace.copy()))

    def _log_prior(self, owned: Owned) -> np.ndarray:
        if owned.variable not in self.normals:
            density = prior_factor(owned.variable, ()).value
            return SharedValues(self.trial, owned.variable, owned.elements).evaluate(density)
        (mean, sd), values = self.normals[owned.variable], self.trial.samples.trace[:, owned.columns]
        return -0.5 * ((values - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))

    def _log_weights(self, values: np.ndarray) -> np.ndarray:
        trace = self.trial.samples.trace
        trace[:, self.columns] = values
        by_column = np.hstack([self._log_prior(each) for each in self.owned])
        priors = np.add.reduceat(by_column[:, self.by_owner], self.starts, axis=1)
        possible = np.isfinite(priors)
        trace[:, self.columns] = np.where(possible[:, self.owners], values, self.stored)
        pairs = zip(self.proposals, self.blocks, strict=True)
        proposed = np.column_stack([proposal.log_density(values[:, block]) for proposal, block in pairs])
        return np.where(possible, unit_terms(self.trial, self.chosen) + priors - proposed, -np.inf)

    def integrated(self, replicates: int, rng: np.random.Generator) -> Integrated:
        own, values = self._log_weights(self.stored), np.empty_like(self.stored)
        others = np.full_like(own, -np.inf)
        for _ in range(replicates - 1):
            for proposal, block in zip(self.proposals, self.blocks, strict=True):
                values[:, block] = proposal.draw(rng, len(values))
            others = np.logaddexp(others, self._log_weights(values))
        return Integrated.of(own - np.log(replicates), others - np.log(replicates))
