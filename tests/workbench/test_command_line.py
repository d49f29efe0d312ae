import csv
import io
import json
import os
import re
import shlex
import subprocess
import sys
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from workbench_tables import SHORT_FLAGS, TABLES, column_flags, same_draws, table, write_csv

import ddplang


@pytest.fixture
def ordered(ddp):
    """The words that name a model and its data."""
    assert ddp("new", "ordered-groups", *column_flags("ordered-groups"), "-o", "model.ddp").status == 0
    return "model.ddp", write_csv("data.csv", table("ordered-groups"))


@pytest.fixture
def saved(ddp, fit_of):
    return fit_of("ordered-groups").save("fit.nc")


def imported_by(*words):
    script = "import sys; from ddplang.shell.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_check_proves_without_importing_numba(ddp, ordered):
    done = ddp("check", *ordered)
    assert (done.status, done.err) == (0, "")
    assert "proved: the masses of G sum to 1" in done.out
    assert "numba" not in imported_by("check", *ordered)


def test_a_plain_run_imports_no_slow_library(ordered):
    assert not imported_by("run", *ordered, *SHORT_FLAGS) & {"matplotlib", "xarray", "pandas", "prompt_toolkit", "h5py"}


def test_check_reports_findings_as_json(ddp):
    Path("bad.ddp").write_text("data y: real\ns ~ Normal(0, 1)\nkernel y ~ Normal(0, s)")
    done = ddp("check", "bad.ddp", "--json")
    result = json.loads(done.out)
    assert (done.status, result["valid"]) == (1, False)
    assert [(each["code"], each["line"]) for each in result["findings"]] == [("support", 3)]


def test_run_shows_a_plot_the_summary_and_the_tests(ddp, ordered):
    done = ddp("run", *ordered, *SHORT_FLAGS)
    assert done.status == 0
    for expected in ("Density of Weight by Arm", "* 0   o 5   + 50", "G.clusters", "BF10", "─▶ 50", "NOT converged"):
        assert expected in done.out
    assert "Density" not in ddp("run", *ordered, *SHORT_FLAGS, "--no-plot").out


def test_run_prints_only_json_and_it_matches_python(ddp, ordered, fit_of):
    result = json.loads(ddp("run", *ordered, *SHORT_FLAGS, "--json").out)
    assert [row["p_null"] for row in result["tests"]] == fit_of("ordered-groups").tests()["p_null"].tolist()


def test_a_run_that_stops_at_its_limit_exits_with_3_and_is_saved(ddp, ordered):
    done = ddp("run", *ordered, "--max-draws", 20, "--warmup", 20, "-o", "fit.nc")
    assert (done.status, ddplang.load("fit.nc").stopped_by) == (3, "max_draws")
    assert "NOT converged" in done.err


def test_a_run_that_cannot_be_saved_shows_its_results_and_exits_with_1(ddp, ordered, monkeypatch):
    def refuse(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", refuse)
    done = ddp("run", *ordered, *SHORT_FLAGS, "-o", "fit.nc")
    assert (done.status, "BF10" in done.out, "NOT saved" in done.err) == (1, True, True)


@pytest.mark.slow
def test_the_commands_in_a_report_reproduce_its_fit(ddp, ordered, sample):
    fit = sample("ordered-groups", seed=None, constants={"M": 2}).extend(5)
    fit.save("first.nc")
    assert ddp("report", "first.nc").status == 0
    for command in re.findall("<code>ddplang (.*?)</code>", Path("first.html").read_text(encoding="utf-8")):
        assert ddp(*shlex.split(unescape(command).replace("DATA", "data.csv"))).status == 0
    assert same_draws(ddplang.load("fit.nc"), fit)


def test_explain_gives_the_plan_or_the_code(ddp, ordered):
    assert "split-merge" in ddp("explain", "model.ddp").out
    assert compile(ddp("explain", "model.ddp", "--code").out, "generated", "exec").co_names


def test_explain_reads_a_table_with_other_headers(ddp):
    ddp("new", "spatial", "-o", "model.ddp")
    done = ddp("explain", "model.ddp", write_csv("data.csv", table("spatial")), *column_flags("spatial"))
    assert "exact, at 9 points" in done.out


def test_simulated_data_can_be_fitted(ddp, ordered):
    words = ("simulate", *ordered, "--reference", "data.csv", "--seed", 1)
    assert ddp(*words, "-o", "fake.csv").status == 0
    assert Path("fake.csv").read_text() == ddp(*words).out
    assert ddp("check", "model.ddp", "fake.csv").status == 0
    assert len(json.loads(ddp(*words, "--json").out)["data"]["Weight"]) == 90


def test_predict_summarises_each_new_row(ddp, saved, fit_of):
    new = {"Arm": [50, 0]}
    rows = list(csv.DictReader(io.StringIO(ddp("predict", saved, write_csv("new.csv", new), "--level", 0.5).out)))
    assert [float(row["upper"]) for row in rows] == list(fit_of("ordered-groups").predict(new).summary(0.5)["upper"])
    renamed = ddp("predict", saved, write_csv("other.csv", {"G": [50]}), "--column", "group=G", "--json")
    assert json.loads(renamed.out)[0]["mean"] == pytest.approx(26, abs=1)


def test_exported_text_cannot_run_in_a_spreadsheet():
    ddplang.Table([{"level": "=1+1", "value": -2.5}]).to_csv(text := io.StringIO())
    assert text.getvalue() == "level,value\n'=1+1,-2.5\n"


def test_plot_draws_in_the_terminal_or_to_a_file(ddp, saved):
    assert "Distribution function of Weight" in ddp("plot", saved, "cdf", "at.group=0,50", "level=0.5").out
    assert ddp("plot", saved, "tests", "-o", "order.pdf").status == 0
    assert Path("order.pdf").read_bytes().startswith(b"%PDF")


def test_compare_ranks_saved_fits(ddp, fit_of):
    paths = [fit_of(template).save(f"{template}.nc") for template in ("ordered-groups", "density")]
    assert "different responses" in ddp("compare", *paths).err
    fit_of("density").extend(10).save("longer.nc")
    assert len(json.loads(ddp("compare", "density.nc", "longer.nc", "--json").out)) == 2


@pytest.mark.parametrize("template", TABLES)
def test_a_template_fits_a_users_table_unedited(ddp, template, fit_of):
    assert template in ddp("new").out
    assert ddp("new", template, "-o", "model.ddp").status == 0
    data = write_csv("data.csv", table(template))
    done = ddp("run", "model.ddp", data, *column_flags(template), *SHORT_FLAGS, "-o", "fit.nc")
    assert (done.status, "no plot" in done.err) == (0, False)
    assert same_draws(ddplang.load("fit.nc"), fit_of(template))


@pytest.mark.parametrize("template", TABLES)
def test_a_templates_prior_scales_with_the_data(template, model_of):
    def drawn(unit):
        data = {name: values for name, (_, values) in TABLES[template].items()}
        data |= {name: data[name] * unit for name in data.keys() & {"y", "time", "x", "dose", "east", "north"}}
        response = next(iter(data))
        return model_of(template).simulate(data, seed=1, reference=data).data[response] / (
            1 if response == "events" else unit
        )

    np.testing.assert_allclose(drawn(1e6), drawn(1), rtol=1e-4)


def test_new_orders_named_levels(ddp):
    assert '{ "a b" >= "c" }' in ddp("new", "ordered-groups", "--levels", "a b, c", "--decreasing").out
    assert "decreasing," in ddp("new", "dose-response", "--decreasing").out


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("run missing.ddp data.csv", 1, "cannot read missing.ddp"),
        ("run model.ddp missing.csv", 1, "missing.csv"),
        ("run data.csv data.csv", 1, "error[syntax]"),
        ("run model.ddp data.csv --column y=Height", 1, "no column `Height`"),
        ("run model.ddp data.csv --set M=-1", 1, "error[support]"),
        ("run model.ddp data.csv --set M", 2, "write it like M=2"),
        ("run model.ddp data.csv --set N=1", 2, "no constant `N`"),
        ("run model.ddp data.csv --chains 0", 2, "`chains`"),
        ("run model.ddp data.csv -o data.csv", 2, "would overwrite"),
        ("run model.ddp data.csv -o a --report a", 2, "would overwrite"),
        ("run model.ddp data.csv -o no/fit.nc", 1, "folder does not exist"),
        ("run model.ddp data.csv --report .", 1, "it is a folder"),
        ("run model.ddp data.csv --figure a.doc", 2, "must end in"),
        ("run model.ddp", 2, "DATA"),
        ("simulate model.ddp 10", 2, "must be a table"),
        ("report data.csv", 1, "not a saved fit"),
        ("report missing.nc", 1, "cannot read"),
        ("report fit.nc -o fit.nc", 2, "would overwrite"),
        ("predict fit.nc model.ddp", 1, "error"),
        ("extend fit.nc --draws 0", 2, "`draws`"),
        ("plot fit.nc cdf level=high", 2, "must be a number"),
        ("plot fit.nc map", 2, "a map needs"),
        ("plot fit.nc cdf path=a kind=b", 2, "no option"),
        ("compare fit.nc", 2, "two or more"),
        ("new ordered", 2, "ordered-groups"),
        ("new density -o model.ddp", 2, "exists already"),
        ("new density --column x=a", 2, "no column `x`"),
        ("new density --decreasing", 2, "no direction"),
        ("", 2, "COMMAND"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_no_file(ddp, ordered, fit_of, line, status, message):
    if "fit.nc" in line:
        fit_of("ordered-groups").save("fit.nc")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = ddp(*line.split())
    assert (done.status, done.out) == (status, "")
    assert message in done.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdout")
def test_redirected_output_is_added_to_and_not_replaced(tmp_path):
    code = "from ddplang.writing import write_atomically; write_atomically('/dev/stdout', 'later')"
    (log := tmp_path / "log").write_text("earlier ")
    with log.open("a") as output:
        subprocess.run([sys.executable, "-c", code], stdout=output, check=True)
    assert log.read_text() == "earlier later"


@pytest.mark.parametrize("line", ["new density --output=~/model.ddp", "simulate ~/model.ddp 5 -o blocks.ddp"])
def test_no_model_is_overwritten_by_way_of_a_tilde_or_an_import(ddp, monkeypatch, tmp_path, line):
    monkeypatch.setenv("HOME", str(tmp_path))
    files = {"model.ddp": 'import "blocks.ddp"\ndata y: real\nkernel y ~ Normal(0, 1)', "blocks.ddp": "# mine"}
    for name, text in files.items():
        Path(name).write_text(text)
    assert ddp(*line.split()).status == 2
    assert {name: Path(name).read_text() for name in files} == files
