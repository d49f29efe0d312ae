"""A surrogate that takes a shared `Linear` for one column."""

import numpy as np
import pytest
from fitting import assert_mean, sample

import ddplang
from ddplang.sampler.targets.surrogate import Surrogate

_SOURCE = """
data y: real; data x[]: real
eta ~ Linear(x, coef = Spike(0, 0.5, Normal(0, 1)))
mixture G { locations { mu ~ Normal(0, 2); sigma ~ LogNormal(-0.5, 0.3) }; masses dirichlet(1) }
kernel y ~ Normal(mu + eta, sigma)
"""


def table(rows):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(rows, 5)), rng.integers(2, size=rows)])
    return {"x": x, "y": x @ [0.5, -0.3, 0, 0.2, 0, 1] + rng.gamma(3, 0.5, rows)}


def surrogate_of(fit):
    return fit.record.run.samplers[0].part(Surrogate, 0)


def test_its_few_cells_keep_the_moments_of_the_sum():
    surrogate = surrogate_of(sample(_SOURCE, table(6000), chains=1, draws=1, warmup=160))
    rows, cells = np.asarray(surrogate.mix.data.table), np.asarray(surrogate.cells.table)
    assert surrogate.cell_count < 1500
    np.testing.assert_allclose(cells @ surrogate.sizes, rows.sum(axis=1), atol=0.01)
    np.testing.assert_allclose(
        (surrogate.slopes @ cells) ** 2 @ surrogate.sizes, ((surrogate.slopes @ rows) ** 2).sum(), rtol=2e-3
    )


def test_a_saved_fit_goes_on_with_the_same_cells(tmp_path):
    whole, half = (sample(_SOURCE, table(1500), chains=1, draws=draws, warmup=80) for draws in (20, 10))
    assert not surrogate_of(half).is_whole
    half.save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(ddplang.load(tmp_path / "fit.nc").extend(draws=10)["eta"], whole["eta"])


@pytest.mark.slow
def test_it_gives_the_same_posterior_as_the_rows(monkeypatch):
    def draws(compressed):
        monkeypatch.setattr("ddplang.sampler.targets.surrogate.SHORT_TABLE", 500 if compressed else 10**6)
        fit = sample(_SOURCE, table(1500), chains=1, draws=6000, thin=2)
        assert surrogate_of(fit).is_whole != compressed
        return np.dstack([fit["G.clusters"], fit["eta"], fit.density([0.5, 1.5, 4], at={"x": [0] * 6})])

    assert_mean(draws(True) - draws(False), 0)
