"""Stores each variable by its name, scale and labels, so that no file depends on a release's memory layout."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit, logit

from ddplang.design.design import Design
from ddplang.design.fields import Basis, Nearest
from ddplang.families.multivariate import ArrayLaw
from ddplang.ir.domains import Cell, Domain, Knots, Points, Starts, Steps
from ddplang.ir.model import Variable
from ddplang.posterior.results import unused
from ddplang.sampler.engine import places_for
from ddplang.sampler.problem import Problem

# From a stored number to the value, and back.
_SCALES: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "identity": (np.asarray, np.asarray),
    "log": (np.exp, np.log),
    "logit": (expit, logit),
}


def _cell_label(cell: Cell) -> str:
    return cell[0] if len(cell) == 1 else json.dumps(cell, ensure_ascii=False)


def _element_labels(variable: Variable, design: Design) -> list[str]:
    domain = variable.domain
    if domain is None:
        assert isinstance(variable.law, ArrayLaw)
        return design.block_labels(variable.law)
    if not isinstance(domain, Starts | Steps):
        return list(map(_cell_label, design.cells(domain)))
    # A start or a step is named after the cell that it leads to, of which each has its own.
    cells, climb = design.cells(domain.of), design.climb(domain.of)
    if isinstance(domain, Starts):
        return [_cell_label(cells[cell]) for cell in climb.first_cells]
    reached = {link.step: link.cell for link in climb.links}
    return [_cell_label(cells[reached[step]]) for step in range(climb.step_count)]


def _owned(problem: Problem, owner: int | None) -> Iterator[tuple[str, Variable]]:
    """A masses block may reuse a location's name, and a spike within a spike its indicator's."""
    names: list[str] = []
    for variable in problem.plan.variables:
        if variable.mixture == owner:
            names.append(unused("masses." * (variable.in_masses and owner is not None) + variable.name, names))
            yield names[-1], variable


def _spanned(variable: Variable) -> Domain | None:
    return variable.domain.of if isinstance(variable.domain, Starts | Steps) else variable.domain


def _point_labels(domain: Points, design: Design) -> list[str]:
    return list(map(_cell_label, design.distinct(domain.inputs).cells))


def _basis_arrays(name: str, domain: Points, design: Design) -> dict[str, xr.Variable]:
    """The neighbours of each point; or where a process is kept at knots, how each point gets its value."""
    basis, dims = design.basis(domain), (f"{name}:tap", f"{name}:point")
    if isinstance(basis, Nearest):
        attrs = {"usual": json.dumps(basis.usual.tolist()), "error": basis.error}
        return {
            f"{name}:order": xr.Variable(f"{name}:rank", basis.order),
            f"{name}:parent": xr.Variable((f"{name}:rank", dims[0]), basis.parents, attrs),
        }
    if basis.neighbours is None or basis.weights is None or basis.ranges is None:
        return {}
    return {
        dims[1]: xr.Variable(dims[1], np.array(_point_labels(domain, design), object)),
        f"{name}:neighbour": xr.Variable(dims, basis.neighbours.T),
        f"{name}:weight": xr.Variable(dims, basis.weights.T),
        f"{name}:error": xr.Variable(dims[1], basis.errors, {"ranges": json.dumps(basis.ranges.tolist())}),
    }


def _stored_basis(name: str, domain: Points, design: Design, group: xr.Dataset) -> Basis:
    points = _point_labels(domain, design)
    if f"{name}:point" not in group and f"{name}:order" not in group:
        return Basis(np.arange(len(points)))
    position = {label: k for k, label in enumerate(points)}
    knots = np.array([position[label] for label in group[f"{name}:element"].values.tolist()])
    if f"{name}:order" in group:
        return _stored_neighbours(name, knots, len(points), group)
    neighbours, weights, errors = (
        np.ascontiguousarray(in_order(group[f"{name}:{part}"], points).T) for part in ("neighbour", "weight", "error")
    )
    if neighbours.shape != weights.shape or not np.isin(neighbours, np.arange(len(knots))).all():
        raise ValueError(f"the knots of `{name}` do not add up")
    return Basis(knots, neighbours, weights, np.array(json.loads(group[f"{name}:error"].attrs["ranges"])), errors)


def _stored_neighbours(name: str, elements: np.ndarray, count: int, group: xr.Dataset) -> Nearest:
    """Compiled code trusts these numbers as indices."""
    stored, places, every = group[f"{name}:parent"], group[f"{name}:order"].values, np.arange(count)
    parents, usual = np.array(stored.values, np.int64, order="C"), np.array(json.loads(stored.attrs["usual"]))
    is_order = np.array_equal(np.sort(places), every) and np.array_equal(np.sort(elements), every)
    if not is_order or len(parents) != count or not ((parents >= 0) & (parents < every[:, None].clip(1))).all():
        raise ValueError(f"the neighbours of `{name}` do not add up")
    return Nearest(every, order=elements[places], parents=parents, usual=usual, error=float(stored.attrs["error"]))


def restore_knots(problem: Problem, owner: int | None, group: xr.Dataset) -> None:
    """The draws mean something only with the knots that they were made with, wherever this release would put them."""
    for name, variable in _owned(problem, owner):
        if isinstance(spanned := _spanned(variable), Knots):
            problem.design.stored_knots[spanned] = np.array(json.loads(group[f"{name}:value"].attrs["knots"]), float)
        elif isinstance(spanned, Points):
            problem.design.bases[spanned] = _stored_basis(name, spanned, problem.design, group)


def variables_group(problem: Problem, owner: int | None, blocks: np.ndarray, dims: tuple[str, ...]) -> xr.Dataset:
    """The last axis of `blocks` is laid out as in memory, and `dims` names the others."""
    places, coords = places_for(problem.plan, problem.design), {}
    variables: dict[str, xr.Variable] = {}
    for name, variable in _owned(problem, owner):
        own = places.of(variable)  # sliced, since a large Gaussian process is too wide to copy
        values, attrs = blocks[..., own.start : own.stop], {"name": name, "scale": variable.scale}
        if isinstance(variable.domain, Points):
            variables |= _basis_arrays(name, variable.domain, problem.design)
        if isinstance(spanned := _spanned(variable), Knots):
            attrs["knots"] = json.dumps(problem.design.knots(spanned).tolist())
        if variable.is_array:
            coords[f"{name}:element"] = np.array(_element_labels(variable, problem.design), object)
            variables[f"{name}:value"] = xr.Variable((*dims, f"{name}:element"), values, attrs)
        else:
            variables[f"{name}:value"] = xr.Variable(dims, values[..., 0], attrs)
    return xr.Dataset(variables, coords)


def in_order(stored: xr.DataArray, wanted: list[Any]) -> np.ndarray:
    """With its last axis in the order of the wanted labels."""
    position = {label: k for k, label in enumerate(stored[stored.dims[-1]].values.tolist())}
    return stored.values[..., [position[label] for label in wanted]]


def read_blocks(problem: Problem, owner: int | None, group: xr.Dataset, count: int) -> np.ndarray:
    places = places_for(problem.plan, problem.design)
    blocks = np.zeros((count, places.width[owner]))
    for name, variable in _owned(problem, owner):
        stored = group[f"{name}:value"]
        values = in_order(stored, _element_labels(variable, problem.design)) if variable.is_array else stored.values
        if stored.attrs["scale"] != variable.scale:
            values = _SCALES[variable.scale][1](_SCALES[stored.attrs["scale"]][0](values))
        blocks[:, places.of(variable)] = values.reshape(count, places.length[variable])
    return blocks
