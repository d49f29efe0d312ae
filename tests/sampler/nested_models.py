"""The four nested processes and a chain of three mixtures on six rows, with answers by importance sampling.

Allocations are drawn from their prior, with forty sticks. Each is weighed by the marginal likelihood of its clusters,
which has a closed form. Nothing here uses ddplang.
"""

import numpy as np
from scipy.special import ndtr

_MODEL = """
data y: real
data centre: group
{outer}
mixture G {{
  locations {{ mu{by} ~ Normal(0, 2) }}
  {masses}
}}
kernel y ~ Normal(mu, 0.5)
"""
_KIND, _STICKS = "mixture Kind per centre { masses dirichlet(1) }", "masses { V(Kind) ~ Beta(1, 1) }"
SOURCES = {
    "common atoms": _MODEL.format(outer=_KIND, by="", masses=_STICKS),
    "nested": _MODEL.format(outer=_KIND, by="(Kind)", masses=_STICKS),
    "hidden": _MODEL.format(outer=_KIND, by="", masses="masses dirichlet(1); masses by Kind ~ DP(2)"),
    "enriched": _MODEL.format(
        outer="data x: real\nmixture Kind { locations { m ~ Normal(0, 2) }; masses dirichlet(1) }\n"
        "kernel x ~ Normal(m, 0.5)",
        by="(Kind)",
        masses=_STICKS,
    ),
    "chain": _MODEL.format(
        outer="data region: group\nmixture Top per region { masses dirichlet(1) }\n"
        "mixture Kind per centre { masses { V(Top) ~ Beta(1, 1) } }",
        by="",
        masses=_STICKS,
    ),
}
# The third centre has one row, and the last has only a blank.
TABLE = {
    "y": [-1.5, -1.1, 0.2, -1.3, 1.4, 1.7, None],
    "x": [0.3, 0.1, 0.4, -1.0, -1.4, 0.9, None],
    "centre": list("aaabbcd"),
    "region": list("nnnnnsn"),
}
_STICK_COUNT, _FITTED = 40, 6
# The fitted rows are followed by one more of the first centre, two of a new one, and one of another new one.
_CENTRES, _REGIONS = np.array([0, 0, 0, 1, 1, 2, 0, 3, 3, 4]), np.array([0, 0, 1, 2, 3])


def _broken(sticks):
    return sticks * np.concatenate([np.ones_like(sticks[..., :1]), np.cumprod(1 - sticks, axis=-1)[..., :-1]], axis=-1)


def _first_alike(labels):
    """For each unit, the first that has its label."""
    return (labels[:, :, None] == labels[:, None, :]).argmax(axis=2)


def _picks(rng, outer, masses=None):
    """A component for each unit, from masses that those with one outer component share."""
    if masses is None:
        masses = _broken(rng.random((*outer.shape, _STICK_COUNT)))
    sums = np.take_along_axis(masses, _first_alike(outer)[:, :, None], axis=1).cumsum(axis=2)
    return (sums < rng.random((*outer.shape, 1)) * sums[:, :, -1:]).sum(axis=2)


def _clusters(rng, atoms, values):
    """The log marginal likelihood, and a draw of each row's location given the fitted rows."""
    same = atoms[:, :, None] == atoms[:, None, :_FITTED]
    sizes, sums = same.sum(axis=2), same @ np.array(values[:_FITTED], float)
    precisions = 1 / 4 + 4 * sizes
    logs = (8 * sums**2 / precisions - np.log(4 * precisions) / 2)[:, :_FITTED] / sizes[:, :_FITTED]
    noise = np.take_along_axis(rng.standard_normal(atoms.shape), _first_alike(atoms), axis=1)
    return logs.sum(axis=1), 4 * sums / precisions + noise / np.sqrt(precisions)


def _count(labels):
    return (_first_alike(labels[:, :_FITTED]) == np.arange(_FITTED)).sum(axis=1)


def _weighted_draws(name, rng, draws):
    rows, masses = np.zeros((draws, len(_CENTRES)), int), None
    if name == "enriched":
        kinds = _picks(rng, rows)
    else:
        tops = _picks(rng, rows[:, :4])[:, _REGIONS] if name == "chain" else rows[:, : len(_REGIONS)]
        kinds = _picks(rng, tops)[:, _CENTRES]
    if name == "hidden":
        shapes = 2 * _broken(rng.random((draws, 1, _STICK_COUNT)))
        logs = np.log(rng.gamma(shapes + 1, size=(*rows.shape, _STICK_COUNT)))
        logs += np.log(rng.random(logs.shape)) / np.maximum(shapes, 1e-300)
        masses = np.exp(logs - logs.max(axis=2, keepdims=True))
    sticks = _picks(rng, kinds, masses)
    atoms = sticks + _STICK_COUNT * kinds * (name in ("nested", "enriched"))
    log_weights, locations = _clusters(rng, atoms, TABLE["y"])
    log_weights += _clusters(rng, kinds, TABLE["x"])[0] if name == "enriched" else 0
    below = ndtr(-locations / 0.5)
    figures = {"Kind.clusters": _count(kinds), "G.clusters": _count(sticks), "population": below[:, 9]}
    figures |= {"population squared": below[:, 8] * below[:, 9], "together": kinds[:, 0] == kinds[:, 3]}
    if name != "enriched":
        figures |= {"fitted centre": below[:, 6], "new centre squared": below[:, 7] * below[:, 8]}
    return np.exp(log_weights), figures


def answers(name, batches=20, draws=5000):
    """Each figure's posterior mean, with its standard error. The last three are of the cdf at 0."""
    rng = np.random.default_rng(1)
    parts = [_weighted_draws(name, rng, draws) for _ in range(batches)]
    totals, found = np.array([weights.sum() for weights, _ in parts]), {}
    for figure in parts[0][1]:
        sums = np.array([weights @ figures[figure] for weights, figures in parts])
        mean = sums.sum() / totals.sum()
        found[figure] = mean, np.std(sums - mean * totals, ddof=1) / totals.mean() / np.sqrt(batches)
    return found
