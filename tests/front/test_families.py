"""Every family against SciPy. Arguments are opaque leaves, so that nothing is folded away."""

import math

import numpy as np
import pytest
from probing import Probing
from scipy import integrate, special, stats

from ddplang.families import SCALAR_FAMILIES
from ddplang.families.modifiers import Spike, truncate
from ddplang.families.multivariate import Dirichlet
from ddplang.symbolic.expr import INF, NEG_INF, Expr, number


class Bent(stats.rv_continuous):
    """Normal(2, 1.5) above 3, and below it the log-normal that joins on smoothly."""

    above, below = stats.norm(2, 1.5), stats.lognorm(0.5, scale=3 * math.exp(-1 / 3))

    def _pdf(self, x):
        return np.where(x < 3, self.below.pdf(x), self.above.pdf(x))

    def _cdf(self, x):
        return np.where(x < 3, self.below.cdf(x), self.above.cdf(x))


REFERENCES = {
    ("SampleMean", 9, 1, 2): stats.norm(1, 2 / 3),
    ("SampleSD", 6, 2): stats.chi(5, scale=2 / math.sqrt(5)),
    ("BentNormal", 1, 2, 0): stats.norm(1, 2),
    ("BentNormal", 2, 1.5, 3): Bent(a=0)(),
    ("Normal", 1, 2): stats.norm(1, 2),
    ("StudentT", 3, 1, 2): stats.t(3, 1, 2),
    ("StudentT", 1, 1, 2): stats.t(1, 1, 2),
    ("Cauchy", 1, 2): stats.cauchy(1, 2),
    ("Laplace", 1, 2): stats.laplace(1, 2),
    ("Logistic", 1, 2): stats.logistic(1, 2),
    ("LogNormal", 0.5, 0.7): stats.lognorm(0.7, scale=math.exp(0.5)),
    ("HalfNormal", 2): stats.halfnorm(scale=2),
    ("HalfCauchy", 2): stats.halfcauchy(scale=2),
    ("Gamma", 2.5, 2): stats.gamma(2.5, scale=0.5),
    ("InvGamma", 3, 2): stats.invgamma(3, scale=2),
    ("InvGamma", 1, 2): stats.invgamma(1, scale=2),
    ("InvGamma", 0.5, 2): stats.invgamma(0.5, scale=2),
    ("Exponential", 2): stats.expon(scale=0.5),
    ("Weibull", 1.5, 2): stats.weibull_min(1.5, scale=2),
    ("LogLogistic", 3.5, 2): stats.fisk(3.5, scale=2),
    ("LogLogistic", 0.7, 2): stats.fisk(0.7, scale=2),
    ("Gompertz", 0.5, 0.2): stats.gompertz(0.4, scale=2),
    ("Gompertz", 0, 2): stats.expon(scale=0.5),
    ("Gumbel", 1, 2): stats.gumbel_r(1, 2),
    ("SkewNormal", 1, 2, 3): stats.skewnorm(3, 1, 2),
    ("SkewNormal", 1, 2, -0.6): stats.skewnorm(-0.6, 1, 2),
    ("Beta", 2, 3.5): stats.beta(2, 3.5),
    ("Uniform", -1, 3): stats.uniform(-1, 4),
    ("Bernoulli", 0.3): stats.bernoulli(0.3),
    ("Binomial", 12, 0.3): stats.binom(12, 0.3),
    ("BetaBinomial", 12, 2, 3): stats.betabinom(12, 2, 3),
    ("Poisson", 3.5): stats.poisson(3.5),
    ("NegBinomial", 4, 2.5): stats.nbinom(2.5, 2.5 / 6.5),
}
each_family = pytest.mark.parametrize("case", REFERENCES, ids=str)


class Given(Probing):
    def from_data(self, node):
        if node.op == "array":
            return np.array(node.data, float)
        if node.op == "item":
            return self.evaluate(node.args[0])[int(node.args[1].data)]
        return super().from_data(node)


def given(value):
    if np.ndim(value) == 0 and math.isinf(value):
        return number(value)
    return Expr("array", data=tuple(value) if np.ndim(value) else value)


def value_of(method, *arguments):
    return Given().evaluate(method(*map(given, arguments)))


def law_of(case):
    return SCALAR_FAMILIES[case[0]](*map(given, case[1:]))


def close(actual, expected, rtol=1e-8):
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=1e-11)


class Reference:
    """A SciPy law with the probability and the first moment of a closed interval."""

    def __init__(self, case):
        self.law = REFERENCES[case]
        self.discrete = hasattr(self.law.dist, "pmf")
        self.density = self.law.pmf if self.discrete else self.law.pdf
        self.low, self.middle, self.high = self.law.ppf([0.2, 0.5, 0.9])
        self.points = np.array([-50, -0.5, self.low, self.middle, self.high, self.high + 0.5, self.high + 1, 20])

    def mass(self, low, high):
        below = np.ceil(low) - 1 if self.discrete else low
        return np.maximum(self.law.cdf(high) - self.law.cdf(below), 0)

    def moment(self, low, high):
        if self.discrete:
            values = np.arange(300)
            return (values * self.density(values))[(low <= values) & (values <= high)].sum()
        low, high = max(low, self.law.support()[0]), min(high, self.law.support()[1])
        edges = np.linspace(low, high, 4001)
        return integrate.simpson(edges * self.density(edges), x=edges)


def test_every_family_has_a_reference():
    assert {case[0] for case in REFERENCES} == set(SCALAR_FAMILIES)


@each_family
def test_density_and_tails(case):
    law, reference = law_of(case), Reference(case)
    x = reference.points
    close(np.exp(value_of(law.log_density, x)), reference.density(x))
    close(np.exp(value_of(law.log_cdf, x)), reference.law.cdf(x))
    close(np.exp(value_of(law.log_survival, x)), reference.law.sf(x))
    close(Given().evaluate(law.log_cdf(given([-np.inf, np.inf]))), [-np.inf, 0])
    close(Given().evaluate(law.log_survival(given([-np.inf, np.inf]))), [0, -np.inf])


@each_family
def test_mass_of_an_interval(case):
    law, reference = law_of(case), Reference(case)
    ends = np.sort([-np.inf, *reference.points, np.inf])
    low, high = (ends[i] for i in np.triu_indices(len(ends), 1))
    close(np.exp(value_of(law.log_mass, low, high)), reference.mass(low, high))
    close(np.exp(value_of(law.log_mass, reference.middle, np.inf)), reference.mass(reference.middle, np.inf))


@each_family
def test_means(case):
    law, reference = law_of(case), Reference(case)
    low, high, mean = reference.low, reference.high, reference.law.mean()
    close(value_of(law.mean_between, low, high), reference.moment(low, high) / reference.mass(low, high), 1e-5)
    if not np.isfinite(mean):
        assert not np.isfinite(value_of(law.mean))
        assert value_of(law.mean_between, low, np.inf) == np.inf
        return
    close(value_of(law.mean), mean)
    close(Given().evaluate(law.restricted_mean(given([np.inf]))), mean)
    below = reference.moment(0, high) if reference.discrete else reference.law.expect(ub=high)
    close(value_of(law.restricted_mean, high), below + high * reference.law.sf(high), 1e-6)
    close(value_of(law.mean_between, -np.inf, high), below / reference.law.cdf(high), 1e-6)


@each_family
def test_truncated(case):
    reference = Reference(case)
    low, high, x = reference.low, reference.high, reference.points
    law, kept = truncate(law_of(case), given(low), given(high)), reference.mass(low, high)
    close(np.exp(value_of(law.log_density, x)), reference.density(x) * (low <= x) * (x <= high) / kept)
    cdf = reference.mass(low, np.minimum(x, high)) / kept
    close(np.exp(value_of(law.log_cdf, x)), cdf)
    close(np.exp(value_of(law.log_survival, x)), 1 - cdf)
    close(np.exp(value_of(law.log_mass, reference.middle, 1e3)), reference.mass(reference.middle, high) / kept)
    close(value_of(law.mean), reference.moment(low, high) / kept, 1e-5)
    upper = reference.middle
    share = reference.mass(low, upper) / kept
    close(value_of(law.restricted_mean, upper), reference.moment(low, upper) / kept + (1 - share) * upper, 1e-5)


@each_family
def test_spike(case):
    reference = Reference(case)
    at, low, high, x = reference.middle, reference.low, reference.high, reference.points
    law = Spike(given(at), given(0.25), law_of(case))
    slab = 0.75 * reference.density(x)
    close(np.exp(value_of(law.log_density, x)), np.where(x == at, 0.25 + slab * reference.discrete, slab))
    close(np.exp(value_of(law.log_cdf, x)), 0.25 * (at <= x) + 0.75 * reference.law.cdf(x))
    close(np.exp(value_of(law.log_survival, x)), 0.25 * (at > x) + 0.75 * reference.law.sf(x))
    mass, moment = 0.25 + 0.75 * reference.mass(low, high), 0.25 * at + 0.75 * reference.moment(low, high)
    close(np.exp(value_of(law.log_mass, low, high)), mass)
    close(value_of(law.mean_between, low, high), moment / mass, 1e-5)
    cut = truncate(law, given(low), given(high))
    close(value_of(cut.mean), moment / mass, 1e-5)
    close(np.exp(value_of(cut.log_cdf, at)), (0.25 + 0.75 * reference.mass(low, at)) / mass)


@pytest.mark.parametrize(
    "case", [case for case in REFERENCES if case[0].startswith(("Sample", "Bent", "G", "Skew"))], ids=str
)
def test_variance_of_a_transformed_family(case):
    close(value_of(law_of(case).variance), REFERENCES[case].var(), 1e-6)


def test_a_knee_far_under_the_values_changes_nothing():
    law = law_of(("BentNormal", 1e6, 0.01, 5e5))
    close([value_of(law.mean), value_of(law.variance)], [1e6, 1e-4])


def test_the_sd_of_a_huge_sample_is_that_of_the_population():
    law = law_of(("SampleSD", 1e7, 2))
    close([value_of(law.mean), value_of(law.variance)], [2 - 2 / 4e7, 4 / 2e7], 1e-6)


def test_truncation_can_remove_a_spike():
    law = truncate(Spike(given(0), given(0.5), law_of(("Normal", 1, 2))), given(1), INF)
    close(np.exp(value_of(law.log_density, [0, 2])), [0, 2 * stats.norm(1, 2).pdf(2)])
    close(value_of(law.mean), 1 + 2 * math.sqrt(2 / math.pi))


def test_two_spikes():
    law = Spike(given(0), given(0.2), Spike(given(1), given(0.5), law_of(("Beta", 2, 3.5))))
    close(np.exp(value_of(law.log_density, [0, 1, 0.5])), [0.2, 0.4, 0.4 * stats.beta(2, 3.5).pdf(0.5)])
    close(value_of(law.mean), 0.4 + 0.4 * 2 / 5.5)


@pytest.mark.parametrize(
    ("case", "reference", "start", "stop"),
    [
        (("Normal", 1, 2), stats.norm(1, 2), 81, 83),
        (("Normal", 1, 2), stats.norm(1, 2), -79, -81),
        (("HalfNormal", 2), stats.halfnorm(scale=2), 80, 82),
        (("LogNormal", 0, 0.1), stats.lognorm(0.1), 55, 60),
        (("StudentT", 1000, 0, 1), stats.t(1000), 60, 70),
        (("Laplace", 1, 2), stats.laplace(1, 2), 115, 200),
        (("Logistic", 1, 2), stats.logistic(1, 2), -145, -230),
        (("Logistic", 0, 1), stats.logistic(), 900, 940),
        (("Gamma", 2.5, 2), stats.gamma(2.5, scale=0.5), 33, 55),
        (("Gamma", 2.5, 2), stats.gamma(2.5, scale=0.5), 500, 520),
        (("Gamma", 1e4, 1), stats.gamma(1e4), 6000, 5940),
        (("InvGamma", 3, 2), stats.invgamma(3, scale=2), 0.002, 0.0019),
        (("Exponential", 2), stats.expon(scale=0.5), 20, 40),
        (("Weibull", 1.5, 2), stats.weibull_min(1.5, scale=2), 200, 203),
        (("Beta", 3000, 2000), stats.beta(3000, 2000), 0.3, 0.29),
        (("Beta", 3000, 2000), stats.beta(3000, 2000), 0.88, 0.885),
        (("Poisson", 100), stats.poisson(100), 800, 840),
        (("Poisson", 1e4), stats.poisson(1e4), 6000, 5900),
        (("Binomial", 4000, 0.3), stats.binom(4000, 0.3), 2400, 2450),
        (("BetaBinomial", 500, 200, 300), stats.betabinom(500, 200, 300), 480, 500),
        (("NegBinomial", 4, 2.5), stats.nbinom(2.5, 2.5 / 6.5), 2000, 2100),
    ],
    ids=lambda value: str(value) if isinstance(value, tuple | int | float) else "",
)
def test_forty_sd_out_and_beyond(case, reference, start, stop):
    """All but a negligible part of the tail beyond `start` lies before `stop`."""
    law, upwards = law_of(case), stop > start
    if law.discrete:
        x = np.arange(min(start, stop), max(start, stop) + 1)
        log_terms, at_start = reference.logpmf(x), reference.logpmf(start)
    else:
        nodes, weights = special.roots_legendre(100)
        x = (start + stop) / 2 + nodes * (stop - start) / 2
        log_terms, at_start = reference.logpdf(x) + np.log(weights * abs(stop - start) / 2), reference.logpdf(start)
    log_tail, mean = special.logsumexp(log_terms), x @ special.softmax(log_terms)
    close(value_of(law.log_density, start), at_start)
    close(value_of(law.log_survival, start - law.discrete) if upwards else value_of(law.log_cdf, start), log_tail)
    close(value_of(law.log_mass, *sorted((start, stop))), log_tail)
    cut = truncate(law, given(start), INF) if upwards else truncate(law, NEG_INF, given(start))
    close(value_of(cut.log_density, start), at_start - log_tail, 1e-5)
    close(value_of(cut.mean) - start, mean - start, 1e-4)


@pytest.mark.parametrize(
    ("case", "x"), [(("Poisson", 0), 0), (("NegBinomial", 0, 2), 0), (("Binomial", 0, 0.3), 0), (("Binomial", 4, 1), 4)]
)
def test_a_law_with_one_value(case, x):
    law = law_of(case)
    close(np.exp(value_of(law.log_density, [x - 1, x, x + 1])), [0, 1, 0])
    close(np.exp(value_of(law.log_cdf, [x - 1, x, x + 1])), [0, 1, 1])
    close(value_of(law.restricted_mean, 10), x)


def entries(array):
    return tuple(entries(row) for row in array) if np.ndim(array) else given(float(array))


def test_dirichlet():
    density = Dirichlet(entries([1, 2.5, 0.5])).log_density(entries([0.2, 0.5, 0.3]))
    close(Given().evaluate(density), stats.dirichlet([1, 2.5, 0.5]).logpdf([0.2, 0.5, 0.3]))
