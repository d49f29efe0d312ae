"""The state of the REPL, and its commands. A command's docstring is its help: its usage, a colon, its purpose."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.syntax import Syntax

from ddplang.api.model import Model, examine
from ddplang.data.options import Data
from ddplang.data.table import read_table
from ddplang.design.bind import checked_constants, predictors
from ddplang.diagnostics import Source, UsageError, suggestion
from ddplang.highlight import DdpLexer
from ddplang.ir.lower import lower_source
from ddplang.shell import templates
from ddplang.shell.display import Display, plain
from ddplang.shell.reading import parted_reading, with_reading
from ddplang.shell.repl.draft import NAME, Draft, statements_in, with_imports_moved
from ddplang.shell.words import number_in, options_in, pairs_in
from ddplang.syntax.parser import read_source
from ddplang.writing import as_path, write_atomically

if TYPE_CHECKING:
    from ddplang.api.fit import Fit
    from ddplang.posterior.results import Table

_LIMITS = ("draws", "cores", "max_draws", "budget")
_SIMULATED_ROWS = 100


@dataclass(frozen=True)
class State:
    """Never changed in place, so a command that fails or is interrupted leaves it whole."""

    draft: Draft = Draft()
    data: Data | None = None
    headers: tuple[str, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    constants: Mapping[str, float] = field(default_factory=dict)
    fit: Fit | None = None
    fit_is_current: bool = False


def _options(words: list[str], *allowed: str) -> dict[str, Any]:
    options = options_in(words)
    for name in options.keys() - set(allowed):
        raise UsageError(f"there is no option `{name}`; choose from {', '.join(allowed)}")
    return options


def _file(words: list[str], usage: str) -> Path:
    if not words:
        raise UsageError(f"name a file, as in `{usage}`")
    return as_path(" ".join(words))


class Session:
    def __init__(self, display: Display) -> None:
        self.display, self.history, self.finished = display, [State()], False
        self._own_files: set[Path] = set()

    @property
    def state(self) -> State:
        return self.history[-1]

    def _change(self, fit_is_current: bool = False, **changes: Any) -> None:
        self.history.append(replace(self.state, fit_is_current=fit_is_current, **changes))

    def enter(self, text: str) -> None:
        if new := list(statements_in(Source(NAME, text))):
            before = self.state.draft
            self._revise(before.entered(new))
            if replaced := [name for each in new for name in each.names if name in before.names]:
                self.display.line(f"replaced {', '.join(replaced)}", "dim")

    def _revise(self, draft: Draft, **changes: Any) -> None:
        """Says what is newly wrong or missing."""
        before, after = self.state.draft.findings(), draft.findings()
        self._change(draft=draft, **changes)
        known = {finding.message for finding in before.others}
        self.display.findings((each for each in after.others if each.message not in known), self.display.err)
        if waiting := [f"{name} ({hint})" if hint else name for name, hint in after.waiting.items()]:
            self.display.line(f"not defined yet: {', '.join(waiting)}", "dim")

    def command(self, name: str, words: list[str]) -> None:
        name = _ALIASES.get(name, name)
        if name not in COMMANDS:
            raise UsageError(f"there is no command `:{name}`; {suggestion(name, COMMANDS) or '`:help` lists them'}")
        COMMANDS[name](self, words)

    def _model(self) -> Model:
        return Model(lower_source(self.state.draft.source))

    def _overrides(self) -> dict[str, Any]:
        """Those of names that have since been dropped are left out."""
        state, names = self.state, self.state.draft.names
        given: dict[str, Mapping[str, Any]] = {"constants": state.constants, "columns": state.columns}
        return {kind: {name: value for name, value in each.items() if name in names} for kind, each in given.items()}

    def _fit(self) -> Fit:
        if self.state.fit is None:
            raise UsageError("there is no fit yet; `:run` makes one")
        if not self.state.fit_is_current:
            self.display.problem("note", "this fit is from before the latest change; `:run` makes a new one")
        return self.state.fit

    def _fit_after_its_failures(self) -> Fit:
        from ddplang.shell.results import show_failures

        show_failures(fit := self._fit(), self.display)
        return fit

    def _output(self, path: Path, words: list[str]) -> Path:
        """A file that this session did not write is replaced only when asked twice."""
        if path.exists() and path.resolve() not in self._own_files and "!" not in words:
            raise UsageError(f"{path} exists; end the command with ` !` to replace it")
        self._own_files.add(path.resolve())
        return path

    def _named_output(self, words: list[str], usage: str) -> Path:
        return self._output(_file([word for word in words if word != "!"], usage), words)

    def do_data(self, words: list[str]) -> None:
        """FILE [missing=CODES encoding=NAME sheet=NAME decimal=MARK as_is=yes]: use this table"""
        reading, named = parted_reading(words)
        data = with_reading(Data(_file(named, ":data trial.csv").absolute()), reading)
        table = read_table(data)
        self._change(data=data, headers=tuple(filter(None, table.headers)))
        self.display.line(f"{table.size:,} rows of {', '.join(self.state.headers)}")

    def do_load(self, words: list[str]) -> None:
        """FILE: open a .ddp model, or a saved fit with its model"""
        path = _file(words, ":load model.ddp")
        if path.suffix.lower() == ".ddp":
            self._revise(Draft.of(read_source(path)))
            self._own_files.add(path.resolve())
            self.display.line(f"{len(self.state.draft.statements)} statements from {path}")
            return
        from ddplang.api.loading import load
        from ddplang.shell.results import show_failures

        show_failures(fit := load(path), self.display)
        overrides = {"constants": dict(fit.fitted.design.constants), "columns": fit.fitted.headers}
        self._change(draft=Draft.of(fit.model.program.source), fit=fit, fit_is_current=True, **overrides)
        self.display.line(fit.status)

    def do_new(self, words: list[str]) -> None:
        """TEMPLATE [NAME=HEADER ...] [adjust=A,B]: start from a template"""
        if not words:
            raise UsageError(f"name a template: {', '.join(templates.purposes())}")
        headers = pairs_in(words[1:])
        text = templates.starter(words[0], headers, adjust=headers.pop("adjust", None))
        self._revise(Draft.of(Source(NAME, text)), columns={}, constants={})
        self.do_show([])

    def do_column(self, words: list[str]) -> None:
        """NAME=HEADER ...: read columns from other headers"""
        columns = [name for each in self.state.draft.statements if each.column_type for name in each.names]
        for name in pairs_in(words).keys() - set(columns):
            raise UsageError(f"the model has no column `{name}`; it has {', '.join(columns) or 'none'}")
        self._change(columns={**self.state.columns, **pairs_in(words)})

    def do_set(self, words: list[str]) -> None:
        """NAME=NUMBER ...: override constants"""
        given = {name: number_in(name, text) for name, text in pairs_in(words).items()}
        self._change(constants={**self.state.constants, **checked_constants(self._model().program, given)})

    def do_drop(self, words: list[str]) -> None:
        """NAME: remove a statement, such as mu, kernel y or test mu"""
        self._revise(self.state.draft.dropped(" ".join(words)))

    def do_undo(self, words: list[str]) -> None:
        """: take back the latest change"""
        if len(self.history) == 1:
            raise UsageError("there is nothing to undo")
        self.history.pop()
        self.display.line("undone", "dim")

    def do_reset(self, words: list[str]) -> None:
        """: start again from an empty model"""
        self._change(draft=Draft(), columns={}, constants={}, fit=None)

    def do_show(self, words: list[str]) -> None:
        """: print the model"""
        text = plain(self.state.draft.source.text.rstrip() or "# The model is empty.").plain
        shown = Syntax(text, DdpLexer(), theme="ansi_dark", background_color="default").highlight(text)
        shown.rstrip()
        self.display.out.print(shown)
        for command, pairs in zip((":set", ":column"), self._overrides().values(), strict=True):
            if pairs:
                self.display.line(f"# {command} {' '.join(f'{name}={value}' for name, value in pairs.items())}", "dim")

    def do_check(self, words: list[str]) -> None:
        """: show what is proved, and check the data"""
        verdict = examine(self.state.draft.source, self.state.data, **self._overrides())
        self.display.verdict(verdict)
        if verdict.errors:
            raise UsageError("the model is not ready to run")
        self.display.line("the model is valid" + ", and the data suit it" * bool(self.state.data), "green")

    def do_explain(self, words: list[str]) -> None:
        """[code]: show the sampler's plan, or its source"""
        self.display.line(self._model().code if words == ["code"] else self._model().plan)

    def do_simulate(self, words: list[str]) -> None:
        """[FILE.csv] [seed=N]: draw data from the prior, at the rows of the table if there is one"""
        from ddplang.posterior.results import Table

        model, data, overrides = self._model(), self.state.data, self._overrides()
        options, named = _options([w for w in words if "=" in w], "seed"), [w for w in words if "=" not in w]
        path = self._named_output(named, ":simulate fake.csv") if named else None
        if data is None and predictors(model.program):
            raise UsageError("the model has covariates, so give their table with `:data FILE`")
        drawn = model.simulate(data or _SIMULATED_ROWS, reference=data, **overrides, **options)
        table = Table.from_columns(drawn.data)
        self.display.table(Table(table[:8]), f"The first of {len(table):,} rows")
        numbers = {name: value for name, value in drawn.parameters.items() if isinstance(value, int | float)}
        self.display.line(", ".join(f"{name} = {value:.4g}" for name, value in numbers.items()))
        if path:
            table.to_csv(path)

    def _keep(self, fit: Fit, is_current: bool = True) -> None:
        from ddplang.shell.results import show_fit

        self._change(fit=fit, fit_is_current=is_current)
        show_fit(fit, self.display)

    def do_run(self, words: list[str]) -> None:
        """[draws=N chains=N seed=N prior_only=yes missing=CODES ...]: fit the model"""
        reading, words = parted_reading(words)
        model, options = self._model(), _options(words, "chains", "warmup", "thin", "seed", "prior_only", *_LIMITS)
        if self.state.data is None:
            raise UsageError("there are no data; give a table with `:data FILE`")
        self._keep(model.sample(with_reading(self.state.data, reading), **self._overrides(), **options))

    def do_extend(self, words: list[str]) -> None:
        """[draws=N]: add draws, by default until converged"""
        self._keep(self._fit().extend(**_options(words, *_LIMITS)), self.state.fit_is_current)

    def do_summary(self, words: list[str]) -> None:
        """[level=P]: the parameters and their convergence"""
        from ddplang.shell.results import show_status

        fit = self._fit_after_its_failures()
        self.display.table(fit.summary(**_options(words, "level")))
        show_status(fit, self.display)

    def do_test(self, words: list[str]) -> None:
        """[within=EPS by=cdf name=PROCESS at.COLUMN=VALUE]: the model's tests, or variants of them"""
        from ddplang.shell.results import show_tests

        if not (tests := self._fit_after_its_failures().tests(**_options(words, "within", "by", "name", "at"))):
            raise UsageError("the fitted model has no `test` statement; try `:test within=0.05`")
        show_tests(tests, self.display)

    def do_checks(self, words: list[str]) -> None:
        """: check the fit against its data"""
        from ddplang.shell.results import show_checks

        show_checks(self._fit(), self.display)

    def do_sensitivity(self, words: list[str]) -> None:
        """: how the results depend on the priors"""
        from ddplang.shell.sensitivity import show_sensitivity

        show_sensitivity(self._fit_after_its_failures(), self.display)

    def do_benchmark(self, words: list[str]) -> None:
        """[DOSE] [bmr=P risk=KIND cutoff=Y p0=P at.COLUMN=VALUE ...] [FILE.png]: the benchmark dose"""
        from ddplang.shell.benchmarks import show_benchmark

        fit, named = self._fit_after_its_failures(), [word for word in words if "=" not in word and word != "!"]
        allowed = ("bmr", "risk", "cutoff", "p0", "adverse", "response", "at")
        choices = _options([word for word in words if "=" in word], *allowed)
        choices["name"] = " ".join(word for word in named if "." not in word) or None
        files = [word for word in named if "." in word]
        show_benchmark(fit, choices, self._output(_file(files, ""), words) if files else None, self.display)

    def _answer(self, question: str, words: list[str]) -> None:
        from ddplang.plots.figures import FORMATS
        from ddplang.shell.answers import options_of, show_answer

        fit, named = self._fit_after_its_failures(), [word for word in words if "=" not in word and word != "!"]
        options = _options([word for word in words if "=" in word], *options_of(question))
        files = [word for word in named if Path(word).suffix[1:].lower() in FORMATS]
        figure = self._output(_file(files, ""), words) if files else None
        show_answer(fit, question, [word for word in named if word not in files], options, figure, self.display)

    def do_effect(self, words: list[str]) -> None:
        """COLUMN A B [of=KIND y=Y scale=ratio among.COLUMN=VALUE ...] [FILE.png]: the standardised effect"""
        self._answer("effect", words)

    def do_auc(self, words: list[str]) -> None:
        """COLUMN A B [at.COLUMN=VALUE ...]: the area under the ROC curve"""
        self._answer("auc", words)

    def do_roc(self, words: list[str]) -> None:
        """COLUMN A B [fpr=P at.COLUMN=VALUE ...] [FILE.png]: the ROC curve and its best threshold"""
        self._answer("roc", words)

    def do_incidence(self, words: list[str]) -> None:
        """[y=TIMES response=NAME at.COLUMN=VALUE ...] [FILE.png]: the incidence of competing risks"""
        self._answer("incidence", words)

    def do_forest(self, words: list[str]) -> None:
        """[name=NAME per=sd scale=ratio] [FILE.png]: the coefficients of a `Linear`"""
        self._answer("forest", words)

    def do_profiles(self, words: list[str]) -> None:
        """[loss=binder mixture=NAME] [FILE.png]: what each cluster is like"""
        self._answer("profiles", words)

    def do_centres(self, words: list[str]) -> None:
        """[by=COLUMN mixture=NAME] [FILE.png]: each centre's masses"""
        self._answer("centres", words)

    def _list_clusters(self, find: Callable[..., Table], words: list[str], usage: str) -> None:
        named = [word for word in words if "=" not in word]
        path = self._named_output(named, usage) if named else None
        table = find(**_options([word for word in words if "=" in word], "mixture", "loss"))
        self.display.line(repr(table))
        if path:
            table.to_csv(path)
            self.display.line(f"wrote {path}")

    def do_clusters(self, words: list[str]) -> None:
        """[loss=binder mixture=NAME] [FILE.csv]: each row's cluster and its probability"""
        self._list_clusters(self._fit_after_its_failures().clusters, words, ":clusters clusters.csv")

    def do_assign(self, words: list[str]) -> None:
        """NEW_DATA [loss=binder mixture=NAME missing=CODES] [FILE.csv]: the clusters of new rows"""
        fit, (reading, words) = self._fit_after_its_failures(), parted_reading(words)
        named = [word for word in words if "=" not in word]
        data = with_reading(Data(_file(named[:1], ":assign new.csv")), reading)
        words.remove(named[0])
        self._list_clusters(partial(fit.assign, data), words, ":assign new.csv clusters.csv")

    def do_loo(self, words: list[str]) -> None:
        """: leave-one-out cross-validation"""
        self.display.line(self._fit().loo())

    def do_plot(self, words: list[str]) -> None:
        """[KIND] [OPTION=VALUE ...] [FILE.png]: plot here, or to a file"""
        from ddplang.shell.plotting import draw

        fit, files = self._fit_after_its_failures(), [word for word in words if "." in word and "=" not in word]
        path = self._output(_file(files, ""), words) if files else None
        draw(fit, [word for word in words if word not in (*files, "!")], path, self.display)
        if path:
            self.display.line(f"wrote {path}")

    def do_report(self, words: list[str]) -> None:
        """FILE.html: write a report of the fit"""
        self.display.line(f"wrote {self._fit().report(self._named_output(words, ':report fit.html'))}")

    def do_save(self, words: list[str]) -> None:
        """FILE: save the model to a .ddp file, or the fit to any other"""
        path = self._named_output(words, ":save model.ddp")
        if path.suffix.lower() == ".ddp":
            write_atomically(path, with_imports_moved(self.state.draft.source, path.parent).text)
        else:
            self._fit().save(path)
        self.display.line(f"wrote {path}")

    def do_help(self, words: list[str]) -> None:
        """: list the commands"""
        self.display.line("Type statements of the model; one that names an earlier one replaces it. Commands:")
        for name, (usage, purpose) in HELP.items():
            self.display.out.print(
                plain(f"  :{name:<9}", "bold") + plain(purpose) + plain(f"  {usage}".rstrip(), "dim")
            )

    def do_quit(self, words: list[str]) -> None:
        """: leave; so does Ctrl-D"""
        self.finished = True


COMMANDS: dict[str, Callable[[Session, list[str]], None]] = {
    name[3:]: method for name, method in vars(Session).items() if name.startswith("do_")
}
HELP = {name: tuple((method.__doc__ or ": ").split(": ", 1)) for name, method in COMMANDS.items()}
_ALIASES = {"q": "quit", "exit": "quit", "tests": "test", "summarise": "summary", "summarize": "summary", "?": "help"}
