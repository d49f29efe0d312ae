"""Which programs with latent draws, and with responses as covariates, are valid."""

import re

import numpy as np
import pytest
from front_models import ORDER, ORDERED, codes, errors, model

X = "kernel x ~ Normal(0, 1)"
READS_X, READS_U = "y ~ Normal(mu + x, 1)", "y ~ Normal(u, 1)"
RISING = {"locations": f"{ORDERED}; m ~ Normal(0, 1)"}
CASES = {
    "a covariate with a kernel": (model("kernel x ~ Normal(mu, 1)", kernel=READS_X), ""),
    "a circle": (model("kernel x ~ Normal(y, 1)", kernel=READS_X), "circular"),
    "a circle through a draw": (model("latent u ~ Normal(y, 1)", kernel=READS_U), "circular"),
    "its own covariate": (model(kernel="y ~ Normal(mu + y, 1)"), "circular"),
    "a response in the masses": (model(X, masses="a ~ Normal(0, 1); V = logistic(a + x)"), "circular"),
    "a latent draw in the masses": (model("latent u ~ Beta(1, 1)", masses="V = u"), "circular"),
    "a response as the unit": (model("kernel k ~ Poisson(1)", per="per k"), "circular"),
    "a covariate that can leave a domain": (model(X, kernel="y ~ Normal(mu + log(x), 1)"), "support"),
    "one that cannot": (model("kernel w ~ Gamma(2, 1)", kernel="y ~ Normal(mu + log(w), 1)"), ""),
    "a draw for each row": (model("latent u ~ Normal(mu, 1)", kernel=READS_U), ""),
    "a draw for each unit": (model("latent u per g ~ Normal(mu, 1)", kernel=READS_U, per="per g"), ""),
    "a unit with a component in each row": (model("latent u per g ~ Normal(mu, 1)", kernel=READS_U), "type"),
    "a unit that reads a row's draw": (model("latent v ~ Normal(0, 1); latent u per g ~ Normal(v, 1)"), "type"),
    "a prior that reads a draw": (model("latent u ~ Normal(0, 1); b ~ Normal(u, 1)"), "type"),
    "a draw as a scale": (model("latent u ~ Normal(0, 1)", kernel="y ~ Normal(mu, u)"), "support"),
    "`latent` as a name": (model("latent ~ Normal(0, 1)", kernel="y ~ Normal(mu + latent, 1)"), ""),
    "an order through a draw": (model(f"{ORDER}; latent u ~ Normal(mu(g), 1)", kernel=READS_U, **RISING), ""),
    "an order that a draw reverses": (
        model(f"{ORDER}; latent u ~ Normal(mu(g), 1)", kernel="y ~ Normal(-u, 1)", **RISING),
        "order-kernel",
    ),
    "a draw that the order lowers": (
        model(f"{ORDER}; latent u ~ Normal(-mu(g), 1)", kernel=READS_U, **RISING),
        "order-kernel",
    ),
    "an ordered column that tells of the component": (
        model(
            "kernel f ~ Bernoulli(logistic(m)); order o on f { 0 <= 1 }",
            ORDERED.replace("(g)", "(f)") + "; m ~ Normal(0, 1)",
            kernel="y ~ Normal(mu(f), 1)",
        ),
        "order-masses",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_verdict(name):
    source, expected = CASES[name]
    assert codes(source) == expected


@pytest.mark.parametrize(
    ("kind", "values", "use"),
    [
        ("real", [0.5, -1.2, 3.1, np.nan], "x"),
        ("positive", [0.5, 1.2, 3.1, np.nan], "log(x)"),
        ("count", [0, 4, 2, np.nan], "x"),
        ("flag", [0, 1, 1, np.nan], "x"),
        ("group", ["a", "b", "b", None], '(x == "a")'),
        ("group", ["a", "b", "b", None], "e(x); e(x) ~ Normal(0, 1)"),
    ],
)
def test_the_error_for_a_blank_covariate_shows_lines_that_mend_it(kind, values, use):
    source = f"data y: real; data x: {kind}; b ~ Normal(0, 1); kernel y ~ Normal(eta, 1); eta = b * {use}\n"
    table = {"y": [0.3, 1.1, -0.4, 2.2], "x": values}
    [error] = errors(source, table)
    assert errors(source + re.search("`(kernel .*)`", str(error))[1], table) == []


def test_the_law_of_a_unit_cannot_differ_between_its_rows():
    source = "data y, x: real; data g: group; latent u per g ~ Normal(x, 1); kernel y ~ Normal(u, 1)"
    table = {"y": [0.3, 1.1, -0.4], "g": ["a", "a", "b"]}
    assert errors(source, table | {"x": [1.5, 1.5, 2.5]}) == []
    assert "`x`" in str(*errors(source, table | {"x": [1.5, 0.5, 2.5]}))
