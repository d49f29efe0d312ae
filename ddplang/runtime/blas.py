"""LAPACK's Cholesky routines, kept to one thread: chains are the parallelism, and threads would change rounding."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

from ddplang.runtime import jit
from ddplang.runtime.structs import JIT

_controller = ThreadpoolController()
_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def _one_thread() -> Iterator[None]:
    with _lock:
        _limits.append(None if _limits else _controller.limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if (outermost := _limits.pop()) is not None:
                outermost.restore_original_limits()


jit.Entry.surroundings = staticmethod(_one_thread)


def _in_place(name: str) -> Any:
    """For the lower triangle of a square matrix by rows, which is LAPACK's upper one. Returns 0 on success."""

    def interpreted(matrix: np.ndarray, size: int) -> int:
        square = matrix[: size * size].reshape(size, size)
        result, failure = getattr(lapack, name)(square, lower=True)
        square[:] = result
        return failure

    if not JIT:
        return interpreted
    binding.add_symbol(f"ddplang_{name}", get_cython_function_address("scipy.linalg.cython_lapack", name))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(32)
        side, size, failure = (
            cgutils.alloca_once_value(builder, value)
            for value in (ir.IntType(8)(ord("U")), builder.trunc(args[1], word), word(0))
        )
        operands = [side, size, args[0], size, failure]
        function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(cgutils.get_or_insert_function(builder.module, function_type, f"ddplang_{name}"), operands)
        return builder.load(failure)

    return intrinsic(lambda typing, matrix, size: (types.int32(matrix, types.int64), emit))


factor_in_place = _in_place("dpotrf")
invert_from_factor = _in_place("dpotri")
