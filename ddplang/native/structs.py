"""Mutable records that Python builds and compiled code reaches through one pointer.

A method is compiled if compiled code calls it, so one class can hold both how a thing is set up and how it runs.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partialmethod
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_getattr_generic, lower_setattr_generic
from numpy.typing import NDArray

from ddplang.native.internals import define, define_attributes, link, on_stack
from ddplang.native.jit import FAST, Entry, Function, call_through
from ddplang.native.words import JIT, SCALARS, StructType, address_of, numba_type

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]

_CLASSES: dict[str, type[Struct]] = {}


def virtual(declaration: Function) -> Function:
    """Declares a method that is called by address, so that compiled code serves subclasses which it has never seen.

    Each definition in a subclass is compiled on its own. Without one, the method does nothing and gives 0.
    """
    assert not declaration.__code__.co_names, f"{declaration.__qualname__} is only declared, so its body would not run"
    declaration.__dict__["is_virtual"] = True
    return declaration


def _field_pointer(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> tuple[Any, Any]:
    owner = _CLASSES[struct.struct]
    field_type = numba_type(owner.kinds[name])
    address = builder.gep(value, [ir.IntType(64)(8 * owner.word_numbers[name])])
    return builder.bitcast(address, context.get_value_type(field_type).as_pointer()), field_type


@lower_getattr_generic(StructType)
def _load(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> Any:
    return builder.load(_field_pointer(context, builder, struct, value, name)[0])


@lower_setattr_generic(StructType)
def _store(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    pointer, field_type = _field_pointer(context, builder, signature.args[0], args[0], name)
    builder.store(context.cast(builder, args[1], signature.args[1], field_type), pointer)


def _attribute_type(struct: StructType, name: str) -> Any:
    owner = _CLASSES[struct.struct]
    if name in owner.methods:
        return types.BoundFunction(owner.methods[name], struct)
    return numba_type(owner.kinds[name]) if name in owner.kinds else None


define_attributes(StructType, _attribute_type)


def _by_address(declaration: Callable[..., Any], field: str) -> Any:
    declared = Entry(declaration).signature

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, kind = _load(context, builder, signature.args[0], args[0], field), signature.return_type
        result = on_stack(builder, context.get_constant_null(kind))
        builder.store(context.get_constant_null(kind), result)
        with builder.if_then(builder.icmp_unsigned("!=", address, address.type(0)), likely=True):
            builder.store(call_through(builder, address, context.get_value_type(kind), args), result)
        return builder.load(result)

    return define(declaration, lambda args: declared.return_type(args[0], *declared.args[1:]), emit)


class Struct:
    """Each annotated field takes one word, after those of the base class. Fields start as 0 or null."""

    kinds: ClassVar[dict[str, str]] = {}
    word_numbers: ClassVar[dict[str, int]]
    methods: ClassVar[dict[str, Any]] = {}
    definitions: ClassVar[dict[str, Entry]] = {}  # of virtual methods, by the field that holds the address

    def __init_subclass__(cls) -> None:
        assert _CLASSES.setdefault(cls.__name__, cls) is cls, f"two structs are called {cls.__name__}"
        fields = {name: kind for name, kind in inspect.get_annotations(cls).items() if not kind.startswith("ClassVar")}
        cls.kinds, cls.methods, cls.definitions = cls.kinds | fields, dict(cls.methods), dict(cls.definitions)
        for name, method in [each for each in vars(cls).items() if inspect.isfunction(each[1])]:
            if (field := f"{name}_address") in cls.kinds:
                cls.definitions[field] = entry = Entry(method)
                setattr(cls, name, partialmethod(lambda self, entry, *args: entry(self, *args), entry))
            elif hasattr(method, "is_virtual"):
                cls.kinds[field], cls.methods[name] = "int", _by_address(method, field)
            else:
                cls.methods[name] = link(method, method, FAST)
        assert cls.kinds.keys().isdisjoint(cls.methods)
        cls.word_numbers = {name: position for position, name in enumerate(cls.kinds)}

    def __init__(self, **values: Any) -> None:
        self.__dict__.update(words=np.zeros(len(self.kinds), np.int64), owned={})
        blanks = {name: SCALARS[kind](0) if kind in SCALARS else None for name, kind in self.kinds.items() if not JIT}
        self.assign(**blanks | {field: entry.address for field, entry in self.definitions.items()} | values)

    def assign(self, **values: Any) -> None:
        for name, value in values.items():
            assert name in self.kinds, f"{type(self).__name__} has no field {name}"
            setattr(self, name, value)

    if JIT:

        def __setattr__(self, name: str, value: Any) -> None:
            if (kind := self.kinds.get(name)) in SCALARS:
                self.words.view(SCALARS[kind])[self.word_numbers[name]] = value
                return
            if kind:
                self.words[self.word_numbers[name]] = address_of(value, kind, owned := list[Any]())
                self.owned[name] = owned
            object.__setattr__(self, name, value)

        def __getattr__(self, name: str) -> Any:
            if (kind := self.kinds.get(name)) not in SCALARS:
                raise AttributeError(name)
            return self.words.view(SCALARS[kind])[self.word_numbers[name]].item()
