"""What a failed check says: what does not fit, and what to change."""

from __future__ import annotations

from collections.abc import Sequence

from ddplang.families.categorical import Cumulative
from ddplang.families.discrete import Binomial, Poisson
from ddplang.families.modifiers import family_of
from ddplang.posterior.checks.finding import Finding, percent
from ddplang.posterior.checks.placing import Recorded

# For a score that is too low, and too high.
_SYMPTOMS = {
    "level": ("is lower", "is higher"),
    "spread": ("varies less", "varies more"),
    "dispersion": ("varies less", "varies more"),
    "low tail": ("has fewer low values", "has more low values"),
    "high tail": ("has fewer high values", "has more high values"),
    "skew": ("is more skewed to the left", "is more skewed to the right"),
    "shape": ("has a flatter or more divided peak", "has heavier tails"),
    "zeros": ("is 0 less often", "is 0 more often"),
    "spike": ("is at its spike less often", "is at its spike more often"),
    "category": ("takes one of its levels less often", "takes one of its levels more often"),
}
_ESTIMATES = {"right": "Kaplan-Meier", "left": "Kaplan-Meier", "between": "Turnbull's estimate"}


def _remedy(found: Finding, response: Recorded, headers: Sequence[str], unit: str) -> str:
    columns, family = " and ".join(f"`{header}`" for header in headers), family_of(response.law)
    is_level = found.check == "level" or (found.check == "zeros" and response.law.bounds[1].value == 1)
    if unit:
        freer = f"let the locations or masses depend on {columns}" if headers else "widen the priors of the locations"
        return f"{freer}, or give each `{unit}` an effect of its own"
    if (is_level or response.scale) and len(headers) > 1:
        return f"give the model an interaction of {columns}"
    if response.scale and not (is_level and headers):
        if not headers:
            return f"free the {'cuts' if isinstance(family, Cumulative) else 'chances'}, or widen their prior"
        return f"let the chance of each level depend on {columns} in its own way, as a mixture allows"
    if is_level and headers:
        return f"let it depend more freely on {columns}, as with more knots, an effect for each level or a wider prior"
    if is_level:
        return "give the model an intercept whose prior suits the data's units, or a kernel of another shape"
    if found.check == "dispersion" and found.size > 0:
        if isinstance(family, Binomial):
            return "let the risk differ between rows, as `ddplang new binomial` does, or use a `BetaBinomial` kernel"
        return "allow for more dispersion, with a mixture" + " or a `NegBinomial` kernel" * isinstance(family, Poisson)
    if found.check == "dispersion":
        return "use a kernel with less dispersion, such as `Binomial` or a rounded `Normal`, and look for copied rows"
    if found.check in ("zeros", "spike"):
        if headers:
            return f"let the chance of that value depend on {columns}, as with `Spike(0, p, ...)` and a process for `p`"
        if found.size > 0:
            return "give that value its own chance with `Spike`, or allow for more dispersion"
        return "if that value cannot be recorded, cut it from the kernel with `Truncated`"
    if found.check == "spread":
        return (
            f"let the kernel's scale depend on {columns}" if headers else "free the kernel's scale, or widen its prior"
        )
    if headers:
        return f"let the kernel's scale or shape, or a mixture's masses, depend on {columns}"
    if response.design.program.mixtures:
        return "let the components differ in scale too, widen their priors, or use a kernel of another shape"
    if response.is_censored:
        return "use a mixture, as `ddplang new survival` does, or a kernel of another shape"
    return "use a mixture, or a kernel of another shape, such as `StudentT` for wild values or `LogNormal` for skew"


def misfit_sentence(found: Finding, response: Recorded, headers: Sequence[str], unit: str) -> str:
    place = f"{' where' * bool(headers)} {found.where}".rstrip()
    if found.rows == 1:
        figures = f"its one value there has a chance of {percent(found.expected)} of lying {found.measure}"
        figures = (
            figures if found.check in ("zeros", "spike", "category") else f"its one value there lies {found.measure}"
        )
    else:
        method = f"by {_ESTIMATES[response.kernel.how]}, " if response.is_censored else ""
        figures = (
            f"{method}{percent(found.observed)} of {found.rows:,} values lie {found.measure}, "
            f"against {percent(found.expected)} expected"
        )
    symptom, remedy = _SYMPTOMS[found.check][found.size > 0], _remedy(found, response, headers, unit)
    return f"`{found.response}` {symptom} than the fit predicts{place} ({figures}); {remedy}"


def conflict_sentence(response: str, name: str, low: str, high: str, crossing: float | None, rises: bool) -> str:
    """`crossing` is the point of the cdf that is reversed, if not all are. It `rises` if other groups obey."""
    if crossing is not None:
        excess = f"{high} has more low values" if crossing <= 0.5 else f"{low} has more high values"
        symptom = f"the two distributions cross, as {excess}"
        remedy = "order only the mean, with `of = mean` and a spread for each, as `ddplang new dose-response` does"
    elif rises:
        symptom = "it turns back there"
        remedy = "leave out the rows past the turn, or fit a model with no order, such as `ddplang new regression`"
    else:
        symptom = "it clearly is"
        remedy = "check the labels, or reverse the order, as `ddplang new` does with `--decreasing`"
    expected = f"`{response}` should be no larger where `{name}` is {low} than where it is {high}"
    return f"the data conflict with the order: {expected}, but {symptom}; {remedy}"
