"""A table with a `frequency` is read as the table that it stands for."""

import numpy as np
import pytest

import ddplang
from ddplang.design.bind import bind
from ddplang.design.frequency import gathered, written_out
from ddplang.diagnostics import DataError

RNG = np.random.default_rng(0)
TABLE = {
    "y": np.round(RNG.lognormal(size=40), 1) + 0.1,
    "x": RNG.normal(size=40),
    "g": RNG.choice(["a", "b", "c"], 40),
    "n": RNG.choice([0, 1, 1, 2, 7], 40),
}
TABLE["g"][TABLE["n"] == 0] = "d"  # a level that is dropped with its rows
EXPANDED = {name: np.repeat(values, TABLE["n"]) for name, values in TABLE.items()}
COLUMNS = "data y, x: real; data g: group; data n: count\n"
PLAIN = COLUMNS + "m ~ Normal(0, 1); kernel y ~ Normal(m, 1)\n"


def designs(text):
    counted, plain = (ddplang.compile(COLUMNS + text + extra).program for extra in ("\nfrequency n", ""))
    return bind(counted, TABLE), bind(plain, EXPANDED)


@pytest.mark.parametrize(
    "summary",
    [
        *(f"{name}(y)" for name in ("mean", "median", "min", "max", "sd", "var", "mad", "knee", "resolution")),
        *(f"{name}(y, within = {by})" for name in ("sd", "mad", "knee") for by in "gx"),
        "quantile(y, 0.37)",
        "median(y, where = x > 0)",
    ],
)
def test_a_summary_counts_the_copies(summary):
    pair = designs(f"kernel y ~ Normal({summary}, 1)")
    counted, expanded = (design.evaluate(design.program.kernels[0].law.mean_) for design in pair)
    assert counted == pytest.approx(expanded, rel=1e-12)


def test_knots_and_levels_are_those_of_the_copies():
    pair = designs("f(x) ~ Spline(7, coef = Normal(0, 1)); u(g) ~ Normal(0, 1); kernel y ~ Normal(f(x) + u(g), 1)")
    knots = [design.knots(design.program.processes[0].domain) for design in pair]
    assert knots[0] == pytest.approx(knots[1])
    assert pair[0].columns.labels["g"] == pair[1].columns.labels["g"] == ["a", "b", "c"]
    assert pair[0].columns.row_numbers.tolist() == (np.flatnonzero(TABLE["n"]) + 1).tolist()


def test_writing_copies_out_keeps_the_table():
    columns = designs("kernel y ~ Normal(x, 1)")[0].columns
    longer, single = written_out(columns, "n", np.minimum(columns.values["n"], 3))
    assert (longer.values["n"][single] == 1).all() and len(single) == np.minimum(TABLE["n"], 3).sum()
    for name, values in gathered(longer, "n").values.items():
        assert np.array_equal(values, columns.values[name])


@pytest.mark.parametrize(
    ("counts", "said"),
    [
        ([1, -2], "`n` has `-2` on row 2; it must hold whole numbers from 0"),
        ([1.5, 2], "`n` has `1.5` on row 1; it must hold whole numbers from 0"),
        ([1, None], "the frequency `n` is blank on row 2"),
        ([0, 0], "add up to 0"),
        ([2e12, 1], "add up to 2e\\+12"),
    ],
)
def test_a_bad_frequency_is_refused(counts, said):
    with pytest.raises(DataError, match=said):
        bind(ddplang.compile(PLAIN + "frequency n").program, {"y": [1, 2], "n": counts})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("frequency x", "a frequency is a `count`"),
        ("frequency m", "`m` is not a column"),
        ("frequency n; frequency n", "already has a `frequency`"),
        ("frequency n; kernel x ~ Normal(n, 1)", "also used elsewhere"),
    ],
)
def test_a_misused_frequency_is_refused(text, said):
    [finding] = ddplang.check(PLAIN + text)
    assert said in finding.message


@pytest.mark.parametrize(
    "text", ["frequency = 2", "frequency ~ Normal(0, 1)", "data frequency: count; frequency frequency"]
)
def test_the_word_is_not_reserved(text):
    assert not ddplang.check(PLAIN + text)
