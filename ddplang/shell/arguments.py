"""The subcommands and their arguments."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from typing import Any

import ddplang
from ddplang.shell.reading import add_reading_options, with_codes_attached
from ddplang.shell.result_arguments import add_result_commands
from ddplang.writing import as_path


def _repeated(metavar: str, convert: Callable[[str], Any], example: str, purpose: str) -> dict[str, Any]:
    def assignment(text: str) -> tuple[str, Any]:
        name, _, value = text.partition("=")
        try:
            if name.strip() and value:
                return name.strip(), convert(value)
        except ValueError:
            pass
        raise ArgumentTypeError(f"write it like {example}, not {text!r}")

    return {"action": "append", "default": [], "metavar": metavar, "type": assignment, "help": purpose}


def _switch(purpose: str) -> dict[str, Any]:
    return {"action": "store_true", "help": purpose}


def _file(purpose: str, metavar: str = "FILE") -> dict[str, Any]:
    return {"type": as_path, "metavar": metavar, "help": purpose}


_SHARED: dict[str, dict[str, Any]] = {
    "model": _file("a .ddp file", "MODEL"),
    "fit": _file("a saved fit", "FIT"),
    "--set": _repeated("NAME=NUMBER", float, "M=2", "override a constant"),
    "--fix": _repeated("NAME=NUMBER", float, "sigma=2", "set a shared parameter"),
    "--column": _repeated("NAME=HEADER", str, "y=weight", "read a column from another header"),
    "--seed": {"type": int, "help": "one seed gives one result"},
    "--json": _switch("print JSON"),
    "--cores": {"type": int, "help": "how many cores to use (all)"},
    "--max-draws": {"type": int, "help": "give up converging after this many draws in each chain"},
    "--budget": {"type": float, "metavar": "SECONDS", "help": "stop sampling after this long"},
    "--report": _file("write an HTML report", "FILE.html"),
    "--figure": _file("write the main figure, as PNG, PDF or SVG", "FILE.png"),
    "--no-plot": _switch("leave out the plot in the terminal"),
}
_OF_A_RUN = ("--cores", "--max-draws", "--budget", "--report", "--figure", "--no-plot", "--json")


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="ddplang", description=ddplang.__doc__)
    parser.add_argument("--version", action="version", version=f"ddplang {ddplang.__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, purpose: str, *shared: str, output: str = "") -> ArgumentParser:
        each = subparsers.add_parser(name, help=purpose, description=purpose)
        for argument in shared:
            each.add_argument(argument, **_SHARED[argument])
        if output:
            each.add_argument("-o", "--output", **_file(output))
        return each

    new = command("new", "print a starter model, or list them", "--column", output="write it to this new file")
    new.add_argument("template", nargs="?", metavar="TEMPLATE")
    new.add_argument(
        "--levels", metavar="A,B,C", help="the groups in the order in which the response rises, or the grades"
    )
    new.add_argument("--adjust", metavar="A,B", help="the headers of further covariates, numbers or groups")
    new.add_argument("--decreasing", **_switch("the response falls instead"))

    check = command("check", "check a model, and its data if given", "model", "--set", "--column", "--json")
    check.add_argument("data", nargs="?", metavar="DATA", help="a table")

    saving = "save the fit here, or the table of many fits as CSV; a killed run resumes"
    run = command("run", "fit a model", "model", "--set", "--column", "--seed", *_OF_A_RUN, output=saving)
    run.add_argument("data", metavar="DATA", help="a table in any usual format, or - for standard input")
    run.add_argument("--chains", type=int, default=4, help="how many chains (4)")
    run.add_argument("--draws", type=int, help="draws to keep in each chain (until converged)")
    run.add_argument("--warmup", type=int, help="sweeps before the first draw")
    run.add_argument("--thin", type=int, help="sweeps for each draw")
    run.add_argument("--prior-only", **_switch("ignore the responses"))
    many = run.add_argument_group("many fits, as one table")
    many.add_argument("--by", action="append", metavar="HEADER", help="a fit for each level of this column; repeatable")
    several: dict[str, Any] = {"action": "extend", "nargs": "+"}
    many.add_argument("--responses", **several, metavar="HEADER", help="a fit for each of these columns; * matches any")
    many.add_argument("--only", **several, metavar="LABEL", help="make just this one of the fits, in full")
    many.add_argument("--scheduler", metavar="ADDRESS", help="run them on this Dask cluster (on the local cores)")

    extend = command("extend", "add draws to a saved fit", "fit", *_OF_A_RUN, output="save it here (in place)")
    extend.add_argument("--draws", type=int, help="draws to add to each chain (until converged)")

    command("checks", "check a saved fit against its data", "fit", "--json")

    command("sensitivity", "show how a saved fit depends on its priors", "fit", "--json")

    command("report", "write an HTML report of a saved fit", "fit", output="write it here (FIT with .html)")

    plot = command("plot", "plot a saved fit, in the terminal or to a file", "fit")
    plot.add_argument("words", nargs="*", metavar="KIND OPTION=VALUE", help="such as: density by=dose")
    plot.add_argument("-o", "--output", dest="figure", **_file("write a PNG, PDF or SVG file"))

    benchmark = command("benchmark", "find the benchmark dose of a saved fit", "fit", "--figure", "--no-plot", "--json")
    benchmark.add_argument("dose", nargs="?", metavar="DOSE", help="the dose's column (the one that can be)")
    benchmark.add_argument("--bmr", type=float, help="the benchmark response (0.1, or 1 sd)")
    risks = ("extra", "added", "sd", "relative")
    benchmark.add_argument("--risk", choices=risks, help="what it measures (extra for events, sd for measurements)")
    benchmark.add_argument("--cutoff", help="responses beyond this value, or this level, are adverse")
    benchmark.add_argument("--p0", type=float, help="this share of the controls is adverse")
    benchmark.add_argument("--adverse", choices=("high", "low"), help="which side is (the one that it moves towards)")
    benchmark.add_argument("--at", **_repeated("NAME=VALUE", str, "sex=f", "fix another column (averaged)"))
    benchmark.add_argument("--response", help="which response, where several follow the dose")

    add_result_commands(command)

    shared: tuple[str, ...] = ("fit", "--column", "--seed", "--json")
    predict = command("predict", "summarise predictions for new rows, as CSV", *shared, output="write to this file")
    predict.add_argument("data", metavar="NEW_DATA", help="a table of covariates, or a number of rows")
    predict.add_argument("--level", type=float, default=0.95, help="of the interval (0.95)")
    predict.add_argument("--response", help="only this response")
    predict.add_argument("--no-noise", **_switch("predict the mean of each row's component"))

    compare = command("compare", "rank saved fits by leave-one-out prediction", "--json")
    compare.add_argument("fits", nargs="+", **_SHARED["fit"])

    explain = command("explain", "show how a model is sampled", "model", "--set", "--column")
    explain.add_argument(
        "data", nargs="?", metavar="DATA", help="a table, which decides how Gaussian processes are kept"
    )
    explain.add_argument("--code", **_switch("print the generated module instead"))

    shared = ("model", "--set", "--fix", "--column", "--seed", "--json")
    simulate = command("simulate", "draw data from the prior, as CSV", *shared, output="write to this file")
    simulate.add_argument("design", metavar="DESIGN", help="a table of covariates, or a number of rows")
    simulate.add_argument("--reference", help="a table that summaries such as mean(y) come from")

    for each in (check, run, predict, explain, simulate):
        add_reading_options(each)

    fmt = command("fmt", "lay models out in the usual style")
    fmt.add_argument("paths", nargs="+", **_file(".ddp files, folders of them, or - for standard input", "PATH"))
    fmt.add_argument("--check", **_switch("change nothing, and fail if any file is not formatted"))

    lsp = command("lsp", "serve an editor with findings, completion and help")
    lsp.add_argument("--stdio", **_switch("talk over standard input and output, as it always does"))

    repl = command("repl", "build and fit a model step by step")
    repl.add_argument("model", nargs="?", **_file("a model or a saved fit to start from", "MODEL"))
    repl.add_argument("data", nargs="?", metavar="DATA", help="a table")
    return parser


def parse_arguments(arguments: Sequence[str] | None) -> Namespace:
    given = with_codes_attached(sys.argv[1:] if arguments is None else arguments)
    return make_parser().parse_args(given or (["repl"] if sys.stdin and sys.stdin.isatty() else []))
