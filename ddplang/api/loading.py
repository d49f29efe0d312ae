"""Opening a saved fit."""

from __future__ import annotations

import warnings

from ddplang.api.fit import Fit
from ddplang.api.model import Model
from ddplang.diagnostics import DdpWarning, FileError
from ddplang.storage import netcdf
from ddplang.writing import FilePath


def load(path: FilePath) -> Fit:
    """Opens a saved fit. It needs no other file, and runs no code from this one."""
    model, record = netcdf.load(path, Model)
    if not len(record.fitted.samples):
        raise FileError(f"{path} is a checkpoint from before the first draw; repeat the run to go on from it")
    fit = Fit(model, record)
    if fit.stopped_by == "checkpoint":
        warnings.warn(f"{path} is a checkpoint of an unfinished run; `extend` finishes it", DdpWarning, stacklevel=2)
    return fit
