"""Mutable records that Python builds and compiled code reaches through one pointer."""

from __future__ import annotations

import inspect
from typing import Any, ClassVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, lower_setattr_generic, models, register_model
from numpy.typing import NDArray

# Numba makes its settings at run time, where a type checker cannot see them.
SETTINGS: Any = numba.config
JIT = not SETTINGS.DISABLE_JIT

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]

_ELEMENTS: dict[str, Any] = {"Floats": np.float64, "Singles": np.float32, "Ints": np.int64}
_SCALARS = {"int": types.int64, "float": types.float64}
_FIELDS: dict[str, dict[str, str]] = {}


class StructType(types.Type):
    def __init__(self, struct: str) -> None:
        self.struct = struct
        super().__init__(f"Struct({struct})")


register_model(StructType)(models.OpaqueModel)


def numba_type(annotation: str) -> types.Type:
    if annotation.startswith("list["):
        return types.CPointer(numba_type(annotation[5:-1]))
    if annotation in _ELEMENTS:
        return types.CPointer(numba.from_dtype(_ELEMENTS[annotation]))
    return _SCALARS.get(annotation) or StructType(annotation)


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> types.Type | None:  # type: ignore[override]
        return numba_type(_FIELDS[struct.struct][name]) if name in _FIELDS[struct.struct] else None


def _field_pointer(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> tuple[Any, Any]:
    fields = _FIELDS[struct.struct]
    field_type = numba_type(fields[name])
    address = builder.gep(value, [ir.IntType(64)(8 * list(fields).index(name))])
    return builder.bitcast(address, context.get_value_type(field_type).as_pointer()), field_type


@lower_getattr_generic(StructType)
def _load(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> Any:
    return builder.load(_field_pointer(context, builder, struct, value, name)[0])


@lower_setattr_generic(StructType)
def _store(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    pointer, field_type = _field_pointer(context, builder, signature.args[0], args[0], name)
    builder.store(context.cast(builder, args[1], signature.args[1], field_type), pointer)


def address_of(value: Any, annotation: str, owned: list[Any]) -> int:
    """Pointer tables made on the way are added to `owned`, which must outlive the address."""
    if value is None:
        return 0
    if annotation.startswith("list["):
        owned.append(np.array([address_of(each, annotation[5:-1], owned) for each in value], np.int64))
        value, annotation = owned[-1], "Ints"
    elif annotation not in _ELEMENTS:
        value, annotation = value.words, "Ints"
    assert value.dtype == _ELEMENTS[annotation] and value.flags.c_contiguous
    return int(value.__array_interface__["data"][0])


class Struct:
    """Each annotated field takes one word. Fields start as 0 or null."""

    kinds: ClassVar[dict[str, str]]
    _positions: ClassVar[dict[str, int]]

    def __init_subclass__(cls) -> None:
        cls.kinds = _FIELDS[cls.__name__] = inspect.get_annotations(cls)
        cls._positions = {name: position for position, name in enumerate(cls.kinds)}

    def __init__(self, **values: Any) -> None:
        self.__dict__.update(words=np.zeros(len(self.kinds), np.int64), owned={})
        blanks = {} if JIT else {name: np.dtype(kind).type(0) for name, kind in self.kinds.items() if kind in _SCALARS}
        for name, value in (blanks | values).items():
            setattr(self, name, value)

    if JIT:

        def __setattr__(self, name: str, value: Any) -> None:
            kind = self.kinds[name]
            if kind in _SCALARS:
                self.words.view(kind)[self._positions[name]] = value
            else:
                owned: list[Any] = []
                self.words[self._positions[name]] = address_of(value, kind, owned)
                self.__dict__[name], self.owned[name] = value, owned

        def __getattr__(self, name: str) -> Any:
            if self.kinds.get(name) not in _SCALARS:
                raise AttributeError(name)
            return self.words.view(self.kinds[name])[self._positions[name]].item()
