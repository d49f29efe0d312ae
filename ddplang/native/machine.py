"""Makes machine code, keeps it in the cache and loads it, on a thread of its own.

LLVM needs no interpreter lock, so it works on one function while Numba reads the next. That is why compiled code
reaches a function through a *cell*, which is known at once and holds the function's address after `finish`.
"""

from __future__ import annotations

import ctypes
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from llvmlite import binding

from ddplang.native import cache
from ddplang.native.internals import Lowered, execution_engine, pass_builder, processor, target_machine

_FAILED, _failed = "ddplang_failed", ctypes.c_int64()
binding.add_symbol(_FAILED, ctypes.addressof(_failed))
_SWITCH_SECONDS = 1e-4

_lock = threading.RLock()
_cells: dict[str, ctypes.c_int64] = {}
_jobs: list[Future[None]] = []
_worker = ThreadPoolExecutor(1)


def cell_of(identity: object, lower: Callable[[], Lowered]) -> ctypes.c_int64:
    """`lower` is called only if the cache has no function with this identity."""
    with _lock:
        name = f"ddplang_{cache.digest(identity, processor())}"
        if name not in _cells:
            cell = ctypes.c_int64()
            if code := cache.stored_code(name):
                _jobs.append(_worker.submit(_load, name, code, cell))
            else:
                with _hurried():
                    caller = (lowered := lower()).as_c_function(name, _FAILED)
                _jobs.append(_worker.submit(_build, name, caller, lowered, cell))
            _cells[name] = cell
        return _cells[name]


def finish() -> None:
    """Waits until every cell is filled."""
    global _worker
    if _jobs:
        with _lock:
            for job in _jobs:
                job.result()
            done, _worker = _worker, ThreadPoolExecutor(1)  # a forked process would wait in vain for an idle thread
            done.shutdown()
            _jobs.clear()


def raise_if_failed() -> None:
    if _failed.value:
        _failed.value = 0
        raise RuntimeError("compiled code raised an exception; set NUMBA_DISABLE_JIT=1 to see which")


@contextmanager
def _hurried() -> Iterator[None]:
    """Numba makes many lasting objects, and the worker needs the interpreter for a moment between its calls."""
    collects, interval = gc.isenabled(), sys.getswitchinterval()
    gc.disable()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        if collects:
            gc.enable()


def _build(name: str, caller: str, lowered: Lowered, cell: ctypes.c_int64) -> None:
    with binding.parse_assembly(caller) as module:
        for part in lowered.modules():
            module.link_in(part, preserve=True)
        # LLVM would put any internal function into its only caller, and take far longer over the huge result.
        _set_linkage(module, "linkonce_odr", name)
        module.get_function(lowered.symbol).linkage = "internal"
        builder = pass_builder()
        builder.getModulePassManager().run(module, builder)
        _set_linkage(module, "internal", name)  # in another process, the same names stand for other functions
        code = target_machine().emit_object(module)
    cache.store_code(name, code)
    _load(name, code, cell)


def _set_linkage(module: binding.ModuleRef, linkage: str, exported: str) -> None:
    for function in module.functions:
        if not function.is_declaration and function.name != exported:
            function.linkage = linkage
    for variable in module.global_variables:
        if not variable.is_declaration:
            variable.linkage = "internal"


def _load(name: str, code: bytes, cell: ctypes.c_int64) -> None:
    engine = execution_engine()
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    cell.value = engine.get_function_address(name)
    assert cell.value
