"""Hands fits to an executor a few at a time, and answers for the workers that die."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack
from typing import Any

from ddplang.api.batch.job import FAILED, Outcome
from ddplang.api.batch.processes import Processes
from ddplang.api.batch.turns import TURNS
from ddplang.diagnostics import DdpError, DdpWarning, UsageError
from ddplang.sampler.limits import core_count

Task = Callable[[], Outcome]
_LEAST_BACKLOG = 64


class ExecutorLost(DdpError):
    """The executor takes no more fits, or cannot be reached."""


class Workers(ExitStack):
    """The local cores, or a user's executor, which is left running."""

    def __init__(self, executor: Any, cores: int | None, fits: int) -> None:
        super().__init__()
        self._cores, self._fits = cores or core_count(), fits
        self.cores_for_a_fit, self._is_local = 1, False
        self._running: dict[Future[Outcome], int] = {}
        self.callback(self._withdraw)
        threads = self._cores
        if executor is None:
            self._go_local()
            return
        if hasattr(executor, "get_executor"):
            try:
                threads = sum(executor.nthreads().values())
            except Exception as error:
                raise ExecutorLost(f"cannot reach the Dask scheduler: {error}") from None
            if not threads:
                warnings.warn("the Dask scheduler has no workers yet, so the fits wait", DdpWarning, stacklevel=4)
            executor = executor.get_executor(pure=False)
        if isinstance(executor, type) or not hasattr(executor, "submit"):
            raise UsageError(f"`executor` must be one of `concurrent.futures` or a Dask client, not {executor!r:.80}")
        self._executor: Executor = executor
        self._width = max(_LEAST_BACKLOG, 2 * threads, 2 * (cores or 0))

    def _go_local(self) -> None:
        self._width = max(1, min(self._cores, self._fits))
        self._executor, self._is_local = self.enter_context(Processes(self._width)), True
        self.cores_for_a_fit = self._cores // self._width

    def outcomes(self, numbers: Iterable[int], task_of: Callable[[int], Task]) -> Iterator[tuple[int, Outcome]]:
        """In the order in which they finish."""
        suspects = []
        for number, result in self._results(numbers, task_of, alone=False):
            if isinstance(result, Outcome):
                yield number, result
            else:
                suspects.append(number)
        # A worker may have died of another fit, or of the memory that all of them took together.
        for number, result in self._results(suspects, task_of, alone=True):
            yield number, result if isinstance(result, Outcome) else _lost(result)

    def attempt(self, task: Task) -> None:
        """Once, whatever comes of it."""
        deque(self._results([0], lambda _: task, alone=True))

    def _results(
        self, numbers: Iterable[int], task_of: Callable[[int], Task], alone: bool
    ) -> Iterator[tuple[int, Outcome | BaseException]]:
        waiting, running = deque(numbers), self._running
        while waiting or running:
            while waiting and len(running) < (1 if alone else self._width):
                number = waiting.popleft()
                running[self._submit(task_of(number))] = number
            broken, stop = False, None
            for future in sorted(wait(running, return_when=FIRST_COMPLETED).done, key=running.__getitem__):
                error = ExecutorLost("it cancelled the fits") if future.cancelled() else future.exception()
                if isinstance(error, BrokenExecutor) and not self._is_local:
                    broken = True
                elif isinstance(error, ExecutorLost | KeyboardInterrupt):
                    stop = error
                else:
                    yield running.pop(future), error or future.result()
            if stop:
                raise stop
            if broken:  # such a pool fails all of its tasks, and cannot be mended
                message = "a worker died and broke the executor, so the remaining fits run on the local cores"
                warnings.warn(message, DdpWarning, stacklevel=2)
                waiting.extendleft(reversed(running.values()))
                running.clear()
                self._go_local()

    def _withdraw(self) -> None:
        if self._running and not self._is_local:
            for future in reversed(self._running):
                future.cancel()
            TURNS.stop()

    def _submit(self, task: Task) -> Future[Outcome]:
        """An executor that refuses a task answers as if the task had failed."""
        try:
            return self._executor.submit(task)
        except Exception as error:
            refused: Future[Outcome] = Future()
            refused.set_exception(error if isinstance(error, BrokenExecutor) else ExecutorLost(str(error)))
            return refused


def _lost(error: BaseException) -> Outcome:
    if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":
        return Outcome(FAILED, "its worker process died, also on a second try; it crashed, or ran out of memory")
    return Outcome.of_failure(error)
