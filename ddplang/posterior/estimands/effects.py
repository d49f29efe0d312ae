"""The effect of one column on a functional of a response, by standardisation (the g-formula)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ddplang.diagnostics import UsageError, suggestion
from ddplang.posterior.after import conditioned
from ddplang.posterior.doses import header_of
from ddplang.posterior.estimands.comparison import Comparison
from ddplang.posterior.estimands.incidence import Competing
from ddplang.posterior.functionals import Response
from ddplang.posterior.results import Draws, cell_text

# Each functional with the argument that it takes, and its name in a sentence.
FUNCTIONALS = {
    "mean": ("upper", "mean"),
    "cdf": ("y", "cdf"),
    "survival": ("y", "survival"),
    "hazard": ("y", "hazard"),
    "quantile": ("q", "quantile"),
    "density": ("y", "density"),
    "incidence": ("y", "cumulative incidence"),
}
SCALES = {"difference": "Difference", "ratio": "Ratio", "odds": "Odds ratio"}


class Effect(Draws):
    """`under_a` and `under_b` are the standardised values that it compares."""

    under_a: Draws
    under_b: Draws

    @classmethod
    def comparing(cls, values: np.ndarray, a: Draws, b: Draws) -> Effect:
        found = cls.of(values, a.axes, a.by_row)
        found.under_a, found.under_b = a, b
        return found

    def __reduce__(self) -> Any:
        return self.comparing, (np.asarray(self), self.under_a, self.under_b)

    def __array_finalize__(self, parent: Any) -> None:
        super().__array_finalize__(parent)
        if isinstance(parent, Effect):
            self.under_a, self.under_b = parent.under_a, parent.under_b


@dataclass(frozen=True)
class Contrast:
    """Which functional is compared, at which `argument`, and on what scale."""

    of: str
    argument: Any
    scale: str
    after: Any

    @staticmethod
    def asked(of: str, scale: str, after: object, **arguments: object) -> Contrast:
        for name, given, known in (("of", of, FUNCTIONALS), ("scale", scale, SCALES)):
            if not isinstance(given, str) or given not in known:
                hint = suggestion(str(given), known) or f"choose from {', '.join(known)}"
                raise UsageError(f"`{name}` cannot be `{given}`; {hint}")
        takes = FUNCTIONALS[of][0]
        for name, value in arguments.items():
            if value is not None and name != takes:
                raise UsageError(f"an effect on the {of} takes `{takes}`, and not `{name}`; `of` names the functional")
        if arguments[takes] is None and of != "mean":
            raise UsageError(f"an effect on the {of} needs `{takes}`")
        if scale == "odds" and of in ("hazard", "quantile"):
            raise UsageError(f"a {of} is not a probability, so it has no odds; use `ratio`")
        return Contrast(of, arguments[takes], scale, after)

    @property
    def name(self) -> str:
        return "restricted mean" if self.of == "mean" and self.argument is not None else FUNCTIONALS[self.of][1]

    def title(self, comparison: Comparison) -> str:
        response = header_of(comparison.fitted, comparison.response) if self.of != "incidence" else comparison.response
        given = "" if self.after is None else f", after {cell_text(self.after)}"
        return f"{SCALES[self.scale]} in the {self.name} of {response}{given}: {comparison}"

    def values(self, side: Response) -> Draws:
        side = side.by_label
        if self.of == "quantile" and side.scale:
            raise UsageError(f"the quantiles of `{side.name}` are levels, which have no differences; compare its `cdf`")
        return getattr(conditioned(side, self.after), self.of)(self.argument)

    def between(self, a: Any, b: Any) -> np.ndarray:
        if self.scale == "difference":
            return b - a
        if self.scale == "odds":
            if min(a.min(), b.min()) < 0 or max(a.max(), b.max()) > 1 + 1e-9:
                raise UsageError(
                    f"this {self.of} is not a probability, so it has no odds; use `ratio`, or for a count of events "
                    "set its number of trials to 1 with `at`"
                )
            with np.errstate(divide="ignore"):
                a, b = (each / np.maximum(1 - each, 0) for each in (a, b))
        if not ((a > 0).all() and (b >= 0).all() and np.isfinite(a).all()):
            raise UsageError(
                f"in some draws the {'odds' if self.scale == 'odds' else self.of} of the reference is not a positive "
                "number, or that of the other value is negative, so a ratio has no meaning; use `difference`"
            )
        return b / a


def effect(comparison: Comparison, contrast: Contrast, most: int | None = None) -> Effect:
    """With `most`, at so many rows that span the population."""
    if contrast.of == "incidence":
        risks = Competing.asked(comparison.fitted, comparison.response, None)
        sides = (risks.points(at, True, most, comparison.rows) for at in comparison.settings)
        a, b = (risks.incidence(comparison.relabelled(each), contrast.argument, contrast.after) for each in sides)
    else:
        a, b = map(contrast.values, comparison.sides(most))
    return Effect.comparing(contrast.between(a, b), a, b)
