"""Effects, ROC curves, incidences and `after=`, draw by draw against formulas for a mixture of two named components."""

import io
import json
import pickle
import sys
import warnings

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import ddplang
from ddplang.plots.estimands import empirical_roc
from ddplang.posterior.bootstrap import Bootstrap
from ddplang.posterior.product_limit import aalen_johansen

# The marker serves effects and ROC curves, and the two times compete.
SOURCE = """
data y, x: real
data ill: flag
data relapse: real from "time"
data death: real from "time"
data cause: count
slope ~ Normal(0, 1)
shift ~ Normal(1, 0.5)
mixture G {
  head {
    one { level ~ Normal(-1, 0.3); width = 0.4 }
    two { level ~ Normal(1, 0.3); width = 1 }
    masses ~ Dirichlet([4, 4])
  }
}
kernel y ~ Normal(level + slope * x + shift * ill * (1 + x / 2), width)
kernel relapse ~ LogNormal(level + ill, width) censored right if cause != 1
kernel death ~ Weibull(0.7, exp(-level)) censored right if cause != 2
"""
RNG = np.random.default_rng(1)
X, ILL = np.tile([-1.0, 0, 0, 0.5, 1, 2], 4), np.repeat([0, 0, 0, 1], 6)[RNG.permutation(24)]
DATA = {"y": RNG.normal(X + ILL, 1.2), "x": X, "ill": ILL, "time": RNG.lognormal(0, 1, 24), "cause": np.arange(24) % 3}
WIDTHS = np.array([0.4, 1])


@pytest.fixture(scope="module")
def fit():
    with warnings.catch_warnings(action="ignore"):  # the data are not from the model
        return ddplang.compile(SOURCE).sample(DATA, chains=2, draws=6, warmup=50, seed=1)


class Truth:
    """One draw's distribution of the marker, averaged over values of x."""

    def __init__(self, fit, draw, ill, x, weights=1.0):
        slope, shift, one, two, mass = (
            np.ravel(fit[name])[draw] for name in ("slope", "shift", "one.level", "two.level", "one.mass")
        )
        x, self.levels = np.reshape(x, (-1, 1)), np.array([one, two])
        self.means = self.levels + slope * x + shift * ill * (1 + x / 2)
        self.masses, self.laws = np.reshape(weights, (-1, 1)) * [mass, 1 - mass], stats.norm(self.means, WIDTHS)

    def mean(self):
        return (self.masses * self.means).sum()

    def density(self, y):
        return (self.masses * self.laws.pdf(y)).sum()

    def survival(self, y):
        return (self.masses * self.laws.sf(y)).sum()

    def cdf(self, y):
        return 1 - self.survival(y)

    def hazard(self, y):
        return self.density(y) / self.survival(y)

    def quantile(self, q):
        return self.above(1 - q)

    def above(self, share):
        return optimize.brentq(lambda y: np.log(self.survival(y) / share), -20, 30)

    def expected(self, function, after):
        y = np.linspace(after, max(after, 0) + 14, 4001)
        densities = (self.masses * self.laws.pdf(y[:, None, None])).sum(axis=(1, 2))
        return integrate.simpson(function(y) * densities, x=y) / self.survival(after)


def population(fit, rows):
    """The distinct values of x in some rows, and each draw's weights of them."""
    x, counts = np.unique(X[rows], return_counts=True)
    return x, Bootstrap(counts.astype(float), int(np.flatnonzero(rows)[0])).weights(fit.fitted.samples.keys)


def test_bootstrap_weights_are_dirichlet():
    counts = np.array([1.0, 1, 3, 15])
    weights = Bootstrap(counts, 0).weights(np.random.default_rng(0).integers(2**62, size=20_000))
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    for own, count in zip(weights.T, counts, strict=True):
        assert stats.kstest(own, stats.beta(count, 20 - count).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("of", "argument"),
    [("mean", {}), ("cdf", {"y": 1}), ("survival", {"y": 1}), ("hazard", {"y": 0}), ("quantile", {"q": 0.7})],
)
@pytest.mark.parametrize("among", [None, {"ill": 1}, X > 0])
def test_an_effect_compares_two_standardised_distributions(fit, of, argument, among):
    x, weights = population(fit, np.ones(24, bool) if among is None else ILL == 1 if isinstance(among, dict) else among)
    a, b = (
        np.array([getattr(Truth(fit, draw, ill, x, weights[draw]), of)(*argument.values()) for draw in range(12)])
        for ill in (0, 1)
    )
    found = fit.effect("ill", 0, 1, of, among=among, response="y", **argument)
    np.testing.assert_allclose(np.ravel(found), b - a, atol=1e-5)
    np.testing.assert_allclose(np.ravel(pickle.loads(pickle.dumps(found)).under_a), a, atol=1e-5)
    if of == "survival":
        ratio, odds = (fit.effect("ill", 0, 1, of, 1, scale=s, among=among, response="y") for s in ("ratio", "odds"))
        np.testing.assert_allclose(np.ravel(ratio), b / a, rtol=1e-6)
        np.testing.assert_allclose(np.ravel(odds), b / (1 - b) * (1 - a) / a, rtol=1e-6)


def test_an_effect_at_fixed_columns_has_an_axis_for_them(fit):
    found = fit.effect("ill", "no", "yes", at={"x": [0, 2]}, response="y")
    assert found.labels == [0, 2]
    np.testing.assert_allclose(found, np.asarray(fit["shift"])[..., None] * [1, 2])


@pytest.mark.parametrize("after", [-9, 0.3, 12])
def test_after_conditions_each_functional(fit, after):
    asked, y = {"at": {"x": 1, "ill": 1}, "response": "y", "after": after}, max(after, 0) + 0.2
    found = {
        "survival": fit.survival([after - 1, y], **asked),
        "density": fit.density([after - 1, y], **asked),
        "hazard": fit.hazard(y, **asked),
        "quantile": fit.quantile([0.9, 0.2], **asked),
        "mean": fit.mean(**asked),
        "restricted": fit.mean(upper=y, **asked),
        "variance": fit.variance(**asked),
    }
    for draw in range(0, 12, 4):
        truth = Truth(fit, draw, 1, 1)
        reached, mean = truth.survival(after), truth.expected(lambda y: y, after)
        expected = {
            "survival": [1, truth.survival(y) / reached],
            "density": [0, truth.density(y) / reached],
            "hazard": truth.hazard(y),
            "quantile": [truth.above(0.1 * reached), truth.above(0.8 * reached)],
            "mean": mean,
            "restricted": truth.expected(lambda values: np.minimum(values, y), after),
            "variance": truth.expected(np.square, after) - mean**2,
        }
        for name, value in expected.items():
            np.testing.assert_allclose(found[name][divmod(draw, 6)], value, 1e-3, 1e-6, err_msg=name)


def area(fit, draw, x):
    a, b = (Truth(fit, draw, ill, x) for ill in (0, 1))
    return a.masses[0] @ stats.norm.cdf((b.means - a.means.T) / np.hypot(WIDTHS, WIDTHS[:, None])) @ b.masses[0]


def sensitivity(fit, draw, x, rate):
    return Truth(fit, draw, 1, x).survival(Truth(fit, draw, 0, x).above(rate))


def test_the_roc_curve_at_a_point(fit):
    roc = fit.roc("ill", 0, 1, at={"x": 1}, response="y")
    assert roc.shape == (2, 6, 101) and (roc[..., 0] == 0).all() and (roc[..., -1] == 1).all()
    np.testing.assert_allclose(np.ravel(roc.auc), [area(fit, draw, 1) for draw in range(12)], atol=2e-4)
    np.testing.assert_allclose(
        np.ravel(roc[..., 10]), [sensitivity(fit, draw, 1, 0.1) for draw in range(12)], atol=1e-5
    )
    a, b, y = Truth(fit, 0, 0, 1), Truth(fit, 0, 1, 1), np.linspace(-4, 9, 1301)
    false, true = (np.array(list(map(each.survival, y))) for each in (a, b))
    assert roc.youden.index[0, 0] == pytest.approx((true - false).max(), abs=1e-4)
    assert roc.youden.threshold[0, 0] == pytest.approx(y[(true - false).argmax()], abs=0.02)
    partial = integrate.quad(lambda y: b.survival(y) * a.density(y), a.above(0.2), 12)[0]
    assert roc.partial_auc(0.2)[0, 0] == pytest.approx(partial, abs=2e-4)


def test_the_adjusted_curve_is_averaged_over_the_cases(fit):
    (x, weights), roc = population(fit, ILL == 1), fit.roc("ill", 0, 1, response="y", fpr=[0.5, 0.1])
    areas = [[area(fit, draw, each) for each in x] @ weights[draw] for draw in range(12)]
    np.testing.assert_allclose(np.ravel(fit.auc("ill", 0, 1, response="y")), areas, atol=2e-4)
    assert roc[0, 0, 1] == pytest.approx([sensitivity(fit, 0, each, 0.1) for each in x] @ weights[0], abs=1e-5)
    assert roc.youden.threshold is None and (roc.youden.index >= roc[..., 1] - 0.1).all()


@pytest.mark.parametrize("after", [None, 0.5])
def test_incidences_are_integrals_of_a_density_times_the_others_survival(fit, after):
    times, start = [np.inf, 0.7, 3], after or 0
    found = fit.incidence(times, at={"ill": 1}, after=after)
    assert found.axes[-1] == {"response": ("relapse", "death")}
    np.testing.assert_allclose(found[:, :, 0].sum(axis=-1), 1, atol=1e-6)
    truth = Truth(fit, 0, 1, 0)
    laws = stats.lognorm(WIDTHS, scale=np.exp(truth.levels + 1)), stats.weibull_min(0.7, scale=np.exp(-truth.levels))
    reached = truth.masses[0] @ (laws[0].sf(start) * laws[1].sf(start))
    for own in range(2):

        def density(t, own=own):
            return truth.masses[0] @ (laws[own].pdf(t) * laws[1 - own].sf(t)) / reached

        np.testing.assert_allclose(
            found[0, 0, :, own], [integrate.quad(density, start, t)[0] for t in times], atol=3e-4
        )
    effect = fit.effect("ill", 0, 1, "incidence", 3, response="relapse", after=after)
    np.testing.assert_allclose(effect.under_b, found[:, :, 2, 0], atol=3e-4)


def test_the_classical_estimates_by_hand():
    times, causes, entries = np.array([2.0, 3, 3, 5, 6]), np.array([1, 2, 0, 1, 2]), np.array([0.0, 0, 2, 1, 3])
    at, found = aalen_johansen(times, causes == [[1], [2]], np.ones(5), entries)
    # Three are at risk at 2, three at 3, two at 5 and one at 6.
    np.testing.assert_allclose(found, np.cumsum([[1 / 3, 0, 2 / 9, 0], [0, 2 / 9, 0, 2 / 9]], axis=1))
    false, true = empirical_roc(np.array([1.0, 2, 2, 3]), np.array([1, 1, 0, 0]), np.array([0, 0, 1, 1]))
    assert list(at) == [2, 3, 5, 6] and np.trapezoid(true, false) == 3.5 / 4


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.effect("ill", 0, 1), "say which response"),
        (lambda fit: fit.effect("il", 0, 1), "no column `il`"),
        (lambda fit: fit.effect("x", 0, 1, response="death"), "does not depend on `x`"),
        (lambda fit: fit.effect("x", 0, [1, 2]), "two single values"),
        (lambda fit: fit.effect("x", 0, 1, y=2), "takes `upper`, and not `y`"),
        (lambda fit: fit.effect("x", 0, 1, of="cdf"), "needs `y`"),
        (lambda fit: fit.effect("x", 0, 1, of="median"), "`of` cannot be `median`"),
        (lambda fit: fit.effect("x", -5, 5, scale="odds"), "not a probability"),
        (lambda fit: fit.effect("x", -5, 5, scale="ratio"), "ratio has no meaning"),
        (lambda fit: fit.effect("x", 0, 1, at={"x": 1}), "itself varies"),
        (lambda fit: fit.effect("x", 0, 1, among={"x": 7}), "picks none"),
        (lambda fit: fit.effect("x", 0, 1, among=[0, 3]), "for each of the 24 fitted rows"),
        (lambda fit: fit.effect("x", 0, 1, among={"death": DATA["time"][0]}), "Condition on it with `at`"),
        (lambda fit: fit.roc("x", 0, 1, fpr=2), "from 0 to 1"),
        (lambda fit: fit.incidence(1, response="y"), "name the responses that compete"),
        (lambda fit: fit.incidence(1, among=["death"]), "two or more"),
        (lambda fit: fit.survival(1, {"x": 0, "ill": 0}, response="y", after=99), "no chance that `y` exceeds 99"),
        (lambda fit: fit.cdf(1, {"x": 0, "ill": 0}, response="y", after=[1, 2]), "one value"),
    ],
)
def test_what_makes_no_sense_is_refused(fit, ask, message):
    with pytest.raises(ddplang.UsageError, match=message):
        ask(fit)


def test_the_commands_the_repl_and_the_report(fit, ddp, monkeypatch):
    fit.save("fit.nc")
    words = ("ill", 0, 1, "--response", "y", "--json")
    table = json.loads(ddp("effect", "fit.nc", *words, "--of", "cdf", "--y", 1, "--among", "ill=1").out)["table"]
    assert table[-1]["mean"] == pytest.approx(fit.effect("ill", 0, 1, "cdf", 1, among={"ill": 1}, response="y").mean())
    [row] = json.loads(ddp("auc", "fit.nc", *words, "--at", "x=1").out)["table"]
    assert row["mean"] == pytest.approx(fit.auc("ill", 0, 1, at={"x": 1}, response="y").mean())
    lines = ":load fit.nc\n:roc ill 0 1 response=y roc.png\n:incidence y=1,2\n:effect x 0 1\n"
    monkeypatch.setattr(sys, "stdin", io.StringIO(lines + ":plot effect response=relapse\n"))
    done = ddp("repl")
    assert done.status == 0, done.err
    assert all(text in done.out for text in ("Youden", "Cumulative incidence", "Difference in the mean of y"))


@pytest.mark.slow
def test_the_report_has_each(fit, tmp_path):
    page = fit.report(tmp_path / "fit.html").read_text(encoding="utf-8")
    assert all(f'id="{name}"' in page for name in ("effects", "roc", "incidence", "clusters"))
    assert "could not be" not in page


@pytest.mark.slow
def test_ties_among_counts_count_a_half():
    source = "data y: count\ndata ill: flag\nrate(ill) ~ Gamma(3, 1)\nkernel y ~ Poisson(rate(ill))"
    fit = ddplang.compile(source).sample({"y": [0, 2, 3, 6], "ill": [0, 0, 1, 1]}, chains=1, draws=20, seed=1)
    y, roc = np.arange(60), fit.roc("ill", 0, 1)
    for draw, rates in enumerate(np.asarray(fit["rate"])[0]):
        false, true = (np.append(1, stats.poisson.sf(y, rate))[::-1] for rate in rates)
        assert roc.auc[0, draw] == pytest.approx(np.trapezoid(true, false), abs=2e-4)
        np.testing.assert_allclose(roc[0, draw, 1:], np.interp(np.arange(1, 101) / 100, false, true), atol=1e-6)
        assert roc.youden.index[0, draw] == pytest.approx((true - false).max(), abs=1e-4)
    laws, asked = stats.poisson(np.asarray(fit["rate"])[0, :, 1]), {"at": {"ill": 1}, "after": 2}
    np.testing.assert_array_equal(fit.quantile(0.4, **asked)[0], laws.isf(0.6 * laws.sf(2)))
    np.testing.assert_allclose(fit.mean(**asked)[0], y[3:] @ laws.pmf(y[3:, None]) / laws.sf(2))
