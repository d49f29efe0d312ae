"""Compiling and checking a model, and running it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ddplang.api.compiled import CompiledModel
from ddplang.check import Verdict, domains, validate
from ddplang.data.options import Data, Simulated
from ddplang.design.bind import bind, data_findings
from ddplang.diagnostics import DataError, Diagnostic, ModelError, Source, UsageError
from ddplang.ir.lower import lower_source
from ddplang.syntax.parser import read_source

if TYPE_CHECKING:
    from ddplang.api.batch.table import Batch
    from ddplang.api.fit import Fit
    from ddplang.posterior.simulate import Simulation
    from ddplang.writing import FilePath


def _source_of(source: str | os.PathLike[str] | Source) -> Source:
    if isinstance(source, os.PathLike):
        return read_source(Path(source))
    if isinstance(source, Source):
        return source
    if not isinstance(source, str):
        raise UsageError(f"a model is source text or a pathlib.Path, not {type(source).__name__}")
    if source.endswith(".ddp") and "\n" not in source and "~" not in source[1:]:
        mend = f"to read the file, pass `pathlib.Path({source!r})`"
        raise ModelError(Diagnostic("syntax", "this looks like a file's name", None, "a str is source text", mend))
    return Source("<model>", source.removeprefix("\ufeff").replace("\r\n", "\n"))


def examine(
    source: str | os.PathLike[str] | Source,
    data: object = None,
    constants: Mapping[str, float] | None = None,
    columns: Mapping[str, str] | None = None,
) -> Verdict:
    """The findings, and for a valid model its proofs."""
    verdict = Verdict()
    try:
        program = lower_source(_source_of(source))
        verdict = validate(program)
        if data is not None and not verdict.errors:
            verdict.findings += data_findings(design := bind(program, data, constants, columns))
            verdict.findings += [each for each in domains.check(program, design) if each not in verdict.findings]
    except (ModelError, DataError) as error:
        verdict.findings += error.diagnostics
    return verdict


def check(
    source: str | os.PathLike[str],
    data: object = None,
    missing: object = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> list[Diagnostic]:
    """Every finding about a model, and about its data if they are given. It does not raise."""
    return examine(source, None if data is None else Data.of(data, missing, encoding, sheet)).findings


def compile(source: str | os.PathLike[str]) -> Model:
    """Compiles source text, or the file at a `Path`. Raises `ModelError` unless the model is valid."""
    return Model(lower_source(_source_of(source)))


class Model(CompiledModel):
    """A valid model. Machine code is made on first use, and cached on disk."""

    def __repr__(self) -> str:
        return f"<ddplang.Model {self.program.source.name}>\n{self.source.strip()}"

    def _repr_html_(self) -> str:
        from ddplang.api.pages import model_card

        return model_card(self)

    def sample(
        self,
        data: object,
        chains: int = 4,
        draws: int | None = None,
        warmup: int | None = None,
        thin: int | None = None,
        seed: int | None = None,
        cores: int | None = None,
        constants: Mapping[str, float] | None = None,
        columns: Mapping[str, str] | None = None,
        max_draws: int | None = None,
        budget: float | None = None,
        prior_only: bool = False,
        progress: bool | Callable[[int, str, int, int], None] | None = None,
        output: FilePath | None = None,
        missing: object = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> Fit:
        """Draws from the posterior: `draws` for each chain, or by default until the chains have converged.

        With `output` the fit is saved there, also while it runs, and an unfinished run in that file is resumed.
        """
        from ddplang.api.fit import Fit
        from ddplang.api.sampling import sampled
        from ddplang.fitting.run import Settings

        settings = Settings(chains, draws, warmup, thin, seed, cores, max_draws, budget, prior_only)
        data = Data.of(data, missing, encoding, sheet)
        return Fit.of_new_run(self, sampled(self, data, settings, constants, columns, progress, output))

    def sample_each(
        self,
        data: object,
        by: str | Sequence[str] | None = None,
        responses: str | Sequence[str] | None = None,
        executor: object = None,
        *,  # the options of `sample` are spelt out, so that `help` and editors show them with their defaults
        chains: int = 4,
        draws: int | None = None,
        warmup: int | None = None,
        thin: int | None = None,
        seed: int | None = None,
        cores: int | None = None,
        constants: Mapping[str, float] | None = None,
        columns: Mapping[str, str] | None = None,
        max_draws: int | None = None,
        budget: float | None = None,
        prior_only: bool = False,
        level: float = 0.95,
        progress: bool | Callable[[int, int], None] | None = None,
        output: FilePath | None = None,
        missing: object = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> Batch:
        """A fit for each level of the columns `by`, or each of the columns `responses`, as one table.

        They run on the local cores, or on `executor`: one of `concurrent.futures`, or a Dask client. With `output`
        the table is written there as CSV, and an unfinished batch of that name is resumed.
        """
        from ddplang.api.batch.job import Job
        from ddplang.api.batch.running import check_output, run_batch
        from ddplang.api.batch.split import Split
        from ddplang.fitting.run import Settings

        settings = Settings(chains, draws, warmup, thin, seed, cores, max_draws, budget, prior_only)
        job = Job.of(self, settings, constants, level)
        data = Data.of(data, missing, encoding, sheet)
        if output is not None:
            check_output(output, data.source)
        return run_batch(job, Split.of(self.program, data, by, responses, columns), executor, progress, output)

    def simulate(
        self,
        design: object,
        seed: int | None = None,
        constants: Mapping[str, float] | None = None,
        fix: Mapping[str, Any] | None = None,
        reference: object = None,
        columns: Mapping[str, str] | None = None,
        missing: object = None,
    ) -> Simulation:
        """Data from the prior at the rows of `design`, which may be a number of rows, and their parameters."""
        from ddplang.fitting.run import Settings
        from ddplang.posterior.simulate import prior_design, simulate

        design = design if isinstance(design, int) else Data.of(design, missing)
        reference = None if reference is None else Data.of(reference, missing)
        rows = prior_design(self.program, design, constants, reference, columns)
        drawn = simulate(self.sampler_plan, self.module, rows, Settings(seed=seed).seed, fix or {})
        return drawn._replace(data=Simulated(drawn.data))
