"""Hand-written Numba code: numerics, and the moves that every sampler is assembled from.

Arrays are bare pointers and state lives in structs, so compiled code counts no references and
compiles quickly. With NUMBA_DISABLE_JIT=1 the same code runs on NumPy arrays, with bounds checked.
"""
