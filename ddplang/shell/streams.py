"""Standard streams that lead to a file or a pipe."""

from __future__ import annotations

import errno
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


class _Outlet(io.FileIO):
    """A reader that has seen enough, as `head` has, must not keep the command from writing its files."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows gives the second
                raise
            return len(content)


@contextmanager
def _output(name: str) -> Iterator[None]:
    usual = getattr(sys, name)
    if usual is None or usual is not getattr(sys, f"__{name}__"):  # closed, or already the caller's own
        yield
    elif usual.isatty():
        usual.reconfigure(errors="backslashreplace")
        yield
    else:
        outlet = io.BufferedWriter(_Outlet(usual.fileno(), "w", closefd=False))
        stream = io.TextIOWrapper(outlet, "utf-8", "backslashreplace", line_buffering=name == "stderr")
        setattr(sys, name, stream)
        try:
            yield
        finally:
            setattr(sys, name, usual)
            with suppress(OSError):  # the command has flushed it, and reported any failure
                stream.close()


@contextmanager
def redirected_as_utf8() -> Iterator[None]:
    """Windows would use its local code page, which lacks most letters, and which ddplang would not read back."""
    if isinstance(sys.stdin, io.TextIOWrapper) and sys.stdin is sys.__stdin__ and not sys.stdin.isatty():
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape")
    with _output("stdout"), _output("stderr"):
        yield
