"""The operators, and the derivatives of tails in their shapes, as generated code works them out."""

import numpy as np
import pytest
from test_extremes import END, GIVEN, X, by_generated_code, by_numpy, law_of

from ddplang.symbolic.derivatives import slope_and_curvature
from ddplang.symbolic.expr import ONE, call, exp, substitute
from ddplang.symbolic.operators import OPERATORS

SHIFT = GIVEN[3]


@pytest.mark.slow
def test_the_code_of_each_function_of_one_operand_agrees_with_numpy():
    written = [each for each in OPERATORS.values() if len(each.domain) == 1 and (each.code or each.native)]
    sizes = 10.0 ** np.linspace(-12, 2.5, 100)
    x = np.concatenate([-sizes, sizes])
    values = [call(each.name, X) for each in written]
    for each, found, expected in zip(written, by_generated_code(values, {X: x}), by_numpy(values, {X: x}), strict=True):
        inside = each.domain[0].holds(x)
        np.testing.assert_allclose(
            found[inside], expected[inside], 1e-10, 1e-13 * (each.name == "lgamma"), err_msg=each.name
        )


@pytest.mark.slow
@pytest.mark.parametrize("tiled", [True, False])
@pytest.mark.parametrize(
    ("name", "value", "width", "arguments"),
    [
        ("Gamma", (0.1, 9), 0.5, [(0.2, 40), (0.5, 4)]),
        ("Beta", (0.05, 0.9), 0.05, [(0.2, 40), (0.2, 40)]),
        ("StudentT", (-5, 5), 1, [(1, 50), (-1, 1), (0.5, 2)]),
        ("BetaBinomial", (0, 9), 3, [(12, 12), (0.2, 9), (0.2, 9)]),
    ],
)
def test_slopes_of_an_interval_in_every_argument(name, value, width, arguments, tiled):
    generator, law, step = np.random.default_rng(0), law_of(name), 1e-3
    columns = {
        leaf: generator.uniform(*ends, 300) for leaf, ends in zip([X, *GIVEN], [value, *arguments], strict=False)
    }
    columns |= {END: columns[X] + width, SHIFT: np.zeros(300)}
    moved = {leaf: leaf * exp(SHIFT / (1 + k)) for k, leaf in enumerate(GIVEN[law.discrete : 3])}
    mass = substitute(law.log_mass(X, END), moved)
    below, here, above = (by_numpy([mass], columns | {SHIFT: np.full(300, s * step)})[0] for s in (-1, 0, 1))
    expected = [(above - below) / (2 * step), (2 * here - above - below) / step**2]
    np.testing.assert_allclose(
        by_generated_code(slope_and_curvature(mass, {SHIFT: ONE}), columns, tiled), expected, 1e-4, 1e-4
    )
