"""Refuses, before it starts, work that cannot fit in memory."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import psutil

from ddplang.diagnostics import UsageError


def _group_limits(root: Path = Path("/")) -> Iterator[int]:
    """Those of a container or a cluster's job, at which the process is killed. psutil sees only the whole machine."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (own := Path(group.lstrip("/")), *own.parents):
                if (limit := _text(root / "sys/fs/cgroup" / controllers / folder / name).strip()).isdigit():
                    yield int(limit)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def available_bytes() -> int:
    used = psutil.Process().memory_info().rss
    return min([int(psutil.virtual_memory().available), *(max(limit - used, 0) for limit in _group_limits())])


def require_memory(numbers: float, what: str, way_out: str) -> None:
    """Results are copied once on their way out, so they need twice their own size."""
    needed = 16 * numbers
    if needed > 1e8 and needed > (available := available_bytes()):
        raise UsageError(
            f"{what} would need {needed / 2**30:,.1f} GiB, and {available / 2**30:.1f} GiB is free; {way_out}"
        )


def core_count() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
