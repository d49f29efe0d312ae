"""The `ddplang` command: its arguments, and how failures become messages and exit statuses."""

from __future__ import annotations

import io
import os
import sys
import warnings
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ddplang
from ddplang.diagnostics import DdpError, UsageError
from ddplang.shell import commands
from ddplang.shell.display import Display

INTERRUPTED = 130


def _assignment(convert: Callable[[str], Any], example: str) -> Callable[[str], tuple[str, Any]]:
    def parse(text: str) -> tuple[str, Any]:
        name, _, value = text.partition("=")
        try:
            if name.strip() and value:
                return name.strip(), convert(value)
        except ValueError:
            pass
        raise ArgumentTypeError(f"write it like {example}, not {text!r}")

    return parse


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="ddplang", description=ddplang.__doc__)
    parser.add_argument("--version", action="version", version=f"ddplang {ddplang.__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, purpose: str, *flags: str) -> ArgumentParser:
        each = subparsers.add_parser(name, help=purpose, description=purpose)
        each.add_argument("model", type=Path, help="a .ddp file")
        for flag in flags:
            each.add_argument(flag, **shared[flag])
        return each

    def repeated(metavar: str, convert: Callable[[str], Any], example: str, purpose: str) -> dict[str, Any]:
        return {
            "action": "append",
            "default": [],
            "metavar": metavar,
            "type": _assignment(convert, example),
            "help": purpose,
        }

    shared: dict[str, dict[str, Any]] = {
        "--set": repeated("NAME=NUMBER", float, "M=2", "override a constant"),
        "--fix": repeated("NAME=NUMBER", float, "sigma=2", "set a shared parameter"),
        "--column": repeated("NAME=HEADER", str, "y=weight", "read a column from another header"),
        "--seed": {"type": int, "help": "one seed gives one result"},
        "--json": {"action": "store_true", "help": "print JSON"},
    }
    check = command("check", "check a model, and its data if given", "--set", "--column", "--json")
    check.add_argument("data", nargs="?", help="a table")

    run = command("run", "fit a model", "--set", "--column", "--seed", "--json")
    run.add_argument("data", help="a CSV, TSV, Excel or Parquet file")
    run.add_argument("--chains", type=int, default=4, help="how many chains (4)")
    run.add_argument("--draws", type=int, help="draws to keep in each chain (until converged)")
    run.add_argument("--warmup", type=int, help="sweeps before the first draw")
    run.add_argument("--thin", type=int, help="sweeps for each draw")
    run.add_argument("--cores", type=int, help="how many cores to use (all)")
    run.add_argument("--max-draws", type=int, help="give up converging after this many draws in each chain")
    run.add_argument("--budget", type=float, metavar="SECONDS", help="stop sampling after this long")
    run.add_argument("--prior-only", action="store_true", help="ignore the responses")

    explain = command("explain", "show how a model is sampled")
    explain.add_argument("--code", action="store_true", help="print the generated module instead")

    simulate = command("simulate", "draw data from the prior, as CSV", "--set", "--fix", "--seed", "--json")
    simulate.add_argument("design", help="a table of covariates, or a number of rows")
    simulate.add_argument("--reference", help="a table that summaries such as mean(y) come from")
    simulate.add_argument("-o", "--output", type=Path, help="write to this file")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    options, display = _parser().parse_args(arguments), Display()
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: display.problem("warning", message)
        try:
            return getattr(commands, options.command)(options, display)
        except DdpError as error:
            display.error(error)
            return commands.WRONG_USAGE if isinstance(error, UsageError) else commands.WRONG_INPUT
        except KeyboardInterrupt:
            display.problem("error", "interrupted before there was anything to keep")
            return INTERRUPTED
        except BrokenPipeError:  # the reader has seen enough, and Python must not try to flush again
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return commands.DONE
        except OSError as error:
            display.problem("error", f"{error.filename or 'a file'}: {error.strerror}")
            return commands.WRONG_INPUT
