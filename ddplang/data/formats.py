"""Opens a file or standard input, unpacks it, and picks its reader by its extension."""

from __future__ import annotations

import io
import sys
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any

from ddplang.data import statistical
from ddplang.data.files import File, Grid, read_text
from ddplang.data.options import Data
from ddplang.data.r_vectors import read_rds
from ddplang.data.workbooks import read_workbook
from ddplang.diagnostics import DataError, DdpError, UsageError

STANDARD_INPUT = "-"
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


def _by_pyarrow(module: str, reader: str) -> Callable[[File, str | None], Any]:
    def read(file: File, _encoding: str | None) -> Any:
        import pyarrow

        return pyarrow.table(getattr(import_module(f"pyarrow.{module}"), reader)(pyarrow.BufferReader(file.content)))

    return read


# Formats that name and type their own columns: what each is called, and its reader.
_TYPED: dict[str, tuple[str, Callable[[File, str | None], Any]]] = {
    **dict.fromkeys((".parquet", ".pq"), ("Parquet", _by_pyarrow("parquet", "read_table"))),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), ("Arrow", _by_pyarrow("feather", "read_table"))),
    ".arrows": ("an Arrow stream", _by_pyarrow("ipc", "open_stream")),
    **{suffix: (program, statistical.read_labelled) for suffix, (program, _) in statistical.READERS.items()},
    ".rds": ("an R data frame", read_rds),
}


@contextmanager
def _read_as(path: Path, kind: str) -> Iterator[None]:
    """A damaged file fails in as many ways as there are libraries."""
    try:
        yield
    except (DdpError, MemoryError, ImportError):
        raise
    except Exception as error:
        raise DataError(f"cannot read {path} as {kind}: {error or type(error).__name__}", "export it again") from None


def open_file(path: Path) -> File:
    if str(path) == STANDARD_INPUT:
        return File(Path("standard input"), "", sys.stdin.buffer.read() if sys.stdin else b"")
    try:
        content = path.expanduser().read_bytes()
    except (OSError, ValueError, RuntimeError) as error:
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}", "check the path") from None
    name = path.name
    with _read_as(path, "a compressed file"):
        if path.suffix.lower() == ".zip":
            name, content = _only_member(path, zipfile.ZipFile(io.BytesIO(content)))
        elif path.suffix.lower() in _COMPRESSED:
            from xopen import xopen

            with xopen(io.BytesIO(content), "rb", threads=0) as unpacked:
                name, content = path.stem, unpacked.read()
    return File(path, PurePath(name).suffix.lower(), content)


def _only_member(path: Path, archive: zipfile.ZipFile) -> tuple[str, bytes]:
    names = [name for name in archive.namelist() if not name.endswith(("/", ".DS_Store")) and "__MACOSX/" not in name]
    if len(names) != 1:
        raise DataError(f"{path} holds {len(names)} files", "unpack it, and name the one that has the table")
    return names[0], archive.read(names[0])


def read_file(file: File, wanted: Collection[str], options: Data) -> Grid | Any:
    """The cells of a text file or a sheet, or else a frame or a mapping of typed columns."""
    if file.suffix in _WORKBOOKS:
        return read_workbook(file, wanted, options.sheet, options.as_is)
    refuse_sheet(file.path, options)
    if file.suffix in (".rdata", ".rda"):
        raise DataError(f"{file.path} is a workspace of R, not a table", "save the data frame with `saveRDS`")
    if file.suffix not in _TYPED:
        return read_text(file, wanted, options.as_is, options.encoding)
    kind, read = _TYPED[file.suffix]
    with _read_as(file.path, kind):
        return read(file, options.encoding)


def refuse_sheet(source: object, options: Data) -> None:
    if options.sheet is not None:
        raise UsageError(f"{source} is not a workbook, so it has no sheet `{options.sheet}`")
