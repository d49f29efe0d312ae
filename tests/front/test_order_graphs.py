from itertools import product

import pytest
from front_models import codes, errors, lowered, model
from hypothesis import given, settings
from hypothesis import strategies as st

from ddplang.ir.graph import cells_below, climb, without_implied
from ddplang.ir.orders import cell_name


def order_of(text):
    [order] = lowered(model(f"order o on {text}")).orders
    return order


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("g { a <= b <= c }", "a<b b<c"),
        ("g { a >= b; c <= b }", "b<a c<b"),
        ("g { a <= b <= c >= d }", "a<b b<c d<c"),
        ('g { control <= low; control <= "other drug" }', "control<low control<otherdrug"),
        ("g { a <= b <= c; a <= c; a <= b }", "a<b b<c"),
        ("g { a <= b <= d; a <= c <= d; a <= d }", "a<b b<d a<c c<d"),
        ('g { -1 <= 0.50 <= 1; "1.0" <= 1e1 }', "-1<0.5 0.5<1 1<10"),
        ("g { x <= y; lone }", "x<y"),
        ("g { control <= _; a; b }", "control<a control<b"),
        ("(g, site) { (0, a) <= (1, a); (_, a) >= (_, b) }", "(0,a)<(1,a) (0,b)<(0,a) (1,b)<(1,a)"),
        ("(g, site) { (0, _) <= (1, _); (_, a) <= (_, b) }", "(0,a)<(1,a) (0,b)<(1,b) (0,a)<(0,b) (1,a)<(1,b)"),
    ],
)
def test_edges(text, edges):
    order = order_of(text)
    names = [cell_name(cell).replace(" ", "") for cell in order.cells]
    assert [f"{names[low]}<{names[high]}" for low, high in order.edges] == edges.split()


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("g { a <= a }", "order-cycle"),
        ("g { 1 <= 2; 2.0 <= 1.0 }", "order-cycle"),
        ("g { }", "type"),
        ("g { increasing; a <= b }", "type"),
        ("(g, site) { increasing }", "type"),
        ("(g, g) { (a, a) <= (b, b) }", "type"),
        ("(g, site) { a <= b }", "type"),
        ("(g, site) { (_, a) <= (_, b) }", "type"),
        ("mu { a <= b }", "type"),
    ],
)
def test_faulty_orders(text, code):
    assert codes(model(f"order o on {text}")) == code


def test_a_cycle_is_shown():
    [error] = errors(model("order o on g { z <= a <= b; c >= b; c <= a }"))
    assert error.message.endswith("a <= b <= c <= a")


def test_a_trend_leaves_its_cells_to_the_data():
    assert [order_of(f"x {{ {word} }}").trend for word in ("increasing", "decreasing")] == [1, -1]


def cell_values(links, starts, steps):
    values = {}
    for cell, source, step, sign in links:
        value = (values[source] if source >= 0 else starts[-1 - source]) + (sign * steps[step] if step >= 0 else 0)
        values[cell] = max(values.get(cell, value), value)
    return [values[cell] for cell in sorted(values)]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("g { a <= b >= c }", [100, 101, 91]),
        ("g { b >= a; b <= c }", [100, 99, 110]),
        ("g { a <= b; c <= d }", [100, 101, 200, 210]),
        ("g { a <= b; a <= c; b <= d; c <= d }", [100, 101, 110, 140]),
        ("g { a <= c; b <= c; a <= d; b <= d }", [101, 140, 110, 160]),
    ],
)
def test_how_starts_and_steps_make_the_cells(text, values):
    order = order_of(text)
    assert cell_values(climb(len(order.cells), order.edges).links, [100, 200], [1, 10, 30, 50]) == values


@st.composite
def graphs(draw):
    ranked = draw(st.permutations(range(draw(st.integers(2, 7)))))
    pairs = [(low, high) for i, low in enumerate(ranked) for high in ranked[i + 1 :]]
    return len(ranked), draw(st.lists(st.sampled_from(pairs), max_size=12))


@settings(derandomize=True, deadline=None, database=None)
@given(graphs())
def test_any_graph_is_obeyed_by_any_steps(graph):
    size, written = graph
    edges = without_implied(size, written)
    below = cells_below(size, written)
    assert cells_below(size, edges) == below
    assert all(cells_below(size, [other for other in edges if other != edge]) != below for edge in edges)
    path = climb(size, edges)
    for steps in product((0, 1), repeat=path.step_count):
        values = cell_values(path.links, range(size), steps)
        assert len(values) == size and all(values[low] <= values[high] for low, high in written)
        assert not all(steps) or all(values[low] < values[high] for low, high in written)
