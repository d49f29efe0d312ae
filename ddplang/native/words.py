"""How a value passes into compiled code: as one word, whose type is named by an annotation."""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import models, register_model

# Numba makes its settings at run time, where a type checker cannot see them.
SETTINGS: Any = numba.config
JIT = not SETTINGS.DISABLE_JIT

SCALARS: dict[str, Any] = {"int": np.int64, "bool": np.int64, "float": np.float64}
_ELEMENTS: dict[str, Any] = {"Floats": np.float64, "Singles": np.float32, "Ints": np.int64}


class StructType(types.Type):
    def __init__(self, struct: str) -> None:
        self.struct = struct
        super().__init__(f"Struct({struct})")


register_model(StructType)(models.OpaqueModel)


def numba_type(annotation: str) -> Any:
    if annotation.startswith("list["):
        return types.CPointer(numba_type(annotation[5:-1]))
    if annotation in _ELEMENTS:
        return types.CPointer(numba.from_dtype(_ELEMENTS[annotation]))
    if annotation in SCALARS:
        return numba.from_dtype(SCALARS[annotation])
    return types.none if annotation == "None" else StructType(annotation)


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
