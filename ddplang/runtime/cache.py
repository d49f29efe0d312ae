"""The folder that holds generated modules and their machine code."""

from __future__ import annotations

import atexit
import hashlib
import os
import re
import shutil
import sys
import tempfile
import warnings
from functools import cache
from importlib import import_module
from pathlib import Path

import llvmlite
import numba
import numpy as np
import platformdirs
import scipy
from llvmlite import binding

from ddplang.diagnostics import DdpWarning

_ROOM = 1 << 18


def _identity() -> str:
    """Numba misses changes in what a function calls, and in the globals that it has frozen into the code.

    It tells processors apart, but not where two of them fill a shared folder at once.
    """
    runtime = "".join(path.read_text("utf-8") for path in sorted(Path(__file__).parent.rglob("*.py")))
    imports = re.findall(r"^from (ddplang\.(?!runtime)\S+) import ([\w, ]+)$", runtime, re.MULTILINE)
    frozen = [getattr(import_module(module), name) for module, names in imports for name in names.split(", ")]
    versions = [sys.version, *(each.__version__ for each in (numba, llvmlite, np, scipy))]
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    return hashlib.sha256(repr((runtime, frozen, versions, processor)).encode()).hexdigest()[:16]


@cache
def cache_folder() -> Path:
    root = Path(os.environ.get("DDPLANG_CACHE_DIR") or platformdirs.user_cache_dir("ddplang"))
    folder = root / _identity()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # private, as Numba's files are pickles
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(_ROOM))  # a full disk still takes an empty file
    except OSError as error:
        message = f"cannot write to the cache {root} ({error.strerror}), so every run compiles afresh"
        warnings.warn(f"{message}; set DDPLANG_CACHE_DIR to a folder of your own", DdpWarning, stacklevel=2)
        folder = Path(tempfile.mkdtemp(prefix="ddplang-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
