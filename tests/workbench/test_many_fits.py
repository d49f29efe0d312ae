"""Batches on real processes, threads and a Dask cluster, all of which must give one table."""

import csv
import json
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from workbench_tables import SHORT, SHORT_FLAGS, write_csv

import ddplang
from ddplang.api.batch.job import Job
from ddplang.api.batch.split import Split

pytestmark = pytest.mark.filterwarnings("ignore::ddplang.DdpWarning")

GENES = ["007", "=1+1", "[red]up", "bad", "down", "flat", "g1", "g2", "g3", "g4"]
OPTIONS = SHORT | {"by": "gene"}


def _genes():
    gene, group = np.repeat(GENES, 40), np.tile(np.repeat([0, 1], 20), len(GENES))
    y = np.random.default_rng(0).normal(4 * group * ((gene == "[red]up") * 1 - (gene == "down"))).round(4)
    cells = np.where(gene == "flat", 1, y).astype(str)
    cells[125] = "oops"
    return {"gene": gene, "group": group, "y": cells}


DATA = _genes()


class Crash:
    """Ends the process that unpickles it."""

    def __reduce__(self):
        return os._exit, (1,)


def same(first, second):
    return pd.DataFrame(first).equals(pd.DataFrame(second))


def interrupt_after(count):
    def progress(done, total):
        if done >= count:
            raise KeyboardInterrupt

    return progress


@pytest.fixture(scope="module")
def model(model_of):
    return model_of("ordered-groups")


@pytest.fixture(scope="module")
def each(model):
    """On one thread of this process, which starts at once."""

    def run(data=DATA, model=model, **options):
        with ThreadPoolExecutor(1) as executor:
            return model.sample_each(data, executor=executor, **OPTIONS | options)

    return run


@pytest.fixture(scope="module")
def expected(each):
    return each()


@pytest.fixture
def words(ddp, model):
    Path("model.ddp").write_text(model.source)
    pd.DataFrame(DATA).to_csv("data.csv", index=False)
    return ["run", "model.ddp", "data.csv", *SHORT_FLAGS]


@pytest.fixture
def without_processes(monkeypatch):
    monkeypatch.setattr("ddplang.api.batch.workers.Processes", ThreadPoolExecutor)


def test_each_group_has_a_row_and_its_own_troubles(expected):
    rows = {row["gene"]: row for row in expected}
    assert list(rows) == GENES
    assert [gene for gene in GENES if rows[gene]["status"] == "failed"] == ["bad", "flat"]
    assert "`oops` on row 126" in rows["bad"]["reason"]
    assert [gene for gene in GENES if rows[gene]["conflict"]] == ["down"]
    assert not rows["down"]["adequate"] and "order" in rows["down"]["reason"] and rows["g1"]["adequate"]
    assert rows["[red]up"]["p_null"] < 0.2 < rows["g1"]["p_null"]
    assert all(list(row) == expected.columns for row in expected)


def test_a_row_is_that_of_an_ordinary_fit(expected, model):
    [row] = [row for row in expected if row["gene"] == "g2"]
    own = {name: values[DATA["gene"] == "g2"] for name, values in DATA.items()}
    for fit in (expected.fit("g2"), model.sample(own, **SHORT | {"seed": row["seed"]})):
        [test], [*_, clusters] = fit.tests(), fit.summary()
        assert {name: row[name] for name in test} == test
        assert (row["G.clusters.mean"], row["G.clusters.upper"]) == (clusters["mean"], clusters["upper"])
        assert row["ess_bulk"] == min(mixing.ess_bulk for mixing in fit.convergence.mixing.values())


def test_a_fit_does_not_depend_on_the_other_groups(each, expected):
    rows = np.concatenate([np.flatnonzero(DATA["gene"] == gene) for gene in ("g3", "g1")])
    assert same(each({name: values[rows] for name, values in DATA.items()}), [expected[6], expected[8]])


def test_responses_run_until_converged_and_match_the_stacked_table(each):
    wide = {gene: DATA["y"][DATA["gene"] == gene] for gene in ("[red]up", "g1")} | {"group": DATA["group"][:40]}
    long = {name: values[np.isin(DATA["gene"], list(wide))] for name, values in DATA.items()}
    until = dict.fromkeys(("draws", "warmup", "thin"))
    batch = each(wide, by=None, responses="*", **until)
    assert same(pd.DataFrame(batch).rename(columns={"response": "gene"}), each(long, **until))
    assert batch["status"].tolist() == ["converged"] * 2
    assert (batch["q_value"] <= 0.05).tolist() == [True, False]


def test_threads_give_the_same_table(model, expected):
    with ThreadPoolExecutor(4) as executor:
        assert same(model.sample_each(DATA, executor=executor, **OPTIONS), expected)


def test_local_processes_give_the_same_table_and_a_crash_costs_one_row(model, expected, monkeypatch):
    piece = Split.piece
    monkeypatch.setattr(Split, "piece", lambda self, number: Crash() if number == 9 else piece(self, number))
    batch = model.sample_each(DATA, cores=2, **OPTIONS)
    assert same(batch[:9], expected[:9])
    assert (batch[9]["status"], batch[9]["reason"][:23]) == ("failed", "its worker process died")


def test_a_broken_pool_loses_no_fit(model, expected, without_processes):
    with ProcessPoolExecutor(1, get_context("spawn"), os._exit, (1,)) as executor:
        with pytest.warns(ddplang.DdpWarning, match="remaining fits run on the local cores"):
            batch = model.sample_each(DATA, executor=executor, **OPTIONS)
        assert same(batch, expected)


def test_an_exception_costs_one_row(each, expected, monkeypatch):
    fit = Job.fit
    monkeypatch.setattr(
        Job, "fit", lambda job, piece, **rest: 1 / 0 if "g4" in piece.label else fit(job, piece, **rest)
    )
    batch = each()
    assert same(batch[:9], expected[:9])
    assert batch[9]["reason"] == "ZeroDivisionError: division by zero"


def test_dask_gives_the_same_table_though_a_worker_is_killed(model, expected, ddp, words):
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster:
        with Client(cluster, set_as_default=False) as client:
            pids, killed = client.run(os.getpid), []

            def kill_a_busy_worker(done, total):
                busy = [address for address, tasks in client.processing().items() if tasks]
                if done and busy and not killed:
                    killed.append(pids[busy[0]])
                    psutil.Process(killed[0]).kill()

            assert same(model.sample_each(DATA, executor=client, progress=kill_a_busy_worker, **OPTIONS), expected)
            assert killed[0] not in client.run(os.getpid).values()
        done = ddp(*words, "--by", "gene", "--scheduler", cluster.scheduler_address, "--json")
    assert [row["mean"] for row in json.loads(done.out)["table"][4:5]] == [expected[4]["mean"]]


def test_an_interrupted_batch_resumes_with_its_seed(each, expected, tmp_path):
    output, journal = tmp_path / "table.csv", tmp_path / "table.csv.partial"
    with pytest.warns(ddplang.DdpWarning, match="unfinished, with 3 of 10 fits"):
        part = each(output=output, progress=interrupt_after(3))
    assert (part.counts["not run"], output.exists()) == (7, False)
    journal.write_bytes(journal.read_bytes()[:-9])  # as if killed while it wrote the third

    shown = []
    with pytest.warns(ddplang.DdpWarning, match="resuming"):
        resumed = each(output=output, seed=None, cores=3, progress=lambda *counts: shown.append(counts))
    assert same(resumed, expected)
    assert shown == [(done, 10) for done in range(2, 11)]
    assert (output.exists(), journal.exists()) == (True, False)


def test_another_batch_is_never_resumed(each, model, tmp_path):
    output = tmp_path / "table.csv"
    each(output=output, progress=interrupt_after(1))
    before = Path(f"{output}.partial").read_bytes()
    for what, change in {
        "model": {"model": ddplang.compile(model.source.replace("M = 0.5", "M = 2"))},
        "data": {"data": DATA | {"group": DATA["group"][::-1]}},
        "constants": {"constants": {"M": 2}},
        "columns": {"columns": {"y": "group", "group": "y"}},
        "by": {"by": ["gene", "group"]},
        "seed": {"seed": 2},
        "draws": {"draws": 61},
        "budget": {"budget": 100},
        "level": {"level": 0.9},
    }.items():
        with pytest.raises(ddplang.FileError, match=rf"differs from this one in its .*\b{what}\b"):
            each(output=output, **change)
    assert Path(f"{output}.partial").read_bytes() == before


def test_a_killed_script_without_a_guard_leaves_no_worker_and_resumes(each, expected, words):
    Path("script.py").write_text(
        "import pathlib, sys, ddplang\n"
        "def wait(done, total):\n"
        "    if done == 3:\n"
        "        print(flush=True)\n"
        "        sys.stdin.read()\n"
        "model = ddplang.compile(pathlib.Path('model.ddp'))\n"
        f"model.sample_each('data.csv', cores=1, output='table.csv', progress=wait, **{OPTIONS})\n"
    )
    with subprocess.Popen([sys.executable, "script.py"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as script:
        assert script.stdout.readline() == b"\n"
        children = psutil.Process(script.pid).children()
        script.kill()
        script.communicate(timeout=60)  # the pipe stays open for as long as a worker lives
    for child in children:
        with suppress(psutil.NoSuchProcess):
            assert "popen_loky" not in " ".join(child.cmdline())
    with pytest.warns(ddplang.DdpWarning, match="which has 3 of 10 fits"):
        resumed = each("data.csv", output="table.csv")
    assert np.array_equal(resumed["mean"], expected["mean"], equal_nan=True)


def test_the_command_prints_and_writes_labels_as_text(ddp, words, expected, without_processes):
    done = ddp(*words, "--by", "gene", "-o", "table.csv")
    assert done.status == 4
    for text in ("[red]up", "007", "P(H0)", "bad failed: column `y` has `oops` on line 127 of data.csv", "2 failed"):
        assert text in done.out
    rows = list(csv.DictReader(Path("table.csv").read_text().splitlines(keepends=True)))
    assert [row["gene"] for row in rows[:3]] == ["007", "'=1+1", "[red]up"]
    assert float(rows[2]["p_null"]) == expected[2]["p_null"]
    only = json.loads(ddp(*words, "--by", "gene", "--only", "[red]up", "--json").out)
    assert (only["seed"], only["tests"][0]["mean"]) == (expected[2]["seed"], expected[2]["mean"])


def test_a_model_with_no_test_gives_its_summaries(ddp, words, model, without_processes):
    Path("model.ddp").write_text(model.source.replace("test mu", "# test mu"))
    done = ddp(*words, "--by", "gene", "-o", "table.csv")
    assert done.out.split()[:4] == ["gene", "status", "adequate", "centre.mean"]
    table = pd.read_csv("table.csv")
    assert (len(table), table["G.clusters.mean"].count(), "q_value" in table) == (10, 8, False)


def test_exit_statuses(ddp, words, without_processes):
    write_csv("wide.csv", {"group": DATA["group"][:40], "u": DATA["y"][:40], "v": DATA["y"][40:80], "w": [1] * 40})
    wide = ["run", "model.ddp", "wide.csv", "--warmup", 50]
    assert ddp(*wide, "--draws", 20, "--responses", "u", "v").status == 0
    assert ddp(*wide, "--max-draws", 20, "--responses", "u", "v").status == 3
    assert ddp(*wide, "--responses", "w").status == 1
    assert ddp(*wide, "--responses", "u", "--scheduler", "nonsense://127.0.0.1:1").status == 1
    for wrong in (
        ["--only", "g1"],
        ["--by", "gene", "--only", "g9"],
        ["--by", "gene", "--report", "report.html"],
        ["--by", "gene", "-o", "data.csv"],
    ):
        assert ddp(*words, *wrong).status == 2
