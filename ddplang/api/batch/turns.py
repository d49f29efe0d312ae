"""A process makes one fit at a time, since catching warnings is not safe on threads."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class _Turns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads: set[int] = set()
        self._is_stopping = False

    @contextmanager
    def take(self) -> Iterator[int]:
        """Gives the number of threads that are here; those that wait leave their cores to this fit's chains."""
        self._threads.add(threading.get_ident())
        try:
            with self._lock:
                self.check()
                yield len(self._threads)
        finally:
            self._threads.discard(threading.get_ident())

    def check(self, *_: object) -> None:
        """Stands in for a fit's `progress`, as Ctrl-C does not reach a thread."""
        if self._is_stopping:
            raise KeyboardInterrupt

    def stop(self) -> None:
        """A fit that went on would catch the warnings that are meant for the user."""
        self._is_stopping = True
        try:
            while self._threads:
                time.sleep(0.01)
        finally:
            self._is_stopping = False


TURNS = _Turns()
