"""Finds the rows that agree in some columns."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np


def equal_groups(keys: Iterable[np.ndarray], size: int, most: float = np.inf) -> np.ndarray:
    """Numbers the rows from 0 in order of their keys. It gives up, unfinished, once there are over `most` groups."""
    groups = np.zeros(size, np.int64)
    for key in keys:
        if not (key == key[:1]).all():
            codes = np.unique(key, return_inverse=True)[1]
            groups = np.unique(groups * size + codes, return_inverse=True)[1] if groups.any() else codes
            if groups.max() + 1 > most:
                break
    return groups
