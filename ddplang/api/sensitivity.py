"""How a fit's numbers depend on its priors, as users ask for that and read it."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ddplang.diagnostics import DdpWarning, UsageError
from ddplang.posterior.hypotheses import CONFLICT
from ddplang.posterior.results import Draws, Table
from ddplang.posterior.sensitivity import BOUND, DECIDED, NOT_SCALED, ROBUST, SENSITIVE, UNCLEAR, VERDICTS, sensitivity

if TYPE_CHECKING:
    from ddplang.api.fit import Fit

_MOST_NAMED, _MOST_SHOWN = 3, 40


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(f"`{name}`" for name in names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)


class Sensitivity(Table):
    """A row for each number and each prior. It prints as its `status`, and the `gravest` row of each number."""

    def gravest(self) -> Table:
        """For each number, the prior that moves it most."""
        chosen: dict[str, dict[str, Any]] = {}
        for row in sorted(self, key=lambda row: (VERDICTS.index(row["verdict"]), -np.nan_to_num(row["shift"]))):
            chosen.setdefault(row["number"], row)
        return Table(chosen[name] for name in dict.fromkeys(row["number"] for row in self))

    @property
    def status(self) -> str:
        """The verdicts, in a few sentences."""
        gravest, sentences = self.gravest(), []
        for verdict, opening in (
            (DECIDED, "A prior decides"),
            (SENSITIVE, "A prior noticeably moves"),
            (BOUND, "Too few draws fell on one side to judge"),
            (UNCLEAR, "Some prior's weights are too noisy to judge"),
        ):
            if names := [row["number"] for row in gravest if row["verdict"] == verdict]:
                sentences.append(f"{opening} {_listed(names)}.")
        sentences.append(f"Robust: {sum(row['verdict'] == ROBUST for row in gravest)} of {len(gravest)} numbers.")
        if flat := list(dict.fromkeys(row["prior"] for row in self if row["verdict"] == NOT_SCALED)):
            sentences.append(f"The prior of {_listed(flat)} cannot be scaled, so refit with another to check it.")
        return " ".join(sentences)

    def readable(self) -> tuple[Table, str]:
        """Rounded, and with a title. Of very many numbers, the most sensitive."""
        rows = self.gravest()
        shown = sorted(rows, key=lambda row: VERDICTS.index(row["verdict"]))[:_MOST_SHOWN]
        title = "Each number with the prior that moves it most, made four times weaker and stronger"

        def rounded(value: float, digits: int) -> object:
            return "" if np.isnan(value) else float(f"{value:.{digits}g}")

        return Table(
            {
                "number": row["number"],
                "prior": f"{row['prior']} (line {row['line']})" * (row["verdict"] not in (BOUND, CONFLICT)),
            }
            | {name: rounded(row[name], 4) for name in ("value", "weaker", "stronger")}
            | {"shift": rounded(row["shift"], 2), "verdict": row["verdict"]}
            for row in shown
        ), title + f" ({len(shown)} of {len(rows):,})" * (len(shown) < len(rows))

    def _preview(self) -> tuple[Table, str]:
        return self.gravest()._preview()[0], self.status


def sensitivity_of(fit: Fit, others: Mapping[str, Any]) -> Sensitivity:
    if fit.settings.prior_only:
        raise UsageError("this fit is from the prior alone, so the priors decide all of it")
    entries: dict[str, np.ndarray] = {}
    for name, draws in others.items():
        if np.shape(draws)[:2] != (fit.chains, fit.draws) or np.asarray(draws).dtype.kind not in "biuf":
            raise UsageError(f"`{name}` must be draws of this fit, as in `sensitivity(median=fit.quantile(0.5))`")
        entries |= (draws if isinstance(draws, Draws) else Draws.of(draws)).entries(name)
    if not fit.converged:
        warnings.warn("the fit has not converged, so these verdicts may be wrong", DdpWarning, stacklevel=3)
    with warnings.catch_warnings(action="ignore", category=DdpWarning):
        tests = fit.tests()
    return Sensitivity(sensitivity(fit.fitted, tests, entries))
