"""What settles a table's doubts, from Python, the command line and the REPL."""

import io
import sys
from pathlib import Path

import numpy as np
import pytest

import ddplang

ARMS = """data y, x: real
data arm: group ["placebo", "low", "high"]
u(arm) ~ Normal(0, 2)
kernel y ~ Normal(u(arm) + x, 1)"""
CODED = "y,x,arm\n1.5,0,high\n-999,1,high\n2.5,0,high\n9999,1,placebo\n-1,0,placebo\n0.3,1,placebo\n"


@pytest.fixture
def files(ddp):
    Path("model.ddp").write_text(ARMS)
    Path("data.csv").write_text(CODED)
    return "model.ddp", "data.csv"


@pytest.mark.parametrize(
    "codes", ["-999,9999", "-999 9999", "-999, 9999", "9999 --missing -999", "y=-999,9999", "none", "-9.99e2,none"]
)
def test_codes_on_the_command_line(ddp, files, codes):
    assert "code for a blank" in "".join(vars(ddp("check", *files))[stream] for stream in ("out", "err"))
    assert ddp("check", "--missing", *codes.split(), *files).status == 0
    assert ddp("explain", *files, "--missing", *codes.split()).status == 0


def test_codes_in_the_repl(ddp, files, monkeypatch):
    for options, status in (("", 1), ("missing=-999,9999 as_is=yes decimal=.", 0), ("missing=y=none", 0)):
        monkeypatch.setattr(sys, "stdin", io.StringIO(f":data data.csv {options}\n:check\n"))
        assert ddp("repl", "model.ddp").status == status


@pytest.mark.slow
def test_a_saved_fit_keeps_its_codes_and_levels(ddp, files):
    model = ddplang.compile(ARMS)
    model.sample("data.csv", chains=2, draws=2000, seed=1, cores=1, missing=[-999, 9999, 7]).save("fit.nc")
    fit = ddplang.load("fit.nc")
    assert fit["u"].labels == ["placebo", "low", "high"]
    # Two rows with sd 1 and a prior with sd 2 give a precision of 2.25; `low` keeps its prior.
    assert np.asarray(fit["u"]).mean((0, 1)) == pytest.approx([-1.7 / 2.25, 0, 4 / 2.25], abs=0.1)
    assert np.asarray(fit["u"]).std((0, 1)) == pytest.approx([1 / 1.5, 2, 1 / 1.5], rel=0.06)
    assert np.allclose(fit.mean(at={"arm": "low", "x": 7}), np.asarray(fit["u"]["low"]) + 7)
    for x, missing, message in ((7, None, "cannot be missing"), (5, 5, "cannot be missing"), (999, None, "a code")):
        with pytest.raises(ddplang.DataError, match=message):
            fit.predict({"arm": ["low"], "x": [x]}, missing=missing)
    assert fit.predict({"arm": ["low"], "x": [999]}, missing="none").mean() == pytest.approx(999, abs=0.2)
    drawn = model.simulate({"arm": ["high", "placebo"], "x": [0, 1]}, seed=1)
    assert (drawn.data["arm"], list(drawn.parameters["u"])) == (["high", "placebo"], fit["u"].labels)
