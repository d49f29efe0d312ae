"""The only place that asks Numba to compile, and the few operations that it lacks."""

from __future__ import annotations

import ctypes
import inspect
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from ddplang.native import machine
from ddplang.native.cache import fingerprint
from ddplang.native.internals import Lowered, declared_function, link
from ddplang.native.words import JIT, SCALARS, address_of, numba_type

Function = TypeVar("Function", bound=Callable[..., Any])

# NaN and infinity keep their meaning. Sums may be reordered, which lets loops vectorise.
FAST: Any = {"fastmath": {"contract", "nsz", "arcp", "reassoc"}, "error_model": "numpy"}
_ORDERED: Any = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}

ALIGNMENT = 64  # bytes

_uncompiled: list[Callable[..., Any]] = []


def helper(function: Function) -> Function:
    """Compiled into whatever calls it."""
    link(function, function, FAST)
    return function


def in_order(function: Function) -> Function:
    """A helper whose arithmetic stays in the order written, where another order could overflow or cancel."""
    link(function, function, _ORDERED | {"forceinline": False})
    return function


def in_either_precision(function: Function) -> Function:
    """A helper that is rough if it is given any number or array in single precision."""
    link(function, function, FAST, function)
    return function


def inline(function: Function) -> Function:
    """A helper for use inside vectorised loops, in either precision. Its arithmetic stays in the order written."""
    link(function, function, _ORDERED, function)
    return function


def compiled_as(twin: Callable[..., Any], single: Callable[..., Any] | None = None) -> Callable[[Function], Function]:
    """Like `inline`, but interpreted code calls `twin`, which is far quicker there. Rough code runs any `single`."""

    def decorate(function: Any) -> Any:
        def interpreted(x: Any) -> Any:
            return twin(x)

        link(interpreted, function, _ORDERED, single or function)
        return interpreted

    return decorate


@cache
def _fingerprint_of(module: str) -> str:
    return fingerprint(Path(inspect.getfile(sys.modules[module])).read_text("utf-8"))


class Entry:
    """A function that is compiled on its own when first needed, cached, and called by its address.

    A helper is made into machine code again for every entry that uses it; an address costs nothing to compile against.
    """

    surroundings: Callable[[], AbstractContextManager[object]] = staticmethod(nullcontext)
    is_rough = False

    def __init__(self, function: Callable[..., Any]) -> None:
        kinds = {"self": function.__qualname__.split(".")[0]} | function.__annotations__
        self.function, self.result = function, kinds["return"]
        self.parameters = [kinds[name] for name in function.__code__.co_varnames[: function.__code__.co_argcount]]

    @property
    def signature(self) -> Any:
        return numba_type(self.result)(*map(numba_type, self.parameters))

    @cached_property
    def address(self) -> int:
        """Of the cell that holds its own address, by the time that any compiled code runs."""
        return ctypes.addressof(self._cell) if JIT else register(self.function)

    @cached_property
    def _cell(self) -> ctypes.c_int64:
        function, module = self.function, self.function.__module__
        identity = module, function.__qualname__, function.__code__.co_firstlineno, _fingerprint_of(module)
        return machine.cell_of(
            identity, lambda: Lowered(function, self.signature.args, self.signature.return_type, FAST, self.is_rough)
        )

    def load(self) -> None:
        """Makes it ready now, with all that was asked for before it, so that no timed run has to wait."""
        assert self.address
        machine.finish()

    @cached_property
    def _foreign(self) -> Any:
        self.load()
        words = [ctypes.c_double if kind == "float" else ctypes.c_int64 for kind in (self.result, *self.parameters)]
        return ctypes.CFUNCTYPE(*words)(self._cell.value)

    def __call__(self, *args: Any) -> Any:
        """Runs it without the global interpreter lock."""
        if not JIT:
            with np.errstate(all="ignore"):
                return self.function(*args)
        owned: list[Any] = []
        pairs = zip(args, self.parameters, strict=True)
        machine.finish()
        with self.surroundings():
            result = self._foreign(*(a if kind in SCALARS else address_of(a, kind, owned) for a, kind in pairs))
        machine.raise_if_failed()
        return result


class RoughEntry(Entry):
    """All its arithmetic is in single precision, and so is that of the `inline` functions which it calls.

    Twice as many numbers fit a vector, and series are half as long. It may only shape proposals.
    """

    is_rough = True


def register(function: Callable[..., Any]) -> int:
    _uncompiled.append(function)
    return len(_uncompiled)


class Callback:
    """A Python function of one integer that compiled code can `invoke`."""

    def __init__(self, function: Callable[[int], float]) -> None:
        self._foreign = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64)(function)
        self.address = ctypes.addressof(self._foreign) if JIT else register(function)


def primitive(twin: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    return lambda definition: intrinsic(definition) if JIT else twin


def call_through(builder: Any, cell: Any, result: ir.Type, operands: Sequence[Any]) -> Any:
    function = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(builder.load(builder.inttoptr(cell, function.as_pointer().as_pointer())), operands)


@primitive(lambda address, *args: _uncompiled[address - 1](*args))
def invoke(typing: Any, address: Any, *args: Any) -> Any:
    """Calls the entry at an address. The arguments must have exactly its types."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [builder.extract_value(values[1], i) for i in range(len(args))]
        return call_through(builder, values[0], ir.DoubleType(), operands)

    return types.float64(types.int64, types.StarArgTuple.from_types(args)), emit


@primitive(lambda struct: struct)
def word_of(typing: Any, struct: Any) -> Any:
    """A struct of any type, to be kept in an integer field and passed to `invoke`."""
    return types.int64(struct), lambda context, builder, signature, args: builder.ptrtoint(args[0], ir.IntType(64))


@primitive(lambda array, offset: array[offset:])
def shifted(typing: Any, array: Any, offset: Any) -> Any:
    return array(array, types.int64), lambda context, builder, signature, args: builder.gep(args[0], [args[1]])


def _on_stack(dtype: Any, blank: float) -> Any:
    """Room for a few numbers until the function returns. Not for use inside a loop."""

    @primitive(lambda size: np.full(size, blank, dtype))
    def allocate(typing: Any, size: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            room = builder.alloca(context.get_value_type(signature.return_type.dtype), args[0])
            room.align = ALIGNMENT  # so that no vector straddles two cache lines
            return room

        return types.CPointer(numba.from_dtype(dtype))(types.int64), emit

    return allocate


stack, stack_singles, stack_integers = (
    _on_stack(np.float64, np.nan),
    _on_stack(np.float32, np.nan),
    _on_stack(np.int64, -1),
)


@primitive(lambda integers: integers.view(np.int32))
def halves_of(typing: Any, integers: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int32)(integers), emit


def _exchanged(cell: Any, value: int) -> int:
    old, cell[0] = cell[0], value
    return old


def _atomic(operation: str, twin: Callable[[Any, int], int]) -> Any:
    """Changes an integer that other threads may be changing, and gives what it was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw(operation, *args, "seq_cst")

    return primitive(twin)(lambda typing, cell, value: (types.int64(cell, types.int64), emit))


atomic_add = _atomic("add", lambda cell, value: _exchanged(cell, cell[0] + value))
atomic_set = _atomic("xchg", _exchanged)


@primitive(lambda cell: cell[0])
def atomic_get(typing: Any, cell: Any) -> Any:
    return types.int64(cell), lambda context, builder, signature, args: builder.load_atomic(args[0], "acquire", 8)


@primitive(lambda condition, then, otherwise: then if condition else otherwise)
def choose(typing: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """`then if condition else otherwise` without a branch, which compiles faster."""
    result = typing.unify_types(then, otherwise)
    return result(types.boolean, result, result), lambda context, builder, signature, args: builder.select(*args)


@primitive(np.fmax)
def larger(typing: Any, a: Any, b: Any) -> Any:
    """Passes over NaN. LLVM turns a running maximum by `choose` into a masked store, which is four times slower."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        return builder.call(
            builder.module.declare_intrinsic("llvm.maxnum", [kind], ir.FunctionType(kind, [kind] * 2)), args
        )

    return a(a, a), emit


def polynomial(coefficients: Sequence[float]) -> Any:
    """Lowest power first. Single precision takes only the first half of the series."""
    return polynomial_by(lambda is_single: coefficients[: (len(coefficients) + 1) // 2 if is_single else None])


def polynomial_by(coefficients: Callable[[bool], Sequence[float]]) -> Any:
    """Straight-line code, as a loop would keep its caller from vectorising. The terms go by whether x is a single."""
    coefficients = cache(coefficients)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Estrin's scheme: pairs of terms do not wait for each other, as they do in Horner's.
        [x], fused = args, ["contract"]
        terms = [x.type(float(each)) for each in coefficients(signature.return_type == types.float32)]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            merged = [builder.fadd(low, builder.fmul(high, x, flags=fused), flags=fused) for low, high in pairs]
            terms, x = merged + terms[2 * len(merged) :], builder.fmul(x, x)
        return terms[0]

    typed = primitive(lambda x: np.polynomial.polynomial.polyval(x, coefficients(False)))
    return typed(lambda typing, x: (x(x) if x == types.float32 else types.float64(types.float64), emit))


def _reinterpreter(source: Any, target: Any) -> Any:
    @primitive(lambda value: np.array(value, source).view(target)[()])
    def reinterpret(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.bitcast(args[0], context.get_value_type(signature.return_type))

        return numba.from_dtype(target)(numba.from_dtype(source)), emit

    return reinterpret


bits_of = _reinterpreter(np.float64, np.int64)
from_bits = _reinterpreter(np.int64, np.float64)
single_bits_of = _reinterpreter(np.float32, np.int32)
single_from_bits = _reinterpreter(np.int32, np.float32)


def from_scipy(name: str, arity: int) -> Any:
    """A function of scipy.special, linked by name: an address in the code would defeat the cache."""
    import scipy.special
    from scipy.special import cython_special

    if not JIT:
        return getattr(scipy.special, name)
    capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    wanted = f"double ({'double, ' * arity}int".encode()
    [exported] = [
        key
        for key, capsule in cython_special.__pyx_capi__.items()
        if key.removeprefix("__pyx_fuse_").lstrip("0123456789_") == name and capsule_name(capsule).startswith(wanted)
    ]
    address = numba.extending.get_cython_function_address("scipy.special.cython_special", exported)
    binding.add_symbol(f"ddplang_{name}", address)

    def typed(*_: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            flag = ir.IntType(32)(0)
            function_type = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * arity + [flag.type])
            function = declared_function(builder.module, function_type, f"ddplang_{name}")
            return builder.call(function, [*args, flag])

        return types.float64(*[types.float64] * arity), emit

    by_arity = (lambda typing, a: typed(), lambda typing, a, b: typed(), lambda typing, a, b, c: typed())
    return intrinsic(by_arity[arity - 1])
