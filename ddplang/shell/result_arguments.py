"""The arguments of the commands that read effects, ROC curves, incidences and clusters from a saved fit."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from ddplang.shell.reading import add_reading_options
from ddplang.shell.words import options_in

_BY_COLUMN: dict[str, Any] = {"action": "append", "metavar": "NAME=VALUES"}
_SEVERAL: dict[str, Any] = {"action": "extend", "nargs": "+", "metavar": "VALUE"}
_OPTIONS: dict[str, dict[str, Any]] = {
    "--of": {"help": "mean, cdf, survival, hazard, quantile, density or incidence (as suits the response)"},
    "--y": _SEVERAL | {"help": "values of the response (its quartiles)"},
    "--q": _SEVERAL | {"help": "levels of quantiles"},
    "--upper": _SEVERAL | {"help": "restrict the mean to this"},
    "--scale": {"choices": ("difference", "ratio", "odds"), "help": "how the two are compared (difference)"},
    "--fpr": {"help": "the rate of false positives for the partial area (0.2)"},
    "--at": _BY_COLUMN | {"help": "fix another column; repeatable"},
    "--among": _BY_COLUMN | {"help": "standardise over the rows that have these values; repeatable"},
    "--after": {"metavar": "VALUE", "help": "given that the response exceeds this (the earliest entry, if any)"},
    "--response": {"help": "which response, where there are several"},
    "--mixture": {"help": "which mixture, where there are several"},
    "--by": {"metavar": "COLUMN", "help": "which level of `masses by` (the innermost)"},
    "--name": {"help": "which `Linear`, where there are several"},
    "--per": {"choices": ("unit", "sd"), "help": "the change in each regressor (unit)"},
    "--loss": {"choices": ("vi", "binder"), "help": "what the partition minimises (vi)"},
    "--level": {"help": "of the intervals (0.95)"},
}
_SHOWN = ("fit", "--figure", "--no-plot", "--json")


def add_result_commands(command: Callable[..., ArgumentParser]) -> None:
    def with_options(parser: ArgumentParser, flags: str) -> ArgumentParser:
        for flag in flags.split():
            parser.add_argument(flag, **_OPTIONS[flag])
        return parser

    compared = "--at --among --response --level"
    for name, purpose, shared, flags in (
        ("effect", "find the standardised effect of a column", _SHOWN, "--of --y --q --upper --scale --after"),
        ("auc", "find the area under the ROC curve", ("fit", "--json"), ""),
        ("roc", "find the ROC curve, its areas and its best threshold", _SHOWN, "--fpr"),
    ):
        each = with_options(command(name, purpose, *shared), f"{flags} {compared}")
        each.add_argument("values", action="append", metavar="COLUMN", help="the column to compare")
        each.add_argument("values", action="append", metavar="A", help="its reference value, or that of the controls")
        each.add_argument("values", action="append", metavar="B", help="the other value, or that of the cases")

    incidence = command("incidence", "find the cumulative incidence of competing risks", *_SHOWN)
    with_options(incidence, "--y --at --after --response --level")
    incidence.add_argument("--among", action="extend", nargs="+", metavar="RESPONSE", help="those that compete")

    forest = with_options(command("forest", "show the coefficients of a `Linear`", *_SHOWN), "--name --per --level")
    forest.add_argument("--scale", choices=("difference", "ratio"), help="a ratio is exp(coefficient) (difference)")

    with_options(command("profiles", "describe each cluster", *_SHOWN), "--mixture --loss --level")
    with_options(command("centres", "show each centre's masses", *_SHOWN), "--by --mixture --loss --level")
    written = {"output": "write to this file"}
    clusters = command("clusters", "list each row's cluster and its probability, as CSV", "fit", "--json", **written)
    assign = command("assign", "find the clusters of new rows, as CSV", "fit", "--column", "--json", **written)
    assign.add_argument("data", metavar="NEW_DATA", help="a table with the responses and their covariates")
    add_reading_options(assign)
    for each in (clusters, assign):
        with_options(each, "--mixture --loss")


def result_options(given: Namespace) -> dict[str, Any]:
    """Those that were given, read as the REPL reads the same words."""
    words = []
    for name in (flag.removeprefix("--") for flag in _OPTIONS):
        value = getattr(given, name, None)
        if name in ("at", "among") and value and "=" in "".join(value):
            words += [f"{name}.{each}" for each in value]
        elif value is not None:
            words.append(f"{name}={','.join(value) if isinstance(value, list) else value}")
    return options_in(words)
