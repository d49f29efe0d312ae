"""A failed check comes first wherever a fit is shown, and a conflict is never shown as evidence."""

import json

import numpy as np
import pytest
from workbench_tables import SHORT, SHORT_FLAGS, write_csv

import ddplang
from ddplang.api.charts import chart
from ddplang.shell.display import Display
from ddplang.shell.repl.session import Session
from ddplang.shell.templates import starter

pytestmark = pytest.mark.filterwarnings("ignore::ddplang.DdpWarning")

HEADING = "The model does NOT fit these data"
GROUP = np.repeat([1, 2, 3], 40)
TURNING = {"<b>y": np.random.default_rng(0).normal(np.repeat([20, 26, 20], 40)), "group": GROUP}


@pytest.fixture(scope="module")
def fit(model_of):
    return model_of("ordered-groups").sample(TURNING, columns={"y": "<b>y"}, **SHORT)


@pytest.fixture(scope="module")
def saved(fit, tmp_path_factory):
    return fit.save(tmp_path_factory.mktemp("checks") / "fit.nc")


def test_a_loaded_fit_has_the_same_checks(fit, saved):
    loaded = ddplang.load(saved)
    assert str(loaded.checks()) == str(fit.checks()) and loaded.cautions == fit.cautions and not loaded.adequate


def test_python_leads_with_the_failure(fit, tmp_path):
    assert repr(fit).splitlines()[1].startswith(HEADING)
    for page in (fit._repr_html_(), fit.report(tmp_path / "fit.html").read_text()):
        assert page.index(HEADING) < page.index("NOT converged")
        assert page.split("Tests of mu")[1].split("</table>")[0].count("<td>conflict</td>") == 4
        assert "<b>y" not in page and "&lt;b&gt;y" in page
    assert [edge.text == "conflict" for edge in chart(fit, "tests", {}).panels[0].marks[0].edges] == [False, True]


def test_a_run_leads_with_the_failure_and_says_it_once(ddp, tmp_path):
    (tmp_path / "m.ddp").write_text(starter("ordered-groups", {"y": "<b>y"}))
    words = ["run", "m.ddp", write_csv(tmp_path / "d.csv", TURNING), *SHORT_FLAGS]
    shown, as_json = ddp(*words), ddp(*words, "--json")
    assert shown.out.startswith(HEADING) and "conflict with the order" not in shown.err and "conflict─" in shown.out
    fields = json.loads(as_json.out)
    assert HEADING in as_json.err and fields["adequate"] is False and fields["checks"][0]["check"] == "order"
    assert [(row["conflict"], row["bayes_factor"]) for row in fields["tests"][1:]] == [(True, None)] * 2


def test_commands_on_a_saved_fit(ddp, saved, fit_of, tmp_path):
    checked = ddp("checks", saved)
    assert checked.status == 5 and checked.out.startswith(HEADING) and "group is 2, against 3" in checked.out
    assert json.loads(ddp("checks", saved, "--json").out)["adequate"] is False
    assert ddp("plot", saved).err.startswith(f"warning: {HEADING}")
    good = ddp("checks", fit_of("ordered-groups").save(tmp_path / "good.nc"))
    assert good.status == 0 and "passed every check" in good.out


@pytest.mark.parametrize("command", ["checks", "summary", "test"])
def test_the_repl_leads_with_the_failure(saved, capsys, command):
    session = Session(Display())
    session.command("load", [str(saved)])
    assert capsys.readouterr().out.startswith(HEADING)
    session.command(command, [])
    assert capsys.readouterr().out.startswith(HEADING)


def test_a_conflict_along_a_dose_is_marked_in_its_plot(model_of):
    data = {"dose": [0, 10, 30, 100], "events": [2, 25, 48, 10], "trials": [50] * 4}
    fit = model_of("quantal").sample(data, **SHORT)
    assert [row["conflict"] for row in fit.tests()] == [False, False, True, False, True, True]
    bars, _, marked = chart(fit, "tests", {}).panels[0].marks
    assert (marked.label, marked.x.tolist(), bars.y[2]) == ("conflict", [65], 0)


def test_a_figure_says_that_its_fit_failed(fit, monkeypatch):
    monkeypatch.setattr(ddplang.Fit, "converged", True)
    assert "FAILED a check" in chart(fit, "tests", {}).warning


def test_a_steep_effect_is_adequate(model_of):
    data = {"dose": [0, 10, 30, 100], "events": [0, 12, 49, 50], "trials": [50] * 4}
    assert model_of("quantal").sample(data, **SHORT).adequate


@pytest.mark.slow
def test_the_predictive_plot_shows_interval_censored_data():
    model = ddplang.compile("data lo, hi: real; r ~ Gamma(2, 2); kernel t ~ Exponential(r) censored between lo and hi")
    fit = model.sample({"lo": [None, 1, 1, 2], "hi": [1, 2, 2, None]}, **SHORT)
    data = chart(fit, "predictive", {}).panels[0].marks[-1]
    assert data.label == "Turnbull" and np.interp([1, 2], data.x, data.y) == pytest.approx([0.25, 0.75])
