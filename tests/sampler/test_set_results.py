"""Results for a set, against closed forms; and generated loops, against NumPy."""

import numpy as np
import pytest
from fitting import assert_mean, compiled, sample
from scipy import stats

import ddplang

# With no mixture, each column is a normal mean with a known sd.
MEANS = """
data v[]: real from "m*"
mu[v] ~ Normal(0, 2)
kernel v ~ Normal(mu, 1)
"""
ROWS = 30


def table(columns):
    values = np.random.default_rng(columns).normal(np.arange(columns) % 3, 1, (ROWS, columns))
    values[3, 1] = values[5, 0] = np.nan
    return values, {f"m/{k}": each for k, each in enumerate(values.T)}


def posterior(values):
    precision = 1 / 4 + (~np.isnan(values)).sum(axis=0)
    return np.nansum(values, axis=0) / precision, precision**-0.5


@pytest.fixture(scope="module")
def fit():
    return sample(MEANS, table(14)[1], draws=1000, warmup=0, thin=1)


def test_draws_are_labelled_by_header(fit):
    means, sds = posterior(table(14)[0])
    assert fit["mu"].labels == list(table(14)[1])
    assert_mean(fit["mu"], means)
    assert_mean((fit["mu"] - means) ** 2, sds**2)


def test_a_header_is_a_response(fit):
    mu = np.asarray(fit["mu"])
    np.testing.assert_allclose(fit.mean(), mu)
    np.testing.assert_allclose(fit.cdf(0.5, response="m/4"), stats.norm.cdf(0.5, mu[:, :, 4]), atol=1e-6)
    assert fit.mean(response="v").labels == fit["mu"].labels


def test_the_likelihood_of_a_row_skips_its_blanks(fit):
    expected = np.nansum(stats.norm.logpdf(table(14)[0], np.asarray(fit["mu"])[:, :, None]), axis=-1)
    np.testing.assert_allclose(fit.log_likelihood(), expected)


def test_predictions_are_independent_across_columns(fit):
    drawn = np.asarray(fit.predict(2))
    errors = (drawn - np.asarray(fit["mu"])[:, :, None]).reshape(-1, 14)
    np.testing.assert_allclose(np.cov(errors.T), np.eye(14), atol=0.1)
    np.testing.assert_allclose(fit.predict(2, response="m/5"), drawn[..., 5])
    assert_mean(fit.imputed(), posterior(table(14)[0])[0][[1, 0]])


def test_a_stored_fit_keeps_its_headers(fit, tmp_path):
    opened = ddplang.load(fit.save(tmp_path / "fit.nc"))
    np.testing.assert_array_equal(opened.mean(response="m/3"), fit.mean(response="m/3"))
    assert opened.data_hash == fit.data_hash


def test_one_column_that_misfits_is_found_among_many():
    values, columns = table(60)
    assert sample(MEANS, columns).adequate
    with pytest.warns(ddplang.DdpWarning, match="m/41"):
        checks = sample(MEANS, columns | {"m/41": 4 * values[:, 41]}).checks()
    assert {each["response"] for each in checks if not each["passed"]} == {"m/41"}


def test_a_simulation_takes_its_headers_from_the_reference():
    fixed = {"mu": {"m/1": 50}}
    data, parameters = compiled(MEANS).simulate(400, reference=table(3)[1], fix=fixed, seed=1)
    assert list(data) == ["m/0", "m/1", "m/2"] and parameters["mu"]["m/1"] == 50
    np.testing.assert_allclose([each.mean() for each in data.values()], list(parameters["mu"].values()), atol=0.25)


@pytest.mark.slow
def test_loops_within_a_row_agree_with_numpy():
    rng = np.random.default_rng(0)
    x, arm = rng.normal(size=(300, 5)), rng.choice(["a", "b", "c"], 300)
    fit = sample(
        """
        data x[]: real; data y: real; data arm: group
        b[x] ~ Normal(mean(x), sd(x)); e[arm] ~ Normal([0, 1, 2], 1)
        eta = dot(softmax(b * x), x - mean(x)) + e[arm] * b["x2"] + sum(if x > 0 then b else 0)
        kernel y ~ Normal(eta, 1)""",
        {"x": x, "y": rng.normal(size=300), "arm": arm},
        draws=3,
        warmup=5,
    )
    b, e = (np.asarray(fit[name])[:, :, None] for name in ("b", "e"))
    weights = np.exp(b * x) / np.exp(b * x).sum(axis=-1, keepdims=True)
    expected = (weights * (x - x.mean(axis=0)) + b * (x > 0)).sum(axis=-1)
    expected += e[:, :, 0, np.unique(arm, return_inverse=True)[1]] * b[..., 1]
    np.testing.assert_allclose(fit.predict(noise=False), expected)
    np.testing.assert_allclose(fit.mean(at={"x": x[7], "arm": arm[7]}), expected[..., 7])
    np.testing.assert_allclose(fit.mean(average=True), expected.mean(axis=-1))
    new = {"x": x[arm == "c"], "arm": arm[arm == "c"]}
    np.testing.assert_allclose(fit.predict(new, noise=False), expected[..., arm == "c"])


@pytest.mark.parametrize("as_matrix", [False, True])
def test_each_of_many_fits_reads_its_own_rows_of_a_set(as_matrix):
    values, columns = table(3)
    data = ({"v": values} if as_matrix else columns) | {"half": np.repeat(["a", "b"], ROWS // 2)}
    batch = compiled(MEANS).sample_each(data, by="half", chains=1, cores=1, draws=1000, warmup=0, thin=1, seed=1)
    assert_mean(batch.fit("b")["mu"], posterior(values[ROWS // 2 :])[0])


def test_a_prediction_from_a_set_of_responses_needs_all_its_columns():
    source = """
    data v[]: real from "a", "b"; data y: real
    mu[v] ~ Normal(0, 2)
    kernel v ~ Normal(mu, 1)
    kernel y ~ Normal(sum(v), 0.001)
    """
    fit = sample(source, {"a": [1, 2, 0], "b": [0, 1, 3], "y": [1, 3, 3]})
    np.testing.assert_allclose(fit.predict({"a": [5, 1], "b": [2, 1]}, response="y") - [7, 2], 0, atol=0.01)
    with pytest.raises(ddplang.UsageError, match="`a` is not given"):
        fit.predict({"a": [5, None], "b": [2, 1]}, response="y")
