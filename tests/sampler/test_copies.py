"""A table with a `frequency` has the posterior of the table with its copies written out."""

import numpy as np
import pytest
from fitting import NORMALS, assert_mean, prior, sample

from ddplang import DataError

COUNTED = "\ndata n: count; frequency n"
RNG = np.random.default_rng(0)


def expanded(table):
    return {name: np.repeat(values, table["n"]) for name, values in table.items() if name != "n"}


def assert_same(a, b):
    """Two independent runs agree in the mean and the mean square."""
    a, b = np.asarray(a, float), np.asarray(b, float)
    assert_mean(a - b, 0)
    assert_mean((a - a.mean(axis=(0, 1))) ** 2 - (b - a.mean(axis=(0, 1))) ** 2, 0)


@pytest.mark.parametrize("scale", [1, 10**9])
def test_a_conjugate_posterior_counts_every_copy(scale):
    y, n = np.array([0, 1, 2, 5, 3]), scale * np.array([7, 4, 0, 1, 2])
    fit = sample("data y: count; rate ~ Gamma(2, 1); kernel y ~ Poisson(rate)" + COUNTED, {"y": y, "n": n}, draws=1000)
    shape, rate = 2 + y @ n, 1 + n.sum()
    scores = (fit["rate"] - shape / rate) * rate / shape**0.5
    assert_mean(scores, 0)
    assert_mean(scores**2, 1)


@pytest.mark.slow
@pytest.mark.parametrize("copies", [3, 900])
def test_the_prior_number_of_clusters_is_that_of_all_the_copies(copies):
    fit = prior(NORMALS + COUNTED, {"y": [1.0, 2.0], "n": [copies, copies]})
    assert_mean(fit["G.clusters"], (1 / np.arange(1, 2 * copies + 1)).sum())


def test_a_model_that_needs_each_copy_has_a_limit():
    with pytest.raises(DataError, match="at most 2,000,000: the masses of `G`"):
        sample(NORMALS + COUNTED, {"y": [1.0, 2.0], "n": [10**6, 10**7]}, constants={"d": 0.3})


ROWS = 24
UNITS = {
    "y": RNG.poisson(np.tile([1, 1, 4, 2], 6)),
    "z": np.round(RNG.normal(size=ROWS), 1),
    "v": np.where(np.arange(ROWS) % 5, np.round(RNG.normal(size=ROWS), 1), np.nan),
    "x": np.tile([0, 1, 2.0], 8),
    "id": np.tile(list("abcdefgh"), 3),
    "n": RNG.integers(1, 6, ROWS),
}
CELLS = {"y": [0, 1, 2, 3, 4, 6, 1], "v": [0, 1, 1, 0, 1, 1, np.nan], "n": [300, 200, 90, 60, 50, 30, 200]}
CASES = {
    "cells": (
        """data y: count; data v: flag; a ~ Gamma(2, 2)
        mixture G { locations { r ~ Gamma(2, 1); p ~ Beta(1, 1) }; masses dirichlet(a) }
        kernel y ~ Poisson(r); kernel v ~ Bernoulli(p)""",
        CELLS,
        ["a", "G.clusters"],
    ),
    "units with a head and sticks": (
        """data y: count; data x: real; data id: group; a ~ Gamma(2, 2); b ~ Normal(0, 1)
        mixture G per id {
          head { Low { r ~ Gamma(9, 9) }; masses ~ Dirichlet(2, 2) }
          tail { locations { r ~ Gamma(2, 1) }; masses { V ~ Beta(2, a) } }
        }
        kernel y ~ Poisson(r * exp(b * x))""",
        UNITS,
        ["a", "Low.r", "b", "G.clusters"],
    ),
    "units of vectors": (
        """data z, v: real; data id: group; S ~ InvWishart(5, diag([1, 1])); a ~ Gamma(2, 2)
        mixture G per id { locations { mu ~ MvNormal(0, S / 2) }; masses dirichlet(a) }
        kernel (z, v) ~ MvStudentT(4, mu, S)""",
        UNITS,
        ["S", "a", "G.clusters"],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_posterior_is_that_of_the_expanded_table(name):
    source, table, quantities = CASES[name]
    ones = expanded(table) | {"n": np.ones(sum(table["n"]))}
    a, b = (sample(source + COUNTED, each, draws=4000, thin=2, seed=seed) for seed, each in enumerate([table, ones]))
    assert a.record.run.samplers[0].chain.memory.merged
    for quantity in quantities:
        assert_same(a[quantity], b[quantity])
    assert_same(a.record.fitted.log_likelihood, b.record.fitted.log_likelihood)
    if name == "cells":
        assert_same(np.asarray(a.imputed("v"))[..., 0], np.asarray(b.imputed("v"))[..., 0])


@pytest.mark.slow
def test_each_copy_is_completed_on_its_own():
    fit = sample(CASES["cells"][0] + COUNTED, CELLS, draws=1000)
    tables = fit.completed(100)
    assert len(tables[0]) == 6 + 200 and sum(tables[0]["n"]) == sum(CELLS["n"])
    shares = np.array([np.mean(each["v"][6:]) for each in tables])
    assert 0 < shares.min() < shares.max() < 1
    assert shares.mean() == pytest.approx(np.asarray(fit.imputed("v")).mean(), abs=0.05)
