"""The largest gap between two cdfs is found wherever it lies, and averaged over every kind of row."""

import numpy as np
from fitting import ORDERED, prior
from numpy.testing import assert_allclose

import ddplang
from ddplang.design.bind import bind
from ddplang.posterior.spanning import misses_a_level


def test_a_gap_in_a_rare_or_narrow_component_is_found():
    fit = prior(ORDERED, {"y": [0.0, 1, 2], "z": [0, 0, 0], "arm": ["low", "mid", "high"]}, 300, constants={"M": 3})
    cdf = np.asarray(fit.cdf(np.linspace(-90, 90, 3000), at={"arm": ["low", "mid"], "z": 0}))
    right = (cdf[:, :, 0] - cdf[:, :, 1]).max(axis=-1)
    assert_allclose(fit.distance("mu", "low", "mid", by="cdf"), right, atol=3e-3, rtol=5e-3)


def test_rows_that_lack_a_rare_level_do_not_stand_for_all():
    model = ddplang.compile(
        "data y, x: real; data rare: flag; m ~ Normal(0, 1); kernel y ~ Normal(m * (x > 2), 1 + rare)"
    )
    design = bind(model.program, {"y": [0, 0, 0], "x": [0, 3, 0], "rare": [0, 0, 1]})
    nodes = model.program.kernels[0].law.arguments
    found = [
        misses_a_level(design.at(design.columns.take(np.array(rows))), nodes, ()) for rows in ([0, 1], [0, 2], [1, 2])
    ]
    assert found == [True, True, False]
