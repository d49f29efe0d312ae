"""The search in warm-up under `allocations` finds and mends faults that are planted in the labels."""

from dataclasses import replace

import numpy as np
import pytest
from fitting import compiled

from ddplang.design.bind import bind
from ddplang.design.visits import Visits
from ddplang.sampler.moves.field_search import SearchFields
from ddplang.sampler.sampler import PosteriorSampler
from ddplang.sampler.targets.crossings import Crossings

SOURCE = """
data y, x: real; data u: group
mixture G per u {
  locations { f(x) ~ GP(Matern12(2, 5)) }
  masses dirichlet(1)
  allocations(x) ~ GP(Matern32(1, 3))
}
kernel y ~ Normal(f, 0.3)"""
SITES, UNITS = np.arange(16) / 2, 80
X, UNIT = np.tile(SITES, UNITS), np.repeat(range(UNITS), len(SITES))


def true_labels():
    """Three components, with the masses 0.3, 0.35 and 0.35."""
    distances = 3**0.5 * abs(SITES[:, None] - SITES) / 3
    fields = np.random.default_rng(0).multivariate_normal(0 * SITES, (1 + distances) * np.exp(-distances), (2, UNITS))
    return np.where(fields[0] < -0.5, 0, 1 + (fields[1] > 0)).ravel()


def test_the_region_of_an_exchange_is_found_and_none_where_there_is_none():
    crossings = Crossings(Visits(np.arange(len(X)), len(SITES) * np.arange(UNITS + 1), X[:, None], [""] * UNITS))
    signs = np.array([0.0, 1, -1])[true_labels()]
    assert all(gain < 0 for gain, _ in crossings.suspects(signs))
    gain, inside = max(crossings.suspects(np.where(X > 5, -signs, signs)), key=lambda each: each[0])
    assert gain > 0 and np.array_equal(inside, X > 5)


FAULTS = {
    "exchange": lambda labels: np.where((X > 5) & (labels < 2), 1 - labels, labels),
    "one surface twice": lambda labels: np.where((labels == 2) & (UNIT % 4 > 0), 0, labels + 1),
    "order": lambda labels: np.array([2, 1, 0])[labels],
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_mended(fault):
    model, labels = compiled(SOURCE), true_labels()
    y = np.random.default_rng(1).normal(2 * labels - 2 + np.sin(X), 0.3)
    problem = model.problem(bind(model.program, {"y": y, "x": X, "u": UNIT}))
    sampler, truth = PosteriorSampler(problem, np.random.SeedSequence(0)), labels[problem.visits[0].rows]
    sampler.start(0)
    search = sampler.part(SearchFields, 0)
    search.refit(replace(search.layout(), labels=FAULTS[fault](labels)[problem.visits[0].rows]))
    sampler.warm_up(600, 600)
    found = search.layout().labels
    assert np.mean((found == 0) == (truth == 0)) > 0.98
    assert np.mean(found[truth == 1] == np.bincount(found[truth == 1]).argmax()) > 0.98
    assert np.mean(found[truth == 2] == np.bincount(found[truth == 2]).argmax()) > 0.98
