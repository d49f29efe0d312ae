"""The effects, ROC curves, incidences and clusters that a report gives without being asked."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from ddplang.api import answers
from ddplang.api.answers import Answer
from ddplang.plots.cases import levels_of
from ddplang.plots.subject import Subject
from ddplang.posterior.centres import centre_columns
from ddplang.posterior.coefficients import reported_linears
from ddplang.posterior.doses import individual_law
from ddplang.posterior.estimands.incidence import rivals
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import response_names
from ddplang.posterior.nested import has_common_locations

Question = Callable[[], Answer]

_MOST_RESPONSES, _MOST_LEVELS, _MOST_EFFECTS = 2, 4, 6
_MOST_TERMS, _LEAST_DRAWS, _MOST_DRAWS = 5e7, 250, 4000
_MOST_UNITS = 20_000


def _affordable(fitted: Fitted) -> Fitted:
    """With as many draws as take a second or two over all the rows."""
    return fitted.thinned(
        int(min(max(_MOST_TERMS / fitted.design.size / fitted.samples.terms, _LEAST_DRAWS), _MOST_DRAWS))
    )


def _comparisons(fitted: Fitted) -> Iterator[tuple[Subject, str, list[str]]]:
    """Each column with a few levels, for the first responses that have any."""
    names = [name for name in response_names(fitted.program) if individual_law(fitted.program, name)]
    subjects = [each for name in names if (each := Subject.of(fitted, name, 2)).groups]
    for subject in subjects[:_MOST_RESPONSES]:
        for column in subject.groups:
            if 2 <= len(levels := levels_of(subject, column)) <= _MOST_LEVELS:
                yield subject, column.name, levels


def _is_marker(subject: Subject) -> bool:
    is_ranked = subject.scale is None or subject.scale.ranked
    return is_ranked and not (subject.is_proportion or subject.is_summary or subject.kernel.how == "right")


def questions(fitted: Fitted) -> dict[str, list[Question]]:
    """By section of the report."""
    few, comparisons = _affordable(fitted), list(_comparisons(fitted))
    effects = [
        partial(answers.effect, few, column, levels[0], level, response=subject.name)
        for subject, column, levels in comparisons
        for level in levels[1:]
    ]
    curves = [
        partial(answers.roc, few.thinned(_MOST_DRAWS // 4), column, *levels, response=subject.name)
        for subject, column, levels in comparisons
        if len(levels) == 2 and _is_marker(subject)
    ]
    mixtures = [each for each in fitted.program.mixtures if fitted.problem.units[each.index].count <= _MOST_UNITS]
    mixtures = [each for each in mixtures if has_common_locations(fitted.program, each)]
    return {
        "coefficients": [partial(answers.coefficients, fitted, name=name) for name in reported_linears(fitted.program)],
        "incidence": [partial(answers.incidence, few, among=names) for names in rivals(fitted)],
        "effects": [*effects[:_MOST_EFFECTS]],
        "roc": [*curves[:1]],
        "centres": [
            partial(answers.centre_masses, fitted, by=column.name, mixture=each.name)
            for each in fitted.program.mixtures
            for column in centre_columns(fitted.program, each)
        ],
        "clusters": [partial(answers.cluster_profiles, fitted, mixture=each.name) for each in mixtures],
    }
