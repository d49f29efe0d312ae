"""A curve is averaged over the right rows, and drawn on a grid that follows it."""

import numpy as np
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats

import ddplang
from ddplang.api.charts import chart
from ddplang.plots.grids import log_scale_for, refined, with_crowds
from ddplang.plots.maps import _is_resolved
from ddplang.plots.marks import Line
from ddplang.shell.display import Display
from ddplang.shell.results import show_chart

ADJUSTED = """
data y, z: real; data arm, ward: group
shift ~ Normal(0, 0.01); slope ~ Normal(1, 0.01); b(arm, ward) ~ Normal(0, 0.01)
kernel y ~ Normal(shift * (arm == "b") + slope * z + b(arm, ward), 0.3)
"""


@pytest.fixture(scope="module")
def adjusted():
    model, arm = ddplang.compile(ADJUSTED), np.repeat(["a", "b"], 200)

    def fit(z, ward=("w",) * 400):
        return model.sample({"y": z, "z": z, "arm": arm, "ward": ward}, prior_only=True, chains=1, draws=50, seed=1)

    return fit


def curves(drawn):
    return [mark for panel in drawn.panels for mark in panel.marks if isinstance(mark, Line) and mark.band]


def test_a_confounder_is_not_drawn_as_an_effect(adjusted):
    z = np.random.default_rng(0).lognormal(np.repeat([0, 1], 200), 0.7)
    fit = adjusted(z)
    drawn = chart(fit, "density", {"by": "arm"})
    for arm, line in zip("ab", curves(drawn), strict=True):
        right = fit.density(line.x, at={"arm": arm}, average=True).summary()["mean"]
        assert_allclose(line.y, right, atol=0.03 * right.max())
    assert "adjusted for" in drawn.notes[0]


@pytest.mark.filterwarnings("error")
def test_levels_within_a_group_stay_its_own(adjusted):
    z = np.repeat([0.0, 3], 200)
    drawn = chart(adjusted(z, np.arange(400) // 50), "cdf", {"by": "arm", "y": [1.5]})
    assert_allclose([line.y[0] for line in curves(drawn)], 0.5, atol=0.01)
    assert "its own ward" in drawn.caption


@pytest.mark.slow
def test_data_are_drawn_only_over_a_curve_for_their_own_population():
    rng, arm = np.random.default_rng(0), np.repeat([0, 1], 100)
    model = ddplang.compile(ADJUSTED)
    for shift, has_data in ((0, True), (2, False)):
        z = rng.normal(shift * arm)
        data = {"y": rng.normal(z, 0.3), "z": z, "arm": np.array(["a", "b"])[arm], "ward": [1] * 200}
        drawn = chart(model.sample(data, chains=1, draws=20, warmup=20, seed=1), "cdf", {"by": "arm"})
        assert len(drawn.panels[0].marks) == 2 + 2 * has_data


def test_a_narrow_peak_beside_wide_values_keeps_its_area():
    def density(y):
        return (0.8 * stats.norm.pdf(y, 1, 0.003) + 0.2 * stats.norm.pdf(y, 60, 10))[None]

    rng = np.random.default_rng(0)
    values = np.append(rng.normal(1, 0.003, 160), rng.normal(60, 10, 40))
    x, [y] = refined(with_crowds(np.linspace(-10, 100, 150), values, False), density, None, False)
    assert (y[1:] + y[:-1]) / 2 @ np.diff(x) == pytest.approx(1, abs=0.02)
    assert y.max() == pytest.approx(density(1)[()].item(), rel=0.02) and len(x) < 400


@pytest.mark.parametrize(
    ("doses", "least"),
    [([0, 1, 3, 10, 30, 100], 1), ([0.004, 1, 1000], 0.003), ([0, 25, 50, 100], None), ([-1, 1, 10, 1000], None)],
)
def test_an_axis_is_in_logs_where_the_doses_call_for_it(doses, least):
    scale = log_scale_for(np.array(doses, float))
    assert (scale and scale.least) == least
    if scale:
        assert_allclose(scale.value(scale.place(np.array(doses))), doses)
        assert (0 in scale.ticks(doses[0], doses[-1])) == (doses[0] == 0)


@pytest.mark.parametrize("kind", ["curve", "benchmark", "trace", "tests", "predictive"])
def test_a_plot_of_an_unconverged_fit_says_so(fit_of, kind, capsys):
    fit = fit_of("dose-response")
    assert not fit.converged
    assert any("NOT converged" in each.get_text() for each in fit.plot(kind).findobj(Text))
    show_chart(chart(fit, kind, {}), Display())
    assert "NOT converged" in capsys.readouterr().out


def test_a_few_extreme_rows_count_in_an_average(adjusted):
    z = np.append(np.random.default_rng(0).lognormal(0, 1, 396), [40, 50, 60, 70])
    fit = adjusted(z)
    [line] = chart(fit, "risk", {"x": "arm", "cutoff": 45}).panels[0].marks
    assert_allclose(line.y, 3 / 400, rtol=0.02)


def test_a_map_is_resolved_only_if_its_grid_follows_the_surface():
    x = np.linspace(0, 1, 20)
    noise = np.random.default_rng(0).normal(size=(400, 20, 20))
    assert _is_resolved(noise + np.sin(3 * x)) and not _is_resolved(noise + np.sin(30 * x))
