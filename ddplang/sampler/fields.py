"""Sets up each Gaussian process for compiled code."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from ddplang.design.design import Design
from ddplang.families.covariances import Correlation
from ddplang.ir.domains import Points
from ddplang.native import fields
from ddplang.native.fields import BANDS, FINE
from ddplang.native.memory import Field
from ddplang.sampler.limits import require_memory

_RAREST = 1e-7


@cache
def _spectrum(correlation: Correlation, axes: int) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies and their amplitudes. What kriging leaves over is in the rare, high ones, so those are favoured."""
    edges = np.linspace(0, 1, BANDS * FINE + 1)
    beyond = np.exp(np.log(_RAREST) * edges * (0.3 + 0.7 * edges))
    beyond[-1] = 0
    return correlation.frequency((beyond[1:] + beyond[:-1]) / 2, axes), np.sqrt(-np.diff(beyond) * FINE)


def field_for(design: Design, domain: Points) -> Field:
    correlation, columns, basis = domain.correlation, len(domain.ranges), design.fitted.basis(domain)
    points = correlation.placed(design.field_points(domain))
    size, axes = len(points), 2 * columns - correlation.straight(columns)
    knots = min(len(basis.knots), size)
    new = size - knots
    require_memory(new * (knots + 2 * BANDS), f"`{domain.process}` at {new:,} new points", "ask for fewer at a time")
    neighbours, weights = np.arange(size)[:, None], np.ones((size, 1))
    if design.fitted is design and basis.neighbours is not None and basis.weights is not None:
        ascending = np.argsort(basis.neighbours, axis=1)
        neighbours, weights = (np.take_along_axis(each, ascending, 1) for each in (basis.neighbours, basis.weights))
    frequencies, amplitudes = _spectrum(correlation, axes) if new else np.zeros((2, 0))
    return Field(
        columns=columns,
        axes=axes,
        scale=0.0 if math.isinf(correlation.smoothness) else math.sqrt(2 * correlation.smoothness),
        linear=correlation.linear,
        quadratic=correlation.quadratic,
        knots=knots,
        size=size,
        points=list(np.array((points - points[:1]).T, order="C")),
        embedded=list(np.zeros((axes, size))),
        point_count=len(neighbours),
        taps=neighbours.shape[1],
        neighbours=np.array(neighbours, np.int64).ravel(),
        weights=weights.ravel(),
        parameters=np.full(columns + 1, np.nan),
        factor=np.zeros(knots * knots),
        inverse=np.zeros(knots * knots),
        cross=np.zeros(new * knots),
        waves=np.zeros(2 * BANDS * size * bool(new)),
        frequencies=frequencies,
        amplitudes=amplitudes,
        tag=[variable.domain for variable in design.program.variables].index(domain),
        work=np.zeros(size + 2 * columns + 2),
        factorise=fields.factorise.address,
        complete=fields.complete.address,
    )
