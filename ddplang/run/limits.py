"""Refuses, before it starts, work that cannot fit in memory."""

from __future__ import annotations

import psutil

from ddplang.diagnostics import UsageError


def available_bytes() -> int:
    return int(psutil.virtual_memory().available)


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
