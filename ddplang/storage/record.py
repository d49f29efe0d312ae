"""What a stored fit holds besides its draws, and what identifies its inputs."""

from __future__ import annotations

import hashlib
import json
import platform
from dataclasses import dataclass
from functools import cache
from importlib import metadata

import numpy as np

from ddplang.design.columns import Columns
from ddplang.fitting.run import Run, Settings
from ddplang.posterior.fitted import Fitted
from ddplang.version import __version__


@cache  # reading them takes a twentieth of a short fit
def current_versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("numpy", "scipy", "numba")}
    return {"ddplang": __version__, "python": platform.python_version(), **libraries}


@dataclass(frozen=True)
class Record:
    """`requests` are the settings of the first run and then of each extension. `versions` made the latest draws."""

    fitted: Fitted
    run: Run
    settings: Settings
    requests: tuple[Settings, ...]
    versions: dict[str, str]
    cautions: tuple[str, ...] = ()

    @property
    def is_unfinished(self) -> bool:
        return self.run.stopped_by in ("checkpoint", "interrupt")


def data_hash(columns: Columns) -> str:
    """SHA-256 of the typed columns, so the same table has the same hash in any file format."""
    digest = hashlib.sha256()
    for name in sorted(columns.values):
        values = columns.values[name]
        digest.update(json.dumps([name, columns.labels.get(name)]).encode())
        digest.update(np.where(np.isnan(values), np.nan, values + 0.0).astype("<f8").tobytes())
    return digest.hexdigest()
