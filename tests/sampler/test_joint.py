"""Every combination of blocks leaves the joint distribution of parameters and data unchanged."""

import pytest
from fitting import finished, python
from joint import FORCINGS, failures, joint_test
from programs import (
    CHOICES,
    FURTHER_KERNELS,
    LEVELS,
    MASSES,
    REGRESSIONS,
    TABLE,
    UNOBSERVED,
    entry_case,
    family_case,
    group_case,
    level_case,
    pairwise_cases,
    random_case,
    regression_case,
    unobserved_case,
)
from whole import run_from_scratch

COMPILED, INTERPRETED, BATCHES = 29, 40, 8
# The default suite has one program for each forcing, and one batch of those that are interpreted.
_QUICK = range(1016, 1016 + len(FORCINGS) + 1)


def slow_unless(is_quick, value):
    return pytest.param(value, marks=() if is_quick else pytest.mark.slow)


def test_the_compiled_cases_use_every_choice():
    for name, options in CHOICES.items():
        assert {case.choices[name] for case in pairwise_cases(COMPILED)} >= set(options)


def check(case, specialised, replicates):
    model = case.model(specialised)
    forced = [*FORCINGS, None][case.number % (len(FORCINGS) + 1) :][:1]
    scores, sampler = joint_test(model, TABLE, replicates, forced=forced)
    assert not failures(scores), case.source
    run_from_scratch(model, sampler.design, warmup=100, draws=20)


@pytest.mark.parametrize(
    "case", [slow_unless(each.number in _QUICK, each) for each in pairwise_cases(COMPILED)], ids=str
)
def test_pairwise_program(case):
    check(case, specialised=case.number % 5 != 3, replicates=1000)


@pytest.mark.slow
@pytest.mark.parametrize("case", [random_case(175)], ids=str)
def test_a_likelihood_that_could_overflow_upwards(case):
    check(case, specialised=True, replicates=2000)


@pytest.mark.slow
@pytest.mark.parametrize("specialised", [True, False])
@pytest.mark.parametrize("case", [random_case(seed) for seed in range(300)], ids=str)
def test_random_program(case, specialised):
    check(case, specialised, replicates=2000)


@pytest.mark.slow
@pytest.mark.parametrize("case", [unobserved_case(seed) for seed in range(6 * len(UNOBSERVED))], ids=str)
def test_random_program_with_unobserved_values(case):
    check(case, specialised=case.number % 5 != 3, replicates=2000)


@pytest.mark.slow
@pytest.mark.parametrize("case", [family_case(seed) for seed in range(6 * len(FURTHER_KERNELS))], ids=str)
def test_random_program_with_further_families(case):
    check(case, specialised=case.number % 5 != 3, replicates=2000)


@pytest.mark.slow
@pytest.mark.parametrize("case", [level_case(seed) for seed in range(6 * len(LEVELS))], ids=str)
def test_random_program_with_levels(case):
    check(case, specialised=case.number % 5 != 3, replicates=2000)


@pytest.mark.slow
@pytest.mark.parametrize("case", [regression_case(seed) for seed in range(8 * len(REGRESSIONS))], ids=str)
def test_random_program_with_many_coefficients(case):
    check(case, specialised=case.number % 7 != 3, replicates=2000)


@pytest.mark.slow
@pytest.mark.parametrize("case", [entry_case(seed) for seed in range(4 * (len(MASSES) + 1))], ids=str)
def test_random_program_with_delayed_entry(case):
    check(case, specialised=case.number % 5 != 3, replicates=2000)


@pytest.mark.slow
@pytest.mark.parametrize("case", [group_case(seed) for seed in range(4 * (len(MASSES) + 1))], ids=str)
def test_random_program_with_masses_by_group(case):
    check(case, specialised=case.number % 5 != 3, replicates=2000)


_SMOKE = """
import sys
from whole import run_and_read
from programs import pairwise_cases

first, last, step = map(int, sys.argv[1:])
for case in pairwise_cases(last)[first::step]:
    print(case, flush=True)
    run_and_read(case.model())
"""


@pytest.mark.parametrize("batch", [slow_unless(batch == 0, batch) for batch in range(BATCHES)])
def test_further_pairs_stay_within_their_arrays(batch):
    """Interpreted code checks every index, and needs no compiling."""
    output, _ = finished(python(_SMOKE, COMPILED + batch, COMPILED + INTERPRETED, BATCHES, NUMBA_DISABLE_JIT="1"))
    assert len(output.splitlines()) == INTERPRETED // BATCHES
