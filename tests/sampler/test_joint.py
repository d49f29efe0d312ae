"""Every combination of blocks leaves the joint distribution of parameters and data unchanged."""

import pytest
from fitting import finished, python
from joint import failures, joint_test
from programs import CHOICES, TABLE, pairwise_cases, random_case

COMPILED, INTERPRETED, BATCHES = 28, 72, 4


def test_the_compiled_cases_use_every_choice():
    for name, options in CHOICES.items():
        assert {case.choices[name] for case in pairwise_cases(COMPILED)} >= set(options)


@pytest.mark.parametrize("case", pairwise_cases(COMPILED), ids=str)
def test_pairwise_program(case):
    scores, _ = joint_test(case.model(specialised=case.number % 4 != 3), TABLE)
    assert not failures(scores), case.source


@pytest.mark.slow
@pytest.mark.parametrize("specialised", [True, False])
@pytest.mark.parametrize("case", map(random_case, range(300)), ids=str)
def test_random_program(case, specialised):
    scores, _ = joint_test(case.model(specialised), TABLE)
    assert not failures(scores), case.source


_SMOKE = """
import sys
from joint import joint_test
from programs import TABLE, pairwise_cases

first, last, step = map(int, sys.argv[1:])
for case in pairwise_cases(last)[first::step]:
    print(case, flush=True)
    _, sampler = joint_test(case.model(), TABLE, replicates=3, sweeps=1)
    sampler.start(case.number)
    sampler.warm_up(2, 2)
    assert sampler.draw(1, 1).trace[0, 0] < float("inf")
"""


@pytest.mark.parametrize("batch", range(BATCHES))
def test_further_pairs_stay_within_their_arrays(batch):
    """Interpreted code checks every index, and needs no compiling."""
    output, _ = finished(python(_SMOKE, COMPILED + batch, COMPILED + INTERPRETED, BATCHES, NUMBA_DISABLE_JIT="1"))
    assert len(output.splitlines()) == INTERPRETED // BATCHES
