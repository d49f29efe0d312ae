"""The chart of what each cluster is like."""

from __future__ import annotations

import numpy as np

from ddplang.plots.marks import PALETTE, Chart, Dots, Line, Panel, banded
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.partitions import Partition
from ddplang.posterior.profiles import Profiles
from ddplang.posterior.results import Draws

_MOST_PANELS, _MOST_DOTS, _MOST_APART = 18, 30, 6
_UNLIKE = 10


def _have_unlike_units(values: np.ndarray) -> bool:
    """Of draws with shape (draw, cluster, entry), judged by the spreads in the largest cluster. Shares never have."""
    spreads = values[:, 0].std(axis=0)
    spreads = spreads[spreads > 0]
    are_shares = values.min() >= 0 and values.max() <= 1
    return bool(spreads.size and not are_shares and spreads.max() > _UNLIKE * spreads.min())


def _comparable(name: str, draws: Draws, sizes: np.ndarray) -> list[tuple[str, Draws]]:
    """Entries in unlike units cannot share an axis, so a few get a panel each, and more are standardised."""
    values = np.asarray(draws)[0].reshape(draws.shape[1], draws.shape[2], -1)
    if not _have_unlike_units(values):
        return [(name, draws)]
    if values.shape[2] <= _MOST_APART:
        labels = Draws.of(draws[:, :, 0], draws.axes[1:]).entries(name)
        return [(label, Draws.of(values[None, ..., k], draws.axes[:1])) for k, label in enumerate(labels)]
    centred = values - np.average(values.mean(axis=0), 0, sizes)
    spreads = np.sqrt(np.average((centred**2).mean(axis=0), 0, sizes))
    scaled = centred / np.where(spreads > 0, spreads, 1)
    return [(f"{name}, standardised", Draws.of(scaled.reshape(draws.shape), draws.axes))]


def _panel(name: str, draws: Draws, labels: list[str], level: float) -> Panel:
    """A number is drawn against the clusters, and anything longer along its own entries."""
    values = np.asarray(draws)[0].reshape(draws.shape[1], draws.shape[2], -1)
    if draws.ndim == 3:
        marks = [banded(np.array([k]), values[:, k], level, label, k, Dots) for k, label in enumerate(labels)]
        return Panel("cluster", name, [*marks], x_ticks=[str(k + 1) for k in range(len(labels))])
    positions = Draws.of(draws[:, :, 0], draws.axes[1:]).positions()
    x, is_short = np.arange(len(positions)), len(positions) <= _MOST_DOTS
    panel = Panel(", ".join(positions[0]), name, whole_x=True)
    panel.x_ticks = [", ".join(map(str, each.values())) for each in positions] if is_short else None
    for k, label in enumerate(labels):
        place = x + 0.6 * ((k + 0.5) / len(labels) - 0.5) if is_short else x + 1
        panel.marks.append(banded(place, values[:, k], level, label, k, Dots if is_short else Line))
    return panel


def found_profiles_chart(found: Profiles, level: float) -> Chart:
    sizes = found.partition.sizes
    labels = [f"{k} ({size:,})" for k, size in enumerate(sizes[: len(PALETTE)], 1)]
    named = [("share", found.shares)]
    named += [part for name, draws in found.locations.items() for part in _comparable(name, draws, sizes)]
    panels = [_panel(name, draws, labels, level) for name, draws in named[:_MOST_PANELS]]
    hidden = [name for name, _ in named[_MOST_PANELS:]]
    panels[0].legend_title = "cluster (size)"
    caption = f"Each cluster's share, and the mean of its members' locations, with {100 * level:g}% intervals."
    notes = [f"Only the {len(labels)} largest clusters are drawn."] * (len(sizes) > len(labels))
    notes += [f"The table has {', '.join(hidden)} too."] * bool(hidden)
    is_wide = any(len(panel.x_ticks or range(_MOST_DOTS)) > len(PALETTE) for panel in panels)
    columns, height = (1 if len(panels) <= 4 else 2, 2.6) if is_wide else (None, None)
    return Chart(found.title, f"{caption} {found.certainty}", panels, columns=columns, panel_height=height, notes=notes)


def profiles_chart(fitted: Fitted, *, mixture: str | None = None, loss: str = "vi", level: float = 0.95) -> Chart:
    return found_profiles_chart(Profiles.of(Partition.of(fitted, mixture, loss)), level)
