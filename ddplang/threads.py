"""Keeps BLAS to one thread while ddplang works: chains are the parallelism, and its threads would change rounding."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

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
    try:
        yield
    finally:
        with _lock:
            _inside -= 1
            while _usual and not _inside:
                _set(*_usual.popitem()[1])
