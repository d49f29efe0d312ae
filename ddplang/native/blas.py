"""LAPACK's factorisations, called from compiled code on one thread."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import get_cython_function_address
from scipy.linalg import lapack

from ddplang import threads
from ddplang.native import jit
from ddplang.native.internals import declared_function, on_stack

threads.libraries.cache_clear()  # SciPy brings a BLAS of its own
jit.Entry.surroundings = staticmethod(threads.one_thread)


def _call(builder: Any, name: str, operands: list[Any]) -> Any:
    """Fortran takes letters and integers by address. Returns LAPACK's status, which is 0 on success."""
    word = ir.IntType(32)

    def by_address(operand: Any) -> Any:
        if isinstance(operand, str):
            return on_stack(builder, ir.IntType(8)(ord(operand)))
        is_integer = isinstance(operand.type, ir.IntType)
        return on_stack(builder, builder.trunc(operand, word)) if is_integer else operand

    operands = [*map(by_address, operands), on_stack(builder, word(0))]
    function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    builder.call(declared_function(builder.module, function_type, f"ddplang_{name}"), operands)
    return builder.load(operands[-1])


for _name in ("dpotrf", "dpotri", "dsyev"):
    binding.add_symbol(f"ddplang_{_name}", get_cython_function_address("scipy.linalg.cython_lapack", _name))


def _in_place(name: str) -> Any:
    """For the lower triangle of a square matrix by rows, which is LAPACK's upper one."""

    def interpreted(matrix: np.ndarray, size: int) -> int:
        square = matrix[: size * size].reshape(size, size)
        square[:], failure = getattr(lapack, name)(square, lower=True)
        return failure

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, name, ["U", args[1], args[0], args[1]])

    return jit.primitive(interpreted)(lambda typing, matrix, size: (types.int32(matrix, types.int64), emit))


def _diagonalised(matrix: np.ndarray, size: int, values: np.ndarray, work: np.ndarray, room: int) -> int:
    values[:size], vectors, failure = lapack.dsyev(matrix[: size * size].reshape(size, size), lower=True)
    matrix[: size * size] = vectors.T.ravel()
    return failure


@jit.primitive(_diagonalised)
def diagonalise(typing: Any, matrix: Any, size: Any, values: Any, work: Any, room: Any) -> Any:
    """Replaces a symmetric matrix's rows by its eigenvectors. `work` has `room` for at least three rows."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "dsyev", ["V", "U", args[1], args[0], *args[1:]])

    return types.int32(matrix, types.int64, values, work, types.int64), emit


factor_in_place = _in_place("dpotrf")
invert_from_factor = _in_place("dpotri")
