"""Mixtures that name each other: their posteriors against independent answers, and their moves in the joint test."""

import numpy as np
import pytest
from fitting import assert_mean, compiled, sample
from joint import failures, joint_test
from nested_models import SOURCES, answers
from nested_models import TABLE as SIX_ROWS
from nested_programs import OUTER, nested_case
from programs import TABLE
from whole import run_from_scratch

import ddplang
from ddplang.sampler.moves.gibbs import RedrawMasses
from ddplang.sampler.moves.hidden_jumps import HiddenJumps
from ddplang.sampler.moves.nested_allocation import InnerAllocation, OuterAllocation
from ddplang.sampler.moves.nested_swaps import NestedSwaps
from ddplang.sampler.moves.nested_updates import RedrawCombinations, UpdateCombinations
from ddplang.sampler.moves.outer_split import OuterSplit
from ddplang.sampler.moves.own_component import OwnComponent
from ddplang.sampler.moves.tables import ReadOthers, SortUnits

_NAMES = [pytest.param(name, marks=() if name == "common atoms" else pytest.mark.slow) for name in SOURCES]


@pytest.mark.filterwarnings("ignore:.*was never")
@pytest.mark.parametrize("name", _NAMES)
def test_six_rows_have_the_posterior_that_importance_sampling_gives(name):
    fit = sample(SOURCES[name], SIX_ROWS, chains=1, draws=4000, thin=3, cores=1)

    def below(**at):
        return fit.cdf(0, at=at, response="y")

    expected, found = answers(name), {each: fit[each] for each in ("Kind.clusters", "G.clusters")}
    found |= {"population": below(), "population squared": below() ** 2}
    if name != "enriched":
        found |= {"fitted centre": below(centre="a"), "new centre squared": below(centre="new") ** 2}
    for figure, draws in found.items():
        assert_mean(draws, expected[figure][0], 4 * expected[figure][1])
    if name != "chain" and name != "enriched":  # a centre with only a blank is like a new one
        assert_mean(below(centre="d") ** 2, expected["new centre squared"][0], 4 * expected["new centre squared"][1])
    together = fit.similarity("Kind")[0, 3 if name == "enriched" else 1]
    assert together == pytest.approx(expected["together"][0], abs=0.05)


@pytest.mark.filterwarnings("error:.*was never")
def test_a_further_centre_is_assigned_by_its_rows_and_with_no_warning():
    table = {"y": np.repeat([-2.0, 2.0], [40, 20]) + np.tile([-0.4, 0.4], 30), "centre": np.repeat(list("abcdef"), 10)}
    fit = sample(SOURCES["common atoms"], table, chains=1, draws=300, cores=1)
    found = fit.assign({"y": [2.0] * 6 + [-2.0] * 6, "centre": ["high"] * 6 + ["low"] * 6}, "Kind")
    assert [row["cluster"] for row in fit.clusters("Kind")] == [1, 1, 1, 1, 2, 2]
    assert {row["centre"]: row["cluster"] for row in found} == {"high": 2, "low": 1}


@pytest.mark.filterwarnings("error:.*warm up again", "ignore:.*was never")
@pytest.mark.parametrize("name", _NAMES)
def test_a_saved_fit_has_the_same_results_and_goes_on_as_one_run(name, tmp_path):
    def below(fit):
        return fit.cdf(0, at=None if name == "enriched" else {"centre": ["a", "d", "new"]}, response="y")

    short, longer = (sample(SOURCES[name], SIX_ROWS, chains=1, warmup=50, draws=each, cores=1) for each in (20, 30))
    opened = ddplang.load(short.save(tmp_path / "fit.nc"))
    assert np.array_equal(below(opened), below(short))
    assert np.array_equal(below(opened.extend(10)), below(longer))


@pytest.mark.slow
@pytest.mark.parametrize("case", [nested_case(seed) for seed in range(5 * len(OUTER))], ids=str)
def test_random_program_with_nested_mixtures(case):
    def tamper(sampler):
        for (kind, _), move in zip(sampler.turns, sampler.sweep.moves, strict=True):
            move.rate = {OwnComponent: 1.0, OuterSplit: 0.5, HiddenJumps: 1.0}.get(kind, move.rate)

    model = case.model(specialised=case.number % 7 != 3)
    scores, sampler = joint_test(model, TABLE, 1500, sweeps=4, tamper=tamper)
    assert not failures(scores), case.source
    run_from_scratch(model, sampler.design, warmup=50, draws=10, chains=2)


_MODEL = """
data y, t: real
data w: group
mixture Kind per w {{ masses dirichlet(2) }}
mixture G {{
  locations {{ {locations} }}
  {masses}
}}
kernel y ~ Normal(mu, var = s2)
"""
_OWN, _COMMON = "s2(Kind) ~ InvGamma(4, 1); mu(Kind) ~ Normal(0, 1.5)", "s2 ~ InvGamma(4, 1); mu ~ Normal(0, 1.5)"
_MODELS = {
    "nested": _MODEL.format(locations=_OWN, masses="masses { V(Kind) ~ Beta(1, 1) }"),
    "common atoms": _MODEL.format(locations=_COMMON, masses="masses { V(Kind) ~ Beta(1, 1) }"),
    "varying": _MODEL.format(locations=_OWN, masses="masses { a(Kind) ~ Normal(0, 1); V = logistic(a + t) }"),
    "hidden": _MODEL.format(locations=_COMMON, masses="masses dirichlet(1); masses by Kind ~ DP(2)"),
}
# Five outer units. With a head, `A(Kind)` belongs to combinations whose only member is the outermost mixture.
_MODELS["units"] = _MODELS["nested"].replace("w: group", "u: group").replace("per w", "per u")
_MODELS["head and sticks"] = """
data y: real
data u: group
mixture Kind per u { head { Usual { V ~ Beta(1, 5) } }; tail { masses { V ~ Beta(2, 2) } } }
A(Kind) ~ Normal(0, 1.5)
mixture G { locations { mu(Kind) ~ Normal(A, 0.5) }; masses dirichlet(1) }
kernel y ~ Normal(mu, 0.5)
"""
# The inner allocations must be drawn after any move that sums them out.
_ALWAYS = (InnerAllocation, ReadOthers, SortUnits, RedrawMasses, RedrawCombinations)


def _scores(name, kind, plant=None):
    def tamper(sampler):
        for (each, setting), move in zip(sampler.turns, sampler.sweep.moves, strict=True):
            move.rate = 2.0 if each is kind else float(each in _ALWAYS)
            if plant and each is kind:
                plant(move, sampler.address(sampler.plan.mixtures[setting.index].labelled_log_shares[0]))

    return failures(joint_test(compiled(_MODELS[name]), TABLE, 2000, sweeps=3, tamper=tamper)[0])


def _with_a_heavier_prior_draw(move, _):
    move.log_fresh = -1.0


def _without_the_kernel(move, nothing):
    move.rows.combinations[0].mix.log_likelihoods[:] = nothing


def _without_the_opening(move, _):
    move.masses.log_opening_address = 0


def _with_unchecked_scans(move, _):
    for refit in move.annealing.refits:
        refit.conditional.term_count = 0


def _without_the_sticks_prior(move, nothing):
    move.log_stick_priors[:] = nothing


def _as_if_later_rows_were_taken(move, _):
    move.log_lost = move.log_won


def _without_the_last_term(move, _):
    move.sticks.updates[0].term_count -= 1


def _without_the_locations_prior(move, nothing):
    move.steps.log_prior_in_use = nothing


_PLANTED = [
    ("nested", OuterAllocation, _with_a_heavier_prior_draw),
    ("nested", InnerAllocation, _without_the_kernel),
    ("nested", OwnComponent, _without_the_opening),
    ("nested", OwnComponent, _with_unchecked_scans),
    ("hidden", OwnComponent, _without_the_opening),
    ("units", OuterSplit, _without_the_opening),
    ("units", OuterSplit, _with_unchecked_scans),
    ("head and sticks", OuterSplit, _without_the_opening),
    ("head and sticks", OwnComponent, _without_the_opening),
    ("nested", NestedSwaps, _without_the_sticks_prior),
    ("common atoms", NestedSwaps, _without_the_sticks_prior),
    ("varying", NestedSwaps, _as_if_later_rows_were_taken),
    ("nested", UpdateCombinations, _without_the_last_term),
    ("hidden", HiddenJumps, _without_the_locations_prior),
]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "kind"), dict.fromkeys(each[:2] for each in _PLANTED))
def test_each_move_alone_keeps_the_joint_distribution(name, kind):
    assert not _scores(name, kind)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "kind", "plant"), _PLANTED)
def test_a_planted_error_is_caught(name, kind, plant):
    assert _scores(name, kind, plant)
