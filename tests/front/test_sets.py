"""Sets of columns and vectors whose length is data: how they are read, checked and worked out."""

import numpy as np
import pytest
from front_models import codes, lowered

import ddplang
from ddplang.design.bind import bind

TABLE = {
    "CD8": [0.5, 1.0, 0.5, 2.0],
    "y": [1.0, 2.0, 2.0, 3.0],
    "CD4": [1.0, 2.0, None, 5.0],
    "FSC[a]": [1.0, 2.0, 3.0, 3.0],
    "flat": [1.0, 1.0, 1.0, 1.0],
    "g": list("abab"),
}
SET = 'data v[]: real from "CD*", "FSC[a]"\ndata g: group\n'
FULL = 'data v[]: real from "CD8", "FSC[a]"\ndata y: real\ndata g: group\n'


def bound(source, data=TABLE, **options):
    return bind(lowered(source), data, **options)


def value_of(expression, declarations=FULL):
    design = bound(f"{declarations}kernel y ~ Normal({expression}, 1)")
    return design.by_row(design.program.kernels[0].law.mean_)


def test_patterns_match_in_the_tables_order_and_brackets_mean_themselves():
    design = bound(SET + "kernel v ~ Normal(0, 1)")
    assert [kernel.names for kernel in design.program.kernels] == [("CD8",), ("CD4",), ("FSC[a]",)]


def test_a_set_is_read_by_its_name_or_from_other_headers():
    source = "data CD[]: real\nkernel CD ~ Normal(0, 1)"
    assert bound(source).columns.members == {"CD": ["CD8", "CD4"]}
    assert bound(source, renamed={"CD": "FS*, y"}).columns.members == {"CD": ["FSC[a]", "y"]}


@pytest.mark.parametrize("given", [np.array, list, lambda rows: np.ma.masked_invalid(np.array(rows, float))])
def test_a_matrix_is_a_set(given):
    columns = bound("data v[]: real\nkernel v ~ Normal(0, 1)", {"v": given([[1, 2], [3, np.nan], [5, 7]])}).columns
    np.testing.assert_array_equal([columns.values["v1"], columns.values["v2"]], [[1, 3, 5], [2, np.nan, 7]])


def test_a_header_that_is_another_columns_name_is_qualified():
    source = 'data v[]: real from "CD8", "y"\ndata y: real from "flat"\nkernel y ~ Normal(sum(v), 1)'
    columns = bound(source).columns
    assert columns.members == {"v": ["CD8", "v[y]"]} and list(columns.values["y"]) == TABLE["flat"]


def test_each_column_of_a_set_of_groups_has_its_own_levels():
    source = 'data q[]: group\ndata y: real\nkernel y ~ Normal(sum(q == "b"), 1)'
    design = bound(source, {"q1": list("abab"), "q2": list("cbbc"), "y": TABLE["y"]})
    assert design.columns.labels == {"q1": ["a", "b"], "q2": ["b", "c"]}
    assert list(design.by_row(design.program.kernels[0].law.mean_)) == [0, 2, 1, 1]


def test_summaries_go_column_by_column_and_skip_only_their_own_blanks():
    design = bound(SET + 'kernel v ~ Normal(mean(v), max(v, where = g == "a"))')
    found = [[design.evaluate(each) for each in kernel.law.arguments] for kernel in design.program.kernels]
    np.testing.assert_allclose(found, [[1, 0.5], [8 / 3, 1], [2.25, 3]])


X = np.array([TABLE["CD8"], TABLE["FSC[a]"]]).T


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("sum(v) / size(v)", X.mean(axis=1)),
        ("dot(v - mean(v), [2, -1])", (X - X.mean(axis=0)) @ [2, -1]),
        ('softmax(v)["CD8"]', np.exp(X[:, 0]) / np.exp(X).sum(axis=1)),
        ("sum(if v > 1 and not v > 2 then floor(v + 0.5) else 0)", [0, 2, 0, 2]),
        ("v[2] * size(g)", 2 * X[:, 1]),
        ('v[1 + (g == "b")]', [0.5, 2, 0.5, 3]),
        ("sum(v - sum(v))", -X.sum(axis=1)),
        ("dot([[1, 2], [3, 4]], [1, 10])[2] + size([1, 2]) + sum([1, 2])", [48] * 4),
    ],
)
def test_functions_of_vectors(expression, expected):
    np.testing.assert_allclose(value_of(expression), expected)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ('data v[]: real from "CD*", "z*"\nkernel v ~ Normal(0, 1)', "`z\\*`, which the set `v` reads, matches no"),
        ('data v[]: real from "*"\ndata y: real\nkernel y ~ Normal(sum(v), 1)', "`y`, which is the response"),
        ('data v[]: real from "CD8", "flat"\nkernel v ~ Normal(0, sd(v))', "for `flat` it is 0"),
        (SET + "data y: real\nkernel y ~ Normal(sum(v), 1)", "row 3, `CD4` is blank"),
        (SET + "kernel v ~ Uniform(0, 4)", "row 4, `CD4` is 5"),
        (SET + "kernel v ~ Normal([0, 1], 1)", "`v` has 3 entries, but a vector on line 3 has 2"),
        (FULL + "kernel y ~ Normal(sum(log(v - 0.5)), 1)", "row 1, `CD8` is 0.5"),
        (FULL + 'kernel y ~ Normal(v["CD9"], 1)', "`v` has no `CD9`"),
        (FULL + "kernel y ~ Normal(v[3], 1)", "this index"),
    ],
)
def test_data_that_do_not_suit_a_set_are_refused_by_name(source, said):
    with pytest.raises(ddplang.DdpError, match=said):
        bound(source)


@pytest.mark.parametrize(
    ("code", "statements"),
    [
        ("", "mu[v] ~ Normal(mean(v), sd(v)); kernel v ~ Normal(mu[v], 1)"),
        ("", "e[g] ~ Gamma([1, 2], 1); kernel y ~ Normal(e[g], sum(e))"),
        ("", "w[v] ~ Normal(0, 1); kernel v ~ Spike(0, softmax(w), Normal(0, 1))"),
        ("", "sum ~ Normal(0, 1); size = 2; order[v] ~ Gamma(1, 1); kernel y ~ Normal(sum * size, sum(order))"),
        ("", "e(g) ~ Normal(0, 1); kernel y ~ Normal(e, 1)"),
        ("support", "s[v] ~ Normal(0, 1); kernel v ~ Normal(0, s)"),
        ("support", "w[v] ~ Normal(0, 1); kernel y ~ Normal(0, sum(w))"),
        ("type", "e[g] ~ Normal(0, 1); kernel y ~ Normal(e, 1)"),
        ("type", "e[y] ~ Normal(0, 1); kernel v ~ Normal(e, 1)"),
        ("type", "e[v] ~ Normal(v, 1); kernel y ~ Normal(sum(e), 1)"),
        ("type", "e[v] ~ Normal(0, 1); kernel y ~ Normal(e[g], 1)"),
        ("type", 'data x: real from "a", "b"; kernel x ~ Normal(0, 1)'),
        ("type", "mixture G per v { locations { m ~ Normal(0, 1) }; masses dirichlet(1) }; kernel y ~ Normal(m, 1)"),
    ],
)
def test_what_the_checker_says(code, statements):
    assert codes(FULL + statements) == code
