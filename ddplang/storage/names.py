"""Names that netCDF allows. A model's own may be too long, or hold an accent apart from its letter."""

from __future__ import annotations

import hashlib
import json
import unicodedata

import xarray as xr

_MOST_BYTES = 255


def legal_name(name: str) -> str:
    composed = unicodedata.normalize("NFC", name)
    if composed == name and len(name.encode()) <= _MOST_BYTES:
        return name
    start = composed.encode()[: _MOST_BYTES - 9].decode(errors="ignore")
    return f"{start}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def with_legal_names(group: xr.Dataset) -> xr.Dataset:
    changed = {name: legal for name in map(str, (*group.variables, *group.dims)) if (legal := legal_name(name)) != name}
    originals = json.dumps({legal: name for name, legal in changed.items()})
    return group.rename(changed).assign_attrs(original_names=originals) if changed else group


def with_original_names(group: xr.Dataset) -> xr.Dataset:
    return group.rename(json.loads(group.attrs.get("original_names", "{}")))
