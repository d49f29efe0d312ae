"""`allocations`: its moves, alone and together and with planted errors; and its results against plain simulation."""

import warnings
from functools import cache

import numpy as np
import pytest
from fitting import assert_mean, compiled
from joint import failures, joint_test
from places import PLACES, places_case
from programs import MASSES
from scipy.special import log_ndtr, logsumexp, ndtri_exp
from scipy.stats import norm
from whole import run_from_scratch

import ddplang
from ddplang.design.bind import bind
from ddplang.sampler.adapt import SHORT_TABLE, Phase
from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.moves.deep_sweeps import DeepSweeps
from ddplang.sampler.moves.field_dynamics import FieldDynamics
from ddplang.sampler.moves.field_swaps import SwapFields
from ddplang.sampler.moves.fresh_fields import FreshFields
from ddplang.sampler.moves.gibbs import RedrawMasses, UpdateShared, UpdateSticks
from ddplang.sampler.moves.lopsided_sticks import UpdateLopsidedSticks
from ddplang.sampler.moves.mirrored_fields import MirrorFields
from ddplang.sampler.moves.shifted_sticks import ShiftSticks
from ddplang.sampler.moves.tables import SortUnits
from ddplang.sampler.sampler import PosteriorSampler
from ddplang.sampler.targets.latent_fields import LatentFields

SOURCE = """
data y, x: real
data u: group
reach ~ Gamma(3, 3)
mixture G per u {
  locations { mu ~ Normal(0, 1.5) }
  masses { a ~ Normal(2 - 2.5 / h, 0.5); Z(x) ~ GP(Matern12(0.7, 1)); V = Phi(a + Z) }
  allocations(x) ~ GP(Matern32(1, reach))
}
kernel y ~ Normal(mu, 0.8)
"""
# Unit q is seen twice at one place, and has a blank at another.
DATA = {"u": list("ppqqqq"), "x": [0, 1, 0, 0, 0.5, 1.5], "y": [1.2, -1.0, 0.9, 1.4, -0.6, np.nan]}
GRID, LEVELS = np.array([0, 0.25, 0.5, 1, 1.5]), 8


def test_the_moves_together_keep_the_joint_distribution():
    assert not failures(joint_test(compiled(SOURCE), PLACES, replicates=600)[0])


# Many close places tie the fields down, so that an error in them shows.
CLOSE = {"u": ["p"] * 8 + ["q"] * 6 + list("rrrsssttt"), "x": np.r_[0:1.4:8j, 0:0.6:6j, [-3, 0, 3] * 3]}
MOVES = {
    "particles": [FreshFields],
    "dynamics": [FieldDynamics],
    "leaps": [FieldDynamics],
    "deep": [DeepSweeps],
    "shift": [ShiftSticks],
    "swaps": [SwapFields],
    "mirror": [MirrorFields],
    "updates": [UpdateSticks, UpdateLopsidedSticks, UpdateShared],
}

# With no meetings every path fails, which leaves the leaps.
_DYNAMICS = {"leaps": {"meetings_a_visit": 0, "far_out": 0.3}, "deep": {"far_out": 1.0}}


def _drop_the_held_particle(sampler):
    sampler.part(FreshFields, 0).particles.assign(is_held=False, count=1)


def _bounce_off_the_wrong_correlations(sampler):
    move = sampler.part(FieldDynamics, 0)
    move.correlations = [max(move.correlations, key=len)] * len(move.correlations)


def _without_the_prior(kind):
    def plant(sampler):
        sampler.part(kind, 0).log_stick_prior = sampler.address(sampler.plan.mixtures[0].routines["log_won"])

    return plant


def _ignore_the_fields(sampler):
    for term in (term for update in sampler.updates.values() for term in update.terms):
        term.masses = masses_of(sampler, 0)


PLANTED = {
    "particles": _drop_the_held_particle,
    "dynamics": _bounce_off_the_wrong_correlations,
    "leaps": _bounce_off_the_wrong_correlations,
    "deep": _ignore_the_fields,
    "shift": _without_the_prior(ShiftSticks),
    "swaps": _without_the_prior(SwapFields),
    "mirror": _without_the_prior(MirrorFields),
    "updates": _ignore_the_fields,
}


@pytest.mark.slow
@pytest.mark.parametrize("is_planted", [False, True])
@pytest.mark.parametrize("name", MOVES)
def test_each_move_alone_is_right_and_a_planted_error_is_found(name, is_planted):
    def tamper(sampler):
        for (kind, _), move in zip(sampler.turns, sampler.sweep.moves, strict=True):
            move.rate = float(kind in (*MOVES[name], SortUnits, RedrawMasses))
        sampler.part(FieldDynamics, 0).assign(**_DYNAMICS.get(name, {}))
        if is_planted:
            PLANTED[name](sampler)

    scores, _ = joint_test(compiled(SOURCE), CLOSE, replicates=2500, sweeps=12, tamper=tamper)
    assert bool(failures(scores)) == is_planted, failures(scores)


@pytest.mark.slow
@pytest.mark.parametrize("case", [places_case(number) for number in range(3 * (len(MASSES) + 1))], ids=str)
def test_random_program_with_allocations(case):
    model = case.model(specialised=case.number % 5 != 3)
    scores, sampler = joint_test(model, PLACES, replicates=2000)
    assert not failures(scores), case.source
    run_from_scratch(model, sampler.design, warmup=100, draws=20, chains=2, table=PLACES)


def _started(units, places):
    """With the same places in every unit."""
    rng, model = np.random.default_rng(0), compiled(SOURCE)
    table = {"u": np.repeat(range(units), len(places)), "x": np.tile(places, units)}
    problem = model.problem(bind(model.program, table | {"y": rng.normal(0, 2, len(table["u"]))}))
    (sampler := PosteriorSampler(problem, np.random.SeedSequence(0))).start(0)
    return sampler


@pytest.mark.parametrize("period", [2, 3, 4, 5, 8])
def test_on_many_visits_a_shared_update_with_a_period_still_has_its_turns(period):
    sampler = _started(SHORT_TABLE // 2, [0.0, 1.0])
    sampler.tune(Phase.SETTLED)
    shared = sampler.part(UpdateShared, 0)
    for move in sampler.sweep.moves:
        move.rate *= move is shared or move is sampler.part(FieldDynamics, 0) or isinstance(move, RedrawMasses)
    for update in shared.scan.updates:
        update.period = period
    reach = sampler.draw(10, period).trace[:, sampler.problem.layout.shared.start]
    assert shared.rate < 1 and len(set(reach)) >= 5


def test_units_with_the_same_places_get_the_fields_of_a_plain_simulation():
    sampler, places = _started(300, np.linspace(0, 2, 11)), 11
    sampler.draw(1, 5)
    latent = sampler.part(LatentFields, 0)
    latent.sweep = -1
    total, factor = latent.log_partition(), latent.patterns[0].factor.reshape(places, places)
    for level, slot in enumerate(sampler.mixtures[0].order[: max(latent.depths)]):
        by_visit = latent.levels, latent.normals[slot], latent.thresholds[slot][latent.cell_of], latent.values[slot]
        levels, normals, thresholds, values = (each.reshape(-1, places)[latent.depths > level] for each in by_visit)
        signs, noise = np.where(levels > level, -1, 1), np.zeros(levels.shape)
        for j, sign in enumerate(signs.T):
            bounds = sign * (thresholds[:, j] - noise[:, :j] @ factor[j, :j]) / factor[j, j]
            log_chances = np.where(levels[:, j] < level, 0, log_ndtr(bounds))
            noise[:, j] = sign * ndtri_exp(log_chances + log_ndtr(sign * normals[:, j]))
            total -= log_chances.sum()
        assert values == pytest.approx(noise @ np.tril(factor).T, abs=1e-6)
    assert total == pytest.approx(0, abs=1e-4)


def _correlations(points, reach):
    distances = 3**0.5 * abs(points[:, None] - points) / np.asarray(reach)[..., None, None]
    return (1 + distances) * np.exp(-distances)


@cache
def reference(size=150_000):
    """Prior draws, and their weights. `means` has the location of units p and q, and of a new one, at each point."""
    rng = np.random.default_rng(0)
    reach, mu = rng.gamma(3, 1 / 3, size), rng.normal(0, 1.5, (size, LEVELS))
    sticks = rng.multivariate_normal(0 * GRID, 0.49 * np.exp(-abs(GRID[:, None] - GRID)), (size, LEVELS))
    sticks += rng.normal(2 - 2.5 / np.arange(1, LEVELS + 1), 0.5, (size, LEVELS))[..., None]
    factors = np.linalg.cholesky(_correlations(GRID, reach) + 1e-9 * np.eye(len(GRID)))
    fields = rng.standard_normal((3, size, LEVELS, len(GRID))) @ factors.transpose(0, 2, 1)
    means = np.take_along_axis(mu[None], (fields < sticks).argmax(axis=2), axis=2)
    at_rows = means[[0, 0, 1, 1, 1], :, np.searchsorted(GRID, DATA["x"][:5])].T
    logs = norm.logpdf(DATA["y"][:5], at_rows, 0.8)
    return reach, means, logs[:, :2].sum(axis=1), logs[:, 2:].sum(axis=1)


def assert_posterior_mean(draws, values):
    weights = np.exp(reference()[2] + reference()[3])
    mean = np.average(values, weights=weights, axis=0)
    error = np.sqrt(weights**2 @ (values - mean) ** 2) / weights.sum()
    assert_mean(draws, mean, slack=3 * error)


@pytest.fixture(scope="module")
def fit():
    return compiled(SOURCE).sample(DATA, chains=2, draws=3000, warmup=300, thin=3, seed=1)


def test_results_follow_each_units_fields_at_fitted_and_new_places(fit):
    reach, means, *_ = reference()
    assert_posterior_mean(fit["reach"], reach)
    for unit, own in zip("pq", means, strict=False):
        assert_posterior_mean(fit.mean(at={"u": unit, "x": GRID}), own)
    assert_posterior_mean(fit.mean(at={"x": GRID}), means[2])
    assert np.array_equal(fit.mean(at={"u": "p", "x": GRID})[..., 1], fit.mean(at={"u": "p", "x": 0.25}))


@pytest.mark.slow
def test_rows_of_a_new_unit_are_drawn_together_and_blanks_follow_their_unit(fit):
    means = reference()[1]
    drawn = np.asarray(fit.predict({"u": ["new"] * 5, "x": GRID}, noise=False))
    assert_posterior_mean(drawn[..., 1:] == drawn[..., :1], 1.0 * (means[2][:, 1:] == means[2][:, :1]))
    assert_posterior_mean(fit.imputed()[..., 0], means[1][:, -1])
    chances = fit.allocations({"u": "p", "x": [0, 1e-4, 1, 30]})
    assert chances["p_1"][0] == pytest.approx(chances["p_1"][1], abs=0.01)
    assert chances["p_new"][0] == chances["p_new"][2] == 0 < chances["p_new"][3]


@pytest.mark.slow
def test_leaving_a_unit_out_integrates_its_fields(fit):
    first, second = reference()[2:]
    exact = [logsumexp(first + second) - logsumexp(other) for other in (second, first)]
    assert fit.loo().pointwise["elpd"] == pytest.approx(exact, abs=0.15)


def test_a_stored_fit_keeps_its_fields_and_goes_on_as_one_run(tmp_path):
    settings, at = {"chains": 2, "warmup": 50, "seed": 2}, {"u": "q", "x": GRID}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ddplang.DdpWarning)
        short, whole = (compiled(SOURCE).sample(DATA, draws=draws, **settings) for draws in (10, 20))
    opened = ddplang.load(short.save(tmp_path / "fit.nc"))
    assert np.array_equal(opened.mean(at=at), short.mean(at=at))
    assert np.allclose(opened.extend(10).mean(at=at), whole.mean(at=at))


def test_what_is_not_built_is_refused_by_name(fit):
    with pytest.raises(ddplang.UsageError, match="covariance is not built for `allocations`"):
        fit.covariance(at={"x": [0, 1]})
    with pytest.raises(ddplang.DataError, match="at most 1,000 in one unit"):
        compiled(SOURCE).sample({"u": [1] * 1001 + [2], "x": range(1002), "y": np.sin(range(1002))})


def test_the_moves_that_cannot_serve_say_why():
    assert "not split-merge: under `allocations`" in str(compiled(SOURCE).plan)
