"""The samplers' states: the one optional part of a file, which only the release that wrote it can use."""

from __future__ import annotations

import hashlib
import io
import zipfile

import numpy as np
import xarray as xr

from ddplang.fitting.restore import State
from ddplang.sampler.problem import Problem
from ddplang.version import __version__


def _layout_name(problem: Problem) -> str:
    return f"{__version__} {hashlib.sha256(problem.module.source.encode()).hexdigest()[:16]}"


def states_group(problem: Problem, states: list[State]) -> xr.Dataset:
    arrays = {f"{chain} {name}": array for chain, state in enumerate(states) for name, array in state.items()}
    np.savez(packed := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    content = np.frombuffer(packed.getbuffer(), np.uint8)
    return xr.Dataset({"state": ("byte", content)}, attrs={"layout": _layout_name(problem)})


def read_states(problem: Problem, group: xr.Dataset | None) -> list[State]:
    """Empty where they are absent, damaged, or from another release."""
    if group is None or group.attrs.get("layout") != _layout_name(problem):
        return []
    states: dict[str, State] = {}
    try:
        with np.load(io.BytesIO(group["state"].values.tobytes()), allow_pickle=False) as arrays:
            for key, array in arrays.items():
                chain, name = key.split(" ")
                states.setdefault(chain, {})[name] = array
    except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile):
        return []
    return list(states.values())
