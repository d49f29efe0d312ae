"""The result of many fits: one table."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ddplang.api.batch.job import CONVERGED, FAILED, FIGURES, NOT_RUN, UNCONVERGED, Job, Outcome
from ddplang.api.batch.split import Split
from ddplang.api.fit import Fit
from ddplang.diagnostics import DdpWarning
from ddplang.fitting.chains import Progress
from ddplang.posterior.discoveries import Family, q_values
from ddplang.posterior.hypotheses import Tests, warn_of_lopsided_priors
from ddplang.posterior.results import Table
from ddplang.writing import FilePath

Row = dict[str, Any]

_HYPOTHESIS = ("process", "a", "b", "by", "within")
_OF_A_TEST: Row = {
    **dict.fromkeys(("process", "a", "b", "by"), ""),
    **dict.fromkeys(("within", "mean", "lower", "upper", "prior_null"), np.nan),
    **{"prior_bound": "", "p_null": np.nan, "p_bound": "", "mcse": np.nan, "bayes_factor": np.nan},
    **{"factor_bound": "", "conflict": False, "q_value": np.nan, "null_share": np.nan},
}
_MIXING = dict.fromkeys(("r_hat", "ess_bulk", "ess_tail"), np.nan) | {"draws": 0}
_RAREST_QUANTITY = 0.1


class Batch(Table):
    """A row for each hypothesis of each fit; one for a fit that has none, or failed."""

    def __init__(self, job: Job, split: Split, outcomes: Sequence[Outcome]) -> None:
        self._job, self._split, self.seed = job, split, job.settings.seed
        counted = Counter(outcome.status for outcome in outcomes)
        self.counts = {status: counted[status] for status in (CONVERGED, UNCONVERGED, FAILED, NOT_RUN)}
        # Levels that belong to single groups, such as their animals, would make the table grow as a square.
        having = Counter(name for outcome in outcomes for name in outcome.summary)
        least = _RAREST_QUANTITY * (counted[CONVERGED] + counted[UNCONVERGED])
        self.quantities = [name for name, count in having.items() if count >= least]
        self._left_out = [name for name, count in having.items() if count < least]
        headers = [f"{name}.{figure}" for name in self.quantities for figure in FIGURES]
        blank = _OF_A_TEST if job.model.program.tests else {}
        taken = {"status", "adequate", *blank, *headers, *_MIXING, "seed", "reason", "warnings"}
        self.label_columns = _apart(split.names, taken)
        for label, outcome in zip(split.labels, outcomes, strict=True):
            head: Row = {**dict(zip(self.label_columns, label, strict=True)), "status": outcome.status}
            head |= {"adequate": outcome.adequate, **blank}
            figures = [x for name in self.quantities for x in outcome.summary.get(name, [np.nan] * len(FIGURES))]
            rest: Row = {**dict(zip(headers, figures, strict=True)), **_MIXING, **outcome.mixing}
            rest |= {"seed": job.seed_of(label), "reason": outcome.reason, "warnings": outcome.warnings}
            self.extend(head | test | rest for test in outcome.tests or [{}])
        self._add_q_values()

    def texts(self) -> list[list[str]]:
        return Tests(self).texts() if self._job.model.program.tests else super().texts()

    def tested(self) -> list[Row]:
        """The rows that hold a test."""
        return [row for row in self if "q_value" in row and row["process"]]

    def _add_q_values(self) -> None:
        by_hypothesis = defaultdict(list)
        for row in self.tested():
            by_hypothesis[tuple(row[name] for name in _HYPOTHESIS)].append(row)
        families = [Family.of(rows, list(map(_is_evidence, rows))) for rows in by_hypothesis.values()]
        for rows, family, rates in zip(by_hypothesis.values(), families, q_values(families), strict=True):
            null_share = family.null_share
            for row, rate in zip(rows, rates.tolist(), strict=True):
                row.update(q_value=rate if row["status"] == CONVERGED else np.nan, null_share=null_share)

    @property
    def status(self) -> str:
        """How the fits ended, in a sentence."""
        total = sum(self.counts.values())
        counts = ", ".join(f"{count:,} {status}" for status, count in self.counts.items() if count)
        return f"{total:,} fit{'s' * (total > 1)}: {counts}."

    def fit(self, *label: object, progress: bool | Progress | None = None, output: FilePath | None = None) -> Fit:
        """Makes one of the fits again, in full, with the same draws."""
        return self._job.fit(self._split.piece(self._split.number_of(label)), progress=progress, output=output)

    def label_of(self, row: Row) -> str:
        return ", ".join(row[name] for name in self.label_columns)

    def warn(self) -> None:
        """Of all that a reader could miss in a long table."""
        for message in self._cautions():
            warnings.warn(message, DdpWarning, stacklevel=4)
        tested = {tuple(row[name] for name in _HYPOTHESIS): row for row in self.tested()}
        warn_of_lopsided_priors(Table(tested.values()))

    def _cautions(self) -> Iterable[str]:
        total = sum(self.counts.values())
        misfit = "failed a check against their data (up to 5% do so by chance)"
        for column, rows, what in (
            ("reason", [row for row in self if row["status"] == FAILED], "failed"),
            ("reason", [row for row in self if is_inadequate(row)], misfit),
            ("warnings", [row for row in self if row["warnings"]], "gave `warnings`"),
        ):
            if rows:
                count = len({tuple(row[name] for name in self.label_columns) for row in rows})
                yield f"{count:,} of {total:,} fits {what}, such as {self.label_of(rows[0])}: {rows[0][column]}"
        if count := self.counts[UNCONVERGED]:
            no_q = ", and get no q-value" * bool(self._job.model.program.tests)
            yield f"{count:,} of {total:,} fits did NOT converge{no_q}; do not rely on their numbers"
        if self._left_out:
            yield (
                f"the table leaves out {len(self._left_out):,} quantities that under a tenth of the fits have, "
                f"such as `{self._left_out[0]}`"
            )


def is_inadequate(row: Row) -> bool:
    return row["status"] in (CONVERGED, UNCONVERGED) and not row["adequate"]


def _is_evidence(row: Row) -> bool:
    """Where the data conflict with the order neither hypothesis holds, whatever the Bayes factor."""
    return row["status"] == CONVERGED and not row["conflict"]


def _apart(names: Sequence[str], taken: set[str]) -> list[str]:
    """A user's header gives way to the table's own."""
    chosen: list[str] = []
    for name in names:
        while name in taken or name in chosen:
            name += "_"
        chosen.append(name)
    return chosen
