"""Charts that check the sampler and the model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ddplang.design.entry import entries
from ddplang.design.generator import row_generator
from ddplang.diagnostics import UsageError, suggestion
from ddplang.ir.model import Constant
from ddplang.plots.cases import By, case_title, cases_of
from ddplang.plots.marks import PROBABILITY, Chart, Line, Panel
from ddplang.plots.subject import Subject, step_cdf
from ddplang.posterior.copies import sample_of, singled_out
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.predict import predict
from ddplang.symbolic.expr import Expr, number

_TRACE_POINTS, _RANK_BINS = 600, 20
_MOST_COPIES = 20_000  # that are simulated, of a table with a `frequency`


def trace_chart(known: Mapping[str, np.ndarray], names: Sequence[str]) -> Chart:
    """`known` holds draws by chain."""
    from scipy.stats import rankdata  # slow to import

    panels = []
    for name in names:
        if name not in known:
            hint = suggestion(str(name), known) or f"it has {'; '.join(list(known)[:20])}"
            raise UsageError(f"the fit has no trace of `{name}`; {hint}")
        values = known[name]
        shown = np.arange(0, values.shape[1], 1 + values.shape[1] // _TRACE_POINTS)
        # Ties are broken at random, or a count would fill only a few bins.
        shuffle = row_generator().permutation(values.size)
        ranks = np.empty(values.size)
        ranks[shuffle] = (rankdata(values.ravel()[shuffle], "ordinal") - 0.5) / values.size
        trace, rank = Panel("draw", "value", title=name), Panel("rank among all draws", "density", y_limits=(0, None))
        for chain, own in enumerate(ranks.reshape(values.shape)):
            heights, edges = np.histogram(own, np.linspace(0, 1, _RANK_BINS + 1), density=True)
            trace.marks.append(Line(shown + 1, values[chain, shown], f"chain {chain + 1}", chain, faint=True))
            rank.marks.append(Line(edges, np.append(heights, heights[-1]), "", chain, steps=True))
        panels += [trace, rank]
    caption = "Chains that have mixed overlap, and the ranks of each are spread evenly."
    return Chart("Traces and ranks", caption, panels, columns=2, panel_height=1.9)


def predictive_chart(
    source: str, fitted: Fitted, *, by: By = (), response: str | None = None, draws: int = 40
) -> Chart:
    """`source` says whether `fitted` holds draws of the prior or of the posterior."""
    copies = fitted.design.copies
    fitted, single = singled_out(fitted, sample_of(copies, max(_MOST_COPIES, len(copies)) / copies.sum()))
    subject = Subject.of(fitted, response, draws)
    # The estimate from the data is of those who pass the earliest entry. As a constant, that needs no compile.
    earliest = number(entries(subject.design, subject.kernel)[subject.design.sampled_rows].min())
    entry = subject.kernel.entry and Expr("constant", data=Constant("[entry]", earliest))
    [replicates], panels = np.asarray(predict(subject.fitted, None, True, subject.name, 0, entry=entry)), []
    recorded, (low, high) = ~np.isnan(subject.recorded[0]), subject.extent
    margin = (high - low or 1) * (2 if source == "prior" else 0.25)
    for case in cases_of(subject, by, None):
        if not case.has_data:
            raise UsageError("a predictive check takes only groups in `by`")
        rows = case.rows[recorded[case.rows]] if recorded[case.rows].any() else case.rows
        panel = Panel(
            subject.label(subject.name), "cumulative probability", x_ticks=subject.ticks, y_limits=PROBABILITY
        )
        simulated = own if (own := np.intersect1d(rows, single)).size else rows
        for count, values in enumerate(replicates[:, simulated]):
            x, below = step_cdf(values, np.ones(len(values)))
            inside = (x >= low - margin) & (x <= high + margin)
            panel.marks.append(Line(x[inside], below[inside], "simulated" * (count == 0), 5, faint=True, steps=True))
        panel.marks += subject.empirical(rows, None)
        panel.title = case_title(subject, case.values)
        panels.append(panel)
    caption = f"The cdfs of {len(replicates)} data sets drawn from the {source} at the fitted rows. " + (
        "They should cover the data, and not be absurd."
        if source == "prior"
        else "The data should look like one of them."
    )
    caption += " All are given that the earliest entry is passed." * bool(entry)
    if subject.recorded[1].any():
        caption += " They are not censored, so the estimate from the data may be rougher than any of them."
    return Chart(f"{source.capitalize()} predictive check of {panels[0].x_label}", caption, panels, alike=True)
