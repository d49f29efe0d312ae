"""Fits of one model share the prior draws of a distance only where they would each have drawn the same."""

import numpy as np
import pytest
from workbench_tables import SHORT, headers, table

import ddplang
from ddplang.design.bind import bind
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.hypotheses import hypotheses
from ddplang.posterior.prior_inputs import prior_inputs

MODEL = """
data y, x: real
data g: group
const M = 1
order rising on g {{ {order} }}
mixture G {{
  locations {{ mu(g) ~ Ordered(rising, start = Normal({start}, 1), step = Spike(0, {tie}, {slab})) }}
  masses {masses}
}}
kernel y ~ Normal(mu(g), 1)
test mu within 0.05 {by}
"""
USUAL = {"order": "increasing", "start": "mean(y)", "tie": 0.5, "slab": "HalfNormal(sd(y))", "masses": "dirichlet(M)"}
DATA = {"y": [1.0, 2, 4, 8], "x": [1.0, 2, 3, 4], "g": [1, 2, 3, 4]}
OTHER_Y, OTHER_X = {"y": [2.0, 3, 5, 7]}, {"x": [1.0, 2, 3, 5]}
NO_SUMMARIES = {"start": 0, "slab": "HalfNormal(1)", "by": "by cdf"}


@pytest.mark.parametrize(
    ("model", "data", "constants", "shared"),
    [
        ({}, OTHER_Y | OTHER_X, {}, True),
        ({}, {}, {"M": 2}, False),
        ({}, {"g": [1, 2, 2, 4]}, {}, False),
        ({"tie": "logistic(mean(y))"}, OTHER_Y, {}, False),
        ({"masses": "dirichlet(sd(y))"}, OTHER_Y, {}, False),
        ({"masses": "{ a ~ Normal(0, 1); V = logistic(a + x) }"}, OTHER_X, {}, False),
        ({"slab": "Poisson(sd(y))"}, OTHER_Y, {}, False),
        ({"order": "1 <= 2 <= 4; 1 <= 3 <= 4"}, OTHER_Y, {}, False),
        ({"by": "by cdf"}, OTHER_Y, {}, False),
        (NO_SUMMARIES, OTHER_Y, {}, True),
        (NO_SUMMARIES, {"g": [1, 2, 2, 4]}, {}, False),
    ],
)
def test_what_a_prior_depends_on(model, data, constants, shared):
    program = ddplang.compile(MODEL.format(**USUAL | {"by": ""} | model)).program

    def inputs(design):
        [tested] = hypotheses(design)
        return prior_inputs(design, tested.compared, tested.by)

    first, second = inputs(bind(program, DATA)), inputs(bind(program, DATA | data, constants))
    assert (first is not None and first == second) == shared


def test_a_shared_prior_is_the_one_that_the_fit_would_draw(fit_of, model_of, monkeypatch):
    first, columns = fit_of("ordered-groups"), headers("ordered-groups")
    other = {name: values[5:] for name, values in table("ordered-groups").items()}
    other["Weight"] = 1e6 * other["Weight"] ** 2
    second = model_of("ordered-groups").sample(other, columns=columns, **SHORT)
    [tested] = hypotheses(first.fitted.design)
    assert np.array_equal(*(tested.distances(fit.fitted.prior(2000)) for fit in (first, second)))

    expected = first.tests()["prior_null"].tolist()
    assert (
        model_of("ordered-groups")
        .sample(other, constants={"epsilon": 0.5}, columns=columns, **SHORT)
        .tests()["prior_null"]
        .tolist()
        != expected
    )
    monkeypatch.delattr(Fitted, "prior")
    assert second.tests()["prior_null"].tolist() == expected
