"""The result of one check."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# A right model fails a check of its distributions with at most this chance, and one of its orders with a share of it.
FALSE_ALARM, SHARE_FOR_ORDERS = 0.02, 0.5


@dataclass(frozen=True)
class Finding:
    """`observed` and `expected` are the share that `measure` names. `p_value` allows for every other check.

    `size` is in sds of the check's score. Only a failed check has a `message`.
    """

    check: str
    response: str = ""
    where: str = ""
    rows: int | None = None
    measure: str = ""
    observed: float = np.nan
    expected: float = np.nan
    size: float = np.nan
    p_value: float = np.nan
    passed: bool = False
    message: str = ""


def percent(share: float) -> str:
    """Never rounded to 0% or 100% unless it nearly is."""
    small = min(share, 1 - share)
    return f"{100 * share:.{0 if small >= 0.095 or small < 5e-5 else 1 if small >= 0.0095 else 2}f}%"
