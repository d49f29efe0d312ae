"""Writes routines out as a readable Numba module, and loads it through the cache."""
