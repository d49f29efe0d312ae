"""A fit's figures. docs/python.md lists the options of each."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ddplang.api.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ddplang.writing import FilePath

_COMPARED = ("column", "a", "b")


def _plot_of(kind: str, purpose: str, positional: tuple[str, ...] = ()) -> Callable[..., Figure]:
    def plot(self: Plotting, *values: Any, **options: Any) -> Figure:
        if len(values) > len(positional):
            raise TypeError(f"plot_{kind}() takes {len(positional)} positional arguments; name the others")
        return self.plot(kind, **dict(zip(positional, values, strict=False)), **options)

    plot.__name__, plot.__doc__ = f"plot_{kind}", purpose
    return plot


class Plotting(Results):
    def plot(self, kind: str | None = None, *, path: FilePath | None = None, **options: Any) -> Figure:
        """A Matplotlib figure, by default the one that says most about this model. `path` also saves it."""
        from ddplang.api.charts import chart
        from ddplang.plots.figures import figure_of, save_figure

        figure = figure_of(chart(self, kind, options))
        if path is not None:
            save_figure(figure, path)
        return figure

    plot_density = _plot_of("density", "Densities `by` group or `at` values of covariates, over histograms.")
    plot_cdf = _plot_of("cdf", "Distribution functions `by` group, over the empirical ones.")
    plot_survival = _plot_of("survival", "Survival curves `by` group, over Kaplan-Meier estimates.")
    plot_hazard = _plot_of("hazard", "Hazards `by` group.")
    plot_joint = _plot_of("joint", "The joint density of two responses.")
    plot_curve = _plot_of("curve", "The median and outer quantiles along the column `x`; for counts, the mean.")
    plot_risk = _plot_of("risk", "The probability of an event, or of passing `cutoff`, along the column `x`.")
    plot_benchmark = _plot_of("benchmark", "The curve along the dose `x`, with the observed values, BMD and BMDL.")
    plot_map = _plot_of("map", "The mean and sd of a surface; `at` may name a fitted unit.")
    plot_allocations = _plot_of("allocations", "Where each cluster holds; `at` may name a fitted unit.")
    plot_tests = _plot_of("tests", "The order's graph with each edge's probability, or local tests along a column.")
    plot_effect = _plot_of("effect", "The standardised effect of setting `column` to `b` rather than `a`.", _COMPARED)
    plot_roc = _plot_of("roc", "The ROC curve for telling `b` of `column` from `a`, over the empirical one.", _COMPARED)
    plot_incidence = _plot_of("incidence", "Cumulative incidences `by` group, over Aalen-Johansen estimates.")
    plot_forest = _plot_of("forest", "The coefficients of a `Linear`, with their intervals.")
    plot_profiles = _plot_of("profiles", "Each cluster's share, and the locations of its members.")
    plot_centres = _plot_of("centres", "Each centre's masses, and its density beside that of the population.")
    plot_classes = _plot_of("classes", "Each row's probability of each head component and of the tail.")
    plot_clusters = _plot_of("clusters", "The posterior of the number of occupied components.")
    plot_similarity = _plot_of("similarity", "The probability that each pair of rows shares a component.")
    plot_trace = _plot_of("trace", "Traces and ranks of `names`, by default of what mixed worst.")
    plot_predictive = _plot_of("predictive", "The data against data sets drawn from the posterior.")
    plot_prior = _plot_of("prior", "The data against data sets drawn from the prior.")
