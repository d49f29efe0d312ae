"""Hamiltonian steps with the allocations summed out: their gradients, their exactness, and the metric they learn."""

import numpy as np
import pytest
from fitting import compiled, sample
from joint import failures, joint_test
from programs import TABLE
from test_moves import SOURCES

from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.moves.gibbs import RedrawMasses
from ddplang.sampler.moves.hamiltonian import CHANCES, Hamiltonian
from ddplang.sampler.moves.jumps import Jumps
from ddplang.sampler.moves.stick_dynamics import StickDynamics
from ddplang.sampler.moves.stick_walks import StickWalks

_LINEAR = """
data y: count; data x, t: real; data g, u: group
mixture G {} {{
  locations {{
    a ~ Uniform(-1, 2); eta ~ Linear(x, t, g, coef = Normal(0, 0.3)); f(x) ~ Spline(4, coef = Normal(0, 0.3))
  }}
  masses dirichlet(1)
}}
kernel y ~ Poisson(exp(a + eta + f(x)))
"""
_WRITTEN_OUT = f"""
data y, x, t: real
{"; ".join(f"c{k} ~ Normal(0, 0.3)" for k in range(5))}
mixture G {{
  locations {{ {"; ".join(f"b{k} ~ Spike(0, 0.3, Normal(0, 0.5))" for k in range(5))} }}
  masses dirichlet(1)
}}
kernel y ~ Normal({" + ".join(f"b{k} * Phi(x - {k / 4}) + c{k} * logistic(t - {k / 4})" for k in range(5))}, 1)
"""
_VECTORS = """
{}
mixture G {{
  locations normal_inverse_wishart([0, 1, 0], 0.7, 6, [[3, 1, 0], [1, 2, -1], [0, -1, 2]])
  masses dirichlet(1)
}}
kernel {} ~ MvNormal(mu, Sigma)
"""
_LINES = """
data y, y2, x: real
mixture G { locations { b ~ Normal(0, 1); C ~ InvWishart(5, [[2, 1], [1, 2]]) }; masses dirichlet(1) }
kernel (y, y2) ~ MvNormal([b * x, b], 2 * C)
"""
_RIDERS = """
data y: count; data x, t: real; data w: group
b ~ Normal(0, 0.3); e(w) ~ Normal(b, 0.5); c ~ Normal(0, 0.3)
f(x) ~ Monotone(increasing, 3, start = Normal(0, 0.3), step = Spike(0, 0.4, HalfNormal(0.4)))
mixture G { locations { gain ~ HalfNormal(1); a ~ Normal(0, 1) }; masses dirichlet(1) }
kernel y ~ Poisson(exp(a + gain * f(x) + e(w) + b * t + c * t ^ 2 / 4))
"""
_CUTS = """
data y: ordinal [0, 1, 2, 3]; data x: real
mixture G { locations { cuts[y] ~ Sorted(Normal(0, 1)) }; masses dirichlet(1) }
kernel y ~ OrderedLogistic(x, cuts)
"""
FRAMES = {
    "vectors": _VECTORS.format("data y, y2, y3: real", "(y, y2, y3)"),
    "set": _VECTORS.format('data y[]: real from "ya", "yb", "yc"', "y"),
    "lines with a covariance": _LINES,
}
FRAME_NAMES = ["vectors", *(pytest.param(name, marks=pytest.mark.slow) for name in [*FRAMES][1:])]
MODELS = (
    SOURCES | FRAMES | {"linear": _LINEAR.format(""), "linear by unit": _LINEAR.format("per u"), "rolled": _WRITTEN_OUT}
)
MODELS |= {"riders": _RIDERS, "cuts": _CUTS}
_SLOW = ("ordered", "random finite", "linear", "linear by unit", "rolled")
NAMES = ["urn", "head and discount", "riders", "cuts", *(pytest.param(name, marks=pytest.mark.slow) for name in _SLOW)]


def run_alone(name, replicates, leapfrog=0.25, forced=(), plant=None):
    def tamper(sampler):
        for move in sampler.sweep.moves:
            move.rate = float(isinstance(move, Jumps))
        sampler.part(Jumps, 0).repeats = CHANCES  # so every step of a run is one
        sampler.parts[Hamiltonian, 0].assign(effort=1e4, leapfrog=leapfrog)
        if plant:
            plant(sampler, sampler.parts[Hamiltonian, 0])

    forced = ["trajectories", *forced]
    scores, sampler = joint_test(compiled(MODELS[name]), TABLE, replicates, sweeps=4, tamper=tamper, forced=forced)
    part = sampler.parts[Hamiltonian, 0]
    assert part.tries > replicates
    return failures(scores), part.passes / part.tries


@pytest.mark.parametrize("name", NAMES)
def test_trajectories_alone_keep_the_joint_distribution(name):
    wrong, share = run_alone(name, 3000, leapfrog=0.4)
    assert not wrong and 0.15 < share < 0.97


@pytest.mark.parametrize("name", NAMES)
def test_short_steps_keep_the_energy_so_the_gradient_is_right(name):
    assert run_alone(name, 100, leapfrog=0.003)[1] > 0.98


def test_the_gradient_has_what_the_units_apart_say_of_a_head():
    def leave_them_out(_, part):
        part.of_tail_share = 0

    assert run_alone("head and discount", 100, leapfrog=0.003, plant=leave_them_out)[1] < 0.96


@pytest.mark.filterwarnings("ignore::ddplang.DdpWarning")
def test_a_shared_curve_rides_along_unless_it_is_long():
    def moved(levels):
        data = {"y": np.arange(600) % 3, "x": (x := np.linspace(0, 1, 600)), "t": x**2, "w": np.arange(600) % levels}
        [sampler] = sample(_RIDERS, data, chains=1, draws=1, warmup=2).record.run.samplers
        return sampler.parts[Hamiltonian, 0].other.size

    assert (moved(3) - moved(2), moved(40)) == (1, 1)


@pytest.mark.parametrize("name", FRAME_NAMES)
def test_steps_of_a_covariance_keep_the_joint_distribution(name):
    wrong, share = run_alone(name, 3000, leapfrog=0.3)
    assert not wrong and 0.15 < share < 0.97


@pytest.mark.filterwarnings("ignore::ddplang.DdpWarning")
@pytest.mark.parametrize("name", FRAME_NAMES)
def test_short_steps_of_a_covariance_keep_the_energy(name):
    """On rows without blanks, whose draws would make the gradient only roughly right."""
    rng = np.random.default_rng(0)
    data = dict(zip(("y", "y2", "y3", "ya", "yb", "yc", "x"), rng.standard_t(3, (7, 500)), strict=True))
    [sampler] = sample(MODELS[name], data, chains=1, draws=1, warmup=200).record.run.samplers
    (part := sampler.parts[Hamiltonian, 0]).assign(leapfrog=0.02, effort=100, tries=0, passes=0)
    sampler.draw(40, 1)
    assert part.frames.size and part.passes > 0.95 * part.tries > 20


def test_trajectories_on_merged_rows():
    assert not run_alone("flags", 3000, forced=["merged rows"])[0]


def test_a_wrong_gradient_costs_time_and_does_no_harm():
    wrong, share = run_alone("urn", 3000, leapfrog=0.1, plant=lambda _, part: part.assign(of_locations=part.of_shared))
    assert not wrong and share < 0.9


def test_a_trajectory_without_the_prior_is_caught():
    def without_prior(sampler, part):
        sampler.mixtures[0].log_prior = part.of_locations = part.of_shared  # which adds nothing here

    assert run_alone("urn", 3000, plant=without_prior)[0]


_STICKS = """
data y, t: real; data w: group
mixture G {{ locations normal_inverse_gamma(0, 0.5, 3, 2); masses {{ {} }} }}
kernel y ~ Normal(mu, var = s2)
"""
STICKS = {
    "log odds": SOURCES["logit sticks"],
    "product": SOURCES["sticks"],
    "bounds and spikes": _STICKS.format(
        "a ~ Uniform(0, 1); b ~ Spike(0, 0.4, Normal(0, 1)); V = Phi(a + b * t + 1 / h)"
    ),
}
STICK_NAMES = ["log odds", *(pytest.param(name, marks=pytest.mark.slow) for name in [*STICKS][1:])]


def sticks_alone(name, replicates, leapfrog, plant=None, forced=()):
    def tamper(sampler):
        for move in sampler.sweep.moves:
            move.rate = float(isinstance(move, (StickWalks, RedrawMasses)))
        sampler.part(StickWalks, 0).repeats = 0  # so a run has one trajectory and no scan
        sampler.parts[StickDynamics, 0].assign(effort=1e9, leapfrog=leapfrog)
        masses_of(sampler, 0).assign(window=4, leading=3)
        if plant:
            plant(sampler)

    forced = ["trajectories", *forced]
    scores, sampler = joint_test(compiled(STICKS[name]), TABLE, replicates, sweeps=4, tamper=tamper, forced=forced)
    part = sampler.parts[StickDynamics, 0]
    assert part.tries > replicates
    return failures(scores), part.passes / part.tries


@pytest.mark.parametrize("forced", [[], pytest.param(["surrogate"], marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", STICK_NAMES)
def test_trajectories_of_sticks_keep_the_joint_distribution(name, forced):
    wrong, share = sticks_alone(name, 3000, 0.5, forced=forced)
    assert not wrong and 0.15 < share < 0.97


@pytest.mark.parametrize("name", STICK_NAMES)
def test_short_steps_of_sticks_keep_the_energy(name):
    assert sticks_alone(name, 100, 0.01)[1] > 0.97


def test_a_trajectory_without_the_prior_of_its_sticks_is_caught():
    def without_prior(sampler):
        nothing = sampler.address(sampler.plan.mixtures[0].gradients.of_shared)
        sampler.part(StickWalks, 0).log_stick_prior = sampler.parts[StickDynamics, 0].of_stick_prior = nothing

    assert sticks_alone("log odds", 3000, 0.5, without_prior)[0]


def test_warm_up_learns_the_scale_of_a_mean():
    """Its posterior sd is the component's sd over the root of its size."""
    rng, sds = np.random.default_rng(0), np.repeat([0.1, 0.5, 2], [300, 900, 200])
    data = {"y": rng.normal(np.repeat([-6, -2, 5], [300, 900, 200]), sds)}
    source = """data y: real
    mixture G { locations normal_inverse_gamma(0, 0.01, 2, 0.3); masses dirichlet(1) }
    kernel y ~ Normal(mu, var = s2)"""
    [sampler] = sample(source, data, chains=1, draws=1, warmup=800).record.run.samplers
    metric = sampler.parts[Hamiltonian, 0].own
    for size, sd in ((300, 0.1), (900, 0.5), (200, 2)):
        log_scale = metric.slopes.reshape(2, -1)[1] @ [1, np.log(size), np.log(sd**2), 0]
        assert abs(log_scale - np.log(sd / size**0.5)) < 0.7
