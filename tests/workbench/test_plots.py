import ast
import base64
import io
import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.text import Text
from rich.console import Console
from workbench_tables import SHORT, TABLES, table

import ddplang
from ddplang.api.charts import KINDS, chart, suited
from ddplang.design.bind import bind
from ddplang.plots.figures import figure_of, rendered
from ddplang.plots.marks import PROBABILITY, Bars, Chart, Dots, Field, Line, Network, Panel
from ddplang.plots.subject import Subject
from ddplang.posterior.hypotheses import hypotheses
from ddplang.posterior.results import Table
from ddplang.shell.display import Display
from ddplang.shell.results import show_chart
from ddplang.shell.templates import starter


def marks(drawn, kind, panel=0):
    return [mark for mark in drawn.panels[panel].marks if isinstance(mark, kind)]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("density", ["density", "clusters"]),
        ("ordered-groups", ["density", "cdf", "clusters"]),
        ("dose-response", ["curve", "density", "density", "risk", "clusters"]),
        ("binomial", ["curve", "density"]),
        ("survival", ["survival", "hazard", "density", "clusters"]),
        ("spatial", ["density", "map", "map", "clusters"]),
        ("head-tail", ["density", "classes", "clusters"]),
    ],
)
def test_the_plots_of_a_report_suit_the_model(fit_of, template, expected):
    assert [kind for kind, _ in suited(fit_of(template))["results"]] == expected


@pytest.mark.parametrize("template", TABLES)
def test_every_kind_is_labelled_and_sketched_or_says_why_not(fit_of, template, capsys):
    fit, made = fit_of(template), set()
    wanted = {kind for choices in suited(fit).values() for kind, _ in choices}
    for kind in wanted | {"joint", "map", "classes", "tests", "similarity", "curve"}:
        try:
            drawn = chart(fit, kind, {})
        except ddplang.UsageError:
            continue
        made.add(kind)
        assert all((panel.x_label and panel.y_label) or marks(drawn, Network) for panel in drawn.panels)
        show_chart(drawn, Display())
        assert drawn.title in capsys.readouterr().out
    assert wanted <= made <= set(KINDS)


def test_a_curve_is_the_mean_and_band_of_the_fits_own_draws(fit_of):
    fit = fit_of("ordered-groups")
    line = [each for each in marks(chart(fit, "cdf", {"level": 0.8}), Line) if each.band][-1]
    expected = fit.cdf(line.x, at={"group": 50}).summary(0.8)
    assert line.label == "50"
    np.testing.assert_allclose([line.y, *line.band], [expected[key] for key in ("mean", "lower", "upper")])


def test_a_histogram_holds_all_of_its_group(fit_of):
    drawn = chart(fit_of("ordered-groups"), "density", {})
    assert [panel.title for panel in drawn.panels] == ["Arm = 0", "Arm = 5", "Arm = 50"]
    [bars] = marks(drawn, Bars, 2)
    assert bars.y @ np.diff(bars.x) == pytest.approx(1)
    assert bars.x[bars.y.argmax()] == pytest.approx(26, abs=1.5)


def test_the_order_graph_shows_the_tests(fit_of):
    fit = fit_of("ordered-groups")
    [graph] = marks(chart(fit, "tests", {}), Network)
    alike, apart = fit.tests()[:2]
    assert graph.edges[0][:3] == ("0", "5", 1 - alike["p_null"])
    assert graph.edges[1] == ("5", "50", 1, f">{1 - apart['p_null']:.2f}")


def test_local_tests_have_a_bar_for_each_knot_interval(fit_of):
    fit = fit_of("dose-response")
    [bars] = marks(chart(fit, "tests", {}), Bars)
    np.testing.assert_allclose(bars.x, fit.fitted.design.knots(fit.model.program.readable["mu"][0].domain), rtol=1e-5)
    [tested] = hypotheses(fit.fitted.design)
    np.testing.assert_allclose(
        bars.y, [(fit.distance("mu", *pair) > tested.within).mean() for pair in tested.pairs[: len(bars.y)]]
    )


def test_a_binomial_risk_is_for_one_trial(fit_of):
    fit, data = fit_of("binomial"), table("binomial")
    drawn = chart(fit, "risk", {})
    [line], [seen] = marks(drawn, Line), marks(drawn, Dots)
    assert line.y[-1] == pytest.approx(fit.mean(at={"dose": 50, "trials": 1}).mean())
    assert seen.y[-1] == pytest.approx(data["Dead"][60:].sum() / data["Pups"][60:].sum())


@pytest.mark.parametrize(("side", "expected"), [("right", [0, 0.25, 0.25, 0.625, 1]), ("left", [0, 0.5, 0.5, 0.75, 1])])
def test_censored_data_are_drawn_by_kaplan_and_meier(fit_of, side, expected):
    model = ddplang.compile(
        f"data y: real\ndata c: flag\nm ~ Normal(0, 1)\nkernel y ~ Normal(m, 1) censored {side} if c"
    )
    design = bind(model.program, {"y": [1, 2, 3, 4], "c": [0, 1, 0, 0]})
    fitted = replace(fit_of("density").fitted, problem=model.problem(design))
    [steps] = Subject(fitted, model.program.kernels[0], "y").empirical(np.arange(4), None)
    np.testing.assert_allclose([steps.x, steps.y], [[1, 1, 2, 3, 4], expected])


def test_a_map_of_a_fitted_unit_follows_its_data_and_is_surer_than_a_new_one(fit_of):
    known, new = (chart(fit_of("spatial"), "map", {"at": at}) for at in ({"replicate": "day 3"}, None))
    [mean] = marks(known, Field)
    assert mean.values[:, -2].mean() > mean.values[:, 1].mean() + 3
    assert marks(known, Field, 1)[0].values.min() < marks(new, Field, 1)[0].values.min()


def test_draws_from_the_prior_alone_are_plotted_as_such(sample):
    drawn = chart(sample("ordered-groups", prior_only=True), "cdf", {})
    assert drawn.caption.startswith("Prior mean")


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("densty", {}, "did you mean `density`"),
        ("density", {"colour": "red"}, "it takes by, at"),
        ("density", {"by": "grop"}, "did you mean `group`"),
        ("density", {"at": {"group": 7}}, "no such cell"),
        ("density", {"level": 95}, "between 0 and 1"),
        ("density", {"draws": 0}, "whole number"),
        ("trace", {"names": "M"}, "no trace of `M`"),
        ("density", {"path": "figure.doc"}, "must end in"),
    ],
)
def test_a_wrong_option_is_explained(fit_of, kind, options, message):
    with pytest.raises(ddplang.DdpError, match=message):
        fit_of("ordered-groups").plot(kind, **options)


ODD = ["_<b>x</b>", r"$\frac$", "[red]=1\x1b[2J"]


@pytest.fixture(scope="module")
def odd_fit():
    model = ddplang.compile("# </pre><script>alert(1)</script>\n" + starter("ordered-groups", {}, ",".join(ODD)))
    data = {"$<i>$": table("ordered-groups")["Weight"], "group": np.repeat(ODD, 30)}
    return model.sample(data, columns={"y": "$<i>$"}, **SHORT)


def test_a_users_text_stays_out_of_generated_code():
    odd = "x'); import shutil; ('"
    model = ddplang.compile(
        f'data y: real from "{odd}"; data g: group; lambda ~ Normal(0, 1); σ ~ HalfNormal(1); np ~ Normal(0, 1)\n'
        f'order o on g {{ "{odd}" <= b }}; f(g) ~ Ordered(o, start = Normal(0, 1), step = HalfNormal(1))\n'
        f'kernel y ~ Normal(f(g) + lambda, σ); data z: real; kernel z ~ Normal(np * (g == "{odd}"), 1)'
    )
    assert "shutil" not in ast.dump(ast.parse(model.code))


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("kind", ["cdf", "curve", "tests"])
def test_a_users_text_stays_text_in_figures(odd_fit, kind):
    figure = odd_fit.plot(kind)
    assert figure._repr_png_().startswith(b"\x89PNG")
    texts = [each for each in figure.findobj(Text) if each.get_text() in ODD]
    assert {each.get_text() for each in texts} == set(ODD)
    assert not any(each.get_parse_math() for each in texts)


def test_a_users_text_stays_text_in_the_terminal(odd_fit):
    display = Display()
    display.out = Console(file=io.StringIO(), force_terminal=True, width=100)
    show_chart(chart(odd_fit, "cdf", {}), display)
    assert r"[red]=1\x1b[2J" in display.out.file.getvalue()


def test_a_prompt_shows_the_start_of_a_long_table_and_print_shows_all():
    table = Table.from_columns({"gene": [f"g{k}" for k in range(1200)]})
    for shown in (repr(table), table._repr_html_()):
        assert "g199" in shown and "g200" not in shown and "1,000 more rows" in shown
    assert "g1199" in str(table) and repr(Table(table[:3])) == str(Table(table[:3]))


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_report_is_whole_self_contained_and_escaped(odd_fit, tmp_path):
    page = odd_fit.report(tmp_path / "report.html").read_text(encoding="utf-8")
    for html in (page, odd_fit._repr_html_(), odd_fit.model._repr_html_()):
        assert "&lt;b&gt;x" in html
        assert not re.search("<(b|i|script)>", html)
    for expected in (
        "NOT converged",
        "Proved: the masses of G sum to 1",
        "split-merge",
        "--seed 1",
        odd_fit.data_hash,
        "BF10",
    ):
        assert expected in page
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    images = [base64.b64decode(link.partition(",")[2]) for link in links if not link.startswith("#")]
    assert len(images) == 10
    assert all(image.startswith(b"\x89PNG") for image in images)


@pytest.mark.slow
@pytest.mark.parametrize("template", TABLES)
def test_each_starter_model_gives_a_report_with_every_plot(fit_of, template, tmp_path):
    assert "could not be made" not in fit_of(template).report(tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_square_panel_beside_a_legend_keeps_its_label():
    lines = [Line(np.arange(2), np.arange(2), label) for label in ("data, not adjusted", "model")]
    panel = Panel("x", "sensitivity", lines, y_limits=PROBABILITY, to_scale=True)
    figure = figure_of(Chart("ROC", "", [panel], panel_height=4.6))
    figure.set_dpi(200)
    rendered(figure, "png", 200)
    assert figure.axes[0].get_tightbbox().x0 >= 0
