"""Draws and data as labelled arrays, under the group names that ArviZ expects."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ddplang.data.files import Origin
from ddplang.design.columns import Columns
from ddplang.ir.model import Column
from ddplang.posterior.coefficients import mixed_coefficients
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import response_names
from ddplang.posterior.likelihood import log_likelihood
from ddplang.posterior.results import Axis, Draws, unused

BY_DRAW = ("chain", "draw")


def axis_labels(axis: Axis) -> np.ndarray:
    columns = list(axis.values())
    if len(columns) == 1:
        return np.asarray(columns[0])
    return np.array([json.dumps(list(map(str, cell)), ensure_ascii=False) for cell in zip(*columns, strict=True)])


def draws_group(fitted: Fitted, named: Mapping[str, Draws]) -> xr.Dataset:
    chains, draws = fitted.chains, len(fitted.samples) // fitted.chains
    variables: dict[str, xr.Variable] = {}
    coords = {"chain": np.arange(chains), "draw": np.arange(draws)}
    for name, values in named.items():
        dims = []
        for axis in values.axes:
            dims.append(unused("_".join([name, *axis]), [*named, *coords]))
            coords[dims[-1]] = axis_labels(axis)
        key = unused(name, [*BY_DRAW, *variables])
        variables[key] = xr.Variable((*BY_DRAW, *dims), np.asarray(values), {"name": name})
    return xr.Dataset(variables, coords, {"inference_library": "ddplang"})


def by_name(group: xr.Dataset) -> dict[str, xr.DataArray]:
    return {each.attrs["name"]: each for each in group.data_vars.values()}


def _set_variable(column: Column, names: list[str], columns: Columns, dims: tuple[str, str]) -> xr.Variable:
    """One matrix. The columns of a set of groups hold positions among their own levels."""
    by_column: dict[str, Mapping[str, Any]] = {"levels": columns.labels, "missing": columns.codes}
    attrs = {key: json.dumps([each.get(name) for name in names], ensure_ascii=False) for key, each in by_column.items()}
    values = np.column_stack([columns.values[name] for name in names])
    return xr.Variable(dims, values, {"name": column.name, "type": column.type, **attrs})


def _data_group(fitted: Fitted, responses: bool) -> xr.Dataset:
    program, columns = fitted.program, fitted.design.columns
    row, variables = unused("row", [column.name for column in program.written.columns]), {}
    coords: dict[str, Any] = {row: columns.row_numbers}
    for column in (each for each in program.written.columns if (each in program.responses) == responses):
        if names := [name for name in columns.members.get(column.name, ()) if name in columns.values]:
            coords[f"{column.name}:column"] = np.array(names, object)
            variables[column.name] = _set_variable(column, names, columns, (row, f"{column.name}:column"))
        elif column.name in columns.values:
            values = columns.values[column.name]
            attrs = {"name": column.name, "type": column.type, "header": fitted.headers.get(column.name, column.header)}
            if (labels := columns.labels.get(column.name)) is not None:
                values = np.array([*labels, ""], object)[np.nan_to_num(values, nan=-1).astype(int)]
                attrs["levels"] = json.dumps(labels, ensure_ascii=False)
            if codes := columns.codes.get(column.name):
                attrs["missing"] = json.dumps(codes, ensure_ascii=False)
            variables[column.name] = xr.Variable(row, values, attrs)
    # A fit from the prior has no responses, and yet may have their levels and headers.
    axes = {"levels": columns.labels, "members": columns.members} if responses and not fitted.has_responses else {}
    return xr.Dataset(variables, coords, {key: json.dumps(each, ensure_ascii=False) for key, each in axes.items()})


def arviz_groups(fitted: Fitted) -> dict[str, xr.Dataset]:
    return {
        "posterior": draws_group(fitted, fitted.quantities()),
        "sample_stats": draws_group(fitted, {"total_log_likelihood": Draws.of(fitted.log_likelihood)}),
        "observed_data": _data_group(fitted, responses=True),
        "constant_data": _data_group(fitted, responses=False),
    }


def arviz_tree(fitted: Fitted, with_likelihood: bool) -> xr.DataTree:
    groups = arviz_groups(fitted)
    groups["posterior"] = draws_group(fitted, fitted.quantities() | mixed_coefficients(fitted))
    if with_likelihood:
        groups["log_likelihood"] = draws_group(
            fitted, {"_".join(response_names(fitted.program.written)): log_likelihood(fitted)}
        )
    return xr.DataTree.from_dict(groups)


def read_columns(groups: Mapping[str, xr.Dataset]) -> Columns:
    values: dict[str, np.ndarray] = {}
    blanks: dict[str, Any] = {}
    [(row, size)] = (pair for pair in groups["constant_data"].sizes.items() if not str(pair[0]).endswith(":column"))
    labels, members = (json.loads(groups["observed_data"].attrs.get(key, "{}")) for key in ("levels", "members"))
    for name, column in (by_name(groups["observed_data"]) | by_name(groups["constant_data"])).items():
        if column.ndim == 2:
            names = members[name] = column[column.dims[1]].values.tolist()
            levels, missing = (zip(names, json.loads(column.attrs[key]), strict=True) for key in ("levels", "missing"))
            values |= dict(zip(names, np.array(column.values.T, float, order="C"), strict=True))
            labels |= {each: own for each, own in levels if own is not None}
            blanks |= {each: own or [] for each, own in missing}
            continue
        blanks[name] = json.loads(column.attrs.get("missing", "[]"))
        if "levels" in column.attrs:
            labels[name] = json.loads(column.attrs["levels"])
            codes = {"": np.nan} | {label: code for code, label in enumerate(labels[name])}
            values[name] = np.array([codes[label] for label in column.values], float)
        else:
            values[name] = np.array(column.values, float).reshape(size)
    numbers = np.array(groups["constant_data"][row].values, int)
    return Columns(
        size, values, labels, lambda rows: Origin().describe(numbers[rows].tolist()), blanks, numbers, members
    )
