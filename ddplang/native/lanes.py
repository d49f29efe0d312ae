"""Eight floats that are added or multiplied as one. The compiler leaves loops as short as these scalar."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from ddplang.native.jit import helper, primitive

LANES = 8
_VECTOR, _INDEX = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)


class _LanesType(types.Type):
    pass


_TYPE = _LanesType("Lanes")


@register_model(_LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda context: lambda a, b: _TYPE if a == b == _TYPE else None)
    lower_builtin(operation, _LanesType, _LanesType)(
        lambda context, builder, signature, args: getattr(builder, instruction)(*args, flags=["contract"])
    )


for _pair in {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}.items():
    _define(*_pair)


def _pointer(builder: Any, array: Any, first: Any) -> Any:
    return builder.bitcast(builder.gep(array, [first]), _VECTOR.as_pointer())


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, LANES), order))


@primitive(lambda array, first: array[first : first + LANES].copy())
def load(typing: Any, array: Any, first: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(builder, *args), align=8)

    return _TYPE(types.CPointer(types.float64), types.int64), emit


@primitive(lambda array, first, lanes: np.copyto(array[first : first + LANES], lanes))
def store(typing: Any, array: Any, first: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(builder, *args[:2]), align=8)
        return context.get_dummy_value()

    return types.none(types.CPointer(types.float64), types.int64, _TYPE), emit


@primitive(lambda value: np.full(LANES, value, float))
def spread(typing: Any, value: Any) -> Any:
    """The same number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffled(builder, builder.insert_element(_VECTOR(None), args[0], _INDEX(0)), [0] * LANES)

    return _TYPE(types.float64), emit


@primitive(lambda lane: 1.0 * (np.arange(LANES) == lane))
def only(typing: Any, lane: Any) -> Any:
    """1 in that lane, if there is one, and 0 in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wanted = _shuffled(builder, builder.insert_element(_VECTOR(None), args[0], _INDEX(0)), [0] * LANES)
        return builder.uitofp(builder.fcmp_ordered("==", wanted, _VECTOR([float(k) for k in range(LANES)])), _VECTOR)

    return _TYPE(types.float64), emit


@primitive(np.sum)
def sum_of_lanes(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        [vector] = args
        for gap in (4, 2, 1):
            vector = builder.fadd(vector, _shuffled(builder, vector, [k ^ gap for k in range(LANES)]))
        return builder.extract_element(vector, _INDEX(0))

    return types.float64(_TYPE), emit


@helper
def whole_lanes(size: int) -> int:
    return (size + LANES - 1) & -LANES
