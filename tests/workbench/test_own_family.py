"""A user's own family through a whole analysis."""

import io
import sys

import numpy as np
import pytest
from scipy import stats

import ddplang

LOMAX = "family Lomax(a, b): positive { survival(y) = (1 + y / b) ^ -a }"
MODEL = """import "lomax.ddp"
data t: positive
data died: flag
const least = 3
b ~ Lomax(4, 6)
mixture G { locations { a ~ Uniform(least, least + 1e-6) }; masses dirichlet(1) }
kernel t ~ Lomax(a, b) censored right if not died
"""
DATA = {"t": np.array([0.1, 0.3, 2, 5, 5]), "died": np.array([1, 1, 1, 1, 0])}


@pytest.fixture
def model(tmp_path):
    (tmp_path / "lomax.ddp").write_text(LOMAX, encoding="utf-8")
    (tmp_path / "model.ddp").write_text(MODEL, encoding="utf-8")
    return ddplang.compile(tmp_path / "model.ddp")


def test_an_imported_family_is_prior_and_kernel_and_is_saved_with_its_fit(model, tmp_path):
    """All the components are alike, so the posterior of `b` is one integral."""
    model.sample(DATA, chains=1, draws=4000, warmup=200, seed=1).save(tmp_path / "fit.nc")
    (tmp_path / "lomax.ddp").unlink()
    fit, grid = ddplang.load(tmp_path / "fit.nc"), np.linspace(-6, 6, 999)
    law = stats.lomax(3, scale=np.exp(grid)[:, None])
    likelihood = np.where(DATA["died"], law.pdf(DATA["t"]), law.sf(DATA["t"])).prod(axis=1)
    weights = likelihood * stats.lomax(4, scale=6).pdf(np.exp(grid)) * np.exp(grid)
    b = np.asarray(fit["b"]).ravel()
    assert np.log(b).mean() == pytest.approx(np.average(grid, weights=weights), abs=0.04)
    np.testing.assert_allclose(np.ravel(fit.mean()), b / 2, rtol=1e-5)


@pytest.mark.slow
def test_its_functionals_and_draws(model):
    fit = model.sample(DATA, chains=1, draws=2000, warmup=200, seed=1)
    law = stats.lomax(3, scale=np.asarray(fit["b"]).ravel())
    np.testing.assert_allclose(np.ravel(fit.variance()), law.var(), rtol=1e-4)
    np.testing.assert_allclose(np.ravel(fit.quantile(0.9)), law.ppf(0.9), rtol=1e-4)
    np.testing.assert_allclose(np.ravel(fit.hazard(2)), law.pdf(2) / law.sf(2), rtol=1e-4)
    predicted = np.ravel(fit.predict())
    assert [np.mean(predicted < y) for y in (0.2, 1, 5)] == pytest.approx(
        [law.cdf(y).mean() for y in (0.2, 1, 5)], abs=0.03
    )
    assert "b" in set(fit.sensitivity()["prior"])
    heavy = model.sample(DATA, chains=1, draws=50, warmup=50, seed=1, constants={"least": 0.9})
    with pytest.raises(ddplang.UsageError, match="infinite"):
        heavy.mean()


def test_in_the_repl_it_is_replaced_by_name(ddp, monkeypatch):
    script = ["data t: positive", LOMAX, "kernel t ~ Lomax(2, 1)", LOMAX.replace("survival", "cdf"), ":show"]
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(script)))
    done = ddp("repl")
    assert "family-invalid" in done.out + done.err and "cdf(y)" in done.out and "survival(y)" not in done.out
