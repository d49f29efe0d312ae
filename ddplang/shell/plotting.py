"""Plots asked for in words, as in `density by=dose at.age=40,60`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ddplang.api.charts import chart
from ddplang.api.fit import Fit
from ddplang.shell.display import Display
from ddplang.shell.results import show_chart
from ddplang.shell.words import options_in
from ddplang.writing import FilePath


def draw(fit: Fit, words: Sequence[str], path: FilePath | None, display: Display) -> None:
    kind = words[0] if words and "=" not in words[0] else None
    options: dict[str, Any] = options_in(words[kind is not None :])
    drawn = chart(fit, kind, options)
    if path is None:
        show_chart(drawn, display)
    else:
        from ddplang.plots.figures import figure_of, save_figure

        save_figure(figure_of(drawn), path)
    display.line(drawn.caption, "dim")
