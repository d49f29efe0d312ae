"""Masses by group: each move on its own, planted errors, and the law of the tables."""

from __future__ import annotations

import numpy as np
import pytest
from fitting import compiled
from joint import moves_alone
from programs import TABLE
from scipy import stats

from ddplang.native.jit import Entry
from ddplang.native.random import fold
from ddplang.native.structs import Floats
from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.masses.restaurants import draw_tables
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.exchange import Exchange
from ddplang.sampler.moves.gibbs import RedrawMasses, UpdateLocations, UpdateShared, UpdateSticks
from ddplang.sampler.moves.group_jumps import GroupJumps
from ddplang.sampler.moves.group_steps import BIRTH, KINDS, POUR, SPLIT, STIR, STRETCH, TILT
from ddplang.sampler.moves.labels import Reorder, SwapLabels
from ddplang.sampler.moves.seating import MarkTables, SeatTables
from ddplang.sampler.moves.split_merge import SplitMerge
from ddplang.sampler.moves.tables import SortUnits
from ddplang.sampler.moves.transfer import Transfer
from ddplang.sampler.targets.location_steps import LocationSteps

pytestmark = pytest.mark.slow

SOURCES = {
    "two levels": """
        data y: real; data g, w, site: group
        A ~ Gamma(4, 2); B ~ Gamma(4, 2); M ~ Gamma(3, 2)
        mixture G {
          locations { mu(g) ~ Normal(0, 1.5) }
          masses dirichlet(M); masses by w ~ DP(A); masses by site ~ DP(B)
        }
        kernel y ~ Normal(mu(g), 1)
        """,
    "head and discount": """
        data y, t: real; data u, site: group
        A ~ Gamma(4, 2); d ~ Uniform(0, 0.6)
        mixture G per u {
          head { Null { mu ~ Normal(0, 0.5); a ~ Normal(0, 1); V = logistic(a + t - 1) } }
          tail { locations { mu ~ Normal(0, 1.5) }; masses pitman_yor(d, 1) }
          masses by site ~ DP(A)
        }
        kernel y ~ Normal(mu, 1)
        """,
    "sticks": """
        data y: flag; data w: group
        A ~ Gamma(4, 2); B ~ Normal(0, 0.5)
        mixture G {
          locations { mu ~ Normal(0, 2) }
          masses { a ~ Normal(B, 1); b ~ Normal(0, 1); V = logistic(a + b * (w == "e")) }; masses by w ~ DP(A)
        }
        kernel y ~ Bernoulli(logistic(mu))
        """,
    "finite": """
        data y: flag; data w: group
        A ~ Gamma(4, 2); extra ~ Poisson(2)
        mixture G {
          locations { mu ~ Normal(0, 2) }
          masses ~ Dirichlet(3 / (2 + extra)); components 1 + extra; masses by w ~ DP(A)
        }
        kernel y ~ Bernoulli(logistic(mu))
        """,
}
# Two sites of several units each, within which `t` does not change.
ROWS = {"head and discount": TABLE | {"site": TABLE["w"], "t": [1.0 * (each == "e") for each in TABLE["w"]]}}
_TABLES = (SeatTables, SortUnits, MarkTables, RedrawMasses)
MOVES = {
    "allocation": (Allocation,),
    "updates": (UpdateShared, UpdateLocations, UpdateSticks, *_TABLES),
    "split-merge": (SplitMerge, *_TABLES),
    "transfer": (Transfer, *_TABLES),
    "exchange": (Exchange, *_TABLES),
    "swaps": (SwapLabels, Reorder, *_TABLES),
    "jumps": (GroupJumps,),
}


def run_only(name, move, plant=None, replicates=3000, forced=()):
    return moves_alone(compiled(SOURCES[name]), ROWS.get(name, TABLE), MOVES[move], 20, plant, replicates, forced)


@pytest.mark.parametrize(
    ("name", "move"),
    [
        *((name, move) for name in SOURCES for move in ("allocation", "updates", "split-merge", "jumps")),
        ("head and discount", "transfer"),
        ("two levels", "exchange"),
        ("sticks", "swaps"),
    ],
)
def test_move_alone(name, move):
    assert not run_only(name, move)[0]


@pytest.mark.parametrize("move", ["allocation", "updates", "split-merge", "jumps"])
@pytest.mark.parametrize("name", ["sticks", "finite"])
def test_move_alone_on_merged_rows(name, move):
    assert not run_only(name, move, replicates=2000, forced=["merged rows"])[0]


def test_the_check_in_double_precision():
    wrong, sampler = run_only("head and discount", "jumps", replicates=1500, forced=["double precision"])
    assert not wrong and sampler.part(GroupJumps, 0).is_checked


def _only(kind):
    def choose(sampler):
        sampler.part(GroupJumps, 0).mixing[:] = [each == kind for each in range(KINDS)]

    return choose


@pytest.mark.parametrize("kind", range(KINDS))
def test_each_kind_of_jump_alone(kind):
    wrong, sampler = run_only("two levels", "jumps", _only(kind))
    assert not wrong and sampler.part(GroupJumps, 0).passed[kind] > 8000


def _with_wrong_concentrations(part):
    """The part gets a copy of the groups whose concentrations are stuck at a wrong value."""
    groups = type(part.groups).__new__(type(part.groups))
    vars(groups).update(vars(part.groups), words=part.groups.words.copy(), owned=dict(part.groups.owned))
    groups.concentrations = np.full(groups.depth_count, 0.5)
    part.groups = groups


@pytest.mark.parametrize("kind", [BIRTH, SPLIT, TILT, POUR, STIR])
def test_jumps_with_a_wrong_prior_of_the_shares_are_caught(kind):
    def plant(sampler):
        _only(kind)(sampler)
        sampler.mixtures[0].add_slots(200)  # the copy would not follow the slots if they grew
        _with_wrong_concentrations(sampler.part(GroupJumps, 0).steps.shares)

    assert run_only("two levels", "jumps", plant)[0]


def _with_fitted_shares(sampler):
    _only(SPLIT)(sampler)
    sampler.part(GroupJumps, 0).steps.widespread = 0.0


@pytest.mark.parametrize("name", ["two levels", "head and discount"])
def test_splits_with_fitted_shares(name):
    wrong, sampler = run_only(name, "jumps", _with_fitted_shares)
    assert not wrong and np.any(sampler.part(GroupJumps, 0).steps.fitted.log_likelihoods[1])


def test_shares_that_are_fitted_under_a_wrong_prior_are_caught():
    def plant(sampler):
        _with_fitted_shares(sampler)
        sampler.mixtures[0].add_slots(200)
        _with_wrong_concentrations(sampler.part(GroupJumps, 0).steps.fitted)

    assert run_only("two levels", "jumps", plant)[0]


def test_a_stretch_that_moves_what_its_jacobian_does_not_count_is_caught():
    def plant(sampler):
        _only(STRETCH)(sampler)
        places = sampler.part(LocationSteps, 0).places
        places[1:] = places[0]

    assert run_only("two levels", "jumps", plant)[0]


def test_tables_that_are_seated_under_one_level_too_few_are_caught():
    def plant(sampler):
        masses_of(sampler, 0).franchise.first_leaf += 1

    assert run_only("two levels", "updates", plant, replicates=1000)[0]


def test_a_split_that_leaves_out_the_tables_is_caught():
    def plant(sampler):
        masses_of(sampler, 0).franchise.has_urn = False

    assert run_only("head and discount", "split-merge", plant)[0]


def test_an_allocation_that_forgets_the_groups_is_caught():
    def plant(sampler):
        sampler.mixtures[0].add_slots(200)
        allocation, masses = Allocation.built(sampler, 0), masses_of(sampler, 0)
        wrong = type(masses).__new__(type(masses))
        vars(wrong).update(vars(masses), words=masses.words.copy(), owned=dict(masses.owned))
        _with_wrong_concentrations(wrong)
        wrong.groups.leaves = wrong.groups.leaves[::-1][8:].copy()
        allocation.masses = wrong

    assert run_only("two levels", "allocation", plant, replicates=1000)[0]


def test_sticks_that_count_units_in_place_of_tables_are_caught():
    def plant(sampler):
        sampler.part(MarkTables, 0).rate = 0
        sampler.mixtures[0].data.table[sampler.part(MarkTables, 0).column] = 1

    assert run_only("sticks", "updates", plant)[0]


@Entry
def _draw_many(customers: float, weight: float, count: int, out: Floats) -> None:
    for k in range(count):
        out[k] = draw_tables(fold(1, k), customers, weight)


@pytest.mark.parametrize(("customers", "weight"), [(5, 0.7), (129, 40.0), (3000, 2.5), (3000, 500.0), (10**6, 0.3)])
def test_tables_are_a_sum_of_independent_trials(customers, weight):
    drawn, chances = np.zeros(20_000), weight / (weight + np.arange(customers))
    _draw_many(customers, weight, len(drawn), drawn)
    variance = chances @ (1 - chances)
    assert abs(drawn.mean() - chances.sum()) < 4.5 * np.sqrt(variance / len(drawn))
    assert stats.norm.sf(abs(drawn.var() / variance - 1) / 0.015) > 1e-5
