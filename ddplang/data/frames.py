"""Columns that are already in memory: mappings of them, and the frames of pandas, polars and Arrow."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ddplang.data.categories import Categories, Categorised
from ddplang.data.cells import cell_text
from ddplang.data.files import Grid, Origin
from ddplang.diagnostics import DataError

# A numeric array, or the text of each cell.
Column = NDArray[Any] | list[str]


def grid_of_columns(source: object, origin: Origin) -> Grid:
    pairs = [(str(header), values) for header, values in _named_columns(source)]
    if not pairs:
        raise DataError(f"{origin.name or 'the table'} has no columns")
    for header, values in pairs:
        if not (isinstance(values, Sequence) or hasattr(values, "shape")) or isinstance(values, str | bytes):
            raise DataError(f"column `{header}` must be a list or array, not {type(values).__name__}")
        if len(shape := getattr(values, "shape", (0,))) != 1:
            raise DataError(f"column `{header}` must have one dimension, but its shape is {shape}")
        if len(values) != len(pairs[0][1]):
            raise DataError(
                f"columns differ in length: `{pairs[0][0]}` has {len(pairs[0][1])} values "
                f"and `{header}` has {len(values)}"
            )
    if not len(pairs[0][1]):
        raise DataError(f"{origin.name or 'the table'} has no rows")
    return Grid([header for header, _ in pairs], [values for _, values in pairs], origin)


def _named_columns(source: Any) -> Iterable[tuple[object, Any]]:
    if isinstance(source, Mapping):
        return source.items()
    if any(cls.__name__ == "DataFrame" for cls in type(source).__mro__):
        if hasattr(source, "get_columns"):
            return zip(source.columns, source.get_columns(), strict=True)
        if hasattr(source, "items"):
            return source.items()
    if hasattr(source, "column_names") and hasattr(source, "schema"):
        return [
            (field.name, _from_arrow(field, column))
            for field, column in zip(source.schema, source.columns, strict=True)
        ]
    given = type(source).__name__
    raise DataError(f"data must be a path, a mapping of columns, or a pandas, polars or Arrow table, not {given}")


def _from_arrow(field: Any, column: Any) -> Any:
    from pyarrow import types

    if types.is_dictionary(field.type):
        chunks = getattr(column, "chunks", [column])
        levels = [chunk.dictionary.to_pylist() for chunk in chunks]
        cells = [
            None if i is None else own[i]
            for chunk, own in zip(chunks, levels, strict=True)
            for i in chunk.indices.to_pylist()
        ]
        # Only a dictionary that all chunks share has an order. polars lists its categories as they occur.
        has_order = all(own == levels[0] for own in levels) and b"_PL_CATEGORICAL" not in b"".join(field.metadata or ())
        return (
            Categorised(cells, Categories.of_levels(levels[0], field.type.ordered)) if levels and has_order else cells
        )
    is_exact = types.is_floating(field.type) or (types.is_primitive(field.type) and not column.null_count)
    return np.asarray(column) if is_exact else column.to_pylist()


def as_column(values: Any) -> Column:
    if isinstance(values, np.ma.MaskedArray):
        values = list(values)
    elif hasattr(values, "to_list") and "128" in str(values.dtype):  # NumPy has no such integers
        values = values.to_list()
    elif hasattr(values, "to_list"):
        array = values.to_numpy()
        # Integers with gaps come out as floats, which would merge long identifiers.
        exact = array.dtype.kind in "biu" or str(values.dtype).lower().startswith("float")
        values = array if exact and array.ndim == 1 else list(values)
    elif hasattr(values, "__array__"):
        values = np.asarray(values)
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "biuf":
            return values
        values = values.tolist() if values.dtype.kind == "U" else values
    types = set(map(type, values))
    if types == {str}:
        return list(values)
    if types == {float} or types == {int} and max(map(abs, values)) < 2**63:
        return np.array(values)
    return list(map(cell_text, values))
