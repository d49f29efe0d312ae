"""How a table is divided among fits, and how their outcomes become one table. Nothing here samples."""

import inspect
import warnings
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

import ddplang
from ddplang.api.batch.job import CONVERGED, FAILED, UNCONVERGED, Job, Outcome
from ddplang.api.batch.split import Split
from ddplang.fitting.run import Settings

DATA = {"gene": ["a", "a", "b", "b"], "group": [0, 1, 0, 1], "y": [1.0, 2, 3, 5], "z": [1.0, 3, 2, 4]}


@pytest.fixture
def model(model_of):
    return model_of("ordered-groups")


def batch_of(model, outcomes, by="gene"):
    split = Split.of(model.program, {by: range(len(outcomes)), "y": range(len(outcomes))}, by, None, None)
    return ddplang.Batch(Job.of(model, Settings(seed=1), None, 0.95), split, outcomes)


def with_tests(*p_null, status=CONVERGED, adequate=True, **changes):
    common = {"process": "mu", "a": "0", "by": "mass", "within": 0.05, "prior_null": 0.5, "mcse": 0.0} | changes
    tests = [common | {"b": str(k), "p_null": p, "bayes_factor": (1 - p) / p} for k, p in enumerate(p_null, 1)]
    return Outcome(status, tests=tests, adequate=adequate)


def said_by(batch):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        batch.warn()
    return "\n".join(str(each.message) for each in caught)


def test_only_converged_fits_get_q_values(model):
    outcomes = [with_tests(0.3, 0.2), with_tests(0.001, 0.001, status=UNCONVERGED), Outcome(FAILED, "why")]
    batch = batch_of(model, [*outcomes, with_tests(0.1, 0.8)])
    assert batch["gene"].tolist() == ["0", "0", "1", "1", "2", "3", "3"]
    assert np.isnan(batch["q_value"]).tolist() == [False, False, True, True, True, False, False]
    as_a_null = batch_of(model, [outcomes[0], with_tests(0.9, 0.9, factor_bound="<"), with_tests(0.1, 0.8)])
    assert batch["q_value"][-2:] == pytest.approx(as_a_null["q_value"][-2:])
    assert batch.status == "4 fits: 2 converged, 1 not converged, 1 failed."
    assert "1 of 4 fits failed, such as 2: why" in said_by(batch)
    assert "1 of 4 fits did NOT converge, and get no q-value" in said_by(batch)


def test_a_conflict_is_no_discovery_and_a_failed_check_is_reported(model):
    batch = batch_of(model, [with_tests(0.001)] * 99 + [with_tests(0.001, adequate=False, conflict=True)])
    assert batch["q_value"][-1] == 1 and batch["q_value"][0] < 0.01
    assert batch["adequate"].tolist() == [True] * 99 + [False]
    assert said_by(batch).startswith("1 of 100 fits failed a check against their data")
    assert "conflict" in str(batch).splitlines()[-1]


def test_columns_neither_clash_nor_multiply(model):
    outcomes = [Outcome(CONVERGED, summary={"s": [1.0] * 6, f"u[{k}]": [2.0] * 6}) for k in range(20)]
    batch = batch_of(model, outcomes, by="status")
    assert batch.columns[:2] == ["status_", "status"]
    assert [name for name in batch.columns if name.endswith(".mean")] == ["s.mean"]
    assert "leaves out 20 quantities" in said_by(batch)


def test_labels_keep_their_spelling_and_seeds_follow_their_value(model):
    data = DATA | {"gene": ["2310009E13", "007", "2310009E13", "007"], "day": [2.0, 1, 1, 1]}
    split = Split.of(model.program, pd.DataFrame(data), ["gene", "day"], "z", None)
    assert split.labels == [("007", "1", "z"), ("2310009E13", "1", "z"), ("2310009E13", "2", "z")]
    assert split.piece(split.number_of([7, 1.0, "z"])).data.numbers("z", "real").tolist() == [3, 4]
    job = Job.of(model, Settings(seed=1), None, 0.95)
    assert job.seed_of(("007",)) == job.seed_of(("7.0",)) != job.seed_of(("8",))
    assert job.seed_of(("7",)) != job.changed(seed=2).seed_of(("7",))


def test_a_pattern_passes_over_the_columns_that_the_model_reads(model):
    assert Split.of(model.program, DATA, "gene", "*", None).responses == ["y", "z"]


@pytest.mark.parametrize(("pattern", "matched"), [("g_*", ["g_b"]), ("G_*", ["G_A"]), ("?_a", ["G_A"])])
def test_a_pattern_ignores_case_only_if_it_must(model, pattern, matched):
    assert Split.of(model.program, {"group": [0], "G_A": [1], "g_b": [2]}, None, pattern, None).responses == matched


def test_a_part_reads_its_numbers_as_the_whole_file_does(model, tmp_path):
    def second_part(text):
        (tmp_path / "data.csv").write_text("gene;group;y\n" + text)
        return Split.of(model.program, tmp_path / "data.csv", "gene", None, None).piece(1).data.numbers("y", "real")

    assert second_part("a;0;1.5\nb;0;1.234\n").tolist() == [1.234]
    assert second_part("a;0;1,5\nb;0;1,234\n").tolist() == [1.234]
    with pytest.raises(ddplang.DataError, match="line 3 of data.csv.*decimals or thousands"):
        second_part("a;0;1.5\nb;0;1,234\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": None}, "give `by`"),
        ({"by": 3}, "must be a column's header"),
        ({"by": "gen"}, "did you mean `gene`"),
        ({"by": "gap"}, "`gap` is missing on row 2"),
        ({"responses": "w*"}, r"no column `w\*`"),
        ({"responses": ["z", "group"]}, "`group` cannot be one of the responses"),
        ({"responses": "z", "columns": {"y": "z"}}, "do not also give it a header"),
        ({"columns": {"y": "weight"}}, "no column `weight`; it has `gene`"),
        ({"columns": {"w": "z"}}, "the model has no column `w`"),
        ({"constants": {"N": 1}}, "no constant `N`"),
        ({"constants": {"M": -1}}, "must be"),
        ({"level": 95}, "`level` must"),
        ({"chains": 0}, "`chains` must"),
        ({"executor": "localhost"}, "`executor` must"),
        ({"output": "fit.nc"}, "name a .csv file"),
    ],
)
def test_a_mistake_in_the_call_is_raised_before_any_fit(model, options, message):
    with pytest.raises(ddplang.DdpError, match=message):
        model.sample_each(DATA | {"gap": ["a", None, "b", "b"]}, **{"by": "gene"} | options)


def test_a_batch_takes_every_option_of_a_single_fit_with_the_same_default():
    single, each = (
        {name: parameter.default for name, parameter in inspect.signature(method).parameters.items()}
        for method in (ddplang.Model.sample, ddplang.Model.sample_each)
    )
    assert asdict(Settings()).items() <= single.items() <= each.items()
