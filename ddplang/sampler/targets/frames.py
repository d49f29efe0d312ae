"""How a component's covariance C = LL', and any mean m that it scales, move for given momenta.

Steps are taken in the component's own axes, so that they suit every shape of cluster. With a vector v and a lower
triangle A of momenta, the latter with its diagonal divided by root 2, the dynamics are

    dm/ds = L v,    dL/ds = L A.

For a time s, L is multiplied by M = (I - s A / 2)^-1 (I + s A / 2), which reversing A undoes. The mean takes half of
its step before that and half after. In C, the Jacobian is the product of M[j, j]^(2 (p - j)), for j from 0 to p - 1.

The log posterior is -(n + p + 1) / 2 log |C| - trace(S C^-1) / 2, and has the slope C^-1 b in the mean. So with W for
the inverse of L, the force on v is W b. That on A is W S W' less n + p + 1 on the diagonal, plus the divergence of the
flow, which is 2 (p - j) there.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.covariances import add_multiple, cholesky_factor, packed, to_square, whitener
from ddplang.native.jit import shifted, stack
from ddplang.native.matrices import dot, fill, row_of
from ddplang.native.special import NAN
from ddplang.native.structs import Floats, Struct, virtual
from ddplang.plan.gradients import Framed
from ddplang.sampler.engine import Engine

_ROOT_HALF = 0.5**0.5


class Frames(Struct):
    """Components that have no frame."""

    size: int  # of the momenta: A, packed, and then v
    statistics: int  # n, c, b and S
    least_units: float  # that a prior is worth

    @virtual
    def find_forces(self, values: Floats, statistics: Floats, forces: Floats) -> None:
        """On each of the momenta."""

    @virtual
    def drift(self, values: Floats, momenta: Floats, time: float) -> float:
        """Returns the log Jacobian."""
        return 0.0


class CovarianceFrames(Frames):
    entries: int  # p
    covariance: int  # its place
    mean: int  # its place, or -1

    def __init__(self, engine: Engine, frame: Framed) -> None:
        places, length = engine.places, engine.places.length[frame.covariance]
        entries = int(np.sqrt(2 * length))
        super().__init__(entries=entries, size=length + entries * bool(frame.mean), statistics=2 + entries + length)
        self.covariance, self.mean = places.offset[frame.covariance], places.offset[frame.mean] if frame.mean else -1
        self.least_units = entries + 2

    def find_forces(self, values: Floats, statistics: Floats, forces: Floats) -> None:
        p, scatter = self.entries, shifted(statistics, 2 + self.entries)
        white, product = stack(packed(p, 0)), stack(p)
        whitener(white, p, shifted(values, self.covariance))
        for j in range(p):
            row = row_of(white, j)
            fill(product, j + 1, 0.0)
            for a in range(j + 1):
                for b in range(j + 1):
                    product[b] += row[a] * scatter[packed(a, b)]
            for k in range(j + 1):
                row_of(forces, j)[k] = dot(row_of(white, k), product, k + 1)
            row_of(forces, j)[j] = (row_of(forces, j)[j] - statistics[0] + p - 1 - 2 * j) * _ROOT_HALF
            if self.mean >= 0:
                row_of(forces, p)[j] = dot(row, shifted(statistics, 2), j + 1)

    def shift_mean(self, values: Floats, root: Floats, momenta: Floats, time: float) -> None:
        for j in range(self.entries if self.mean >= 0 else 0):
            values[self.mean + j] += time * dot(row_of(root, j), row_of(momenta, self.entries), j + 1)

    def drift(self, values: Floats, momenta: Floats, time: float) -> float:
        p, root, half, log_jacobian = self.entries, shifted(values, self.covariance), time / 2, 0.0
        solved = stack(p)
        cholesky_factor(root, p, root)
        self.shift_mean(values, root, momenta, half)
        for i in range(p):  # a row r becomes 2 y - r, where y (I - s A / 2) = r
            row = row_of(root, i)
            fill(solved, i + 1, 0.0)
            for j in range(i, -1, -1):
                stretch = half * row_of(momenta, j)[j] * _ROOT_HALF
                y = (row[j] + solved[j]) / (1 - stretch) if abs(stretch) < 1 else NAN
                add_multiple(solved, row_of(momenta, j), j, half * y)
                row[j] = 2 * y - row[j]
                log_jacobian += 2 * (p - j) * np.log((1 + stretch) / (1 - stretch)) if j == i else 0.0
        self.shift_mean(values, root, momenta, half)
        to_square(root, p)
        return log_jacobian


def frames_of(engine: Engine, frame: Framed | None) -> Frames:
    return CovarianceFrames(engine, frame) if frame else Frames()
