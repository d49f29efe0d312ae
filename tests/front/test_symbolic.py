"""Random expressions, worked out directly and by each analysis."""

import math
import random

import numpy as np
import pytest
from front_models import lowered

from ddplang.analysis.direction import direction
from ddplang.analysis.evaluate import Evaluator
from ddplang.analysis.ranges import Ranges
from ddplang.analysis.tight import tight
from ddplang.symbolic import expr as sym
from ddplang.symbolic.algebra import expand, factored, slopes
from ddplang.symbolic.expr import ONE, call, number, substitute, summands, total, walk
from ddplang.symbolic.interval import POSITIVE, Interval

PROGRAM = lowered("data a, b: real; data w: positive; data k: count; data f: flag\nkernel a ~ Normal(0, 1)")
LEAVES = A, B, W, K, F = [column.leaf for column in PROGRAM.columns]
ROWS = 60

UNARY = {
    **{name: getattr(np, name) for name in ("abs", "exp", "log", "log1p", "sin")},
    "neg": np.negative,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
}
BINARY = {
    sym.add: np.add,
    sym.sub: np.subtract,
    sym.mul: np.multiply,
    sym.div: np.divide,
    sym.minimum: np.minimum,
    sym.maximum: np.maximum,
}
COMPARISONS = {"less": np.less, "at_most": np.less_equal, "equal": np.equal}


class Rows(Evaluator):
    """Quarters, so that ends of ranges and ties are met exactly."""

    def __init__(self, seed):
        super().__init__()
        quarters = np.random.default_rng(seed).integers(-12, 13, (5, ROWS))
        a, b, w, k, f = quarters
        self.columns = dict(zip(LEAVES, (a / 4, b / 4, abs(w) / 4 + 0.25, abs(k) % 4.0, f % 2.0), strict=True))

    def from_data(self, node):
        return self.columns[node]


def random_expression(rng, rows, depth):
    """An expression, and its value by plain NumPy; NaN where it or a part of it is undefined or huge."""
    if depth == 0:
        leaf = rng.choice([*LEAVES, *LEAVES, *map(number, (0, 1, 1, -1, 2, 0.5))])
        return leaf, np.broadcast_to(rows.evaluate(leaf), ROWS)
    (x, u), (y, v) = (random_expression(rng, rows, rng.randrange(depth)) for _ in range(2))
    kind = rng.random()
    with np.errstate(all="ignore"):
        if kind < 0.2:
            name = rng.choice(list(UNARY))
            node, value = (sym.log(x) if name == "log" else call(name, x)), UNARY[name](u)
        elif kind < 0.3:
            exponent = rng.choice([2, 3, -1, -2, 0.5])
            node, value = x**exponent, u ** float(exponent)
        elif kind < 0.35:
            node, value = x**y, np.where((u > 0) & ~np.isnan(v), u**v, np.nan)
        elif kind < 0.45:
            name = rng.choice(list(COMPARISONS))
            z, s = random_expression(rng, rows, depth - 1)
            node = sym.where(call(name, x, y), x, z)
            near = (abs(u - v) < 1e-9) & (u * 64 % 1 + v * 64 % 1 != 0)  # rounding would pick the branch
            value = np.where(np.isnan(u + v) | near, np.nan, np.where(COMPARISONS[name](u, v), u, s))
        elif kind < 0.5:
            node, value = x / (x + y), u / (u + v)
        else:
            operator = rng.choice(list(BINARY))
            node, value = operator(x, y), BINARY[operator](u, v)
        return node, np.where((abs(value) < 1e4) & ((value == 0) | (abs(value) > 1e-4)), value, np.nan)


def cases(seed):
    rng, rows = random.Random(seed), Rows(seed)
    for _ in range(150):
        node, value = random_expression(rng, rows, 4)
        if (defined := ~np.isnan(value)).any():
            yield rows, node, value, defined


def assert_same(rows, node, value, defined):
    actual = np.broadcast_to(rows.evaluate(node), ROWS)
    np.testing.assert_allclose(actual[defined], value[defined], rtol=1e-6, atol=1e-6, err_msg=repr(node))


seeds = pytest.mark.parametrize("seed", range(4))


@seeds
def test_simplifying_keeps_the_value(seed):
    for rows, node, value, defined in cases(seed):
        assert_same(rows, node, value, defined)
        assert_same(rows, total(summands(node)), value, defined)
        cancelled = factored(node)
        assert_same(rows, cancelled, value, defined & np.isfinite(rows.evaluate(cancelled)))


@seeds
def test_ranges_lose_no_value(seed):
    for _, node, value, defined in cases(seed):
        interval = tight(node, Ranges(Evaluator()))
        for x in value[defined]:
            rounded = any(math.isclose(x, end, abs_tol=1e-9) and x != end for end, _ in interval.ends)
            saturated = any(part.op in ("logistic", "exp") for part in walk(node)) and x in (
                interval.low,
                interval.high,
            )
            assert interval.has(x) or rounded or saturated, (node, interval, x)


@seeds
@pytest.mark.parametrize(("unknowns", "positive"), [([A, B], False), ([W], True)])
def test_expanding_keeps_the_value_and_frees_the_coefficients(seed, unknowns, positive):
    for rows, node, value, defined in cases(seed):
        terms = expand(node, unknowns, positive)
        assert not any(coefficient.leaves & set(unknowns) for coefficient in terms.values())
        rebuilt = total(coefficient * core for core, coefficient in terms.items())
        # A core from the branch not taken may be undefined.
        branches = any(part.op == "where" for part in walk(node))
        assert_same(rows, rebuilt, value, defined & (np.isfinite(rows.evaluate(rebuilt)) | (not branches)))


@seeds
def test_a_proved_direction_holds(seed):
    for rows, node, value, defined in cases(seed):
        if (sign := direction(node, [A], Ranges(Evaluator()))) is not None:
            raised = substitute(node, {A: A + 0.75})
            parts = [rows.evaluate(part) for part in walk(raised)]
            change = (rows.evaluate(raised) - value)[
                defined & np.isfinite(np.broadcast_arrays(value, *parts)).all(axis=0)
            ]
            assert np.all(sign * change >= -1e-9) and (sign or np.allclose(change, 0)), node


def test_slopes_are_found_only_where_the_expression_is_affine():
    assert slopes(W * (A - 2) + B, [A, B]) == {A: W, B: ONE, ONE: W * -2}
    assert slopes(A * B, [A, B]) is None


def test_ends_that_overflow_or_underflow_stay_inside():
    huge, tiny = Interval.point(1e200), Interval.point(1e-200)
    for interval in (huge * huge, tiny * tiny, huge.through(np.exp), (-huge).through(np.exp)):
        assert interval.within(POSITIVE) and interval.has(interval.low)
