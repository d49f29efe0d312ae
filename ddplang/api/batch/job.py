"""One fit of a batch, as any process can make it. What goes there and what comes back are plain data."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ddplang.analysis.evaluate import Evaluator
from ddplang.api.batch.split import Label, Piece
from ddplang.api.batch.turns import TURNS
from ddplang.api.compiled import CompiledModel
from ddplang.api.fit import Fit
from ddplang.api.sampling import sampled
from ddplang.check import validate
from ddplang.data.cells import level_label
from ddplang.data.options import Data
from ddplang.design.bind import checked_constants
from ddplang.diagnostics import DdpError, ModelError, Source, UsageError, caught_warnings
from ddplang.fitting.chains import Progress
from ddplang.fitting.run import Settings
from ddplang.ir.lower import lower_source
from ddplang.ir.model import Program
from ddplang.posterior.results import band_levels
from ddplang.version import __version__
from ddplang.writing import FilePath

CONVERGED, UNCONVERGED, FAILED, NOT_RUN = "converged", "not converged", "failed", "not run"
FIGURES = ("mean", "sd", "lower", "median", "upper", "mcse")

_ModelType = Callable[[Program, Collection[str]], CompiledModel]


@dataclass(frozen=True)
class Outcome:
    """All that is kept of a fit. `summary` has the `FIGURES` of each quantity."""

    status: str
    reason: str = ""
    warnings: str = ""
    mixing: dict[str, float] = field(default_factory=dict)
    tests: list[dict[str, Any]] = field(default_factory=list)
    summary: dict[str, list[float]] = field(default_factory=dict)
    adequate: bool = False

    @staticmethod
    def of_failure(error: BaseException) -> Outcome:
        if isinstance(error, ModelError):
            return Outcome(FAILED, "; ".join(f"{e.message} (line {e.line}): {e.note}" for e in error.diagnostics))
        text = " ".join(str(error).split())
        return Outcome(FAILED, text if isinstance(error, DdpError) else f"{type(error).__name__}: {text}")


@dataclass(frozen=True)
class Job:
    """What the fits of a batch have in common."""

    model_type: _ModelType
    source: Source
    imports: tuple[tuple[str, Source], ...]
    without_rules: tuple[str, ...]
    settings: Settings
    constants: dict[str, float]
    level: float
    version: str

    @staticmethod
    def of(model: CompiledModel, settings: Settings, constants: Mapping[str, float] | None, level: float) -> Job:
        program, constants = model.program, checked_constants(model.program, constants)
        if errors := validate(program, Evaluator(constants)).errors:
            raise ModelError(*errors)
        band_levels(level)
        imports, rules = tuple(program.imports.items()), tuple(model.without_rules)
        return Job(type(model), program.source, imports, rules, settings, constants, level, __version__)

    @property
    def model(self) -> CompiledModel:
        return _model(self.model_type, self.source, self.imports, self.without_rules)

    def changed(self, **settings: Any) -> Job:
        return replace(self, settings=replace(self.settings, **settings))

    def seed_of(self, label: Label) -> int:
        """Of 48 bits, which a spreadsheet and JSON both hold exactly."""
        text = json.dumps([int(self.settings.seed or 0), *map(level_label, label)])
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6])

    def fit(self, piece: Piece, progress: bool | Progress | None = None, output: FilePath | None = None) -> Fit:
        model, settings = self.model, replace(self.settings, seed=self.seed_of(piece.label))
        record = sampled(model, Data.of(piece.data), settings, self.constants, piece.columns, progress, output)
        return Fit.of_new_run(model, record)

    def outcome(self, piece: Piece) -> Outcome:
        with TURNS.take() as threads, caught_warnings() as said:
            try:
                if __version__ != self.version:
                    raise UsageError(f"the worker has ddplang {__version__}, and not {self.version}")
                fit = self.changed(cores=max(self.settings.cores or 1, threads)).fit(piece, progress=TURNS.check)
                if fit.stopped_by == "interrupt":  # its draws so far must not pass for the fit
                    raise KeyboardInterrupt
                # What `tests` has to say of the priors is said once, of the whole table.
                return _outcome_of(fit, self.level, said())
            except Exception as error:
                return Outcome.of_failure(error)


def _outcome_of(fit: Fit, level: float, said: list[str]) -> Outcome:
    mixing = [] if fit.settings.prior_only else fit.convergence.mixing.values()

    def worst(pick: np.ufunc, name: str) -> float:
        return float(pick.reduce([np.nan, *(getattr(each, name) for each in mixing)]))

    figures = {"r_hat": worst(np.fmax, "r_hat")} | {name: worst(np.fmin, name) for name in ("ess_bulk", "ess_tail")}
    return Outcome(
        CONVERGED if fit.converged else UNCONVERGED,
        "\n".join(fit.cautions if fit.converged else [fit.convergence.worst(), *fit.cautions]),
        "\n".join(message for message in said if message not in (fit.status, *fit.cautions)),
        figures | {"draws": fit.draws},
        list(fit.tests(level=level)),
        {row["name"]: [row[name] for name in FIGURES] for row in fit.summary(level)},
        fit.adequate,
    )


@lru_cache(maxsize=4)
def _model(
    model_type: _ModelType,
    source: Source,
    imports: tuple[tuple[str, Source], ...],
    without_rules: tuple[str, ...],
) -> CompiledModel:
    return model_type(lower_source(source, dict(imports)), without_rules)
