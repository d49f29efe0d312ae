"""The slopes and curvatures from which updates make their proposals."""

import numpy as np
from fitting import finished, python
from programs import TABLE

import ddplang
from ddplang.api.model import Model
from ddplang.design.bind import bind
from ddplang.sampler.sampler import PosteriorSampler
from ddplang.sampler.updates import field, slice
from ddplang.sampler.updates.terms import log_target, sum_terms
from ddplang.sampler.updates.update import Focus

# Every way in which a slice update reads its variable: alone, by level, as a vector, through an order, and in sums.
SLICED = """
data y, x: real; data t: positive; data g, w: group
order o on g { a <= b <= d; a <= c <= d }
mixture G {
  locations {
    mu(g) ~ Ordered(o, start = Logistic(0, 1), step = Gamma(2, 2))
    e(w) ~ StudentT(4, 0, 1); b ~ MvNormal([0, 0], [[1, 0.5], [0.5, 1]]); r ~ LogNormal(0, 1)
    v(w) ~ MvNormal([0, 0], [[1, 0], [0, 1]]); f(x) ~ GP(Matern32(1, range = 1))
  }
  masses dirichlet(1)
}
kernel y ~ Logistic(mu(g) + e(w) + b[1] * b[2] + v[1] * exp(v[2]) + f(x), 1)
kernel t ~ Exponential(r)
"""


def compare_slopes_with_differences():
    """It is interpreted, so that it can call the updates' own helpers."""
    model = Model(ddplang.compile(SLICED).program, ["Newton block"])
    table = TABLE | {"y": TABLE["x"], "t": np.exp(TABLE["t"])}
    sampler = PosteriorSampler(model.problem(bind(model.program, ddplang.Data(table))), 1)
    sampler.start(0)
    mix, compared = sampler.mixtures[0], []
    slot = mix.count.argmax()
    focus = Focus(chain=sampler.chain, mixture=mix, at=mix.offset[slot], table=mix.data.table, stop=10, rows=10)
    for planned, update in sampler.updates.items():
        if planned.kernel == "gaussian_field":
            field.expand(update, focus, 1.0)
            slope, curvature = update.work[: 2 * update.size].reshape(-1, 2).sum(axis=0)
            values = mix.values(slot)[update.places[0] :][: update.size]
            found = []
            for step in (-1e-4, 1e-4, 1e-4):
                values += step
                found.append(log_target(update, focus))
            assert_expands(found, slope, curvature)
        elif planned.kernel == "slice_sample":
            sum_terms(update.extras, update.extra_count, focus, update.work, 2 * update.size)
            group = update.size // update.width if update.together else 1
            for first in range(0, update.size, group):
                origin, found, expansion = (
                    mix.values(slot)[update.places[first:][:group]],
                    np.zeros((3, group)),
                    np.zeros(2 * group),
                )
                slice._expand(update, focus, first, group, expansion)
                for step, out in zip((-1e-4, 0, 1e-4), found, strict=True):
                    slice._log_target(update, focus, first, group, origin + step, out)
                assert_expands(found, *expansion.reshape(-1, 2).T)
        compared += planned.variables * bool(planned.slopes)
    print(*sorted(each.name for each in compared))


def assert_expands(log_densities, slope, curvature):
    below, here, above = log_densities
    np.testing.assert_allclose(
        [slope, curvature], [(above - below) / 2e-4, (2 * here - above - below) / 1e-8], 1e-4, 1e-4
    )


def test_proposals_use_the_true_slope_and_curvature():
    code = "import test_gradients; test_gradients.compare_slopes_with_differences()"
    output, _ = finished(python(code, NUMBA_DISABLE_JIT="1"))
    assert len(output.split()) == 7, output
