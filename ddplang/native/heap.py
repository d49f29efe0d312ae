"""Room whose size is data. A matrix of it could overflow a thread's stack."""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types

from ddplang.native.internals import declared_function
from ddplang.native.jit import primitive

_ADDRESS = ir.IntType(8).as_pointer()


def _on_heap(dtype: Any) -> Any:
    """Room for so many floats, until `release`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        malloc = declared_function(builder.module, ir.FunctionType(_ADDRESS, [args[0].type]), "malloc")
        room = builder.call(malloc, [builder.mul(args[0], args[0].type(np.dtype(dtype).itemsize))])
        return builder.bitcast(room, context.get_value_type(signature.return_type))

    typed = primitive(lambda size: np.full(size, np.nan, dtype))
    return typed(lambda typing, size: (types.CPointer(numba.from_dtype(dtype))(types.int64), emit))


borrow, borrow_singles = _on_heap(np.float64), _on_heap(np.float32)


@primitive(lambda room: None)
def release(typing: Any, room: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        free = declared_function(builder.module, ir.FunctionType(ir.VoidType(), [_ADDRESS]), "free")
        builder.call(free, [builder.bitcast(args[0], _ADDRESS)])
        return context.get_dummy_value()

    return types.none(room), emit
