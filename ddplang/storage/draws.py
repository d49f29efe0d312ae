"""The random distributions of a fit, to and from labelled groups."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from ddplang.design.group_tree import fitted_groups
from ddplang.plan.planner import MixturePlan
from ddplang.plan.sites import INDEX, KIND, LINK, SLOT_HEADER
from ddplang.posterior.fitted import Fitted
from ddplang.sampler.problem import Problem
from ddplang.sampler.samples import CLUSTERS, LOG_REST, SLOTS, SUMMARY, Samples
from ddplang.storage.fields import read_fields, with_fields
from ddplang.storage.labelled import BY_DRAW, axis_labels, by_name
from ddplang.storage.names import legal_name
from ddplang.storage.variables import in_order, read_blocks, restore_knots, variables_group

_BY_DRAW = {"clusters": (CLUSTERS, int), "components": (SLOTS, int), "log_rest": (LOG_REST, float)}
_BY_COMPONENT = {"kind": KIND, "stick": INDEX}
_BY_GROUP = "by:log_mass"


def mixture_path(name: str) -> str:
    """A model with no mixture is sampled as one with a single, nameless component."""
    return f"mixtures/{legal_name(name or 'none')}"


def _tracked_rows(problem: Problem, index: int) -> list[int]:
    """A unit is named by its first row."""
    units = problem.units[index]
    return (units.rows[units.starts[units.tracked]] + 1).tolist()


def _group_names(problem: Problem, index: int) -> list[str]:
    """Of those that have masses of their own, such as `centre=a`."""
    mixture = problem.plan.mixtures[index].mixture
    return [f"{mixture.levels[depth].column.name}={label}" for depth, label in fitted_groups(problem.design, mixture)]


def _links(problem: Problem, index: int) -> dict[str, int]:
    """Where a combination of components has its place among those of each mixture that it reads."""
    linked = (problem.plan.mixtures[other].mixture.name for other in problem.plan.links.get(index, ()))
    return {f"in:{legal_name(name)}": SLOT_HEADER + LINK * j for j, name in enumerate(linked)}


def sample_groups(fitted: Fitted) -> dict[str, xr.Dataset]:
    problem, samples = fitted.problem, fitted.samples
    trace = fitted.by_chain(samples.trace)
    shared = variables_group(problem, None, trace[..., samples.layout.shared], BY_DRAW)
    groups = {"shared": shared.assign(key=(BY_DRAW, fitted.by_chain(samples.keys)))}
    for index, plan in enumerate(problem.plan.mixtures):
        rows, summary = samples.components[index], trace[..., samples.layout.summaries[index] :]
        group = variables_group(problem, index, rows[:, 1:], ("component",)).assign(
            {name: (BY_DRAW, summary[..., place].astype(kind)) for name, (place, kind) in _BY_DRAW.items()}
        )
        header = _BY_COMPONENT | _links(problem, index)
        group = group.assign({name: ("component", rows[:, 1 + at].astype(int)) for name, at in header.items()})
        group = group.assign(log_mass=("component", rows[:, 0]))
        if named := _group_names(problem, index):
            group = group.assign({_BY_GROUP: (("component", "by:group"), rows[:, -len(named) :])})
            group = group.assign_coords({"by:group": np.array(named, object)})
        if tracked := _tracked_rows(problem, index):
            positions = summary[..., SUMMARY : SUMMARY + len(tracked)].astype(int)
            group = group.assign(allocation=((*BY_DRAW, "unit"), positions)).assign_coords(unit=tracked)
        if index in problem.visits:
            group = with_fields(group, problem.visits[index], samples.fields[index])
        groups[mixture_path(plan.mixture.name)] = group.assign_attrs(masses="sticks" if plan.has_sticks else "listed")
    return groups


def read_samples(problem: Problem, groups: Mapping[str, xr.Dataset]) -> Samples:
    """Raises KeyError or ValueError where the groups do not hold whole draws of this problem."""
    restore_knots(problem, None, groups["shared"])
    for index, plan in enumerate(problem.plan.mixtures):
        restore_knots(problem, index, groups[mixture_path(plan.mixture.name)])
    layout, keys = problem.layout, np.array(groups["shared"]["key"].values, np.int64).ravel()
    trace, components = np.zeros((len(keys), layout.width)), []
    fields = {}
    trace[:, 0] = groups["sample_stats"]["total_log_likelihood"].values.ravel()
    trace[:, layout.shared] = read_blocks(problem, None, groups["shared"], len(keys))
    for index, plan in enumerate(problem.plan.mixtures):
        group, summary = groups[mixture_path(plan.mixture.name)], trace[:, layout.summaries[index] :]
        for name, (place, _) in _BY_DRAW.items():
            summary[:, place] = group[name].values.ravel()
        blocks = read_blocks(problem, index, group, group.sizes["component"])
        for name, place in (_BY_COMPONENT | _links(problem, index)).items():
            blocks[:, place] = group[name].values
        tracked = _tracked_rows(problem, index)
        positions = summary[:, SUMMARY : SUMMARY + len(tracked)]
        if tracked:
            positions[:] = in_order(group["allocation"], tracked).reshape(positions.shape)
        _require_consistent(plan, summary[:, SLOTS], positions, blocks[:, KIND])
        by_group = [in_order(group[_BY_GROUP], named)] if (named := _group_names(problem, index)) else []
        components.append(np.column_stack([group["log_mass"].values, blocks, *by_group]))
        if index in problem.visits:
            fields[index] = read_fields(group, problem.visits[index])
    samples = Samples(layout, trace, keys, tuple(components), fields)
    for index, linked in problem.plan.links.items():
        for other, place in zip(linked, _links(problem, index).values(), strict=True):
            counts = np.repeat(np.diff(samples.firsts[other]), np.diff(samples.firsts[index]))
            if not ((components[index][:, 1 + place] >= 0) & (components[index][:, 1 + place] < counts)).all():
                raise ValueError("its combinations of components do not add up")
    _read_quantities(Fitted(problem, samples, 1), groups["posterior"])
    return samples


def _require_consistent(plan: MixturePlan, slots: np.ndarray, positions: np.ndarray, kinds: np.ndarray) -> None:
    """Compiled code trusts these numbers as indices."""
    if not (
        slots.sum() == len(kinds)
        and ((slots >= len(plan.mixture.head) + plan.has_null) & (slots % 1 == 0)).all()
        and ((positions >= 0) & (positions < slots[:, None])).all()
        and np.isin(kinds, np.arange(len((plan.mixture.home or plan.mixture).head) + 1)).all()
    ):
        raise ValueError("its components do not add up")


def _read_quantities(fitted: Fitted, posterior: xr.Dataset) -> None:
    stored, samples = by_name(posterior), fitted.samples
    blanks = replace(fitted, samples=samples.select(slice(1))).quantities()
    for name, places in samples.layout.quantities.items():
        axes = blanks[name].axes
        values = in_order(stored[name], axis_labels(axes[-1]).tolist()) if axes else stored[name].values
        samples.trace[:, places] = values.reshape(len(samples), places.stop - places.start)
