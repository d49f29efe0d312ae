"""ArviZ's statistics of plain arrays, without the rest of its package.

They need only NumPy and SciPy, but importing them the usual way runs the package's `__init__`, which brings in
xarray, pandas and Matplotlib, and adds a quarter to a short run. So their few files are loaded on the side,
leaving `sys.modules` and a user's own `import arviz_stats` untouched.
"""

from __future__ import annotations

import builtins
import sys
import threading
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

_PREFIX = "arviz_stats.base."
_LOADING = threading.Lock()


def _import(name: str, *arguments: Any) -> ModuleType:
    return _on_the_side(name) if name.startswith(_PREFIX) else builtins.__import__(name, *arguments)


@cache
def _on_the_side(name: str) -> ModuleType:
    package = find_spec("arviz_stats")
    folder = Path(package and package.origin or "").parent / "base"
    spec = spec_from_file_location(name, folder / f"{name.removeprefix(_PREFIX)}.py")
    if not (package and spec and spec.loader):
        raise ImportError(name)
    module = module_from_spec(spec)
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
    spec.loader.exec_module(module)
    return module


def array_stats() -> Any:
    """Still slow the first time, so a run asks for it while the chains work."""
    with _LOADING:
        if "arviz_stats" not in sys.modules:
            try:
                return _on_the_side(f"{_PREFIX}array").array_stats
            except (ImportError, OSError, AttributeError):  # a release that arranges its files otherwise
                pass
        return import_module("arviz_stats.base").array_stats
