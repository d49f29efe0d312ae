"""The chart of a `Linear`'s coefficients, with their intervals."""

from __future__ import annotations

import numpy as np

from ddplang.plots.marks import Chart, Intervals, Panel
from ddplang.posterior.coefficients import Forest
from ddplang.posterior.fitted import Fitted

_MOST_TERMS = 40


def found_forest_chart(forest: Forest, level: float) -> Chart:
    """Of many terms it shows those that are the most often included, or else the farthest from 0."""
    table, draws = forest.table(level), np.asarray(forest.draws)
    with np.errstate(all="ignore"):
        clarity = (
            abs(draws.mean(axis=(0, 1))) / draws.std(axis=(0, 1)) if forest.included is None else table["included"]
        )
    rows = [table[k] for k in np.sort(np.argsort(-np.nan_to_num(clarity), kind="stable")[:_MOST_TERMS])]
    texts = ["{median:.3g} ({lower:.3g} to {upper:.3g})".format(**row) for row in rows]
    if forest.included is not None:
        texts = [f"{text}, included {row['included']:.0%}" for text, row in zip(texts, rows, strict=True)]
    middle, lower, upper = (np.array([row[name] for row in rows]) for name in ("median", "lower", "upper"))
    mark = Intervals([row["term"] for row in rows], middle, lower, upper, texts, are_ratios=forest.scale == "ratio")
    caption = f"Posterior medians with {100 * level:g}% intervals. {' '.join(forest.notes)}".strip()
    notes = [f"These are the {len(rows)} clearest of {len(table):,} terms."] * (len(rows) < len(table))
    panel = Panel(forest.what, "", [mark])
    return Chart(forest.title, caption, [panel], panel_height=0.9 + 0.26 * len(rows), notes=notes)


def forest_chart(
    fitted: Fitted, *, name: str | None = None, per: str = "unit", scale: str = "difference", level: float = 0.95
) -> Chart:
    return found_forest_chart(Forest.asked(fitted, name, per, scale), level)
