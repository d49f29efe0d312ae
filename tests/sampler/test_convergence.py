"""What is monitored, how it is judged, and when a run may stop."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from arviz_stats.base import array_stats
from fitting import NORMALS, ORDERED, assert_mean, sample
from scipy import signal
from test_functionals import TWO_CLASSES, X, Y

from ddplang.api.fit import Fit
from ddplang.fitting.convergence import Convergence, Mixing, Verdict, further_draws
from ddplang.posterior import monitors
from ddplang.sampler.samples import Samples


def noise(draws=4000):
    return np.random.default_rng(0).normal(size=(4, draws))


@pytest.mark.parametrize(("chains", "draws"), [(2, 8), (3, 9), (4, 101), (4, 1000)])
def test_the_figures_are_those_of_arviz(chains, draws):
    rng = np.random.default_rng(0)
    for memory, apart, shape in product([-0.7, 0, 0.6, 0.995], [0, 0.3, 3], [np.exp, np.round]):
        path = signal.lfilter([1], [1, -memory], rng.normal(size=(chains, draws)))
        x = shape(path + apart * rng.normal(size=(chains, 1)))
        tail = array_stats.ess(x, method="tail", prob=(0.05, 0.95))
        expected = array_stats.rhat(x), array_stats.ess(x, method="bulk"), tail, array_stats.mcse(x)
        assert tuple(vars(Mixing.of(x)).values()) == pytest.approx(np.array(expected), rel=1e-8)


@pytest.mark.parametrize("constants", [[0, 1], [0, 0, 0, 1], [1e-20, 2e-20], [1, 1 + 1e-9], [0, np.inf]])
def test_chains_stuck_at_different_constants_fail(constants):
    assert not Convergence.of({"x": np.repeat(np.array(constants, float)[:, None], 1000, axis=1)}).reached


def test_rounding_error_is_no_disagreement():
    assert Convergence.of({"x": 1 + np.finfo(float).eps * np.arange(4)[:, None] * np.ones(1000)}).reached


@pytest.mark.parametrize(("until", "stops", "dropped"), [(0, True, 0), (900, True, 0.25), (1900, False, 0)])
def test_draws_are_dropped_only_if_the_chains_agreed_for_much_longer(until, stops, dropped):
    draws = noise()
    draws[0, :until] += 3
    verdict = Verdict.of({"x": draws}, is_first_look=False)
    assert (verdict.stops, verdict.dropped) == (stops, dropped)


def test_a_pass_straight_after_a_bad_failure_does_not_end_a_run():
    """Two chains lie apart and then change places, which the halves of the whole run average away."""
    draws = noise()
    draws[:2, :2000] += 0.45 * np.array([[1], [-1]]) * np.repeat([1, -1], 1000)
    assert Verdict.of({"x": draws}, is_first_look=True).stops
    assert not Verdict.of({"x": draws}, is_first_look=False).stops


def test_a_run_drops_a_late_arrival_and_counts_it_as_warm_up(monkeypatch):
    def late(fitted):
        early = np.isin(fitted.samples.keys, first.fitted.samples.keys[:900])
        return {"late": fitted.by_chain(fitted.samples.keys / 2**63 + 3.0 * early)}

    first = sample(NORMALS, {"y": Y}, draws=1000, thin=2)
    monkeypatch.setattr(monitors, "functionals", late)
    fit = sample(NORMALS, {"y": Y}, draws=None, thin=2)
    assert (fit.stopped_by, fit.draws, fit.warmup) == ("converged", 3000, 300 + 2 * 1000)
    assert Convergence.of(fit.monitored) == fit.convergence


def test_chains_that_differ_only_in_a_distribution_have_not_converged():
    """The second chain's components are shifted, which leaves every shared number and count as it was."""
    arm = np.tile(["low", "mid", "high"], 10)
    fit = sample(ORDERED, {"y": Y, "arm": arm, "z": X}, draws=2000)
    assert fit.converged
    samples, start = fit.fitted.samples, fit.fitted.program.processes[0].start.variable
    components = samples.components[0].copy()
    components[samples.firsts[0][2000] :, 1 + fit.record.run.samplers[0].places.offset[start]] += 0.5
    shifted = replace(fit.fitted, samples=Samples(samples.layout, samples.trace, samples.keys, (components,)))
    other = Fit(fit.model, replace(fit.record, fitted=shifted))
    assert not other.converged and other.convergence.worst().startswith("P(y <= ")
    assert all(any(f"arm = {level}" in name for name in fit.monitored) for level in arm[:3])


def test_a_monitored_probability_is_the_cdf_less_what_no_cluster_holds():
    fit = sample(NORMALS, {"y": np.linspace(0, 1, 201)}, constants={"M": 0.01})
    np.testing.assert_allclose(fit.monitored["P(y <= 0.5)"], fit.cdf(0.5), atol=0.02)


def test_the_occupancy_of_the_head_is_monitored():
    fit = sample(TWO_CLASSES, {"y": Y, "x": X, "known": ["High", *[None] * 29]}, draws=1000)
    assert_mean(fit.monitored["Low occupancy"], fit.classes()["Low"][~np.isnan(Y)].mean())


def test_a_run_that_nearly_passed_is_looked_at_halfway_to_its_doubling():
    def looks(ess):
        convergence, kept = Convergence({"x": Mixing(1.0, ess, ess, 0.1)}), [1000]
        while kept[-1] < 4000:
            kept.append(kept[-1] + further_draws(kept[-1], 1000, convergence))
        return kept

    assert looks(300) == [1000, 1500, 2000, 3000, 4000]
    assert looks(100) == [1000, 2000, 4000]
