"""What each entry of the table claims, against its own numbers."""

from functools import cache
from importlib import import_module

import numba
import numpy as np
import pytest

import ddplang.api.model  # noqa: F401  (entries may be declared beside their features)
from ddplang.analysis.evaluate import Evaluator
from ddplang.symbolic.derivatives import NoDerivative, derivative
from ddplang.symbolic.expr import ZERO, Expr, call, item, refined, unrefined
from ddplang.symbolic.interval import POSITIVE, Interval
from ddplang.symbolic.operators import OPERATORS, declare

NUMERIC = [operator for operator in OPERATORS.values() if operator.numpy]
each_operator = pytest.mark.parametrize("operator", NUMERIC, ids=lambda operator: operator.name)
X, Y, *_ = LEAVES = [Expr("argument", data=k) for k in range(8)]


@cache
def compiled(operator):
    function = getattr(import_module(f"ddplang.native.{operator.native}"), operator.name)
    return numba.njit(lambda row: function(*row), error_model="numpy")


class At(Evaluator):
    def __init__(self, *values):
        super().__init__()
        self.values = values

    def from_data(self, node):
        if node.operator.native:  # it has no NumPy form
            function = np.vectorize(lambda *row: compiled(node.operator)(row), [float])
            return function(*map(self.evaluate, node.args))
        return np.asarray(self.values[node.data], float)


def points(operator, generator, count):
    """In its domain, and often whole, so that ties, zeros and integer powers occur."""
    columns = []
    for interval in operator.domain:
        values = generator.uniform(max(interval.low, -4), min(interval.high, 6), 40 * count)
        values = np.where(interval.whole | (generator.random(len(values)) < 0.3), np.round(values), values)
        columns.append(values[interval.holds(values)][:count])
    if operator.name == "log_beta_binomial_sum":  # the first count, the last, and the number of trials
        columns[:3] = np.sort(columns[:3], axis=0)
    return columns


def related(operator, columns):
    """Where some operands must follow from the others."""
    if operator.name.startswith("log_beta_") and len(columns) == 4:
        return [*columns[:3], 1 - columns[2]]
    return columns


def value(operator, columns):
    with np.errstate(all="ignore"):
        return np.asarray(operator.numpy(*related(operator, columns)), float)


def boxes(operator):
    """Ranges for the operands, some of them single points, and values within them."""
    generator = np.random.default_rng(1)
    for _ in range(60):
        columns = points(operator, generator, generator.choice([2, 2, 5]))
        columns = [np.full_like(each, each[0]) if generator.random() < 0.2 else each for each in columns]
        columns = related(operator, [generator.choice(each, 30) for each in columns])
        if operator.name == "power" and np.any(columns[1] % 1):  # the checker refuses a negative base here
            columns[0] = abs(columns[0])
        yield [Interval.closed(each.min(), each.max(), bool(np.all(each % 1 == 0))) for each in columns], columns


def test_the_table_is_closed():
    with pytest.raises(ValueError, match="not in the table"):
        call("tan", X)
    with pytest.raises(ValueError, match="declared twice"):
        declare("add")


def test_every_function_that_the_table_names_exists():
    for operator in OPERATORS.values():
        assert not operator.native or hasattr(import_module(f"ddplang.native.{operator.native}"), operator.name)
    assert all(operator.domain for operator in NUMERIC)


@each_operator
def test_a_range_holds_every_value(operator):
    for ranges, columns in boxes(operator):
        found, claimed = value(operator, columns), operator.range_given(ranges)
        found = found[np.isfinite(found)]
        assert np.all(claimed.holds(found) | np.isclose(found, claimed.low) | np.isclose(found, claimed.high)), ranges


@each_operator
def test_a_direction_is_never_gone_against(operator):
    for ranges, columns in boxes(operator):
        for k, direction in enumerate(operator.directions_given(ranges)):
            top = [*columns[:k], np.full(30, ranges[k].high), *columns[k + 1 :]]
            with np.errstate(invalid="ignore"):
                rise = value(operator, top) - value(operator, columns)
            assert direction is None or np.all(direction * rise[np.isfinite(rise)] >= -1e-12), (k, ranges)


@pytest.mark.parametrize("operator", [each for each in NUMERIC if each.derivative], ids=lambda each: each.name)
def test_a_derivative_matches_differences(operator):
    columns, step = points(operator, np.random.default_rng(2), 80), 1e-6
    node = call(operator.name, *related(operator, LEAVES[: len(columns)]))
    for k, leaf in enumerate(LEAVES[: len(columns)]):
        slope = derivative(node, leaf)
        if not operator.domain[k].whole:
            moved = (value(operator, [*columns[:k], columns[k] + s * step, *columns[k + 1 :]]) for s in (-1, 0, 1))
            with np.errstate(invalid="ignore"):
                left, right = np.diff(list(moved), axis=0) / step
                smooth = np.isfinite(left) & np.isclose(left, right, rtol=1e-2, atol=1e-2)
            found = np.broadcast_to(At(*columns).evaluate(slope), 80)
            assert smooth.sum() > 20
            np.testing.assert_allclose(found[smooth], (left[smooth] + right[smooth]) / 2, rtol=1e-4, atol=1e-6)


def test_a_derivative_may_be_in_any_node():
    inner = X * Y + 1
    assert At(2, 3).evaluate(derivative(inner**3 + X, inner)) == 3 * 7**2
    assert derivative(call("exp", Y), X) is ZERO


def test_a_refined_form_has_a_refined_derivative():
    slope = derivative(refined(X**2, X > 5, X**3), X)
    assert list(At([1, 10]).evaluate(slope)) == [2, 300]
    assert list(At([1, 10]).evaluate(unrefined(slope))) == [2, 20]


def test_reads_of_an_array_move_together_where_their_indices_agree():
    array = Expr("array", data=2)

    class Reads(At):
        def from_data(self, node):
            is_read = node.op == "item"
            return self.values[2][self.evaluate(node.args[1]).astype(int)] if is_read else super().from_data(node)

    slope = derivative(item(array, X) * item(array, Y), item(array, X))
    assert list(Reads([0, 0], [0, 1], np.array([5.0, 7.0])).evaluate(slope)) == [10, 7]


def test_an_operator_without_a_rule_says_so():
    with pytest.raises(NoDerivative, match="draw_poisson"):
        derivative(call("draw_poisson", Y, X), X)


@pytest.mark.parametrize("name", [each.name for each in NUMERIC if each.on_tile])
def test_second_derivatives_of_tails_match_differences_of_the_first(name):
    """Along a line on which every operand moves, with shapes from small to large."""
    operator, generator, step = OPERATORS[name], np.random.default_rng(3), 1e-6
    columns = points(operator, generator, 25)
    size = 10 ** generator.uniform(-1, 2.5, 25)
    columns = [each * size if kind == POSITIVE else each for each, kind in zip(columns, operator.domain, strict=True)]
    t = LEAVES[-1]
    moving = [
        x * (1 + (0 if kind.whole else 0.1 + k) * t)
        for k, (x, kind) in enumerate(zip(LEAVES, operator.domain, strict=False))
    ]
    tail = call(name, *related(operator, moving))
    for node in (tail, derivative(tail, t)):
        below, above = (At(*columns, *[s * step] * 8).evaluate(node) for s in (-1, 1))
        found = At(*columns, *[0] * 8).evaluate(derivative(node, t))
        np.testing.assert_allclose(found, (above - below) / (2 * step), rtol=1e-4, atol=1e-4)
