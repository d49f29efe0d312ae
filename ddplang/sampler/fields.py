"""Sets up each Gaussian process for compiled code."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

from ddplang.design.design import Design
from ddplang.design.fields import Nearest
from ddplang.families.covariances import Correlation
from ddplang.ir.domains import Points
from ddplang.native import fields, neighbours
from ddplang.native.fields import BANDS, FINE
from ddplang.native.memory import Field
from ddplang.native.sparse import Triangle
from ddplang.sampler.limits import require_memory

_RAREST = 1e-7
_NUMBERS_A_NEW_POINT = 200
_MOST_KRIGINGS, _KRIGING_NUMBERS = 64, 8_000_000  # for the weights that are kept at each rounded range


@cache
def _spectrum(correlation: Correlation, axes: int) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies and their amplitudes. What kriging leaves over is in the rare, high ones, so those are favoured."""
    edges = np.linspace(0, 1, BANDS * FINE + 1)
    beyond = np.exp(np.log(_RAREST) * edges * (0.3 + 0.7 * edges))
    beyond[-1] = 0
    return correlation.frequency((beyond[1:] + beyond[:-1]) / 2, axes), np.sqrt(-np.diff(beyond) * FINE)


def field_for(design: Design, domain: Points) -> Field:
    basis, points = design.fitted.basis(domain), design.field_points(domain)
    tag = [variable.domain for variable in design.program.variables].index(domain)
    if isinstance(basis, Nearest) and len(points):
        return neighbour_field(domain, points, basis, tag)
    field = exact_field(domain, points, min(len(basis.knots), len(points)), tag)
    if design.fitted is design and basis.neighbours is not None and basis.weights is not None:
        ascending = np.argsort(basis.neighbours, axis=1)
        near, weights = (np.take_along_axis(each, ascending, 1) for each in (basis.neighbours, basis.weights))
        field.assign(point_count=len(near), taps=near.shape[1])
        field.assign(neighbours=np.array(near, np.int64).ravel(), weights=weights.ravel())
    return field


def _common(domain: Points, points: np.ndarray, knots: int, tag: int) -> dict[str, Any]:
    correlation, columns, size = domain.correlation, len(domain.ranges), len(points)
    placed, axes = correlation.placed(points), 2 * columns - correlation.straight(columns)
    frequencies, amplitudes = _spectrum(correlation, axes) if size > knots else np.zeros((2, 0))
    return {
        "columns": columns,
        "axes": axes,
        "scale": 0.0 if math.isinf(correlation.smoothness) else math.sqrt(2 * correlation.smoothness),
        "linear": correlation.linear,
        "quadratic": correlation.quadratic,
        "knots": knots,
        "size": size,
        "points": list(np.array((placed - placed[:1]).T, order="C")),
        "embedded": list(np.zeros((axes, size))),
        "point_count": size,
        "taps": 1,
        "parameters": np.full(columns + 1, np.nan),
        "frequencies": frequencies,
        "amplitudes": amplitudes,
        "tag": tag,
        "work": np.zeros(size + 2 * columns + 2),
    }


def _require_room(domain: Points, new: int, numbers_each: int) -> None:
    require_memory(new * numbers_each, f"`{domain.process}` at {new:,} new points", "ask for fewer at a time")


def exact_field(domain: Points, points: np.ndarray, knots: int, tag: int) -> Field:
    """The first points are its knots, and any others are new. `tag` sets its waves apart from other processes'."""
    size, new = len(points), len(points) - knots
    _require_room(domain, new, knots + BANDS)
    return Field(
        **_common(domain, points, knots, tag),
        neighbours=np.arange(size),
        weights=np.ones(size),
        factor=np.zeros(knots * knots),
        inverse=np.zeros(knots * knots),
        cross=np.zeros(new * knots),
        waves=np.zeros((BANDS + 1) * fields.wave_stride(size) * bool(new)),
        factorise=fields.factorise.address,
        complete=fields.complete.address,
        distance=fields.distance.address,
    )


def neighbour_field(domain: Points, points: np.ndarray, basis: Nearest, tag: int) -> neighbours.NeighbourField:
    knots, new = len(basis.order), len(points) - len(basis.order)
    _require_room(domain, new, _NUMBERS_A_NEW_POINT)
    points = np.concatenate([points[basis.order], points[knots:]])
    common, kriged_from = _common(domain, points, knots, tag), basis.nearest_to(domain, points[:knots], points[knots:])
    needed = np.concatenate([np.unique(kriged_from), np.arange(knots, knots + new)])
    kept = int(np.clip(_KRIGING_NUMBERS // max(kriged_from.size, 1), 1, _MOST_KRIGINGS))
    return neighbours.NeighbourField(
        **common,
        order=basis.order,
        root=Triangle(basis.parents),
        last_root=Triangle(basis.parents),
        rooted=np.full(2 * len(common["parameters"]), np.nan),
        krigings=[Triangle(kriged_from) for _ in range(kept)],
        kriging_keys=np.full(kept, -1),
        kriging_count=kept,
        usual=basis.usual,
        needed=needed,
        needed_count=len(needed),
        lanes=np.zeros(neighbours.lanes_size(max(kriged_from.shape[1], basis.parents.shape[1]), common["axes"])),
        factorise=neighbours.factorise.address,
        complete=neighbours.complete.address,
        distance=neighbours.distance.address,
    )
