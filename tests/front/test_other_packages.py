"""Each program on the page for users of DPpackage and BNPmix compiles, and the page leaves out no model."""

import re
from pathlib import Path

import pytest

import ddplang

PAGE = (Path(__file__).parents[2] / "docs" / "from-dppackage-and-bnpmix.md").read_text(encoding="utf-8")
STATED, UNSTATED = PAGE.split("## What cannot be stated")
FUNCTION = r"`((?:B?DP|TDP|CSDP|HDP|LD|F?PT|PS|PY|DDP)[A-Z]*[a-z]+|Plm|Pbinary)`"


def programs():
    """A row of a table is the program above it with another kernel."""
    parts = re.split(r"^```(?:ddp)?\n", STATED, flags=re.MULTILINE)
    for before, source, after in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
        yield pytest.param(source, id=re.search(FUNCTION, before.strip().split("\n\n")[-1])[1])
        for name, kernel in re.findall(r"^\| `(\w+)` \| `(kernel .*)` \|$", after, re.MULTILINE):
            yield pytest.param(source[: source.index("\nkernel ") + 1] + kernel, id=name)


@pytest.mark.parametrize("source", list(programs()))
def test_a_program_compiles(source):
    assert [str(each) for each in ddplang.check(source) if each.severity == "error"] == []


def test_the_counts_are_those_of_the_page():
    stated, unstated = (set(re.findall(FUNCTION, text)) - {"DPpackage"} for text in (STATED, UNSTATED))
    bnpmix = {"PYdensity", "PYregression", "DDPdensity"}
    assert bnpmix <= stated and stated.isdisjoint(unstated)
    assert (len(stated - bnpmix), len(unstated)) == (34, 14)
