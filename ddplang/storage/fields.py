"""Stores the fields of `allocations`: how many each unit has in each draw, and all their values end to end."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ddplang.design.visits import Visits
from ddplang.sampler.samples import FIELD_STEP
from ddplang.storage.labelled import BY_DRAW

_DEPTH, _VALUE, _REPLICATE = "allocations:depth", "allocations:value", "allocations:replicate"


def with_fields(group: xr.Dataset, visits: Visits, records: np.ndarray) -> xr.Dataset:
    count, shape = len(visits.labels), [group.sizes[name] for name in BY_DRAW]
    depths = np.array([record[:count] for record in records], np.int16).reshape(*shape, count)
    values = np.concatenate([np.zeros(0, np.int16), *(record[count:] for record in records)])
    variables = {_DEPTH: ((*BY_DRAW, _REPLICATE), depths), _VALUE: ("allocations:entry", values, {"step": FIELD_STEP})}
    return group.assign(variables).assign_coords({_REPLICATE: np.array(visits.labels, object)})


def read_fields(group: xr.Dataset, visits: Visits) -> np.ndarray:
    """Compiled code trusts the depths as indices."""
    depths, values = group[_DEPTH].values.reshape(-1, len(visits.labels)).astype(np.int16), group[_VALUE].values
    ends = np.cumsum(depths @ visits.sizes)
    is_in_order = np.array_equal(group["unit"].values, visits.rows + 1) and group[_VALUE].attrs["step"] == FIELD_STEP
    if not (is_in_order and (depths >= 0).all() and ends[-1:].sum() == len(values)):
        raise ValueError("the fields of `allocations` do not add up")
    parts = np.split(values.astype(np.int16), ends[:-1])
    return np.fromiter(map(np.concatenate, zip(depths, parts, strict=False)), object, len(depths))
