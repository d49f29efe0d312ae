"""The benchmark doses that a run and a report give without being asked."""

from __future__ import annotations

from ddplang.api.results import Results
from ddplang.diagnostics import DdpError
from ddplang.families.discrete import BetaBinomial, Binomial
from ddplang.families.modifiers import family_of
from ddplang.posterior.benchmark import Solution, posed, solve
from ddplang.posterior.doses import DoseResponse, dose_columns, is_called_a_dose, is_quantal, moved_by
from ddplang.posterior.functionals import kernel_of
from ddplang.posterior.levels import LevelScale

CONVENTION = "That is the conventional benchmark response; the benchmark command takes any other."
_MOST_RESPONSES, _MOST_CUTOFFS = 4, 4
_MOST_TERMS = 2e7  # at each dose; some seconds in all


def _has_convention(curve: DoseResponse) -> bool:
    """There is none for times to an event, for unranked levels, or for a count whose members cannot be taken singly."""
    if scale := LevelScale.of(curve.fitted.design, curve.name):
        return scale.ranked
    is_tally = isinstance(family_of(curve.law), Binomial | BetaBinomial) and not is_quantal(curve.law)
    kernel = kernel_of(curve.fitted.program, curve.name)[0]
    return not is_tally and kernel.how != "right" and kernel.entry is None


def conventional_doses(fit: Results) -> tuple[list[Solution], list[str]]:
    """Where just one column is called a dose; and why any of them is left out."""
    fitted, columns = fit.fitted, dose_columns(fit.fitted)
    solutions: list[Solution] = []
    reasons: list[str] = []
    if fit.settings.prior_only or len(columns) != 1 or not is_called_a_dose(fitted, columns[0]):
        return solutions, reasons
    for name in moved_by(fitted.program, columns[0])[:_MOST_RESPONSES]:
        try:
            if not _has_convention(curve := DoseResponse.of(fitted, None, name, None)):
                continue
            if len(fitted.samples) * len(curve.control.points.weights) * fitted.samples.terms > _MOST_TERMS:
                reasons.append(f"The benchmark dose of `{name}` takes a while to find; `ddplang benchmark` gives it.")
            else:
                scale = LevelScale.of(fitted.design, name)
                cutoffs = scale.labels[:-1][:_MOST_CUTOFFS] if scale else [None]
                solutions += [solve(*posed(fitted, cutoff=cutoff, response=name)) for cutoff in cutoffs]
        except DdpError as error:
            reasons.append(f"There is no conventional benchmark dose of `{name}`: {error}.")
    return solutions, reasons
