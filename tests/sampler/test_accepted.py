"""Whatever the checker accepts has masses that sum to 1, and cdfs that obey its order."""

from collections import Counter

import pytest
from fitting import finished, python


@pytest.mark.parametrize(("first", "last"), [(0, 16), pytest.param(16, 1000, marks=pytest.mark.slow)])
def test_accepted_programs_in_prior_draws(first, last):
    """Interpreted, as compiling would take far longer than these few draws."""
    output, _ = finished(python(f"import accepted; accepted.main({first}, {last})", NUMBA_DISABLE_JIT="1"))
    verdicts = Counter(line.split()[0] for line in output.splitlines())
    assert verdicts["holds"] + verdicts["refused"] == last - first, output
    assert verdicts["refused"] <= 0.01 * (last - first), output


_UNCHECKED = """
import accepted
from importlib import import_module
import_module("ddplang.check.order").check = import_module("ddplang.check.masses").check = lambda *_: ()
print(accepted.faults(accepted.PLAIN | {"rest": "components 3", "law": "Normal(abs(mu(g) - 1), 1)"}, 0))
"""


def test_a_program_that_should_be_refused_fails():
    output, _ = finished(python(_UNCHECKED, NUMBA_DISABLE_JIT="1"))
    assert "do not sum to 1" in output and "order is broken" in output
