"""Random numbers for choices among rows, which must be repeatable and yet unrelated to the data."""

import numpy as np

_STREAM = int.from_bytes(b"ddplang")


def row_generator(seed: int = 0) -> np.random.Generator:
    """Simulated tables are made with plain small seeds, so the same seed here would pick rows by their values."""
    return np.random.default_rng([_STREAM, seed])
