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
from contextlib import suppress
from functools import cache
from importlib import import_module
from numbers import Real
from pathlib import Path

import llvmlite
import numba
import numpy as np
import platformdirs
import scipy

from ddplang.diagnostics import DdpWarning

_ROOM = 1 << 18
_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^ *from (ddplang[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_COMPILED = re.compile(r"^from ddplang\.native\.(jit|structs) import", re.MULTILINE)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def _identity() -> str:
    return digest(sys.version, *(each.__version__ for each in (numba, llvmlite, np, scipy)))


@cache
def _read(module: str) -> tuple[str, bool, list[tuple[str, list[str]]]]:
    """A digest of its source, whether that is compiled, and what it imports from each module of ddplang."""
    path = _PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_text("utf-8") if path.exists() else ""  # a package, or generated code
    is_compiled = module.startswith("ddplang.native.") or bool(_COMPILED.search(source))
    return source and digest(source), is_compiled, _imports(source)


def _imports(source: str) -> list[tuple[str, list[str]]]:
    return [(module, re.findall(r"\w+", names)) for module, names in _IMPORT.findall(source)]


def fingerprint(source: str) -> str:
    """Of compiled code and all that it draws on: the functions that it calls, and the constants that it names."""
    sources, constants, waiting = {"": source}, dict[tuple[str, str], object](), _imports(source)
    while waiting:
        module, names = waiting.pop()
        text, is_compiled, imports = _read(module)
        if not text:
            waiting += [(f"{module}.{name}", []) for name in names]
        elif not is_compiled:
            constants |= {(module, name): getattr(import_module(module), name) for name in names if name.isupper()}
        elif module not in sources:
            sources[module] = text
            waiting += imports
    return digest(sorted(sources.items()), sorted(each for each in constants.items() if isinstance(each[1], Real)))


@cache
def cache_folder() -> Path:
    root = Path(os.environ.get("DDPLANG_CACHE_DIR") or platformdirs.user_cache_dir("ddplang"))
    folder = root / _identity()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # private, as what it holds is run
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(_ROOM))  # a full disk still takes an empty file
    except OSError as error:
        message = f"cannot write to the cache {root} ({error.strerror}), so every run compiles afresh"
        warnings.warn(f"{message}; set DDPLANG_CACHE_DIR to a folder of your own", DdpWarning, stacklevel=2)
        folder = Path(tempfile.mkdtemp(prefix="ddplang-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def stored_code(name: str) -> bytes | None:
    """A file starts with a checksum, as damaged machine code would end the process."""
    with suppress(OSError):
        content = (cache_folder() / f"{name}.o").read_bytes()
        if hashlib.sha256(code := content[32:]).digest() == content[:32]:
            return code
    return None


def store_code(name: str, code: bytes) -> None:
    with suppress(OSError):  # it is then compiled again next time
        (cache_folder() / f"{name}.o").write_bytes(hashlib.sha256(code).digest() + code)
