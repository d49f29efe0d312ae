"""How a fit's numbers depend on its priors, as users read it."""

from __future__ import annotations

from typing import Any

import numpy as np

from ddplang.posterior.hypotheses import CONFLICT
from ddplang.posterior.results import Table
from ddplang.posterior.sensitivity import BOUND, DECIDED, NOT_SCALED, ROBUST, SENSITIVE, UNCLEAR, VERDICTS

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
