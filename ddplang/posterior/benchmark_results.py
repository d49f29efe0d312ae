"""Draws of a benchmark dose, and what can be said of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ddplang.posterior.results import Draws, Table, band_levels, quantiles

# EPA's software warns of a BMD that is 3 times under the lowest dose, and doubts one that is 10 times under.
_FAR_BMD, _FAR_BMDL = 3, 10


def dose_text(dose: float) -> str:
    rounded = float(f"{dose:.4g}")
    return f"{rounded:.0f}" if 1e4 <= abs(rounded) < 1e9 else f"{rounded:.4g}"


@dataclass(frozen=True)
class Question:
    """Columns go by their headers. `has_gaps` where the model has values only at the `tested` doses."""

    dose: str
    response: str
    bmr: float
    risk: str
    cutoff: float | str | None  # a label, where the response is ordinal
    p0: float | None
    low: bool
    tested: tuple[float, ...]
    has_gaps: bool

    @property
    def of_mean(self) -> bool:
        return self.risk in ("sd", "relative")

    @property
    def adverse_event(self) -> str:
        if self.cutoff is not None:
            limit = self.cutoff if isinstance(self.cutoff, str) else f"{self.cutoff:g}"
            return f"{self.response} {'at or under' if self.low else 'over'} {limit}"
        if self.p0 is not None:
            return f"{self.response} in the controls' {'lowest' if self.low else 'highest'} {100 * self.p0:g}%"
        return f"no {self.response}" if self.low else self.response

    @property
    def mean(self) -> str:
        return "mean" if self.response.lower() == "mean" else f"mean of {self.response}"

    def __str__(self) -> str:
        if not self.of_mean:
            return f"{100 * self.bmr:g}% {self.risk} risk of {self.adverse_event}"
        size = f"{self.bmr:g} control sd" if self.risk == "sd" else f"{100 * self.bmr:g}%"
        return f"a {'fall' if self.low else 'rise'} of {size} in the {self.mean}"


class BenchmarkDose(Draws):
    """Infinite in draws that never get there within the tested doses."""

    question: Question

    @classmethod
    def answering(cls, question: Question, values: np.ndarray) -> BenchmarkDose:
        draws = cls.of(values)
        draws.question = question
        return draws

    def __array_finalize__(self, parent: Any) -> None:
        super().__array_finalize__(parent)
        if isinstance(parent, BenchmarkDose):
            self.question = parent.question

    def __reduce__(self) -> Any:
        return self.answering, (self.question, np.asarray(self))

    def _quantiles(self, level: float) -> list[float]:
        """Where the curve could take any shape between two doses, a bound moves out to one of them."""
        flat, tested = np.asarray(self).ravel(), np.array([*self.question.tested, np.inf])
        lower, median, upper = quantiles(flat, band_levels(level)).tolist()
        if self.question.has_gaps:
            above = np.searchsorted(tested, [lower, upper])
            lower, upper = lower if np.isinf(lower) else tested[max(above[0] - 1, 0)].item(), tested[above[1]].item()
        return [lower, median, upper]

    @property
    def bmd(self) -> float:
        return self._quantiles(0.9)[1]

    @property
    def bmdl(self) -> float:
        """The one-sided 95% lower bound."""
        return self._quantiles(0.9)[0]

    @property
    def bmdu(self) -> float:
        return self._quantiles(0.9)[2]

    @property
    def share_infinite(self) -> float:
        return float(np.isinf(np.asarray(self)).mean())

    def text(self, dose: float) -> str:
        return f"> {dose_text(self.question.tested[-1])}" if np.isinf(dose) else dose_text(dose)

    @property
    def figures(self) -> str:
        return f"BMD {self.text(self.bmd)} (BMDL {self.text(self.bmdl)}, BMDU {self.text(self.bmdu)})"

    @property
    def notes(self) -> list[str]:
        """What has to be said wherever the figures are."""
        question, (bmdl, bmd, _), notes = self.question, self._quantiles(0.9), []
        control, first, highest = question.tested[0], question.tested[1], dose_text(question.tested[-1])
        if np.isinf(bmd):
            which = "BMD and the BMDL are" if np.isinf(bmdl) else "BMD is"
            notes.append(f"The {which} beyond the highest dose, {highest}, if there is an effect at all.")
        if self.share_infinite >= 0.005:
            notes.append(f"In {self.share_infinite:.0%} of the draws that response is not reached by {highest}.")
        if question.has_gaps:
            notes.append(
                "The model has values only at the tested doses. The BMD joins them by straight lines; the BMDL and "
                "the BMDU are tested doses, so that they hold whatever the curve does between them."
            )
        for name, dose, times in (("BMD", bmd, _FAR_BMD), ("BMDL", bmdl, _FAR_BMDL)):
            if (dose - control) * times < first - control and not (question.has_gaps and name == "BMDL"):
                notes.append(
                    f"The {name} is far under the lowest dose tested above the controls, {dose_text(first)}, so it "
                    "rests on the shape that the model gives the curve where there are no data."
                )
                break
        if control:
            notes.append(f"The controls are taken to be the lowest dose, {dose_text(control)}.")
        return notes

    def summary(self, level: float = 0.9) -> Table:
        bounds = dict(zip(("lower", "median", "upper"), self._quantiles(level), strict=True))
        return Table(row | bounds | {"share_infinite": self.share_infinite} for row in super().summary(level))

    def __repr__(self) -> str:
        return " ".join([f"{self.figures} of {self.question.dose}, for {self.question}.", *self.notes])

    __str__ = __repr__
