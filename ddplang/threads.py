"""Keeps BLAS to one thread while ddplang works: chains are the parallelism, and its threads would change rounding."""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

_ACCELERATE = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
_SINGLE_THREADED = 1

_lock = threading.Lock()
_usual: dict[str, tuple[LibController, int]] = {}
_inside = 0


@cache
def libraries() -> list[LibController]:
    """Those loaded so far. A module that loads another clears this cache."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set(library: LibController, count: int) -> None:
    # threadpoolctl silently ignores every thread but the first that set a limit, until that claim is cleared.
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


@cache
def _accelerate() -> ctypes.CDLL | None:
    """Apple's BLAS, which threadpoolctl does not know. From macOS 15 each thread can set its own limit."""
    library = ctypes.CDLL(_ACCELERATE) if sys.platform == "darwin" else None
    return library if hasattr(library, "BLASSetThreading") else None


@contextmanager
def one_thread() -> Iterator[None]:
    """Some libraries have a limit for each thread, so all set it. Some have one in all, so the last out lifts it."""
    global _inside
    with _lock:
        for library in libraries():
            if (count := library.num_threads) != 1:
                _usual.setdefault(library.filepath, (library, count))
                _set(library, 1)
        _inside += 1
    if accelerate := _accelerate():
        threading_before = accelerate.BLASGetThreading()
        accelerate.BLASSetThreading(_SINGLE_THREADED)
    try:
        yield
    finally:
        if accelerate:
            accelerate.BLASSetThreading(threading_before)
        with _lock:
            _inside -= 1
            while _usual and not _inside:
                _set(*_usual.popitem()[1])
