"""A language and compiler for Bayesian nonparametric mixtures."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ddplang.api.model import Model, check, compile
from ddplang.data.options import Data
from ddplang.diagnostics import (
    DataError,
    DdpError,
    DdpWarning,
    Diagnostic,
    FileError,
    ModelError,
    SamplingError,
    UsageError,
)
from ddplang.version import __version__

if TYPE_CHECKING:
    from ddplang.api.batch.table import Batch
    from ddplang.api.fit import Fit, compare
    from ddplang.api.loading import load
    from ddplang.posterior.results import Draws, Table

__all__ = [
    "Batch",
    "Data",
    "DataError",
    "DdpError",
    "DdpWarning",
    "Diagnostic",
    "Draws",
    "FileError",
    "Fit",
    "Model",
    "ModelError",
    "SamplingError",
    "Table",
    "UsageError",
    "__version__",
    "check",
    "compare",
    "compile",
    "load",
]

# Checking a model must not import Numba, so what needs it is imported on first use.
_LAZY = dict.fromkeys(("Fit", "compare"), "api.fit") | dict.fromkeys(("Draws", "Table"), "posterior.results")
_LAZY |= {"Batch": "api.batch.table", "load": "api.loading"}


def load_ipython_extension(shell: Any) -> None:
    import_module("ddplang.api.magic").register(shell)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'ddplang' has no attribute {name!r}")
    return getattr(import_module(f"ddplang.{_LAZY[name]}"), name)
