"""Writes files so that a failure leaves the earlier one as it was."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ddplang.diagnostics import FileError, UsageError

FilePath = str | os.PathLike[str]
_PAUSES_SECONDS = (0, 0.05, 0.2, 0.75)


def as_path(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise UsageError(f"expected the path of a file, not {path!r}")
    return Path(os.path.expanduser(path))  # noqa: PTH111 - pathlib raises for an unknown user


@contextmanager
def _draft_beside(path: Path) -> Iterator[Path]:
    draft = path.resolve().parent / f".ddplang-{secrets.token_hex(6)}.part"
    try:
        if path.is_dir():
            raise OSError(errno.EISDIR, "it is a folder")
        if path.exists() and not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, "it is read-only")
        yield draft
    except OSError as error:
        reason = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror
        if isinstance(error, PermissionError) and error.filename == str(path):
            reason = "it may be open in another program"
        raise FileError(f"cannot write {path}: {reason}") from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def _is_stream(path: Path) -> bool:
    """A pipe or a device must be written to, never replaced; so must a file that output is redirected to."""
    return path.is_fifo() or path.is_char_device() or path.match("/dev/std*") or path.match("/dev/fd/*")


def require_writable(path: FilePath) -> None:
    """Fails now, rather than after a long run."""
    with _draft_beside(target := as_path(path)) as draft:
        if not _is_stream(target):
            draft.touch()
            if target.exists():
                target.open("ab").close()  # which Windows refuses while a spreadsheet has the file open


def write_atomically(path: FilePath, content: str | bytes | memoryview) -> Path:
    target = as_path(path)
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    with _draft_beside(target) as draft:
        if _is_stream(target):
            with suppress(BrokenPipeError), target.open("ab") as stream:
                stream.write(data)
            return target
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        _replace(target, draft)
    return target


def _replace(target: Path, draft: Path) -> None:
    """Windows does not replace a file that is open, as it is for a moment while a virus scanner reads it."""
    for pause in _PAUSES_SECONDS:
        time.sleep(pause)
        with suppress(PermissionError):
            draft.replace(target.resolve())
            return
    kept = draft.replace(draft.with_name(f"{target.stem}.unsaved-{os.getpid()}{target.suffix}"))
    raise FileError(f"cannot replace {target}, which may be open in another program; the new version is {kept}")
