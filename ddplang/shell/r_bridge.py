"""What the R package calls. Values cross as plain lists and arrays, with a `kind` that says what they are.

Every call goes through `call`, and is matched to its Python signature, so R needs no list of options.
"""

from __future__ import annotations

import inspect
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import wraps
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

import ddplang
from ddplang.data import r_vectors
from ddplang.data.options import Simulated
from ddplang.diagnostics import DdpError, DdpWarning, UsageError, suggestion
from ddplang.posterior.results import Draws, Table
from ddplang.shell.templates import starter

_REDRAW_SECONDS = 0.2
_FINDING = ("severity", "code", "line", "message", "note", "help")
_TAKE_NAMES = ("at", "missing", "among")  # besides the parameters that are annotated as mappings


class _Columns(dict[str, list[Any]]):
    """A table that has its columns even when it has no rows."""


@dataclass(frozen=True)
class Handle:
    """Keeps reticulate from converting an object that stays in Python."""

    target: Any


def _vector(values: Any, about: Mapping[str, Any]) -> Any:
    values = np.array(values, object if isinstance(values, list) else None)
    if "logical" in about["class"]:
        return r_vectors.logical(np.ma.masked_invalid(values))
    known = [r_vectors.CLASSES[name] for name in about["class"] if name in r_vectors.CLASSES]
    return known[0](values, about) if known else values


def _argument(vector: Any) -> Any:
    """R has neither scalars nor, as people write them, integers."""
    if isinstance(vector, np.ndarray) and vector.dtype.kind in "fbO":
        is_whole = vector.dtype.kind == "f" and np.all((np.abs(vector) < 2**53) & (vector == np.floor(vector)))
        vector = vector.astype(int) if is_whole else vector
        vector = vector.tolist() if vector.ndim == 1 else vector
    return vector[0] if np.shape(vector[:2]) == (1,) else vector


def _from_r(value: Any, takes_names: bool = False) -> Any:
    match value:
        case Handle(target):
            return target
        case {"kind": "vector", "values": values, "about": about, "names": names}:
            vector = _argument(_vector(values, about))
            return (
                dict(zip(names, vector if len(names) > 1 else [vector], strict=True))
                if names and takes_names
                else vector
            )
        case {"kind": "frame", "headers": headers, "columns": columns}:
            inner = {header: each["inner"] for header, each in zip(headers, columns, strict=True) if each["inner"]}
            return r_vectors.frame(headers, [_vector(each["values"], each["about"]) for each in columns], inner)
        case {"kind": "draws", "values": values, "axes": axes, "by_row": by_row}:
            return Draws.of(np.array(values), axes, by_row)
        case {"kind": "path", "path": path}:
            return Path(path).expanduser()
        case {"kind": "list", "values": values, "names": names}:
            entries = list(map(_from_r, values))
            return dict(zip(names, entries, strict=True)) if names else entries
    return value


def _column(cells: Iterable[Any]) -> dict[str, Any]:
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    blank = [cell is None or cell != cell for cell in cells]
    filled = [cell for cell, is_blank in zip(cells, blank, strict=True) if not is_blank]
    values: Any
    if all(isinstance(cell, Real) for cell in filled):
        values = np.array(filled, bool if filled and all(isinstance(cell, bool) for cell in filled) else float)
    else:
        values = [", ".join(map(str, cell)) if isinstance(cell, tuple) else str(cell) for cell in filled]
    return {"values": values, "blank": np.array(blank, bool)}


def _table(table: Table | Mapping[str, Any]) -> dict[str, Any]:
    columns = (
        table if isinstance(table, Mapping) else {name: [row.get(name) for row in table] for name in table.columns}
    )
    own = _object(table) if hasattr(table, "status") else None
    return {"kind": "table", "columns": {name: _column(cells) for name, cells in columns.items()}, "object": own}


def _object(value: object) -> dict[str, Any]:
    return {"kind": "object", "class": type(value).__name__.lower(), "handle": Handle(value)}


def _draws(draws: Draws) -> dict[str, Any]:
    flat = np.asarray(draws).ravel(order="F")
    axes = draws.axes or [{f"axis_{k}": range(1, size + 1)} for k, size in enumerate(draws.shape[2:], 3)]
    return {
        "kind": "draws",
        "values": flat.astype(float) if flat.dtype.kind in "biuf" else flat.astype(str).tolist(),
        "shape": list(draws.shape),
        "axes": list(map(_table, axes)),
        "by_row": draws.by_row,
        "object": None if type(draws) is Draws else _object(draws),  # a benchmark dose, say, is more than its draws
    }


def _for_r(value: Any) -> dict[str, Any]:
    if isinstance(value, Draws):
        return _draws(value)
    if isinstance(value, Table | Simulated | _Columns):
        return _table(value)
    if isinstance(value, Mapping) or hasattr(value, "_asdict"):
        entries = value if isinstance(value, Mapping) else value._asdict()
        return {"kind": "list", "values": {str(name): _for_r(each) for name, each in entries.items()}}
    if type(value) in (list, tuple):
        if all(isinstance(each, str | Real) for each in value):
            return {"kind": "column", **_column(value)}
        return {"kind": "list", "values": list(map(_for_r, value))}
    if isinstance(value, np.generic | Path):
        return _for_r(value.item() if isinstance(value, np.generic) else str(value))
    if value is None or isinstance(value, str | Real) or type(value) is np.ndarray:
        return {"kind": "plain", "values": float(value) if type(value) is int else value}  # R's integers have 32 bits
    return {"kind": "method"} if inspect.ismethod(value) else _object(value)


def _picture(figure: Any) -> np.ndarray:
    from ddplang.plots.figures import rendered

    return np.frombuffer(rendered(figure, "png", 200), np.uint8).astype(np.int32)


def _variables(drawn: Any) -> Draws:
    """Each single number of a fit, or of some draws, along one axis."""
    named = {"value": drawn} if isinstance(drawn, Draws) else {name: drawn[name] for name in drawn}
    entries = {label: each for name, draws in named.items() for label, each in draws.entries(name).items()}
    return Draws.of(np.stack(list(entries.values()), axis=-1), [{"variable": list(entries)}])


def _members(target: object) -> list[str]:
    return [name for name in dir(target) if not name.startswith("_")] + [*getattr(target, "keys", list)()]


def _member(target: Any, name: str) -> Any:
    """An attribute, or failing that a fit's parameter."""
    if name not in (known := _members(target)):
        raise UsageError(f"there is no `{name}`; {suggestion(name, known) or 'there are ' + ', '.join(known)}")
    return getattr(target, name) if name in dir(target) else target[name]


def _usage(function: Callable[..., Any]) -> str:
    words = {"None": "NULL", "True": "TRUE", "False": "FALSE"}
    shown = [
        each.name
        if each.default is each.empty
        else f"{each.name} = {words.get(repr(each.default), repr(each.default))}"
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return ", ".join(shown).replace("'", '"')


def _help(name: str) -> str:
    for owner in (ddplang.Fit, ddplang.Model, ddplang):
        if callable(function := _FUNCTIONS.get(name) or getattr(owner, name, None)):
            return f"{name}({_usage(function)})\n\n{inspect.getdoc(function) or ''}"
    raise UsageError(f"there is no function `{name}`")


def _starter(
    template: str, columns: Mapping[str, str] | None = None, levels: Any = None, decreasing: bool = False
) -> str:
    """The text of a starter model, with these headers in it. `levels` lists the groups from the lowest."""
    return starter(template, columns or {}, levels and ",".join(map(str, np.atleast_1d(levels))), decreasing)


@wraps(ddplang.check)
def _check(*arguments: Any, **options: Any) -> _Columns:
    found = ddplang.check(*arguments, **options)
    return _Columns({name: [getattr(each, name) for each in found] for name in _FINDING})


def _text(target: object) -> str:
    if not isinstance(target, Draws):
        return str(target)
    return str(target.summary()) if type(target).__repr__ is np.ndarray.__repr__ else repr(target)


# Calls that have no target, besides those of `ddplang` itself.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "check": _check,
    "data": ddplang.Data,
    "help": _help,
    "member": _member,
    "members": _members,
    "parameter": lambda fit, name: fit[name],
    "picture": _picture,
    "starter": _starter,
    "text": _text,
    "variables": _variables,
}


class _ProgressLine:
    """One line that overwrites itself, which is all that R's consoles can redraw."""

    def __init__(self) -> None:
        self._due = 0.0

    def __call__(self, *state: Any) -> None:
        *chain, done, total = state
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _REDRAW_SECONDS
            what = f"chain {chain[0] + 1}, {chain[1]}" if chain else "fits"
            print(f"\r{what}: {done:,} of {total:,}".ljust(50), end="", file=sys.stderr, flush=True)

    def start(self) -> None:
        print("compiling", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        print("\r".ljust(50), end="\r", file=sys.stderr, flush=True)


def _run(function: Callable[..., Any], values: list[Any], names: list[str], is_interactive: bool) -> Any:
    signature = inspect.signature(function)
    keywords = {name: value for name, value in zip(names, values, strict=True) if name}
    if len(keywords) < sum(map(bool, names)):
        raise UsageError("an argument is given twice")
    # As in R, arguments without a name fill the places that the named ones leave.
    unnamed = [value for name, value in zip(names, values, strict=True) if not name]
    for each in signature.parameters.values():
        if unnamed and each.kind == each.POSITIONAL_OR_KEYWORD and each.name not in keywords:
            keywords[each.name] = unnamed.pop(0)
    try:
        signature.bind(*unnamed, **keywords)
    except TypeError as error:
        raise UsageError(f"{error}; the arguments are {_usage(function)}") from None
    mappings = {
        *_TAKE_NAMES,
        *(name for name, each in signature.parameters.items() if "Mapping" in str(each.annotation)),
    }
    keywords = {name: _from_r(value, name in mappings) for name, value in keywords.items()}
    unnamed = list(map(_from_r, unnamed))
    if "progress" not in signature.parameters or keywords.setdefault("progress", is_interactive) is not True:
        return function(*unnamed, **keywords)
    (line := _ProgressLine()).start()
    try:
        return function(*unnamed, **keywords | {"progress": line})
    finally:
        line.clear()


def _method(target: Any, name: str) -> Callable[..., Any]:
    if not callable(method := getattr(target, name, None)) or isinstance(target, dict | list | str):
        raise UsageError(f"the first argument has no `{name}`; give a model to sample, and a fit for its results")
    return method


def call(target: Any, name: str, values: list[Any], names: list[str], is_interactive: bool) -> dict[str, Any]:
    """Runs a method of the target, or without one a function. R raises the warnings and the error as conditions."""
    outcome: dict[str, Any] = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DdpWarning)
        try:
            function = (
                _FUNCTIONS.get(name) or getattr(ddplang, name) if target is None else _method(_from_r(target), name)
            )
            outcome["value"] = _for_r(_run(function, values, names, is_interactive))
        except DdpError as error:
            kinds = [each.__name__ for each in type(error).__mro__ if DdpError in each.__bases__]
            outcome["error"] = {"message": str(error), "kind": kinds[0].removesuffix("Error").lower() if kinds else ""}
    return outcome | {"warnings": list(dict.fromkeys(str(each.message) for each in caught))}
