"""Power-scaled priors, against closed forms and against refits."""

import numpy as np
import pytest
from scipy import stats
from workbench_tables import SHORT, table

import ddplang
from ddplang.analysis.evaluate import Evaluator
from ddplang.families import SCALAR_FAMILIES
from ddplang.posterior.prior_weights import are_reliable
from ddplang.posterior.scaled_priors import scaled_law
from ddplang.symbolic.expr import number

TWO_GROUPS = """data y: real; data dose: group; const spread = 1; const width = 1.5; order trend on dose { increasing }
    mu(dose) ~ Ordered(trend, start = Normal(0, spread), step = Spike(0, 0.7, HalfNormal(width)))
    kernel y ~ Normal(mu(dose), 1); test mu within 0"""
DECIDED = "decided by the prior"
FACTOR, NULL = (f"{title} of mu(0, 1) by mass within 0" for title in ("BF10", "P(H0)"))


def row_of(found, name, prior):
    [row] = [row for row in found if (row["number"], row["prior"]) == (name, prior)]
    return row


@pytest.fixture(scope="module")
def two_groups():
    model = ddplang.compile(TWO_GROUPS)

    def fit(gap, draws=1500, **constants):
        y = np.tile(stats.norm.ppf(np.linspace(0.05, 0.95, 10)), 2) + np.repeat([0.3, 0.3 + gap], 10)
        return model.sample({"y": y, "dose": np.repeat([0, 1], 10)}, draws=draws, seed=1, constants=constants)

    return fit


def exact(gap, spread=1.0, width=1.5, tie=0.7):
    """The Bayes factor, the probability of the null, and the controls' mean, by quadrature."""
    start, step = np.linspace(-3, 3, 601)[:, None], (np.arange(600) + 0.5) / 100
    first = stats.norm.pdf(start, 0, spread) * stats.norm.pdf(0.3, start, 0.1**0.5)
    null = first * stats.norm.pdf(0.3 + gap, start, 0.1**0.5)
    slab = first * stats.norm.pdf(0.3 + gap, start + step, 0.1**0.5) * stats.halfnorm.pdf(step, 0, width) / 100
    both = tie * null[:, 0] + (1 - tie) * slab.sum(axis=1)
    return slab.sum() / null.sum(), tie * null.sum() / both.sum(), np.average(start[:, 0], weights=both)


@pytest.mark.parametrize(
    ("prior", "name", "scaled"),
    [("mu.start", "spread", (2, 0.5)), ("mu.step", "width", (3, 0.75)), ("mu.step.on", "tie", (7 / 13, 14 / 17))],
)
def test_tests_and_means_move_as_in_closed_form(two_groups, prior, name, scaled):
    found = two_groups(0.9).sensitivity()
    for side, value in zip(("weaker", "stronger"), scaled, strict=True):
        before, after = exact(0.9), exact(0.9, **{name: value})
        factor, null, mean = (row_of(found, each, prior) for each in (FACTOR, NULL, "mu[0]"))
        assert factor[side] / factor["value"] == pytest.approx(after[0] / before[0], rel=0.06)
        assert null[side] - null["value"] == pytest.approx(after[1] - before[1], abs=0.015)
        assert mean[side] - mean["value"] == pytest.approx(after[2] - before[2], abs=0.015)


def test_the_chance_of_a_tie_moves_the_probability_and_not_the_bayes_factor(two_groups):
    found = two_groups(0.9, spread=10).sensitivity()
    assert [row_of(found, each, "mu.step.on")["verdict"] for each in (FACTOR, NULL)] == ["robust", DECIDED]
    assert row_of(found, "mu[0]", "mu.start")["verdict"] == "robust"


@pytest.mark.parametrize(("gap", "width"), [(1.3, 300), (0, 1e5)])
def test_a_vague_slab_is_seen_to_decide_its_bayes_factor(two_groups, gap, width):
    found = two_groups(gap, width=width).sensitivity()
    assert row_of(found, FACTOR, "mu.step")["verdict"] == DECIDED
    assert found.status.startswith(f"A prior decides `{FACTOR}`")


def test_a_bound_is_not_passed_off_as_robust(two_groups):
    found = two_groups(4).sensitivity()
    assert {row["verdict"] for row in found if row["number"] == FACTOR} == {"only a bound"}


def test_a_prior_that_outweighs_the_data_and_further_numbers(two_groups):
    fit = two_groups(0.9, spread=0.05)
    found = fit.sensitivity(odd=np.where(fit["mu"]["0"] > 0.05, np.inf, fit["mu"]["0"]), twice=2 * fit["mu"])
    once, twice, odd = (row_of(found, each, "mu.start") for each in ("mu[0]", "twice[0]", "median of odd"))
    assert once["verdict"] == twice["verdict"] == odd["verdict"] == DECIDED
    assert once["reach"] < 1 and twice["weaker"] == pytest.approx(2 * once["weaker"])
    assert odd["stronger"] == pytest.approx(exact(0.9, spread=0.025)[2], abs=0.003)
    with pytest.raises(ddplang.UsageError, match="`y` must be draws of this fit"):
        fit.sensitivity(y=[1, 2])


def test_the_command_and_the_report(two_groups, sample, ddp, tmp_path):
    fit = two_groups(1.3, width=300)
    fit.save("fit.nc")
    assert "A prior decides" in ddp("sensitivity", "fit.nc").out
    assert '"verdict": "robust"' in ddp("sensitivity", "fit.nc", "--json").out
    assert "A prior decides" in fit.report(tmp_path / "fit.html").read_text("utf-8")
    with pytest.raises(ddplang.UsageError, match="prior alone"):
        sample("density", prior_only=True).sensitivity()


@pytest.mark.parametrize(
    ("name", "arguments", "jacobian"),
    [
        *((name, (0.5, 2), lambda x: 1) for name in ("Normal", "Laplace")),
        *((name, (2,), lambda x: 1) for name in ("HalfNormal", "Exponential")),
        *((name, (0.5, 2), lambda x: x) for name in ("LogNormal", "Gamma", "InvGamma")),
        ("Beta", (0.5, 2), lambda x: x * (1 - x)),
    ],
)
def test_a_scaled_family_is_the_power_of_its_density(name, arguments, jacobian):
    law, x = SCALAR_FAMILIES[name](*map(number, arguments)), np.array([0.1, 0.4, 0.9])
    usual, scaled = (
        np.array([Evaluator().evaluate(each.log_density(number(at))) for at in x]) + np.log(jacobian(x))
        for each in (law, scaled_law(law, number(4)))
    )
    assert np.diff(scaled) == pytest.approx(4 * np.diff(usual))


def test_weights_of_infinite_variance_are_not_relied_on():
    logs = np.random.default_rng(0).exponential(size=4000)
    assert are_reliable(0.3 * logs) and not are_reliable(0.7 * logs) and not are_reliable(logs * np.nan)


def test_the_concentration_moves_the_clusters_as_a_refit_does(model_of):
    def fit(mass):
        few = {"y": table("density")["Mass (g)"][::6]}
        return model_of("density").sample(few, constants={"M": mass}, **SHORT | {"draws": 3000})

    row = row_of(fit(1).sensitivity(), "G.clusters", "G.V")
    assert [row["weaker"], row["stronger"]] == pytest.approx([fit(m)["G.clusters"].mean() for m in (2, 0.5)], rel=0.1)


# Each prior has a constant for its power, and is written out as docs/sensitivity.md says that it is scaled.
REFITS = {
    "urn": (
        """order trend on g { increasing }
        mixture G {
          head { Usual { mu ~ Normal(0, 0.3 / sqrt(e)); s2 ~ InvGamma(6, 5) }
                 masses ~ Dirichlet(2 * f, 6 * f) }
          tail { locations { s2 ~ InvGamma(6 * a, 5 * a)
                   mu(g) ~ Ordered(trend, start = Normal(0, sqrt(s2 / b)),
                                   step = Spike(0, 1 - 0.3 / (0.3 + 0.7 * sqrt(c)), HalfNormal(2))) }
                 masses pitman_yor(0.1, 1.1 / sqrt(d) - 0.1) } }
        kernel y ~ Normal(mu(g), var = s2); test mu within 0.05""",
        {"a": "G.s2", "b": "G.mu.start", "c": "G.mu.step.on", "d": "G.V", "e": "Usual.mu", "f": "Usual.V"},
    ),
    "sticks": (
        """order trend on g { increasing }
        reach ~ Gamma(8 * a, 16 * a); curve(x) ~ GP(Matern32(0.5 / sqrt(b), reach))
        shift(g) ~ Truncated(Normal(0, 0.5 / sqrt(c)), order = trend)
        mixture G { locations { mu ~ Normal(0, 1 / sqrt(d)) }; masses { V(x) ~ Beta(1, 1 / sqrt(e)) } }
        kernel y ~ Normal(mu + curve(x) + shift(g), 1)""",
        {"a": "reach", "b": "curve", "c": "shift", "d": "G.mu", "e": "G.V"},
    ),
    "vectors": (
        """df = 1 + 7 * a
        mixture G { locations { S ~ InvWishart(df, [[df, 0], [0, df / 4]])
                                m ~ MvNormal([0, 0], S / b) }; masses dirichlet(1) }
        kernel (y, x) ~ MvNormal(m, S)""",
        {"a": "G.S", "b": "G.m"},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", REFITS)
def test_every_kind_of_prior_moves_every_number_as_a_refit_does(case):
    source, priors = REFITS[case]
    constants = "".join(f"const {name} = 1\n" for name in priors)
    model = ddplang.compile(f"data y, x: real; data g: group\n{constants}{source}")
    g = np.repeat([0, 1], 8)
    data = {"y": np.random.default_rng(0).normal(1.2 * g), "g": g, "x": np.tile(np.linspace(0, 1, 4), 4)}

    def sensitivity(**powers):
        return model.sample(data, draws=1500, thin=4, seed=1, constants=powers).sensitivity()

    usual, gaps, moves = sensitivity(), [], []
    for constant, prior in priors.items():
        refit = {row["number"]: row["value"] for row in sensitivity(**{constant: 4})}
        for row in usual:
            if row["prior"] == prior and row["number"] in refit:
                scale = max(abs(row["value"]), 1)
                gaps.append((row["stronger"] - refit[row["number"]]) / scale)
                moves.append((row["value"] - refit[row["number"]]) / scale)
                assert abs(gaps[-1]) < 0.04 + 0.3 * abs(moves[-1]), row
    assert np.linalg.norm(gaps) < 0.4 * np.linalg.norm(moves)
