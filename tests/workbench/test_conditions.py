"""Keys of `at` that would change nothing, and levels that are slips."""

from pathlib import Path

import numpy as np
import pytest

import ddplang
from ddplang import DataError, UsageError
from ddplang.design.bind import bind, read_columns
from ddplang.posterior.conditions import require_effect_on
from ddplang.posterior.points import check_levels

TWO_RESPONSES = """
data u, v, x, z, spare: real; data gone: flag; data cage, sex: group
a ~ Normal(0, 1)
mixture G per cage { locations { m ~ Normal(0, 1) }; masses dirichlet(1) }
kernel u ~ Normal(m + a * x + (sex == "male"), 1) censored right if gone
kernel v ~ Normal(a * z, 1)
"""


@pytest.fixture(scope="module")
def unsampled():
    """All that the checks read of a fit."""
    program = ddplang.compile(TWO_RESPONSES).program
    data = dict.fromkeys(["u", "v", "x", "z"], [0.1, 0.2]) | {"gone": [0, 1]}
    design = bind(program, data | {"cage": ["Cage 1", "Cage 2"], "sex": ["male", "female"]})
    return type("Unsampled", (), {"program": program, "design": design, "headers": {}})


@pytest.mark.parametrize(
    ("response", "key", "reason"),
    [
        ("u", "v", "is a response"),
        ("u", "u", "is a response"),
        ("u", "gone", "how a response was recorded"),
        ("u", "z", "`u` does not depend on it; `at` can give `x`, `cage`, `sex`"),
        ("u", "spare", "does not depend"),
        ("v", "cage", "does not depend"),
    ],
)
def test_a_key_without_effect_is_refused(unsampled, response, key, reason):
    require_effect_on(unsampled, {"x": 0, "z": 0, "cage": "new", "sex": "male"}, ["u", "v"])
    with pytest.raises(UsageError, match=f"`{key}` in `at` would have no effect.*{reason}"):
        require_effect_on(unsampled, {key: 1}, [response])


def test_a_table_may_hold_more_but_not_only_that(unsampled, tmp_path):
    (path := Path(tmp_path, "at.csv")).write_text("u,z,note\n1,2,a\n")
    require_effect_on(unsampled, path, ["v"])
    with pytest.raises(UsageError, match="no column that the law of `u` depends on"):
        require_effect_on(unsampled, path, ["u"])


@pytest.mark.parametrize(
    ("name", "level", "problem"),
    [
        ("cage", "cage 1", "but it was `Cage 1`"),
        ("cage", "Cage2", "but it was `Cage 2`"),
        ("sex", "Male", "but it was `male`"),
        ("sex", "mael", "did you mean `male`"),
    ],
)
def test_a_slip_is_not_a_new_level(unsampled, name, level, problem):
    def check(table):
        needed = [column for column in unsampled.program.columns if column.name in table]
        check_levels(unsampled, read_columns(unsampled.program, table, needed), needed)

    check({"cage": ["Cage 3", "Cage 1"], "sex": ["female", "male"]})
    with pytest.raises(DataError, match=problem):
        check({name: [level]})


@pytest.mark.parametrize(
    ("template", "call"),
    [
        ("density", lambda fit: fit.cdf(0, at={"y": 1})),
        ("density", lambda fit: fit.variance(at={"y": 1})),
        ("density", lambda fit: fit.plot("density", at={"y": 1})),
        ("survival", lambda fit: fit.mean(at={"group": "drug", "event": 1}, upper=9)),
        ("ordered-groups", lambda fit: fit.distance("mu", 0, 5, at={"group": 50})),
        ("ordered-groups", lambda fit: fit.tests(at={"y": 1})),
        ("ordered-groups", lambda fit: fit.plot("cdf", by="group", at={"group": 5})),
        ("dose-response", lambda fit: fit.benchmark("dose", p0=0.1, at={"dose": 5})),
        ("dose-response", lambda fit: fit.plot("curve", at={"dose": 5})),
        ("spatial", lambda fit: fit.plot("map", at={"east": 5})),
    ],
)
def test_every_call_that_takes_at_checks_it(fit_of, template, call):
    with pytest.raises(UsageError, match="no effect|itself varies"):
        call(fit_of(template))


def test_new_rows_are_checked_for_slips(fit_of):
    with pytest.raises(DataError, match="but it was `day 1`"):
        fit_of("spatial").predict({"E km": np.ones(1), "N km": np.ones(1), "Day": ["Day 1"]})
