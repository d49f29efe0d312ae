"""One function for each subcommand. Each returns the exit status."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ddplang
from ddplang.api.model import Model, examine
from ddplang.diagnostics import UsageError
from ddplang.shell import templates
from ddplang.shell.display import Display, json_text, plain
from ddplang.shell.result_arguments import result_options
from ddplang.writing import as_path, require_writable, write_atomically

if TYPE_CHECKING:
    from ddplang.api.fit import Fit
    from ddplang.posterior.results import Table

DONE, WRONG_INPUT, WRONG_USAGE, NOT_CONVERGED, SOME_FAILED, INADEQUATE, INTERRUPTED = 0, 1, 2, 3, 4, 5, 130


def check(options: Namespace, display: Display) -> int:
    verdict = examine(options.model, options.data, dict(options.set), dict(options.column))
    if options.json:
        fields = ("code", "severity", "line", "message", "note", "help")
        findings = [{name: getattr(finding, name) for name in fields} for finding in verdict.findings]
        proofs = [] if verdict.errors else verdict.proofs
        print(json_text({"valid": not verdict.errors, "findings": findings, "proofs": proofs}))
        return WRONG_INPUT if verdict.errors else DONE
    display.verdict(verdict)
    if verdict.errors:
        return WRONG_INPUT
    display.line(f"{options.model} is valid" + f", and {options.data} suits it" * bool(options.data), "green")
    return DONE


def explain(options: Namespace, display: Display) -> int:
    model = ddplang.compile(options.model)
    if options.code:
        sys.stdout.write(model.code)
    elif options.data:
        display.line(model.explain(options.data, dict(options.set), dict(options.column)))
    else:
        display.line(model.plan)
    return DONE


def _check_outputs(options: Namespace, inputs: Sequence[object], *flags: str) -> None:
    """Before the work starts: each output can be written, and is neither an input nor another output."""
    taken = [as_path(str(each)) for each in inputs if each]
    for path in (as_path(getattr(options, flag)) for flag in flags if getattr(options, flag)):
        for other in taken:
            if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise UsageError(f"writing {path} would overwrite a file that this command uses; choose another name")
        require_writable(path)
        taken.append(path)
    if getattr(options, "figure", None):
        from ddplang.plots.figures import image_format

        image_format(options.figure)


def _finish(fit: Fit, options: Namespace, display: Display) -> int:
    from ddplang.shell.results import fit_fields, show_fit

    if options.json:
        print(json_text(fit_fields(fit)))
    else:
        show_fit(fit, display, with_plot=not options.no_plot)
    for line in fit.failures if options.json else ():
        display.problem("warning", line)
    if fit.stopped_by == "draws" and not fit.converged and options.json:
        display.problem("warning", fit.status)
    if options.report:
        fit.report(options.report)
    if options.figure:
        fit.plot(path=options.figure)
    if display.failed_to_save:
        return WRONG_INPUT
    return DONE if fit.converged or fit.stopped_by == "draws" else NOT_CONVERGED


def run(options: Namespace, display: Display) -> int:
    model = ddplang.compile(options.model)
    _check_outputs(options, [options.model, options.data, *model.program.imports], "output", "report", "figure")
    is_one_fit = not (options.by or options.responses)  # which gives the model's warnings itself
    display.findings((each for each in model.diagnostics if each.severity == "note" or not is_one_fit), display.err)
    names = ("chains", "draws", "warmup", "thin", "seed", "cores", "max_draws", "budget", "prior_only")
    settings = {name: getattr(options, name) for name in names}
    if not is_one_fit:
        return _run_each(model, options, settings, display)
    if options.only or options.scheduler:
        raise UsageError("`--only` and `--scheduler` are for many fits, so give `--by` or `--responses`")
    settings |= {"constants": dict(options.set), "columns": dict(options.column), "output": options.output}
    return _finish(model.sample(options.data, **settings), options, display)


def _run_each(model: Model, options: Namespace, settings: dict[str, Any], display: Display) -> int:
    from ddplang.api.batch.job import FAILED, NOT_RUN, UNCONVERGED
    from ddplang.shell import batches

    if options.only:
        return _finish(batches.fit_only(model, options, settings), options, display)
    batch = batches.fit_each(model, options, settings)
    counts = batch.counts
    if options.json:
        batches.print_json(batch, model)
    elif counts[NOT_RUN] and options.output:
        display.line(batch.status, "bold red")
    else:
        batches.show_batch(batch, display, is_saved=bool(options.output) and not display.failed_to_save)
    if counts[NOT_RUN]:
        return INTERRUPTED if "interrupted" in batch["reason"] else WRONG_INPUT
    if display.failed_to_save or counts[FAILED] == sum(counts.values()):
        return WRONG_INPUT
    return SOME_FAILED if counts[FAILED] else NOT_CONVERGED if counts[UNCONVERGED] and not options.draws else DONE


def extend(options: Namespace, display: Display) -> int:
    _check_outputs(options, [options.fit, options.output], "report", "figure")
    limits = {name: getattr(options, name) for name in ("draws", "cores", "max_draws", "budget")}
    return _finish(ddplang.load(options.fit).extend(**limits, output=options.output or options.fit), options, display)


def _opened(path: Path, display: Display) -> Fit:
    fit = ddplang.load(path)
    for line in fit.failures:
        display.problem("warning", line)
    if not fit.converged:
        display.problem("warning", fit.status)
    return fit


def checks(options: Namespace, display: Display) -> int:
    from ddplang.shell.results import check_fields, show_checks

    fit = ddplang.load(options.fit)
    if options.json:
        print(json_text(check_fields(fit)))
    else:
        show_checks(fit, display)
    if not fit.converged:
        display.problem("warning", fit.status)
    return DONE if fit.adequate else INADEQUATE


def sensitivity(options: Namespace, display: Display) -> int:
    from ddplang.shell.sensitivity import show_sensitivity

    show_sensitivity(_opened(options.fit, display), display, options.json)
    return DONE


def report(options: Namespace, display: Display) -> int:
    fit = _opened(options.fit, display)
    options.output = options.output or options.fit.with_suffix(".html")
    _check_outputs(options, [options.fit], "output")
    display.err.print(plain(f"wrote {fit.report(options.output)}"))
    return DONE


def plot(options: Namespace, display: Display) -> int:
    from ddplang.shell.plotting import draw

    _check_outputs(options, [options.fit], "figure")
    draw(_opened(options.fit, display), options.words, options.figure, display)
    return DONE


def benchmark(options: Namespace, display: Display) -> int:
    from ddplang.shell.benchmarks import show_benchmark

    _check_outputs(options, [options.fit], "figure")
    choices = {name: getattr(options, name) for name in ("bmr", "risk", "cutoff", "p0", "adverse", "response")}
    choices |= {"name": options.dose, "at": dict(options.at)}
    show_benchmark(_opened(options.fit, display), choices, options.figure, display, options.json, not options.no_plot)
    return DONE


def _write_table(table: Table, options: Namespace) -> None:
    if not options.json:
        table.to_csv(options.output or sys.stdout)
    else:
        _write_text(json_text(table) + "\n", options.output)


def _write_text(text: str, path: Path | None) -> None:
    if path:
        write_atomically(path, text)
    else:
        sys.stdout.write(text)


def _answer(options: Namespace, display: Display) -> int:
    from ddplang.shell.answers import show_answer

    figure, with_plot = getattr(options, "figure", None), not getattr(options, "no_plot", True)
    _check_outputs(options, [options.fit], *["figure"] * bool(figure))
    fit, values = _opened(options.fit, display), getattr(options, "values", ())
    show_answer(fit, options.command, values, result_options(options), figure, display, options.json, with_plot)
    return DONE


effect = auc = roc = incidence = profiles = centres = forest = _answer


def clusters(options: Namespace, display: Display) -> int:
    _check_outputs(options, [options.fit], "output")
    _write_table(_opened(options.fit, display).clusters(**result_options(options)), options)
    return DONE


def _for_new_rows(options: Namespace, display: Display) -> Fit:
    """It reads them by the headers of `--column`."""
    fit = _opened(options.fit, display)
    headers = fit.fitted.headers | dict(options.column)
    return ddplang.Fit(fit.model, replace(fit.record, fitted=replace(fit.fitted, headers=headers)))


def assign(options: Namespace, display: Display) -> int:
    _check_outputs(options, [options.fit, options.data], "output")
    _write_table(_for_new_rows(options, display).assign(options.data, **result_options(options)), options)
    return DONE


def predict(options: Namespace, display: Display) -> int:
    _check_outputs(options, [options.fit, options.data], "output")
    fit = _for_new_rows(options, display)
    draws = fit.predict(_table_or_size(options.data), not options.no_noise, options.response, options.seed or 0)
    _write_table(draws.summary(options.level), options)
    return DONE


def compare(options: Namespace, display: Display) -> int:
    fits = {str(path): ddplang.load(path) for path in options.fits}
    for name, fit in fits.items():
        if not fit.adequate:
            display.problem("warning", f"{name} does NOT fit its data: {fit.cautions[0]}")
    table = ddplang.compare(fits)
    if options.json:
        print(json_text(table))
    else:
        display.table(table, "Leave-one-out prediction, the best model first")
    return DONE


def new(options: Namespace, display: Display) -> int:
    if options.template is None:
        for name, purpose in templates.purposes().items():
            display.line(f"{name:<16}{purpose}")
        return DONE
    if options.output and options.output.exists():
        raise UsageError(f"{options.output} exists already; choose another name, or delete it")
    _write_text(
        templates.starter(options.template, dict(options.column), options.levels, options.decreasing, options.adjust),
        options.output,
    )
    return DONE


def fmt(options: Namespace, display: Display) -> int:
    from ddplang.shell.editor.files import format_files

    return DONE if format_files(options.paths, options.check, display) else WRONG_INPUT


def lsp(options: Namespace, display: Display) -> int:
    try:
        from ddplang.shell.editor.server import server
    except ModuleNotFoundError:
        raise UsageError(
            'the language server needs pygls; in the clone of ddplang, run `pip install ".[lsp]"`'
        ) from None
    server.start_io()
    return DONE


def repl(options: Namespace, display: Display) -> int:
    from ddplang.shell.repl.loop import interact

    return DONE if interact(display, options.model, options.data) else WRONG_INPUT


def _table_or_size(argument: object) -> object:
    return int(text) if (text := str(argument)).isdecimal() and not Path(text).exists() else argument


def simulate(options: Namespace, display: Display) -> int:
    from ddplang.posterior.results import Table

    model = ddplang.compile(options.model)
    _check_outputs(options, [options.model, options.design, options.reference, *model.program.imports], "output")
    data, parameters = model.simulate(
        _table_or_size(options.design),
        options.seed,
        dict(options.set),
        dict(options.fix),
        options.reference,
        dict(options.column),
    )
    if options.json:
        _write_text(json_text({"data": data, "parameters": parameters}, indent=None) + "\n", options.output)
    else:
        Table.from_columns(data).to_csv(options.output or sys.stdout)
    return DONE
