"""No chain stays trapped where a vague prior's draw would have put it."""

import numpy as np
import pytest
from fitting import sample

_RNG = np.random.default_rng(0)
_X, _HIGH = _RNG.normal(50, 10, 120), _RNG.integers(2, size=120)
_DATA = {
    "x": _X,
    "g": _RNG.integers(6, size=120),
    "count": _RNG.poisson(np.exp(1 + _HIGH + 0.02 * _X)),
    "event": _RNG.random(120) < 0.4,
    "y": _RNG.normal(1000 + 200 * _HIGH, 30),
}
VAGUE = {
    "counts": """data count: count; data x: real; b ~ Normal(0, 1000)
        mixture G { locations { a ~ Normal(0, 1000) }; masses dirichlet(1) }
        kernel count ~ Poisson(exp(a + b * x))""",
    "funnel": """data event: flag; data x: real; data g: group
        a ~ Normal(0, 1000); b ~ Normal(0, 1000); tau ~ Gamma(0.001, 0.001); u(g) ~ Normal(0, precision = tau)
        kernel event ~ Bernoulli(logistic(a + b * x + u(g)))""",
    "shared variance": """data y: real; s2 ~ InvGamma(0.001, 0.001)
        mixture G { locations { mu ~ Normal(0, 10000) }; masses dirichlet(1) }
        kernel y ~ Normal(mu, var = s2)""",
}


@pytest.mark.parametrize(
    "name", ["shared variance", *(pytest.param(each, marks=pytest.mark.slow) for each in list(VAGUE)[:2])]
)
def test_every_chain_reaches_the_posterior_in_its_warm_up(name):
    fit = sample(VAGUE[name], _DATA, chains=24, draws=20, warmup=600, thin=1)
    by_chain = np.asarray(fit.monitored["log likelihood"]).mean(axis=1)
    assert np.ptp(by_chain) < 15
    if name == "shared variance":  # and not one wide cluster, on which all of them could agree
        assert np.asarray(fit["s2"]).max() < 2 * 30**2
