"""Worker processes on this machine. Loky starts them without importing the user's script, so that needs no guard."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing import resource_tracker
from typing import Any

import psutil
from loky import ProcessPoolExecutor


def _end_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers. On Windows an orphan still gives its id as its parent's."""
    with suppress(psutil.NoSuchProcess):
        watched = psutil.Process(parent)
        while watched.is_running() and watched.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    import_module("ddplang.api.batch.job")


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """Ctrl-C reaches the workers too, and one that is still starting would answer with a traceback."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # starting it unblocks the signal
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)


class Processes(Executor):
    """Takes as many tasks at once as it has workers. Each is a pool of its own, since a crash breaks a whole pool."""

    def __init__(self, count: int) -> None:
        self._pools = [self._new_pool() for _ in range(count)]
        self._tasks: list[Future[Any] | None] = [None] * count

    @staticmethod
    def _new_pool() -> ProcessPoolExecutor:
        pool = ProcessPoolExecutor(1, initializer=_start_worker, initargs=(os.getpid(),))
        with _deaf_to_interrupts():
            pool.submit(int)  # which starts the process
        return pool

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        free = next(number for number, task in enumerate(self._tasks) if task is None or task.done())
        try:
            task = self._pools[free].submit(fn, *args, **kwargs)
        except BrokenExecutor:
            self._pools[free].shutdown(kill_workers=True)
            self._pools[free] = self._new_pool()
            task = self._pools[free].submit(fn, *args, **kwargs)
        self._tasks[free] = task
        return task

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for pool in self._pools:
            pool.shutdown(wait, kill_workers=True)
