"""Saves and opens whole fits."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, fields
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, TypeVar

import xarray as xr

from ddplang.design.design import Design
from ddplang.diagnostics import FileError, Source
from ddplang.fitting.run import Position, Run, Settings
from ddplang.ir.library import without_paths
from ddplang.ir.lower import lower_source
from ddplang.ir.model import Program
from ddplang.posterior.fitted import Fitted
from ddplang.sampler.problem import Problem
from ddplang.storage.draws import mixture_path, read_samples, sample_groups
from ddplang.storage.labelled import arviz_groups, read_columns
from ddplang.storage.migrations import MIGRATIONS
from ddplang.storage.names import with_legal_names, with_original_names
from ddplang.storage.record import Record, data_hash
from ddplang.storage.states import read_states, states_group
from ddplang.writing import FilePath, as_path, write_atomically

FORMAT, FORMAT_VERSION = "ddplang fit", 2


class Compiled(Protocol):
    def problem(self, design: Design) -> Problem: ...


# Made from a program and the names of the rules to turn off.
M = TypeVar("M", bound=Compiled)
Compiler = Callable[[Program, Collection[str]], M]


def _attributes(record: Record) -> dict[str, Any]:
    design, run, program = record.fitted.design, record.run, record.fitted.program
    source, *imports = without_paths(program.source, program.imports)
    as_json = {
        "cautions": record.cautions,
        "versions": record.versions,
        "imports": {each.name: each.text for each in imports},
        "model": {"name": source.name, "source": source.text},
        "constants": dict(design.constants),
        "headers": record.fitted.headers,
        "settings": asdict(record.settings),
        "requests": list(map(asdict, record.requests)),
        "run": {name: getattr(run, name) for name in ("seed", "warmup", "thin", "stopped_by", "timings")},
        "position": run.position._asdict(),
    }
    plain = {"format": FORMAT, "format_version": FORMAT_VERSION, "data_sha256": data_hash(design.columns)}
    return plain | {name: json.dumps(value, default=lambda number: number.item()) for name, value in as_json.items()}


def save(record: Record, path: FilePath) -> Path:
    fitted = record.fitted
    for label in chain(*fitted.design.columns.labels.values()):
        if re.search("[\\0\\ud800-\\udfff]", label):
            raise FileError(f"cannot write {path}: the level {label!a} holds a character that is not text; rename it")
    groups = {"/": xr.Dataset(attrs=_attributes(record)), **arviz_groups(fitted), **sample_groups(fitted)}
    if record.run.states:
        groups["sampler"] = states_group(fitted.problem, record.run.states)
    groups = {name: with_legal_names(group) for name, group in groups.items()}
    for group in groups.values():
        for variable in group.data_vars.values():
            if variable.dtype.kind in "fiu" and variable.size:
                variable.encoding = {"zlib": True, "complevel": 1, "shuffle": True, "fletcher32": True}
    # HDF5 does not recover from a full disk, so the file is made in memory.
    return write_atomically(path, xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf"))


def _open(path: Path) -> dict[str, xr.Dataset]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from None
    try:
        with file, xr.open_datatree(file, engine="h5netcdf", decode_cf=False) as tree:
            groups = {node.path.lstrip("/"): node.to_dataset().load() for node in tree.subtree}
    except (OSError, ValueError, KeyError, RuntimeError, TypeError):
        raise FileError(f"{path} is not a saved fit, or is damaged; `ddplang run -o` and `fit.save` make one") from None
    attrs = groups[""].attrs
    if str(attrs.get("format")) != FORMAT:
        raise FileError(f"{path} is a netCDF file, but not one that ddplang saved")
    if str(attrs.get("format_version")) not in map(str, (*MIGRATIONS, FORMAT_VERSION)):
        raise FileError(
            f"{path} has format {attrs.get('format_version')}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade ddplang"
        )
    return groups


def load(path: FilePath, compiler: Compiler[M]) -> tuple[M, Record]:
    groups = _open(as_path(path))
    try:
        for version in range(int(groups[""].attrs["format_version"]), FORMAT_VERSION):
            groups = MIGRATIONS[version](groups)
        return _record({name: with_original_names(group) for name, group in groups.items()}, compiler)
    except (KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise FileError(f"{path} is damaged, or was changed after it was saved: {reason}") from None


def _settings(stored: Mapping[str, Any]) -> Settings:
    return Settings(**{each.name: stored[each.name] for each in fields(Settings) if each.name in stored})


def _record(groups: Mapping[str, xr.Dataset], compiler: Compiler[M]) -> tuple[M, Record]:
    def attribute(name: str) -> Any:
        return json.loads(groups[""].attrs[name])

    text, imports = attribute("model"), {path: Source(path, each) for path, each in attribute("imports").items()}
    program = lower_source(Source(text["name"], text["source"]), imports)
    columns = read_columns(groups)
    if data_hash(columns) != groups[""].attrs["data_sha256"]:
        raise ValueError("its data do not match their hash")
    constants = {name: float(value) for name, value in attribute("constants").items()}
    model, design = compiler(program, ()), Design(program, columns, constants)
    plans = model.problem(design).plan.mixtures
    if any(each.has_urn and groups[mixture_path(each.mixture.name)].attrs["masses"] == "sticks" for each in plans):
        model = compiler(program, ["urn"])
    problem = model.problem(design)
    samples, chains = read_samples(problem, groups), groups["shared"].sizes["chain"]
    settings = _settings(attribute("settings") | {"chains": chains})
    states, position = read_states(problem, groups.get("sampler")), Position(**attribute("position"))
    run = Run(samples, [], **attribute("run"), states=states, position=position)
    fitted = Fitted(problem, samples, chains, headers=attribute("headers"))
    return model, Record(
        fitted,
        run,
        settings,
        tuple(map(_settings, attribute("requests"))),
        attribute("versions"),
        tuple(attribute("cautions")),
    )
