"""R's vectors and data frames as columns, whether they come from a file or from a running R."""

from __future__ import annotations

import io
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ddplang.data.categories import Categories, Categorised
from ddplang.data.dates import DAY_SECONDS, times
from ddplang.data.files import File, encoding_advice
from ddplang.diagnostics import DataError

Attributes = Mapping[str, Any]
_UNITS = {"secs": 1, "mins": 60, "hours": 3600, "days": DAY_SECONDS, "weeks": 7 * DAY_SECONDS}


def _listed(values: Any) -> list[Any]:
    """With None for NA."""
    return [None if value != value else value for value in np.ma.asarray(values).tolist()]


def _factor(codes: Any, about: Attributes) -> Categorised:
    levels = _listed(about["levels"])
    cells = (code and levels[int(code) - 1] for code in _listed(codes))
    return Categorised(cells, Categories.of_levels(levels, "ordered" in about["class"]))


def _labelled(values: Any, about: Attributes) -> Categorised:
    """As haven reads the other programs' files. SPSS may declare some values missing, or a range of them."""
    labels = about.get("labels", {})
    labels = labels.to_pandas() if hasattr(labels, "to_pandas") else labels  # rdata keeps only the names of numbers
    codes = {code: name for name, code in labels.items()} if hasattr(labels, "items") else {}
    blanks, span = _listed(about.get("na_values", [])), _listed(about.get("na_range", []))
    cells = [None if x is None or x in blanks or (span and span[0] <= x <= span[1]) else x for x in _listed(values)]
    return Categorised(cells, Categories.of_value_labels(cells, codes))


# What a vector of each class means, given its bare values and its attributes.
CLASSES: dict[str, Callable[[Any, Attributes], Any]] = {
    "factor": _factor,
    "haven_labelled": _labelled,
    "integer64": lambda bits, _: np.ma.masked_equal(np.asarray(bits, float).view(np.int64), np.iinfo(np.int64).min),
    "Date": lambda days, _: times(days, DAY_SECONDS, "1970-01-01"),
    "POSIXct": lambda seconds, _: times(seconds, 1, "1970-01-01"),
    "difftime": lambda spans, about: times(spans, _UNITS[about["units"][0]], None),
}


def logical(values: Any) -> Any:
    """With an NA too, it serves as numbers, as a flag and as the levels `False` and `True`."""
    if not np.ma.is_masked(values):
        return np.asarray(values, bool)
    cells = [value if value is None else int(value) for value in _listed(values)]
    return Categorised(cells, Categories.of_value_labels(cells, {0: "False", 1: "True"}))


def frame(headers: Iterable[str], columns: Iterable[Any], inner: Mapping[str, list[str]]) -> dict[str, Any]:
    """A matrix gives a column for each of its own, named as R prints it: with its `inner` name, or its number."""

    def parts(header: str, column: Any) -> Iterator[tuple[str, Any]]:
        if getattr(column, "ndim", 1) != 2:
            yield header, column
            return
        for k, part in enumerate(np.ma.asarray(column).T):
            yield header if column.shape[1] == 1 else f"{header}.{inner[header][k] if header in inner else k + 1}", part

    pairs = [pair for header, column in zip(headers, columns, strict=True) for pair in parts(header, column)]
    if repeated := [header for header, count in Counter(header for header, _ in pairs).items() if count > 1]:
        raise DataError(f"more than one column is called `{repeated[0]}`", "rename all but one")
    return dict(pairs)


def _stored_frame(columns: Mapping[str, Any], about: Attributes) -> dict[str, Any]:
    headers = _listed(about["names"])
    inner = {name: _listed(x[x.dims[1]]) for name, x in columns.items() if len(getattr(x, "dims", ())) == 2}
    typed = {
        name: logical(x) if getattr(x, "dtype", None) == np.bool_ and x.ndim == 1 else x for name, x in columns.items()
    }
    return frame(headers, map(typed.get, headers), inner)


def read_rds(file: File, encoding: str | None) -> dict[str, Any]:
    """Nothing in the file is run."""
    import rdata

    classes: Any = CLASSES | {"data.frame": _stored_frame}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing constructor|Wrong extension|Unknown file type")
        warnings.filterwarnings("error", "Exception while decoding")
        try:
            found = rdata.read_rds(io.BytesIO(file.content), constructor_dict=classes, default_encoding=encoding)
        except UserWarning:
            raise DataError(f"cannot decode the text in {file.path}", encoding_advice(b"")) from None
    if not isinstance(found, Mapping):
        raise DataError(f"{file.path} holds no data frame", "save one with `saveRDS(as.data.frame(x), path)`")
    return dict(found)
