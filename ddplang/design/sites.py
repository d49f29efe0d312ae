"""Slips in the coordinates of a Gaussian process: degrees on a plane, swapped columns, and sites in other units."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from ddplang.design.design import Design
from ddplang.diagnostics import DataError, Diagnostic
from ddplang.families.covariances import MOST_DEGREES
from ddplang.ir.domains import Points
from ddplang.ir.model import Process
from ddplang.symbolic.expr import Expr

_ANGLES = ("longitude", "latitude")
_SPELLINGS = dict.fromkeys(("lon", "long", "lng", "longitude"), "longitude") | dict.fromkeys(
    ("lat", "latitude"), "latitude"
)
_MOST_EXTENTS = 10  # between a survey and the nearest of the sites that are asked for


def angle_named(header: str) -> str | None:
    """Longitude or latitude, if a word of it says so, as in `decimalLatitude` or `LON_DD`."""
    words = map(str.lower, re.findall(r"[A-Z]?[a-z]+|[A-Z]+", header))
    return next((_SPELLINGS[word] for word in words if word in _SPELLINGS), None)


def _angle_of(design: Design, node: Expr) -> str | None:
    """Longitude or latitude, if a plain column's header says so, or failing that its name."""
    if node.op != "column":
        return None
    name = design.name_of(node)
    return angle_named(design.columns.headers.get(name, "")) or angle_named(name)


def _are_beyond(design: Design, node: Expr, angle: str) -> np.ndarray:
    return abs(design.by_row(node)) > MOST_DEGREES[_ANGLES.index(angle)]


def check_sites(design: Design, process: Process) -> None:
    if not isinstance(domain := process.domain, Points) or len(domain.inputs) < 2:
        return
    if domain.correlation.spherical:
        _check_degrees(design, domain)
    if design.fitted is not design and design.fitted.has(*domain.inputs) and design.size:
        _check_near(design, domain)


def _check_degrees(design: Design, domain: Points) -> None:
    order = f'with `distance = "km"`, `{domain.process}` takes longitude and then latitude, in degrees'
    for node, name, angle in zip(domain.inputs, domain.names, _ANGLES, strict=False):
        if design.fitted is design and (found := _angle_of(design, node)) not in (None, angle):
            header = design.columns.headers.get(name, name)
            raise DataError(f"{order}, but its {angle} is `{header}`, which names a {found}", "swap the two columns")
        if (wrong := _are_beyond(design, node, angle)).any():
            rows, value = design.columns.describe_rows(wrong), design.by_row(node)[wrong][0]
            mend = "swap the two columns if they are reversed, or leave out `distance` if they are projected"
            raise DataError(f"{order}, but `{name}` is {value:g} on {rows}, which no {angle} is", mend)


def _check_near(design: Design, domain: Points) -> None:
    """So far out, a process is its prior, and the result would look like an answer."""
    old, new = (each.coordinates(domain)[:, :2] for each in (design.fitted, design))
    if domain.correlation.periodic and not domain.correlation.spherical:
        return
    survey = domain.correlation.placed(old)
    low, high = np.nanmin(survey, axis=0), np.nanmax(survey, axis=0)
    extent = float(np.linalg.norm(high - low))

    def gaps(sites: np.ndarray) -> np.ndarray:
        placed = domain.correlation.placed(sites)
        return np.linalg.norm(placed - np.clip(placed, low, high), axis=1)

    nearest, (first, second, *_) = gaps(new).min(), domain.names
    # The globe is too small for a wide survey to have sites many extents away, so its usual slips are tried.
    slips = {"swap the two columns": new[:, ::-1]} if domain.correlation.spherical else {}
    slips |= {"give degrees, not radians": np.degrees(new)} if slips and abs(new).max() <= 2 * np.pi else {}
    mends = [mend for mend, meant in slips.items() if nearest > extent > 10 * gaps(meant).max()]
    if extent and (nearest > _MOST_EXTENTS * extent or mends):
        spans = [f"{np.nanmin(each):g} to {np.nanmax(each):g}" for each in old.T]
        raise DataError(
            f"every site that is asked for lies at least {nearest / extent:,.0f} times the survey's extent from it, "
            f"where `{domain.process}` would be its prior: the first is at ({new[0, 0]:g}, {new[0, 1]:g}), and the "
            f"fitted sites have `{first}` from {spans[0]} and `{second}` from {spans[1]}",
            mends[0] if mends else "give the sites in the units and the order of the fitted ones",
        )


def planar_degrees(design: Design) -> Iterator[Diagnostic]:
    program = design.program.written
    for process in (*program.processes, *(each.allocations.process for each in program.mixtures if each.allocations)):
        domain = process.domain
        if not isinstance(domain, Points) or domain.has_distance or not design.has(*domain.inputs):
            continue
        angles = {
            angle: name
            for node, name in zip(domain.inputs, domain.names, strict=True)
            if (angle := _angle_of(design, node)) and not _are_beyond(design, node, angle).any()
        }
        if len(angles) == 2:
            east, north = (angles[angle] for angle in _ANGLES)
            yield Diagnostic(
                "planar-degrees",
                f"`{east}` and `{north}` seem to be longitude and latitude, but `{domain.process}` takes them as flat",
                process.span,
                "a degree of longitude shrinks towards the poles, so distances are distorted unless the covariance "
                'has `distance = "km"`',
                f'write `{process.name}({east}, {north})` with `distance = "km"` and `range` in kilometres; '
                '`distance = "euclidean"` says that flat is meant',
                "warning",
            )
