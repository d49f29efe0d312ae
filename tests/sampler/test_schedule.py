"""The one list of moves: it is safe, it is what `explain` prints, and no optimisation changes it."""

import numpy as np
import pytest
from fitting import NORMALS, ORDERED, compiled, sample

from ddplang.sampler import alike
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.gibbs import RedrawMasses, UpdateLocations, UpdateShared
from ddplang.sampler.moves.jumps import Jumps
from ddplang.sampler.moves.move import Setting
from ddplang.sampler.moves.regroup import Regroup
from ddplang.sampler.moves.split_merge import SplitMerge
from ddplang.sampler.moves.tables import SortUnits
from ddplang.sampler.schedule import Schedule, StaleValue, Turn, checked

FIELD = """data x, y: real; data u: group; c ~ Normal(0, 1)
mixture G per u { locations { f(x) ~ GP(Matern32(1, 1)) }; masses dirichlet(1) }; kernel y ~ Normal(c + f(x), 0.5)"""


def turns(*kinds):
    return [Turn(kind, Setting(compiled(FIELD).sampler_plan, 0, None)) for kind in kinds]


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ([SplitMerge, Allocation, RedrawMasses], "Allocation would read the unoccupied components"),
        ([UpdateShared, Jumps, RedrawMasses], "Jumps would read"),
        ([Regroup, UpdateShared, UpdateLocations, RedrawMasses], "UpdateShared would read the Gaussian process"),
        ([Allocation, SplitMerge], "a draw would keep"),
        ([Regroup, RedrawMasses], "a draw would keep the Gaussian process"),
    ],
)
def test_an_order_that_reads_a_stale_value_is_refused(kinds, message):
    with pytest.raises(StaleValue, match=message):
        checked(turns(*kinds))


def test_rows_are_sorted_just_where_they_have_changed():
    found = checked(turns(UpdateLocations, UpdateLocations, Allocation, UpdateLocations))
    assert [turn.kind for turn in found] == [SortUnits, *[UpdateLocations] * 2, Allocation, SortUnits, UpdateLocations]


def test_a_move_that_declines_says_why():
    assert "not exchange of rows: a unit's rows must stay together" in str(compiled(FIELD).plan)
    sticks = NORMALS.replace("pitman_yor(d, M)", "{ V ~ Beta(2, M) }")
    assert "the weights of explicit sticks have no simple density" in str(compiled(sticks).plan)
    assert "the clusters of G: split-merge" in str(compiled(sticks).plan)


@pytest.mark.parametrize(("points", "scans"), [(96, True), (97, False)])
def test_the_data_decide_some_moves(points, scans):
    table = {"x": np.tile(np.arange(points), 2), "u": np.repeat([0, 1], points)}
    assert "Gaussian process integrated out, if there are few points" in str(compiled(FIELD).plan)
    assert ("the process has over 96 points" not in str(compiled(FIELD).explain(table))) == scans


PAIRS = """data a, b: real
mixture G { locations normal_inverse_wishart([0, 0], 0.1, 5, diag([1, 1])); masses dirichlet(1) }
kernel (a, b) ~ MvNormal(mu, Sigma)"""
ITEMS = """data items[]: flag from "a", "b"
mixture G { locations { p[items] ~ Beta(1, 1) }; masses dirichlet(1) }; kernel items ~ Bernoulli(p)"""
BLANK_X = (
    """data a, b: real; m ~ Normal(0, 1); c ~ Normal(0, 1); kernel b ~ Normal(m, 1); kernel a ~ Normal(c * b, 1)"""
)


@pytest.mark.filterwarnings("ignore::ddplang.DdpWarning")
@pytest.mark.parametrize(
    ("source", "values", "repeats"),
    [
        (PAIRS, np.random.default_rng(0).normal(size=(2, 600)), False),
        (ITEMS, np.random.default_rng(0).integers(2, size=(2, 600)), True),
        (BLANK_X, [[0.3, 1.2, -0.4], [0.1, np.nan, 0.7]], False),
    ],
)
def test_a_table_is_explained_as_it_is_fitted(source, values, repeats):
    table = dict(zip("ab", values, strict=True))
    explained = str(compiled(source).explain(table))
    assert explained == str(sample(source, table, chains=1, draws=1, warmup=0).plan)
    assert ("the rows repeat" in explained) == repeats


def test_rows_without_their_responses_are_not_taken_for_repeats():
    assert "the rows repeat" not in str(compiled(PAIRS).explain({"id": np.arange(600)}))


CENSORED = """data a: positive; data b: flag
mixture G { locations { mu ~ Normal(0, 1) }; masses dirichlet(1) }; kernel a ~ LogNormal(mu, 1) censored right if b"""


@pytest.mark.parametrize(
    ("source", "table"),
    [(CENSORED, {"a": [1.0, 2.5]}), (PAIRS, {"a": [0.3, 1.2]}), (PAIRS, {"a": [np.nan] * 2, "b": [np.nan] * 2})],
)
def test_a_table_that_could_not_be_fitted_yet_is_explained(source, table):
    assert "the clusters of G: split-merge" in str(compiled(source).explain(table))


@pytest.mark.filterwarnings("ignore::ddplang.DdpWarning")
def test_merged_rows_and_surrogates_run_the_moves_that_are_explained(monkeypatch):
    rng = np.random.default_rng(0)
    data = {"arm": ["low", "mid", "high"] * 300, "z": [0, 1] * 450, "y": np.round(rng.normal(size=900) * 1.5, 1)}
    explained = [turn.kind for turn in Schedule(compiled(ORDERED).sampler_plan).turns]
    for least_copies in (1, np.inf):
        monkeypatch.setattr(alike, "LEAST_COPIES", least_copies)
        [sampler] = sample(ORDERED, data, chains=1, draws=1, warmup=0).record.run.samplers
        sampler.draw(200, 1)
        assert sampler.mixtures[0].merged == (least_copies == 1)
        assert [turn.kind for turn in sampler.turns] == explained and all(move.attempts for move in sampler.sweep.moves)
