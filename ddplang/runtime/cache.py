"""The folder that holds generated modules and their machine code."""

from __future__ import annotations

import atexit
import hashlib
import os
import shutil
import sys
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numba
import platformdirs
import scipy

from ddplang.diagnostics import DdpWarning


@cache
def cache_folder() -> Path:
    """Numba misses changes in what a function calls, so the folder is named after all of the runtime."""
    digest = hashlib.sha256(f"{sys.version} {numba.__version__} {scipy.__version__}".encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    root = Path(os.environ.get("DDPLANG_CACHE_DIR") or platformdirs.user_cache_dir("ddplang"))
    folder = root / digest.hexdigest()[:16]
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # private, as Numba's files are pickles
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        message = f"cannot write to the cache {root} ({error.strerror}), so every run compiles afresh"
        warnings.warn(f"{message}; set DDPLANG_CACHE_DIR to a folder of your own", DdpWarning, stacklevel=2)
        folder = Path(tempfile.mkdtemp(prefix="ddplang-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
