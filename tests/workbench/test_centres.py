"""The `centres` starter, and its results in the command line, the plots and the report."""

import json

import numpy as np
import pytest
from workbench_tables import SHORT

from ddplang.api.charts import chart
from ddplang.diagnostics import UsageError
from ddplang.plots.marks import Bars, Line

pytestmark = pytest.mark.slow
SHARES = {"<b>north": 0.1, "south": 0.5, "west": 0.9}


@pytest.fixture(scope="module")
def fit(model_of):
    high = np.concatenate([np.arange(100) < 100 * share for share in SHARES.values()])
    table = {"y": np.random.default_rng(0).normal(12 * high - 6), "centre": np.repeat(list(SHARES), 100)}
    return model_of("centres").sample({name: each[5:] for name, each in table.items()}, **SHORT | {"draws": 300})


def test_the_chart_stacks_each_centres_masses_beside_its_density(fit):
    masses, densities = chart(fit, "centres", {}).panels
    lows = next(mark for mark in masses.marks if isinstance(mark, Bars))
    assert masses.x_ticks == [*SHARES, "all"]
    assert lows.y[::2][:3] == pytest.approx([0.95, 0.5, 0.1], abs=0.04)
    curves = [mark for mark in densities.marks if isinstance(mark, Line)]
    assert [np.trapezoid(each.y * (each.x < 0), each.x) for each in curves] == pytest.approx(lows.y[::2], abs=0.04)


def test_the_command_and_the_report_give_the_table(fit, ddp):
    fit.save("fit.nc")
    assert json.loads(ddp("centres", "fit.nc", "--by", "centre", "--json").out)["table"] == list(fit.centres())
    assert "(population)" in ddp("centres", "fit.nc", "--figure", "centres.png").out
    page = fit.report("report.html").read_text(encoding="utf-8")
    assert 'id="centres"' in page and "<b>north" not in page


def test_a_model_without_centres_says_so(fit_of):
    with pytest.raises(UsageError, match="has no group with masses of its own"):
        fit_of("density").centres()
