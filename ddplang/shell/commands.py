"""One function for each subcommand. Each returns the exit status."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from pathlib import Path

import ddplang
from ddplang.api.model import examine
from ddplang.shell.display import Display, for_json

DONE, WRONG_INPUT, WRONG_USAGE, NOT_CONVERGED = 0, 1, 2, 3


def check(options: Namespace, display: Display) -> int:
    verdict = examine(options.model, options.data, dict(options.set), dict(options.column))
    if options.json:
        fields = ("code", "severity", "line", "message", "note", "help")
        findings = [{name: getattr(finding, name) for name in fields} for finding in verdict.findings]
        print(
            json.dumps(
                {"valid": not verdict.errors, "findings": findings, "proofs": [] if verdict.errors else verdict.proofs},
                indent=2,
            )
        )
        return WRONG_INPUT if verdict.errors else DONE
    display.findings(verdict.findings, display.out)
    if verdict.errors:
        return WRONG_INPUT
    for proof in verdict.proofs:
        display.line(f"proved: {proof}")
    display.line(f"{options.model} is valid" + f", and {options.data} suits it" * bool(options.data), "green")
    return DONE


def explain(options: Namespace, display: Display) -> int:
    model = ddplang.compile(options.model)
    if options.code:
        sys.stdout.write(model.code)
    else:
        display.line(model.plan)
    return DONE


def run(options: Namespace, display: Display) -> int:
    from ddplang.shell.results import as_json, show_fit

    model = ddplang.compile(options.model)
    display.findings(model.diagnostics, display.err)
    names = ("chains", "draws", "warmup", "thin", "seed", "cores", "max_draws", "budget", "prior_only")
    settings = {name: getattr(options, name) for name in names}
    fit = model.sample(options.data, constants=dict(options.set), columns=dict(options.column), **settings)
    if options.json:
        print(json.dumps(as_json(fit), indent=2))
    else:
        show_fit(fit, display)
    if fit.stopped_by == "draws" and not fit.converged and options.json:
        display.problem("warning", fit.status)
    return DONE if fit.converged or fit.stopped_by == "draws" else NOT_CONVERGED


def simulate(options: Namespace, display: Display) -> int:
    from ddplang.posterior.results import Table

    design = int(options.design) if options.design.isdecimal() and not Path(options.design).exists() else options.design
    data, parameters = ddplang.compile(options.model).simulate(
        design, options.seed, dict(options.set), dict(options.fix), options.reference
    )
    if options.json:
        print(json.dumps(for_json({"data": data, "parameters": parameters})))
    else:
        Table.from_columns(data).to_csv(options.output or sys.stdout)
    return DONE
