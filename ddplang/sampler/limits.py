"""The memory and the cores that this process may use. Work that cannot fit is refused before it starts."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path

import psutil

from ddplang.diagnostics import UsageError


def _control_groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders that limit a container or a cluster's job. psutil sees only the whole machine."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            for folder in (own := Path(group.lstrip("/")), *own.parents):
                yield root / "sys/fs/cgroup" / controllers / folder


def _numbers(folder: Path, *names: str) -> list[int]:
    """Versions 1 and 2 name their files differently, and write no limit as -1 and as `max`."""
    return [int(word) for name in names for word in _text(folder / name).split() if word.isdigit()]


def _group_limits(root: Path = Path("/")) -> Iterator[int]:
    """The bytes at which the process is killed."""
    for folder in _control_groups("memory", root):
        yield from _numbers(folder, "memory.max", "memory.limit_in_bytes")


def _core_quotas(root: Path = Path("/")) -> Iterator[int]:
    for folder in _control_groups("cpu", root):
        match _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                yield math.ceil(quota / period)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def available_bytes() -> int:
    used = psutil.Process().memory_info().rss
    return min([int(psutil.virtual_memory().available), *(max(limit - used, 0) for limit in _group_limits())])


def may_double(size: int) -> bool:
    """Whether something of so many bytes may grow while a chain runs."""
    return size <= 1 << 24 or 4 * size <= available_bytes()


def require_memory(numbers: float, what: str, way_out: str) -> None:
    """Results are copied once on their way out, so they need twice their own size."""
    needed = 16 * numbers
    if needed > 1e8 and needed > (available := available_bytes()):
        raise UsageError(
            f"{what} would need {needed / 2**30:,.1f} GiB, and {available / 2**30:.1f} GiB is free; {way_out}"
        )


def core_count() -> int:
    process = psutil.Process()
    allowed = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
    return min([allowed, *_core_quotas()])
