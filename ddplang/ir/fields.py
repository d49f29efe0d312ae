"""Lowers the covariance of a Gaussian process."""

from __future__ import annotations

from dataclasses import replace

from ddplang.families.covariances import CORRELATIONS, Correlation
from ddplang.ir.arguments import arguments_of
from ddplang.ir.domains import Points
from ddplang.ir.expressions import is_group, numeric, scalar
from ddplang.ir.joint import GaussianProcess
from ddplang.ir.model import Process, flattened, shape_of
from ddplang.ir.scope import Scope, unknown
from ddplang.symbolic.expr import ONE, Expr
from ddplang.symbolic.interval import POSITIVE
from ddplang.syntax import tree


def lower_gaussian(process: Process, node: tree.Call, scope: Scope) -> GaussianProcess:
    call = arguments_of(node, scope, ["cov"])["cov"]
    if not isinstance(call, tree.Call) or not isinstance(call.callee, tree.Name):
        note, mend = "a Gaussian process is given by its covariance", "write `GP(Matern32(sd = 1, range = 1))`"
        raise scope.type_error("expected a covariance", call, note, mend)
    if (correlation := CORRELATIONS.get(call.callee.text)) is None:
        raise unknown(call.callee, "covariance", list(CORRELATIONS))
    if any(map(is_group, process.inputs)):
        note, mend = "a covariance needs distances, and levels are labels", "declare the column as `real`"
        raise scope.type_error("a Gaussian process takes numeric columns", node, note, mend)
    parameters = ["sd", "range", *["period"] * correlation.periodic, "distance"]
    given = arguments_of(call, scope, parameters, ["distance"], {"var": "sd"})
    if distance := given.pop("distance", None):
        correlation = _measured(correlation, distance, len(process.inputs), scope)
    values: dict[str, tuple[Expr, ...]] = {"period": (ONE,)}
    for name, argument in given.items():
        is_range = name == "range"
        values[name] = _ranges(correlation, argument, process, scope) if is_range else (scalar(argument, scope),)
        for each in dict.fromkeys(values[name]):
            scope.require(each, POSITIVE, f"`{name}` of `{call.callee.text}`", argument.span)
    name, owner, [period] = scope.prefix + process.name, (scope.mixture, scope.in_masses), values["period"]
    points = Points(process.inputs, process.names, name, owner, correlation, values["range"], period, bool(distance))
    return GaussianProcess(values["sd"][0] if "sd" in values else values["var"][0] ** 0.5, points)


def _measured(correlation: Correlation, node: tree.Node, columns: int, scope: Scope) -> Correlation:
    if (distance := node.span.text) not in ('"km"', '"euclidean"'):
        note, mend = "it is on the globe, or by default on a plane", 'write `distance = "km"` or `"euclidean"`'
        raise scope.type_error("expected a kind of distance", node, note, mend)
    if distance == '"km"' and columns < 2:
        note, mend = "kilometres are measured between places on the globe", "write `f(longitude, latitude)`"
        raise scope.type_error("this distance needs two columns", node, note, mend)
    if distance == '"km"' and correlation.periodic and columns == 2:
        note = "on the globe, the period is that of the columns after longitude and latitude"
        raise scope.type_error("no column is left to be periodic", node, note, "add one, or use `SquaredExp`")
    return replace(correlation, spherical=distance == '"km"')


def _ranges(correlation: Correlation, node: tree.Node, process: Process, scope: Scope) -> tuple[Expr, ...]:
    """One for each column, except that longitude and latitude become three axes with one range."""
    value, columns = numeric(node, scope), len(process.inputs)
    ranges = tuple(flattened(value)) * (1 if shape_of(value) else columns)
    if correlation.spherical and shape_of(value) == (columns - 1,):
        ranges = (ranges[0], *ranges)
    elif shape_of(value) not in ((), (columns,)):
        note, mend = f"the process has {columns} columns", "give one range, or one for each column"
        raise scope.type_error("the ranges do not match the columns", node, note, mend)
    if correlation.spherical and ranges[0] is not ranges[1]:
        note, mend = "a kilometre is the same in every direction", "give one range for the two"
        raise scope.type_error("longitude and latitude cannot have different ranges", node, note, mend)
    return (ranges[0], *ranges) if correlation.spherical else ranges
