"""The random variance and covariance of a response. A stationary prior does not make them stationary."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ddplang.design.bind import columns_in
from ddplang.diagnostics import UsageError
from ddplang.families.base import Distribution
from ddplang.posterior.compiled.loading import MEAN
from ddplang.posterior.functionals import Response, shaped
from ddplang.posterior.infinite import require_finite
from ddplang.posterior.reader import over_points
from ddplang.posterior.results import Draws
from ddplang.symbolic.expr import ARGUMENT, ZERO, Expr, substitute, walk


def _noise(law: Distribution, wanted: bool) -> Expr:
    try:
        return law.variance() if wanted else ZERO
    except NotImplementedError:
        raise UsageError(f"the variance of `{law.name}` has no closed form; use `predict`") from None


def _spread(law: Distribution, noise: bool) -> Expr:
    """One component's mean square about the argument."""
    return (law.mean() - ARGUMENT) ** 2 + _noise(law, noise)


def _centres(response: Response, noise: bool) -> np.ndarray:
    """The draws of the mean, if those of the variance can be averaged."""
    centres, (value, exact) = response.means(), (_spread(law, noise) for law in (response.law, response.exact_law))
    what, centre = f"the variance of `{response.name}`", float(np.median(centres[:, 0]))
    if not response.law.is_bounded:
        require_finite(response.fitted, response.points, what, value, substitute(exact, {ARGUMENT: ZERO}), centre)
    return centres


def variance(response: Response, noise: bool) -> Draws:
    if not noise:  # a latent draw is part of the kernel's mean, and not of its noise
        response = replace(response, law=response.law_at_nodes or response.law)
    fitted, points, centres = response.fitted, response.points, _centres(response, noise)
    spread = over_points(fitted, points, _spread(response.law, noise), MEAN, centres)
    return shaped(fitted, points, np.where(np.isinf(centres), np.inf, spread), None)


def covariance(response: Response, noise: bool) -> Draws:
    fitted, points, mean = response.fitted, response.points, response.law.mean()
    mixtures = fitted.program.mixtures
    if points.integral:
        raise UsageError(
            "a covariance is not built for latent draws, or for responses that are covariates or are given; use the "
            "joint draws of `predict`"
        )
    if len(mixtures) != 1 or not mixtures[0].per or points.axis is None:
        raise UsageError(
            "a covariance is between several rows of one unit, so it needs a single mixture with `per`, and lists "
            "in `at`; otherwise use the joint draws of `predict`"
        )
    if mixtures[0].allocations:
        raise UsageError("a covariance is not built for `allocations`; use the joint draws of `predict`")
    units = {mixtures[0].per, *(level.column for level in mixtures[0].levels)}
    for column in units | columns_in(mixtures[0].sticks):
        if points.design.has(column.leaf) and len(points.design.distinct((column.leaf,)).cells) > 1:
            raise UsageError(f"the rows of one unit share one value of `{column.name}`")
    by_row = [node for node in walk(mean, stop=lambda node: node.known) if node.known and node.sources("column")]
    leaves = {node: Expr("argument", data=k) for k, node in enumerate(by_row)}
    given = {leaf: points.design.by_row(node)[None] for node, leaf in leaves.items()}
    centres = _centres(response, noise)
    # Any centre will do for the second factor once the first has its own, and this one keeps the digits.
    everywhere = np.broadcast_to(centres, (len(centres), points.count, points.count))
    product = (mean - ARGUMENT) * (substitute(mean, leaves) - ARGUMENT)
    found = over_points(fitted, points, product, MEAN, everywhere, given)
    diagonal = np.arange(points.count)
    found[:, diagonal, diagonal] += over_points(fitted, points, _noise(response.law, noise), MEAN)[:, :, 0]
    return shaped(fitted, points, found, {f"other_{name}": values for name, values in points.axis.items()})
