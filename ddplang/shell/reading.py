"""The options that say how to read a table, on the command line and in the REPL."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace

from ddplang.data.cells import POINT_NUMBER
from ddplang.data.options import Data
from ddplang.diagnostics import UsageError
from ddplang.shell.words import options_in

_OPTIONS = ("missing", "encoding", "sheet", "decimal", "as_is")
_TABLES = ("data", "design", "reference")


def add_reading_options(command: ArgumentParser) -> None:
    group = command.add_argument_group("reading a table")
    codes = "codes for a blank, such as -999,9999, or none; NAME=CODES for one column; repeatable"
    group.add_argument("--missing", action="append", metavar="CODES", help=codes)
    group.add_argument("--encoding", metavar="NAME", help="of the file's text, such as cp1252 or utf-16 (utf-8)")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook (the one that suits the model)")
    group.add_argument("--decimal", choices=".,", metavar="MARK", help=". or , and the other separates thousands")
    group.add_argument("--as-is", action="store_true", help="every row is data, and levels that look alike differ")


def with_codes_attached(arguments: Sequence[str]) -> list[str]:
    """argparse would take the `-999,9999` of `--missing -999,9999` for an option. Spaces may part numbers too."""
    attached: list[str] = []
    for word in arguments:
        last = attached[-1] if attached else ""
        if last == "--missing" and not word.startswith("--"):
            attached[-1] += f"={word}"
        elif last.startswith("--missing=") and (last.endswith(",") or POINT_NUMBER.fullmatch(word.removesuffix(","))):
            attached[-1] += f",{word}"
        else:
            attached.append(word)
    return attached


def _codes(words: Sequence[str]) -> dict[str | None, list[str]]:
    codes: dict[str | None, list[str]] = {}
    for word in words:
        name, _, text = word.rpartition("=")
        if not (listed := [code.strip() for code in text.split(",") if code.strip()]):
            raise UsageError(f"write the codes for a blank like -999,9999 or x=-999 or none, not {word!r}")
        codes.setdefault(name or None, []).extend(listed)
    return codes


def attach_reading(options: Namespace) -> None:
    """Each table of a command becomes `Data`, if any option says how to read it."""
    if given := {name: value for name in _OPTIONS if (value := getattr(options, name, None))}:
        given["missing"] = _codes(given.get("missing", ()))
        for name in _TABLES:
            if (table := getattr(options, name, None)) and not table.isdecimal():
                setattr(options, name, Data(table, **given))


def parted_reading(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Of a command in the REPL, the words such as `missing=-999`, and the rest."""
    reading = [word for word in words if "=" in word and word.partition("=")[0].replace("-", "_") in _OPTIONS]
    return reading, [word for word in words if word not in reading]


def with_reading(data: Data, words: Sequence[str]) -> Data:
    codes = [word.removeprefix("missing=") for word in words if word.startswith("missing=")]
    others = options_in([word for word in words if not word.startswith("missing=")])
    return Data.of(replace(data, **others), _codes(codes) or None)
