"""The tables of one Chinese restaurant (Antoniak 1974), in plain numbers.

Under a Dirichlet process with the concentration M around masses b, customer i + 1 of a component opens a table with the
chance a / (a + i), where a = M b. So n customers have t tables with the chance s(n, t) a^t / a^(n). Here s is an
unsigned Stirling number of the first kind, and a^(n) is the rising power a (a + 1) .. (a + n - 1).
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import helper
from ddplang.native.random import draw_uniform, fold
from ddplang.native.special import log_rising

_ONE_BY_ONE = 128  # customers; among the later ones, tables are rare enough to be found by skipping


@helper
def draw_tables(key: int, customers: float, weight: float) -> float:
    """Given the weight a. Skips go by the present chance, which bounds the later ones, and are then thinned."""
    tables, seated, step = min(customers, 1.0), min(customers, _ONE_BY_ONE), _ONE_BY_ONE
    for i in range(1, int(seated)):
        tables += draw_uniform(fold(key, i)) * (weight + i) < weight
    while seated < customers and weight > 0:
        candidate = seated + np.floor(-np.log(draw_uniform(fold(key, step))) / np.log1p(weight / seated))
        if candidate < customers:
            tables += draw_uniform(fold(key, step + 1)) * (weight + candidate) < weight + seated
        seated, step = candidate + 1, step + 2
    return tables


@helper
def expected_tables(customers: float, weight: float) -> float:
    """Nearly; it only shapes proposals."""
    return 1 + weight * np.log1p((customers - 1) / (weight + 0.5)) if customers > 1 else customers


@helper
def log_seating(concentration: float, customers: float, tables: float) -> float:
    """log(M^t / M^(n)): all that a restaurant with n customers at t tables says of its concentration."""
    return (tables - 1) * np.log(concentration) - log_rising(concentration + 1, customers - 1) if customers else 0.0
