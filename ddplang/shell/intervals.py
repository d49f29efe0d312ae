"""A forest plot in lines of text."""

from __future__ import annotations

import numpy as np
from rich.console import Console
from rich.text import Text

from ddplang.plots.marks import Intervals
from ddplang.shell.display import plain

_MOST_LABEL, _LEAST_WIDTH, _MOST_WIDTH = 24, 12, 40


def sketch_intervals(mark: Intervals, x_label: str, console: Console) -> Text:
    """The upright line marks no effect."""
    margin = min(max(map(len, mark.labels)), _MOST_LABEL)
    width = int(np.clip(console.width - margin - max(map(len, mark.texts)) - 4, _LEAST_WIDTH, _MOST_WIDTH))
    with np.errstate(all="ignore"):
        places = np.array([mark.lower, mark.middle, mark.upper])
        places = np.nan_to_num(np.log(places) if mark.are_ratios else places, posinf=700, neginf=-700)
    low, span = min(places.min(), 0), np.ptp(np.append(places, 0)) or 1
    upright, whisker, dot = "|-o" if console.options.ascii_only else "│─●"
    lines = []
    for label, text, own in zip(mark.labels, mark.texts, places.T, strict=True):
        null, first, middle, last = np.round((np.append(0, own) - low) / span * (width - 1)).astype(int)
        cells = [" "] * first + [whisker] * (last + 1 - first) + [" "] * (width - 1 - last)
        cells[null] = upright
        cells[middle] = dot
        lines.append(plain(f"{label[:margin]:>{margin}}  {''.join(cells)}  {text}"))
    return Text("\n").join([*lines, plain(" " * (margin + 2) + x_label, "italic")])
