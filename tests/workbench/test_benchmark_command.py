"""Benchmark doses on the command line, in the REPL, in figures and in the report."""

import io
import json
import sys

import numpy as np
import pytest
from scipy import stats
from workbench_tables import SHORT_FLAGS, column_flags, table, write_csv

from ddplang.api.charts import chart
from ddplang.api.conventional import conventional_doses
from ddplang.plots.marks import Dots, Guide, Line
from ddplang.plots.observed import _means, _risks
from ddplang.shell.templates import starter


def test_the_command_and_the_repl_give_what_python_does(fit_of, ddp, tmp_path, monkeypatch):
    fit = fit_of("binomial")
    fit.save("fit.nc")
    right = fit.benchmark("dose", 0.2, "added")
    done = ddp("benchmark", "fit.nc", "--bmr", 0.2, "--risk", "added", "--json", "--figure", "dose.png")
    fields = json.loads(done.out)
    assert (fields["bmd"], fields["bmdl"], fields["dose"]) == (right.bmd, right.bmdl, "mg/kg")
    assert (tmp_path / "dose.png").read_bytes().startswith(b"\x89PNG")
    assert fit.benchmark().figures in ddp("benchmark", "fit.nc", "mg/kg").out
    beyond = ddp("benchmark", "fit.nc", "--bmr", 0.999)
    assert "BMD > 50" in beyond.out and "beyond the highest dose, 50" in beyond.out
    assert ddp("benchmark", "fit.nc", "--bmr", 10).status == 2
    monkeypatch.setattr(sys, "stdin", io.StringIO(":load fit.nc\n:benchmark bmr=0.2 risk=added repl.png\n"))
    assert right.figures in ddp("repl").out and (tmp_path / "repl.png").exists()


def test_a_run_and_its_report_give_the_conventional_dose(fit_of, ddp, tmp_path):
    (tmp_path / "model.ddp").write_text(starter("binomial", {}))
    words = ["run", "model.ddp", write_csv("data.csv", table("binomial")), *column_flags("binomial"), *SHORT_FLAGS]
    right, done = fit_of("binomial").benchmark(), ddp(*words, "--report", "fit.html")
    for text in (done.out, (tmp_path / "fit.html").read_text(encoding="utf-8")):
        assert right.figures in text and "10% extra risk of Dead" in text and "conventional" in text
    assert json.loads(ddp(*words, "--json").out)["benchmarks"][0]["bmdl"] == right.bmdl


@pytest.mark.parametrize("template", ["regression", "survival", "density"])
def test_a_column_is_not_guessed_to_be_a_dose(fit_of, template):
    assert conventional_doses(fit_of(template)) == ([], [])


def test_the_figure_marks_the_doses_of_all_the_draws(fit_of):
    fit = fit_of("binomial")
    dose, marks = fit.benchmark(), chart(fit, "benchmark", {"draws": 10}).panels[0].marks
    level, bmd, bmdl = (mark for mark in marks if isinstance(mark, Guide))
    assert (bmd.x[0], bmdl.x[0]) == (dose.bmd, dose.bmdl)
    control = np.asarray(fit.mean(at={"dose": 0, "trials": 1}))
    assert level.y[0] == pytest.approx(np.median(control + 0.1 * (1 - control)))


def test_the_figure_of_a_fall_shows_the_risk_of_no_event(fit_of):
    high, low = (chart(fit_of("binomial"), "benchmark", {"adverse": side}).panels[0].marks for side in ("high", "low"))
    for kind in (Line, Dots):
        [rising], [falling] = ([mark for mark in each if isinstance(mark, kind)] for each in (high, low))
        assert (rising.y[-1], rising.band[0][-1]) == pytest.approx((1 - falling.y[-1], 1 - falling.band[1][-1]))


def test_between_groups_the_bmdl_is_a_tested_dose(fit_of):
    fit = fit_of("ordered-groups")
    dose, means = fit.benchmark("group", 0.1, "relative"), np.asarray(fit.mean(at={"group": [0, 5, 50]}))
    right = [np.interp(1.1 * each[0], each, [0, 5, 50], right=np.inf) for each in means.reshape(-1, 3)]
    np.testing.assert_allclose(np.ravel(dose), right)
    assert dose.bmdl == 5 < dose.bmd < dose.bmdu == 50


def test_the_observed_intervals_are_the_classical_ones():
    one_row = _risks(np.zeros(1), np.array([7.0]), np.array([20.0]), np.ones(1), 0.9)
    np.testing.assert_allclose(np.ravel(one_row.band), stats.binomtest(7, 20).proportion_ci(0.9, "wilson"))
    litters = _risks(np.zeros(4), np.array([0.0, 5, 2, 0]), np.full(4, 5.0), np.ones(4), 0.9)
    assert litters.y == one_row.y and np.ptp(litters.band) > 1.5 * np.ptp(one_row.band)
    y = np.random.default_rng(0).normal(size=(2, 5))
    pooled = _means(np.zeros(2), y.mean(axis=1), np.full(2, 5.0), y.std(axis=1, ddof=1), np.ones(2), 0.9)
    np.testing.assert_allclose(np.ravel(pooled.band), stats.ttest_1samp(y.ravel(), 0).confidence_interval(0.9))
