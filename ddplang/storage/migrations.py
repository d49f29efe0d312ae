"""Brings the groups of a file in an earlier format to the next one."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path

import xarray as xr

from ddplang.ir.library import STANDARD
from ddplang.storage.draws import mixture_path

Groups = dict[str, xr.Dataset]


def _from_format_1(groups: Groups) -> Groups:
    """It held no standard defs, named files by their paths on the system that saved it, and took any name."""

    def local(path: str) -> str:
        return os.path.normpath(path.replace("\\", "/"))

    def renamed(path: str) -> str:
        parent, _, name = path.partition("/")
        return mixture_path(name.removeprefix("(none)")) if parent == "mixtures" and name else path

    model, imports = (json.loads(groups[""].attrs[name]) for name in ("model", "imports"))
    imports = {local(path): text for path, text in imports.items()}
    imports[STANDARD] = Path(__file__).with_name("format_1.ddp").read_text("utf-8")
    root = groups[""].assign_attrs(
        model=json.dumps(model | {"name": local(model["name"])}), imports=json.dumps(imports)
    )
    return {renamed(path): group for path, group in groups.items()} | {"": root}


MIGRATIONS: dict[int, Callable[[Groups], Groups]] = {1: _from_format_1}
