"""The random programs of the joint test, with a set as the response and draws for each of its columns."""

import random
import re

import pytest
from fitting import finished, python
from programs import Case, random_case
from test_joint import check

_BY_COLUMN = ("plain", "other real", "positive", "whole", "by level", "hyperpriors", "random bound", "spikes")
_SMOKE = """
from test_joint_sets import set_case
from whole import run_and_read

for case in map(set_case, (2, 4, 5, 8)):
    print(case, flush=True)
    run_and_read(case.model())
"""


class SetCase(Case):
    @property
    def source(self):
        text = re.sub(r"data lo, hi: (\w+)", r"data lo: \1; data hi: \1", super().source)
        text = re.sub(r"data (y|lo|hi|seen|hidden): (\w+)", r'data \1[]: \2 from "\1 one", "\1/two"', text)
        drawn = "s|mu" if self.choices["locations"] in _BY_COLUMN else "s"
        return re.sub(rf"\b({drawn}) ~", rf"\1[{'lo' if self.choices['censoring'] == 'between' else 'y'}] ~", text)


def set_case(number):
    choices = random_case(number).choices
    return SetCase(number, choices | ({"locations": random.Random(number).choice(_BY_COLUMN)} if number % 3 else {}))


@pytest.mark.slow
@pytest.mark.parametrize("case", [set_case(number) for number in range(60)], ids=str)
def test_random_program_on_a_set(case):
    check(case, specialised=case.number % 5 != 3, replicates=2000)


def test_programs_on_sets_stay_within_their_arrays():
    """Interpreted code checks every index, and needs no compiling."""
    output, _ = finished(python(_SMOKE, NUMBA_DISABLE_JIT="1"))
    assert len(output.splitlines()) == 4
