"""False discovery rates, on Bayes factors that are known in closed form."""

import numpy as np
import pytest
from scipy import integrate, stats

from ddplang.posterior.discoveries import Family, q_values


def exact(*factors):
    return Family(np.array(factors, float), np.zeros(len(factors), bool))


def screen(rng, effects, alternative, draws=1000):
    """Normal scores, tested against the prior N(mean, sd^2) by a run of so many draws."""
    z = rng.normal(effects)
    factors = stats.norm.pdf(z, alternative[0], np.hypot(1, alternative[1])) / stats.norm.pdf(z)
    in_null = rng.binomial(draws, 1 / (1 + factors))
    return Family((draws - in_null) / (in_null + 1), in_null == 0)


def test_the_share_of_nulls_is_integrated_out():
    factors = np.array([40, 0.2, 6, 6])

    def integral(weight):
        return integrate.quad(lambda s: weight(s) * np.prod(s + (1 - s) * factors), 0, 1)[0]

    p = [integral(lambda s, b=b: s / (s + (1 - s) * b)) / integral(lambda s: 1) for b in factors]
    tied = (p[0] + p[2] + p[3]) / 3
    assert exact(*factors).posterior_rates() == pytest.approx([p[0], np.mean(p), tied, tied], rel=1e-4)
    assert q_values([exact(19)])[0] == pytest.approx([0.05], rel=1e-4)


def test_the_tail_estimate_is_benjamini_and_hochbergs():
    z = np.random.default_rng(0).uniform(0.1, 4, 50)
    family = exact(*np.exp(z**2 / 2))
    assert family.tail_rates() == pytest.approx(family.null_share * stats.false_discovery_control(stats.norm.sf(z)))


@pytest.mark.parametrize("alternative", [(0, 3), (3, 0.5)])
@pytest.mark.parametrize(("share", "size"), [(0, 0), (0.01, 5), (0.1, 2), (0.1, 8), (0.5, 3), (0.5, 8), (0.9, 8)])
def test_the_rate_holds_whatever_the_effects(alternative, share, size):
    rng, is_effect, results = np.random.default_rng(1), np.arange(300) < 300 * share, []
    for _ in range(100):
        found = q_values([screen(rng, size * is_effect, alternative)])[0] <= 0.1
        results.append([found[~is_effect].sum() / max(found.sum(), 1), found[is_effect].sum()])
    false, true = np.mean(results, axis=0)
    assert false <= 0.1 + 2 * stats.sem(results)[0]
    assert size < 5 or true > 0.8 * is_effect.sum()


def test_the_rate_holds_over_a_table_of_many_hypotheses():
    rng = np.random.default_rng(2)
    tables = [q_values([screen(rng, np.zeros(3), (0, 3)) for _ in range(40)]) for _ in range(50)]
    assert np.mean([np.min(each) <= 0.1 for each in tables]) <= 0.1
    alone, together = (q_values([exact(*[2000] * 5, *[1] * 500)] * count)[0] for count in (1, 4))
    assert together == pytest.approx(alone)


def test_monte_carlo_error_and_bounds_are_allowed_for():
    def row(hits, **changes):
        p = (hits or 3) / 1000
        figures = {"p_null": p, "mcse": (p * (1 - p) / 1000) ** 0.5, "bayes_factor": (1 - p) / p}
        return figures | {"p_bound": "<" * (not hits), "factor_bound": ">" * (not hits)} | changes

    rows = [row(0), row(1), row(99), row(9, factor_bound="<"), row(9, bayes_factor=np.nan), row(0)]
    family = Family.of(rows, [True] * 5 + [False])
    assert family.factors == pytest.approx([1000, 999 / 2, 901 / 100, 0, 0, 0], rel=0.005)
    assert family.are_bounds.tolist() == [True] + [False] * 5


def test_evidence_for_the_null_is_never_a_discovery():
    assert q_values([exact(0.5, *[1e4] * 999)])[0][0] == pytest.approx(2 / 3)
