"""Updates of a Gaussian process that is kept by nearest neighbours. Its terms are those of `field`.

Expanding the log likelihood gives a normal law with the precision P = U'U + D, for a diagonal D. An incomplete factor
V'V of P is so near to it that conjugate gradients solve P x = b in a few steps. Neither needs to be exact:

- Under a normal kernel, z ~ N(P f + b, P) is drawn, u roughly solves P u = z, and f' = u - f is accepted by the log
  ratio (f' - f) . (z - P u). With an exact solve that is an independent draw (Gilavert, Moussaoui and Idier 2015).
- Under any other, Hamiltonian dynamics run for a quarter of a period with V'V as the mass. The expansion is then at a
  point that does not depend on f.
- Other moves get the normal law with the solved mean and the precision V'V, whose density is known exactly.
"""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from ddplang.native.jit import Entry, shifted
from ddplang.native.matrices import copy, dot, fill
from ddplang.native.neighbours import NeighbourField
from ddplang.native.processes import field_distance
from ddplang.native.random import draw_normals
from ddplang.native.sparse import Triangle, factor_incompletely
from ddplang.native.special import INF, LOG_ROOT_2PI
from ddplang.native.structs import Floats
from ddplang.sampler.adapt import TARGET, adapted
from ddplang.sampler.updates.field import FieldUpdate, expand, tuned_sd
from ddplang.sampler.updates.terms import current, log_target
from ddplang.sampler.updates.update import SAMPLE, SCORE, Focus

# Further modes, which turn the values into the standard numbers of that normal law and back. They give log |V|.
WHITEN, COLOUR = 3, 4

# The vectors of `work`, after the two of the statistics. These are in the order of the triangles.
_CURVATURES, _PULL, _STATE, _SOLVED, _RESIDUAL, _DIRECTION, _PRODUCT, _SPARE, _VECTORS = range(2, 11)
_MOST_STEPS = 60
_TOLERANCE = 1e-3  # the squared error of a solve, in posterior sds and summed over all the points
_AS_DENSE = 100  # a sparse update costs about so many times its size and squared width, as a dense one its size cubed
_PASSING = 0.75  # the share of trajectories that should
_CLIMBING_SWEEPS, _LEVELLING_STEPS, _HALVINGS = 20, 2, 8


class NeighbourUpdate(FieldUpdate):
    field: NeighbourField
    factor: Triangle  # V
    reference: Floats  # where the log likelihood is expanded: for a shared process, its mean during warm-up

    kept: ClassVar[str] = "widths reference"

    def __init__(self, field: NeighbourField, **values: Any) -> None:
        size = field.knots
        values |= {"widths": np.full(1, size**-0.25), "work": np.zeros(_VECTORS * size + 2)}
        super().__init__(**values, apply=_apply.address, field=field, reference=np.zeros(size))
        self.factor = Triangle(field.root.parents.reshape(size, -1))

    @property
    def factoring(self) -> float:
        return _AS_DENSE * self.size * self.factor.width**2

    def vector(self, which: int) -> Floats:
        return shifted(self.work, which * self.size + 2)

    def times_precision(self, vector: Floats, sd: float, out: Floats) -> None:
        curvatures = self.vector(_CURVATURES)
        self.field.root.multiply_twice(vector, 1 / (sd * sd), out)
        for i in range(self.size):
            out[i] += curvatures[i] * vector[i]

    def solve(self, target: Floats, sd: float) -> None:
        """Preconditioned conjugate gradients, from 0. They fill _SOLVED and _RESIDUAL."""
        size, solved, residual = self.size, self.vector(_SOLVED), self.vector(_RESIDUAL)
        direction, product, last = self.vector(_DIRECTION), self.vector(_PRODUCT), INF
        copy(target, residual, size)
        fill(solved, size, 0.0)
        fill(direction, size, 0.0)
        for _ in range(_MOST_STEPS):
            copy(residual, product, size)
            self.factor.solve_transposed(product)
            error = dot(product, product, size)
            if not error > _TOLERANCE:
                return
            self.factor.solve(product)
            for i in range(size):
                direction[i] = product[i] + error / last * direction[i]
            self.times_precision(direction, sd, product)
            step, last = error / dot(direction, product, size), error
            for i in range(size):
                solved[i] += step * direction[i]
                residual[i] -= step * product[i]

    def condition(self, focus: Focus, values: Floats, sd: float) -> None:
        """Finds D, b and V for an expansion at these values."""
        order, curvatures, pull = self.field.order, self.vector(_CURVATURES), self.vector(_PULL)
        expand(self, focus, sd)
        for i in range(self.size):
            curvatures[i] = self.work[2 * order[i] + 1]
            pull[i] = self.work[2 * order[i]] + curvatures[i] * values[order[i]]
        factor_incompletely(self.field.root, 1 / sd, curvatures, self.factor, self.work)

    def condition_afresh(self, focus: Focus, values: Floats, sd: float) -> None:
        """At the reference, whatever the values were. It is first raised to suit what else the kernel adds up."""
        copy(self.reference, values, self.size)
        for _ in range(0 if self.exact else _LEVELLING_STEPS):
            expand(self, focus, sd)
            slope, curvature = 0.0, 1 / (sd * sd)
            for i in range(self.size):
                slope, curvature = slope + self.work[2 * i], curvature + self.work[2 * i + 1]
            for i in range(self.size):
                values[i] += min(max(slope / curvature, -sd), sd)
        self.condition(focus, values, sd)

    def whiten(self, state: Floats) -> None:
        for i in range(self.size):
            state[i] -= self.vector(_SOLVED)[i]
        self.factor.multiply(state)

    def colour(self, state: Floats) -> None:
        self.factor.solve(state)
        for i in range(self.size):
            state[i] += self.vector(_SOLVED)[i]

    def draw_exactly(self, focus: Focus, values: Floats, sd: float) -> None:
        size, chain, state, target = self.size, focus.chain, self.vector(_STATE), self.vector(_SPARE)
        noise, product, pull = self.vector(_DIRECTION), self.vector(_PRODUCT), self.vector(_PULL)
        self.condition(focus, values, sd)
        self.times_precision(state, sd, product)
        draw_normals(target, size, chain.next_key(), 1 / sd)
        self.field.root.multiply_transposed(target)
        draw_normals(noise, size, chain.next_key(), 1.0)
        for i in range(size):
            target[i] += product[i] + pull[i] + np.sqrt(self.vector(_CURVATURES)[i]) * noise[i]
        self.solve(target, sd)
        solved, residual, log_ratio = self.vector(_SOLVED), self.vector(_RESIDUAL), 0.0
        for i in range(size):
            log_ratio += (solved[i] - 2 * state[i]) * residual[i]
            solved[i] -= state[i]
        if chain.accepted(log_ratio):
            self.field.put_back(solved, values)

    def log_density_and_force(self, focus: Focus, values: Floats, state: Floats, sd: float) -> float:
        """Moves the values to this state. It leaves the gradient in _PRODUCT, in the coordinates that V whitens."""
        force, order = self.vector(_PRODUCT), self.field.order
        self.field.put_back(state, values)
        self.field.root.multiply_twice(state, -1 / (sd * sd), force)
        log_density = expand(self, focus, sd) + dot(state, force, self.size) / 2
        for i in range(self.size):
            force[i] += self.work[2 * order[i]]
        self.factor.solve_transposed(force)
        return log_density

    def follow_dynamics(self, focus: Focus, values: Floats, sd: float) -> None:
        size, chain, moved, momentum = self.size, focus.chain, self.vector(_SOLVED), self.vector(_RESIDUAL)
        force, step = self.vector(_PRODUCT), min(self.widths[0], 1.0) * (0.7 + 0.6 * chain.uniform())
        self.condition_afresh(focus, values, sd)
        copy(self.vector(_STATE), moved, size)
        draw_normals(momentum, size, chain.next_key(), 1.0)
        log_density = self.log_density_and_force(focus, values, moved, sd)
        before = log_density - dot(momentum, momentum, size) / 2
        for _ in range(int(min(np.pi / 2 / step + 1, _MOST_STEPS))):
            for i in range(size):
                momentum[i] += step / 2 * force[i]
                force[i] = step * momentum[i]
            self.factor.solve(force)
            for i in range(size):
                moved[i] += force[i]
            log_density = self.log_density_and_force(focus, values, moved, sd)
            for i in range(size):
                momentum[i] += step / 2 * force[i]
        passes = chain.accepted(log_density - dot(momentum, momentum, size) / 2 - before)
        self.widths[0] = min(adapted(chain, self.widths[0], passes and chain.uniform() < TARGET / _PASSING), 1.0)
        if not passes:
            self.field.put_back(self.vector(_STATE), values)

    def climb(self, focus: Focus, values: Floats, sd: float) -> None:
        """A damped Newton step with noise, as dynamics from far out are too violent to pass. It is not exact."""
        state, trial, precision = self.vector(_STATE), self.vector(_SPARE), 1 / (sd * sd)
        self.condition(focus, values, sd)
        self.solve(self.vector(_PULL), sd)
        draw_normals(trial, self.size, focus.chain.next_key(), 1.0)
        self.colour(trial)
        least = log_target(self, focus) - precision * field_distance(self.field, values) / 2 - self.size
        for _ in range(_HALVINGS):
            self.field.put_back(trial, values)
            if log_target(self, focus) - precision * field_distance(self.field, values) / 2 > least:
                return
            for i in range(self.size):
                trial[i] = (trial[i] + state[i]) / 2
        self.field.put_back(state, values)

    def sample(self, focus: Focus, values: Floats, sd: float) -> None:
        chain = focus.chain
        if self.exact:
            self.draw_exactly(focus, values, sd)
            return
        if focus.launching or (chain.adapting and chain.sweeps < _CLIMBING_SWEEPS):
            self.climb(focus, values, sd)
        else:
            self.follow_dynamics(focus, values, sd)
        for i in range(self.size if chain.adapting and focus.position < 0 else 0):
            self.reference[i] += (values[i] - self.reference[i]) * 8 / (8 + chain.sweeps)


@Entry
def _apply(update: NeighbourUpdate, focus: Focus) -> float:
    values, sd, state = shifted(current(focus), update.places[0]), tuned_sd(update, focus), update.vector(_STATE)
    update.field.in_order(values, state)
    if focus.mode == SAMPLE:
        update.sample(focus, values, sd)
        return 0.0
    if focus.mode in (WHITEN, COLOUR):
        update.condition_afresh(focus, values, sd)
    else:
        update.condition(focus, values, sd)
    update.solve(update.vector(_PULL), sd)
    log_density = update.factor.log_determinant()
    if focus.mode == WHITEN:
        update.whiten(state)
    elif focus.mode == COLOUR:
        update.colour(state)
    elif focus.mode == SCORE:
        copy(shifted(focus.goal, update.places[0]), values, update.size)
        update.field.in_order(values, state)
        update.whiten(state)
        return log_density - dot(state, state, update.size) / 2 - update.size * LOG_ROOT_2PI
    else:
        draw_normals(state, update.size, focus.chain.next_key(), 1.0)
        log_density -= dot(state, state, update.size) / 2 + update.size * LOG_ROOT_2PI
        update.colour(state)
    update.field.put_back(state, values)
    return log_density
