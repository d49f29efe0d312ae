"""Formats models in their files."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from ddplang.data.formats import STANDARD_INPUT
from ddplang.diagnostics import DdpError, Source, UsageError
from ddplang.shell.display import Display
from ddplang.syntax.formatting import formatted
from ddplang.syntax.parser import read_source
from ddplang.writing import write_atomically


def format_files(paths: Sequence[Path], only_check: bool, display: Display) -> bool:
    """Whether all are now formatted. A file that fails is left as it is, and does not stop the rest."""
    is_done = True
    for path in [file for each in paths for file in (sorted(each.rglob("*.ddp")) if each.is_dir() else [each])]:
        try:
            is_done &= _format(path, only_check, display)
        except DdpError as error:
            display.error(error)
            is_done = False
    return is_done


def _format(path: Path, only_check: bool, display: Display) -> bool:
    is_piped = str(path) == STANDARD_INPUT
    source = _piped() if is_piped else read_source(path)
    text = formatted(source)
    if only_check:
        if text != source.text:
            display.line(f"{source.name} is not formatted")
        return text == source.text
    if is_piped:
        sys.stdout.buffer.write(text.encode())
    elif text != source.text:
        write_atomically(path, text.replace("\n", "\r\n") if b"\r\n" in path.read_bytes() else text)
        display.line(f"formatted {path}")
    return True


def _piped() -> Source:
    try:
        return Source("standard input", sys.stdin.buffer.read().decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError("standard input is not UTF-8 text") from None
