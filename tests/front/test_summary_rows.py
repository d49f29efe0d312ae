"""Rows that are not observations."""

import numpy as np
import pandas as pd
import pytest
from front_models import lowered

import ddplang
from ddplang.api.batch.split import Split
from ddplang.data.options import Data
from ddplang.design.bind import bind

PROGRAM = lowered("data y: real; kernel y ~ Normal(0, 1)")
A, B = np.random.default_rng(0).normal([[50], [60]], 2, (2, 8)).round(1)
MEAN, SD = f"{A.mean():.2f}", f"{A.std(ddof=1):.2f}"


def rows(pattern, values):
    return "".join(pattern.format(i=i, y=y) + "\n" for i, y in enumerate(values, 1))


NUMBERED = "id,y\n" + rows("{i},{y}", A)
GROUPED = "id,g,y\n" + rows("A{i},a,{y}", A) + "{}" + rows("B{i},b,{y}", B) + "{}"


@pytest.fixture
def written(tmp_path):
    def written(text):
        (tmp_path / "x.csv").write_text(text, encoding="utf-8")
        return tmp_path / "x.csv"

    return written


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NUMBERED + "TOTAL,1\n", "`TOTAL` marks a summary of other rows on line 10"),
        (NUMBERED + f"Keskiarvo,{MEAN}\n", "line 10 of x.csv holds the mean of values in lines 2 to 9"),
        (NUMBERED + f",{A.sum():.1f}\n", "line 10 of x.csv holds the sum"),
        (NUMBERED + f"hajonta,{SD}\n", "standard deviation"),
        (NUMBERED + f"virhe,{A.std(ddof=1) / 8**0.5:.3f}\n", "standard error"),
        (NUMBERED + f"Md,{np.median(A)}\n", "median"),
        (NUMBERED + "n,8\n", "number"),
        (NUMBERED + f"9,{MEAN}\n10,{SD}\n", "line 1[01] of x.csv holds"),
        (f"id,y\nalle,{A.sum():.1f}\n" + rows("{i},{y}", A), "line 2 of x.csv holds the sum"),
        ("y\n" + rows("{y}", A) + f"{A.mean()}\n{SD}\n", "holds"),
        (GROUPED.format(f",a,{MEAN}\n", f",b,{B.mean():.2f}\n"), r"line 10 |see also line 10"),
        (GROUPED.format(f"razem,,{A.sum():.1f}\n", f"razem,,{B.sum():.1f}\n"), "holds the sum"),
        (GROUPED.format("", f"x,a,{MEAN}\nx,b,{B.mean():.2f}\n"), "holds the mean"),
        ("id,y,x\n,-,(kg)\n" + rows("{i},{y},1", A), "line 2 of x.csv seems to give units"),
        ("id,y\n-,-\n" + rows("{i},{y}", A), "seems to give units"),
        ("id,y,x\n,1,mg\n" + rows("{i},{y},1", A), "seems to give units"),
    ],
    ids=range(16),
)
def test_refused_unless_taken_as_it_is(written, text, message):
    with pytest.raises(ddplang.DataError, match=message):
        bind(PROGRAM, written(text))
    assert bind(PROGRAM, Data(written(text), as_is=True)).size == text.count("\n") - 1


@pytest.mark.parametrize(
    "text",
    [
        NUMBERED + "8b,47.3\n",
        NUMBERED + ",53.3\n",
        "y\n1\n2\n3\n6\n",
        "g,y\n" + rows("Average,{y}", A[:4]) + rows("Good,{y}", B) + rows("Average,{y}", A[4:]),
        "state,y\n" + "".join(f"{state},{y}\n" for state, y in zip(["NY", "TX", "CA", "SD"], B, strict=False)),
        "dose,y\ncontrol,NA\n" + rows("{i},{y}", A),
        "g,y\n" + rows("a,1", A) + rows("b,2", A) + "c,2\n",
    ],
    ids=range(7),
)
def test_ordinary_rows_are_read(written, text):
    assert bind(PROGRAM, written(text)).size == text.count("\n") - 1


def test_random_tables_are_not_refused():
    random = np.random.default_rng(1)
    for size in random.integers(3, 30, 300):
        y = random.choice([random.poisson(5, size), random.lognormal(size=size).round(1)])
        assert bind(PROGRAM, {"g": np.sort(random.choice(list("abc"), size)), "y": y}).size == size


@pytest.mark.parametrize("size", [8, 30_000])
def test_frames_of_any_length(size):
    y = np.random.default_rng(2).normal(50, 2, size)
    frame = pd.DataFrame({"id": [*range(size), None], "y": [*y, y.mean()]})
    with pytest.raises(ddplang.DataError, match=f"row {size + 1} holds the mean"):
        bind(PROGRAM, frame)


def test_many_fits_search_the_whole_table(written):
    with pytest.raises(ddplang.DataError, match="holds the mean"):
        Split.of(PROGRAM, written(GROUPED.format(f",a,{MEAN}\n", f",b,{B.mean():.2f}\n")), "g", None, None)
