"""Draws of the random density, cdf, quantiles and mean of a response."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ddplang.design.bind import columns_behind, covariates
from ddplang.diagnostics import DdpWarning, UsageError, suggestion
from ddplang.families.base import Distribution
from ddplang.families.transformed import BentNormal
from ddplang.ir.dependence import parents, reads_latents
from ddplang.ir.domains import Knots
from ddplang.ir.joint import known_array
from ddplang.ir.model import Kernel, Process, Program
from ddplang.ir.unrolling import responses_in
from ddplang.posterior.averages import over_grid, quantiles_of
from ddplang.posterior.channels import sets_of
from ddplang.posterior.compiled.loading import LOG_MEAN, MEAN, UNMIXED
from ddplang.posterior.conditional import PointMass, conditional_law, given_in
from ddplang.posterior.conditions import require_effect, require_effect_on
from ddplang.posterior.evidence import density_given, log_density_of
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.infinite import require_finite
from ddplang.posterior.levels import LevelScale, labelled, require_numbers
from ddplang.posterior.points import Points, points_at
from ddplang.posterior.probability import probability
from ddplang.posterior.reader import over_points
from ddplang.posterior.results import Axis, Draws
from ddplang.posterior.targets import target_named
from ddplang.symbolic.expr import ARGUMENT, INF, NEG_INF, Expr, call, equal, exp, where
from ddplang.symbolic.loops import at_index

_UNDERFLOW = 1e-100  # below this, a ratio is worked out in logs


def response_names(program: Program) -> list[str]:
    return [name for kernel in program.kernels for name in kernel.names]


def kernel_of(program: Program, response: str | None) -> tuple[Kernel, str]:
    names = response_names(program)
    if len(meant := names if response is None else responses_in(program, response)) > 1:
        listed = ", ".join(map(repr, meant[:30])) + ", ..." * (len(meant) > 30)
        raise UsageError(f"say which response is meant: `response=` one of {listed}")
    response = meant[0] if meant else response
    if response is not None and response not in names:
        hint = suggestion(str(response), names) or f"it has {', '.join(names[:30])}"
        raise UsageError(f"the model has no response `{response}`; {hint}")
    name = response or names[0]
    return next(kernel for kernel in program.kernels if name in kernel.names), name


def unnamed_responses(program: Program, at: object) -> list[str]:
    """Those that a call is about, if it does not say."""
    return [name for name in response_names(program) if not (isinstance(at, Mapping) and name in at)] or response_names(
        program
    )


def name_of(program: Program, response: str | None) -> str:
    """Of a response, or of a latent draw, a location or a definition."""
    is_other = response is not None and response not in response_names(program) and target_named(program, response)
    return response if response and is_other else kernel_of(program, response)[1]


def names_of(program: Program, response: str | None) -> list[str]:
    """For a call that can be about several: every response, the columns of a set, or one that is named."""
    if response is None:
        return response_names(program)
    return responses_in(program, response) or [name_of(program, response)]


def numbers(values: object, what: str) -> np.ndarray:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        raise UsageError(f"`{what}` must be a number or a list of numbers") from None
    if np.isnan(array).any() or not array.size:
        raise UsageError(f"`{what}` is empty or holds a missing value")
    return array


@dataclass(frozen=True)
class Response:
    """One scalar response at some points. With a `scale` it takes and gives labels, and otherwise their codes."""

    fitted: Fitted
    name: str
    law: Distribution
    points: Points
    law_at_nodes: Distribution | None = None  # before any of them were integrated out in closed form
    scale: LevelScale | None = None

    def __post_init__(self) -> None:
        """A law that reads unobserved values, or is given other responses, becomes a law over nodes."""
        program, design = self.fitted.program, self.points.design
        given = given_in(design, self.fitted.problem.plan.completed, [self.name])
        if self.points.integral is None and (given or parents(program, self.law.arguments)):
            target = target_named(program, self.name)
            at_nodes, law, integral = conditional_law(design, given, self.law, target and target.value)
            vars(self).update(law=law, law_at_nodes=at_nodes, points=replace(self.points, integral=integral))

    @staticmethod
    def of(
        fitted: Fitted,
        response: str | None,
        at: object,
        average: bool,
        most: int | None = None,
        population: np.ndarray | None = None,
    ) -> Response:
        name = name_of(fitted.program, response)
        if (target := target_named(fitted.program, name)) is None:
            raise UsageError(f"the law of `{name}` alone has no closed form; use `predict`")
        needed = columns_behind(fitted.program, target.law.arguments)
        return Response(fitted, name, target.law.finite, points_at(fitted, at, needed, average, most, population))

    @staticmethod
    def asked(fitted: Fitted, response: str | None, at: object, average: bool) -> Response:
        """With an `at` that a user gave."""
        if response is None and len(names := unnamed_responses(fitted.program, at)) == 1:
            [response] = names
        require_effect_on(fitted, at, [name_of(fitted.program, response)])
        return Response.of(fitted, response, at, average).by_label

    @property
    def by_label(self) -> Response:
        """The same in the user's terms, where it has levels."""
        return replace(self, scale=LevelScale.of(self.fitted.design, self.name))

    def _require_ranks(self, what: str) -> None:
        if self.scale:
            self.scale.require_ranks(what)

    def _values(self, y: object) -> tuple[np.ndarray, Axis | None]:
        """Of the response itself, as `_arguments` gives them."""
        if self.scale is None:
            return self._arguments(y, self.name)
        arguments, axis = self._arguments(codes := self.scale.codes(y), self.name)
        return arguments, {self.name: self.scale.decoded(codes)} if codes.ndim == 1 else axis

    def _arguments(self, values: object, what: str) -> tuple[np.ndarray, Axis | None]:
        """The values with shape (draw, point, value), and their own axis if they have one."""
        array, fitted = numbers(values, what), self.fitted
        if array.ndim <= 1:
            return array.reshape(1, 1, -1), {what: array} if array.ndim else None
        if array.shape[:2] != fitted.by_chain(fitted.samples.keys).shape or array.ndim > 4:
            raise UsageError(f"`{what}` must be a number, a list, or draws from this fit")
        array = array.reshape(len(fitted.samples), *array.shape[2:])
        paired = self.points.axis is not None and (array.ndim == 3 or getattr(values, "by_row", False))
        if paired and array.shape[1] != self.points.count:
            raise UsageError(f"`{what}` has draws at {array.shape[1]} points, and `at` has {self.points.count}")
        own = array.shape[1 + paired :]
        axes = getattr(values, "axes", ())
        axis = (axes[-1] if axes else {f"{what}_index": range(int(np.prod(own)))}) if own else None
        return array.reshape(len(array), array.shape[1] if paired else 1, -1), axis

    def _in_logs(self, log_value: Expr, y: object) -> Draws:
        arguments, axis = self._values(y)
        found = over_points(self.fitted, self.points, log_value, LOG_MEAN, arguments)
        return shaped(self.fitted, self.points, found, axis)

    def probabilities(self, log_value: Expr, arguments: np.ndarray, inverse: bool = False) -> np.ndarray:
        """A cdf or a survival function, or with `inverse` the quantiles of a cdf; as `over_points` shapes them."""
        value = probability(log_value)
        if inverse:
            found = quantiles_of(self.fitted, self.points, self.law, value, arguments)
        else:
            found = over_grid(self.fitted, self.points, self.law, value, value, arguments)
        if np.isnan(found).any():
            raise UsageError(
                f"in some draws a component's parameters overflow, so `{self.name}` has no distribution there; a prior "
                "is far too vague, so give it the data's scale"
            )
        return found if inverse else np.minimum(found, 1)

    def _tail(self, log_value: Expr, y: object, at_infinity: Expr) -> Draws:
        arguments, axis = self._values(y)
        finite = np.isfinite(arguments)
        found = self.probabilities(log_value, np.where(finite, arguments, 0))
        return shaped(self.fitted, self.points, np.where(finite, found, arguments == at_infinity.value), axis)

    @property
    def log_density(self) -> Expr:
        return where(call("abs", ARGUMENT) < INF, self.law.log_density(ARGUMENT), NEG_INF)

    def density(self, y: object) -> Draws:
        arguments, axis = self._values(y)
        if isinstance(self.law, PointMass) and not self.law.discrete:
            return shaped(self.fitted, self.points, density_given(self.fitted, self.points, self.name, arguments), axis)
        value, cdf = _or(exp(self.log_density), 0), probability(self.law.log_cdf(ARGUMENT))
        found = over_grid(self.fitted, self.points, self.law, value, cdf, arguments)
        return shaped(self.fitted, self.points, found, axis)

    def cdf(self, y: object) -> Draws:
        self._require_ranks("cdf")
        return self._tail(self.law.log_cdf(ARGUMENT), y, INF)

    def survival(self, y: object) -> Draws:
        self._require_ranks("survival function")
        return self._tail(self.law.log_survival(ARGUMENT), y, NEG_INF)

    def hazard(self, y: object) -> Draws:
        self._require_ranks("hazard")
        log_at_risk = self.law.log_mass(ARGUMENT, INF)
        at_risk = self._tail(log_at_risk, y, NEG_INF)
        if at_risk.min() > _UNDERFLOW:
            density = self.density(y)
            density /= at_risk
            return density
        logs = [self._in_logs(each, y) for each in (self.log_density, log_at_risk)]
        if np.isneginf(logs[1]).any():
            message = f"in some draws `{self.name}` cannot be this large, so there its hazard has no value"
            warnings.warn(message, DdpWarning, stacklevel=4)
        with np.errstate(all="ignore"):
            return np.exp(logs[0] - logs[1])

    def inverse_cdf(self, levels: np.ndarray) -> np.ndarray:
        return self.probabilities(self.law.log_cdf(ARGUMENT), levels, True)

    def restricted_means(self, upper: np.ndarray) -> np.ndarray:
        return over_points(self.fitted, self.points, self.law.restricted_mean(ARGUMENT), MEAN, upper)

    def quantile(self, q: object) -> Draws:
        self._require_ranks("quantiles")
        arguments, axis = self._arguments(q, "q")
        if not ((arguments > 0) & (arguments < 1)).all():
            raise UsageError("`q` must lie strictly between 0 and 1")
        ascending = np.argsort(arguments[0, 0])  # so that the levels can share a table of the cdf
        found = self.inverse_cdf(arguments[..., ascending])
        draws = shaped(self.fitted, self.points, found.take(np.argsort(ascending), axis=-1), axis)
        return labelled(self.fitted.design, draws, [self.name]) if self.scale else draws

    def mean(self, upper: object = None) -> Draws:
        if upper is not None:
            require_numbers(self.fitted.design, self.name)
            arguments, axis = self._arguments(upper, "upper")
            if not np.isfinite(arguments).all():
                raise UsageError("`upper` must be finite; leave it out for the plain mean")
            return shaped(self.fitted, self.points, self.restricted_means(arguments), axis)
        return shaped(self.fitted, self.points, self.means(), None)

    @property
    def exact_law(self) -> Distribution:
        """What proofs of its moments read: with no guard against overflow, and no bend, which only shortens a tail."""
        law = target.law if (target := target_named(self.fitted.program, self.name)) else self.law
        return law.plain if isinstance(law, BentNormal) else law

    def means(self) -> np.ndarray:
        """With shape (draw, point, 1)."""
        require_numbers(self.fitted.design, self.name)
        what = f"the mean of `{self.name}`"
        if not self.law.is_bounded:
            require_finite(self.fitted, self.points, what, self.law.mean(), self.exact_law.mean())
        found = over_points(self.fitted, self.points, self.law.mean(), MEAN)
        if np.isnan(found).any():
            lacking = np.isnan(found).any(axis=(1, 2)).sum()
            raise UsageError(f"{what} does not exist in {lacking:,} of {len(found):,} draws; use `quantile`")
        return found


def _or(value: Expr, otherwise: float) -> Expr:
    """The value, unless it is NaN."""
    return where(equal(value, value), value, otherwise)


def shaped(fitted: Fitted, points: Points, values: np.ndarray, axis: Axis | None) -> Draws:
    """From (draw, point, value) to (chain, draw, point, value), without the axes that were scalars."""
    values = values[:, slice(None) if points.axis is not None else 0, slice(None) if axis is not None else 0]
    axes = [each for each in (points.axis, axis) if each is not None]
    return Draws.of(fitted.by_chain(values), axes, points.axis is not None)


def _means_along_sets(fitted: Fitted, names: Collection[str], at: object, average: bool) -> dict[str, Draws]:
    """A set's columns in one pass over the draws, where `at` gives no response and the kernel reads none."""
    found: dict[str, Draws] = {}
    for whole, own in sets_of(fitted.program).items():
        if set(own) <= set(names) and not parents(fitted.program, whole.law.arguments):
            first = Response.of(fitted, own[0], at, average)
            points = points_at(fitted, at, columns_behind(fitted.program, whole.law.arguments), average)
            if first.points.integral is None:
                first.mean()  # which refuses a mean that the prior makes infinite
                mean = at_index(cast(Distribution, whole.law).finite.mean(), whole.across[0], ARGUMENT)
                means = over_points(fitted, points, mean, MEAN, np.arange(float(len(own)))[None, None])
                defined = np.flatnonzero(~np.isnan(means).any(axis=(0, 1)))
                found |= {own[k]: shaped(fitted, points, means[:, :, [k]], None) for k in defined}
    return found


def means(fitted: Fitted, names: list[str], at: object, average: bool, upper: object) -> Draws:
    """Of each response, along a last axis."""
    require_effect_on(fitted, at, names)
    together = _means_along_sets(fitted, names, at, average) if upper is None else {}
    found = [
        together[name] if name in together else Response.of(fitted, name, at, average).mean(upper) for name in names
    ]
    return Draws.of(np.stack(found, axis=-1), [*found[0].axes, {"response": names}], found[0].by_row)


def joint_density(fitted: Fitted, y: object, at: object, average: bool) -> Draws:
    """Of all the responses together; `y` is one value for each, or rows of those."""
    program, names = fitted.program, unnamed_responses(fitted.program, at)
    columns, shown = _rows_of_responses(fitted, names, y)
    require_effect_on(fitted, at, names)
    points = points_at(fitted, at, covariates(program), average)
    return shaped(fitted, points, np.exp(log_density_of(fitted, points, columns)), shown)


def _rows_of_responses(fitted: Fitted, names: list[str], y: object) -> tuple[dict[str, np.ndarray], Axis | None]:
    """Each response's numbers or codes; and where several rows were given, their axis."""
    given = np.asarray(y, object)
    if given.ndim not in (1, 2) or given.shape[-1] != len(names):
        raise UsageError(f"give rows of ({', '.join(names)}) for their joint density, or pick one with `response=`")
    columns, shown = {}, {}
    for name, values in zip(names, np.atleast_2d(given).T, strict=True):
        scale = LevelScale.of(fitted.design, name)
        columns[name] = scale.codes(values) if scale else numbers(values, "y")
        shown[name] = scale.decoded(columns[name]) if scale else columns[name]
    return columns, shown if given.ndim == 2 else None


def shared_curve(fitted: Fitted, name: str, at: object, average: bool) -> Draws:
    readable = fitted.program.readable
    shared = {}
    for key, (option, *others) in readable.items():
        value = option.value if isinstance(option, Process) else option
        mixed = others or value.sources("kind") or any(each.mixture is not None for each in value.sources("variable"))
        if not mixed and not reads_latents(fitted.program, value) and (isinstance(option, Process) or not value.known):
            shared[key] = option
    if name not in shared:
        hint = "it differs between components; use `mean`" if name in readable else suggestion(str(name), shared)
        raise UsageError(f"`{name}` is not a shared curve; {hint or 'the model has ' + (', '.join(shared) or 'none')}")
    curve = shared[name]
    if isinstance(curve, Process) and not curve.inputs:
        assert isinstance(curve.domain, Knots) and curve.at_element
        if isinstance(at, Mapping) and list(at) != ["_"]:
            raise UsageError(f"`{name}` is a function of an index and of no column, so `at` gives values of that index")
        index = numbers(at["_"] if isinstance(at, Mapping) else at, "at")
        value = Expr("spline_at", curve.at_element.args[0], known_array("knots", curve.domain), ARGUMENT, data=curve)
        points = points_at(fitted, None, (), False)
        found = over_points(fitted, points, value, UNMIXED, index.reshape(1, 1, -1))
        return shaped(fitted, points, found, {"_": index} if index.ndim else None)
    value = curve.value if isinstance(curve, Process) else curve
    require_effect(fitted, at, value.sources("column"), f"`{name}`")
    points = points_at(fitted, at, value.sources("column"), average)
    return shaped(fitted, points, over_points(fitted, points, value, UNMIXED), None)
