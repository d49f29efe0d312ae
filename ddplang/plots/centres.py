"""Each centre's masses, beside its density."""

from __future__ import annotations

from typing import Any

import numpy as np

from ddplang.plots.averaging import Averaging
from ddplang.plots.cases import MAX_CASES, Case, cases_of
from ddplang.plots.marks import PALETTE, Bars, Chart, Line, Panel, banded
from ddplang.plots.subject import Subject
from ddplang.posterior.centres import CentreMasses
from ddplang.posterior.conditions import read_by
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import response_names

_MOST_CLUSTERS = len(PALETTE) - 1  # the last colour is the population's
_GAP, _DRAWS = 0.1, 200


def _stacked(found: CentreMasses, means: np.ndarray, order: np.ndarray, label: str) -> Panel:
    """Few centres get named bars with gaps between them, and the population comes last."""
    shown = min(means.shape[1] - 1, _MOST_CLUSTERS)
    shares, is_few = np.column_stack([means[:, :shown], means[:, shown:].sum(axis=1)])[order], len(order) <= MAX_CASES
    places, tops = np.arange(len(order)), shares.cumsum(axis=1)
    edges = np.column_stack([places - 0.5 + _GAP * is_few, places + 0.5 - _GAP * is_few]).ravel()
    names = [[*found.centres, "all"][k] for k in order]
    panel = Panel(label if is_few else f"{label}, sorted", "mass", [], "Masses", names if is_few else None, (0, 1))
    for k in range(shown + 1):
        top, bottom = (
            np.column_stack([each, 0 * each]).ravel()[:-1] for each in (tops[:, k], tops[:, k] - shares[:, k])
        )
        name, colour = (f"cluster {k + 1}", k) if k < shown else ("the others", None)
        panel.marks.append(Bars(edges, top, name, colour, bottom=bottom))
    return panel


def _densities(subject: Subject, found: CentreMasses, centres: list[str], level: float) -> Panel:
    grid, law = subject.grid(), subject.individual if subject.is_summary else subject.law
    y_label = "probability" if law.discrete else "density"
    panel = Panel(subject.label(subject.name), y_label, [], "Distributions", subject.ticks, (0, None), law.discrete)

    def curves(cases: list[Case]) -> list[np.ndarray]:
        averaging = Averaging(subject, law, cases)
        return [averaging.curve(case, lambda curve, y: curve.density(y), grid)(grid) for case in cases]

    for draws in curves(cases_of(subject, (), {found.column.name: centres})):
        panel.marks.append(Line(grid, draws.mean(axis=0), f"each {subject.label(found.column.name)}", None, faint=True))
    [draws] = curves(cases_of(subject, (), None))
    panel.marks.append(banded(grid, draws, level, "population", _MOST_CLUSTERS))
    return panel


def found_centres_chart(found: CentreMasses, level: float, response: str | None = None) -> Chart:
    fitted, count = found.partition.fitted, len(found.centres)
    readers = (name for name in response_names(fitted.program) if found.column in read_by(fitted.program, [name]))
    subject = Subject.of(fitted, response or next(readers, None), _DRAWS)
    means: Any = np.asarray(found.masses)[0].mean(axis=0)
    order = np.arange(len(means)) if len(means) <= MAX_CASES else np.argsort(-means[:count, 0], kind="stable")
    spread = order[order < count][np.linspace(0, count - 1, min(count, MAX_CASES)).astype(int)]
    panels = [
        _stacked(found, means, order, subject.label(found.column.name)),
        _densities(subject, found, [found.centres[k] for k in spread], level),
    ]
    caption = (
        f"Posterior means, with a {100 * level:g}% band for the population. The clusters are those of the profiles."
    )
    caption += f" The curves are of {len(spread)} of the {count:,}, spread from left to right." * (len(spread) < count)
    return Chart(found.title, caption, panels, panel_height=3.8)


def centres_chart(
    fitted: Fitted,
    *,
    by: str | None = None,
    mixture: str | None = None,
    loss: str = "vi",
    response: str | None = None,
    level: float = 0.95,
) -> Chart:
    return found_centres_chart(CentreMasses.asked(fitted, by, mixture, loss), level, response)
