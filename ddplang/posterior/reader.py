"""Runs a routine over the stored draws, in chunks and on several cores."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ddplang.codegen.layout import Places, header_size
from ddplang.design.design import Design
from ddplang.diagnostics import UsageError
from ddplang.ir.domains import Blocks, Levels
from ddplang.ir.model import MAX_COMPONENTS, Column
from ddplang.native.jit import Entry
from ddplang.plan.routines import Put, Routine
from ddplang.posterior.compiled import quantiles, reading
from ddplang.posterior.compiled.bootstrap import Resampling
from ddplang.posterior.compiled.group_masses import stored_masses
from ddplang.posterior.compiled.loading import LOG_MEAN, Request, Stored
from ddplang.posterior.compiled.nested import Nested
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.points import ELSEWHERE, Points, pinned_units, require_fitted_places
from ddplang.posterior.quadrature import LOG_WEIGHT, Rule, at_nodes, fine_enough
from ddplang.sampler.engine import Engine, places_for, table_of
from ddplang.sampler.limits import require_memory
from ddplang.symbolic.expr import ARGUMENT, NEG_INF, ZERO, Expr, equal, exp, scaled, where

PREDICTOR = Expr("argument", data="predictor")

_ROWS_A_CALL, _NUMBERS_A_CALL = 1 << 16, 1 << 22
_ROW_DRAWS_A_CHUNK = 1 << 17
_TRIAL_DRAWS = 12  # in which the nodes of an integral are refined
_LEAST_DRAWS = 8  # a chunk's first search for a quantile starts from nothing


def in_chunks(work: Callable[[slice], None], count: int, step: int, cores: int) -> None:
    chunks = [slice(first, min(first + step, count)) for first in range(0, count, step)]
    if len(chunks) <= 1 or cores == 1:
        for chunk in chunks:
            work(chunk)
        return
    pool = ThreadPoolExecutor(cores)
    try:
        list(pool.map(work, chunks))
    finally:
        pool.shutdown(cancel_futures=True)


def routine_of(fitted: Fitted, *values: Expr) -> Routine:
    puts = tuple(Put(channel, value) for channel, value in enumerate(values))
    return Routine("value", "Of one component, in each row.", len(fitted.problem.plan.mixtures) - 1, puts)


@dataclass
class Reader:
    """Reads `rows` of a design. `given` fills further columns of the table, and `fields` go to the request.

    `predictor` is a second routine, and `work` the room that each core needs if that is more than usual.
    """

    fitted: Fitted
    design: Design
    routine: Routine
    rows: np.ndarray
    pinned: Sequence[np.ndarray]
    fields: dict[str, Any]
    given: Mapping[Expr, np.ndarray] = field(default_factory=dict)
    predictor: Routine | None = None
    work: int = 0
    unnamed: Collection[Column] = ()  # levels of `masses by` whose groups' own masses are not to be read

    def __post_init__(self) -> None:
        salt = self.fields.get("salt", 0)
        self.fitted, self.pinned = with_fields_followed(self.fitted, self.design, self.rows, self.pinned, salt)
        self.module = self.fitted.problem.module
        if self.predictor:
            self.module = self.module.extension(self.predictor)
            self.fields = self.fields | {"predictor": self.module.entry(self.predictor).address}
        self.module = self.module.extension(self.routine)
        self.nodes = self.design.spread(self.module.inputs.columns["rows"])
        self.table = table_of(self.design, self.nodes, self.rows)
        for node, values in self.given.items():
            if node in self.nodes:
                self.table[self.nodes.index(node)] = values
        self.local = threading.local()

    def _sources(self, places: Places, owner: int | None) -> np.ndarray:
        fitted = self.fitted
        stored = places_for(fitted.problem.plan, fitted.design)
        sources = np.full(places.width[owner], -1)
        header = 0 if owner is None else header_size(fitted.problem.plan.links, owner)
        sources[:header] = np.arange(header)
        for variable in fitted.problem.plan.variables:
            if variable.mixture == owner and variable.levels and isinstance(variable.domain, Levels | Blocks):
                known = dict(zip(fitted.design.cells(variable.domain), stored.of(variable), strict=True))
                sources[places.of(variable)] = [known.get(cell, -1) for cell in self.design.cells(variable.domain)]
            elif variable.mixture == owner:  # a Gaussian process has its new points last, or no points at all
                sources[places.of(variable)[: stored.length[variable]]] = stored.of(variable)[: places.length[variable]]
        return sources

    def _unit_keys(self, per: Expr | None) -> np.ndarray:
        if per is None:
            return self.rows
        return self.design.distinct((per,)).positions[self.rows]

    def _own_fields(self) -> dict[str, Any]:
        """Each core draws bootstrap weights into an array of its own."""
        if (bootstrap := self.fields.get("resampling")) is None:
            return self.fields | {"resampling": Resampling()}
        weights = self.fields["row_weights"].copy()
        return self.fields | {"row_weights": weights, "resampling": bootstrap.resampling(len(weights))}

    def _request(self) -> tuple[Engine, Request]:
        problem, samples, table = self.fitted.problem, self.fitted.samples, self.table.copy()
        engine = Engine(problem.plan, problem.module, self.module.inputs, self.design, [table] * len(problem.units))
        stored, most_slots = [], 2 * MAX_COMPONENTS + len(self.fitted.design.sampled_rows)
        for index, (mix, plan) in enumerate(zip(engine.mixtures, problem.plan.mixtures, strict=True)):
            mix.log_likelihoods = engine.addresses(plan.log_shares if mix.heads else ())
            per = plan.mixture.per
            stored.append(
                Stored(
                    masses=(masses := stored_masses(engine, index, self.rows, self.unnamed)),
                    is_ordered=masses.is_ordered,
                    components=samples.components[index].ravel(),
                    width=samples.components[index].shape[1] - 1,
                    firsts=samples.firsts[index],
                    summary=samples.layout.summaries[index],
                    sources=self._sources(engine.places, index),
                    pinned=self.pinned[index][self.rows],
                    unit_keys=self._unit_keys(per.leaf if per else None),
                )
            )
        work = np.zeros(max(quantiles.WORK * len(self.rows), most_slots, self.work))
        argument, predictors = (
            table[self.nodes.index(node)] if node in self.nodes else np.zeros(len(self.rows))
            for node in (ARGUMENT, PREDICTOR)
        )
        return engine, Request(
            chain=engine.chain,
            is_nested=bool(problem.plan.links),
            nesting=Nested(engine, stored, self.fields.get("target", 0)) if problem.plan.links else None,
            routine=self.module.entry(self.routine).address,
            stored=stored,
            trace=samples.trace.ravel(),
            trace_width=samples.layout.width,
            shared_start=samples.layout.shared.start,
            shared_sources=self._sources(engine.places, None),
            keys=samples.keys,
            rows=len(self.rows),
            columns=len(table),
            argument=argument,
            predictors=predictors,
            results=np.zeros(len(self.rows)),
            work=work,
            work_size=len(work),
            **self._own_fields(),
        )

    def run(self, entry: Callable[..., object], width: int, take: Callable[[slice, np.ndarray], None]) -> None:
        """Hands `take` each chunk of draws with its results, `width` numbers for each."""
        step = int(np.clip(_ROW_DRAWS_A_CHUNK // len(self.rows), _LEAST_DRAWS, 1024))

        def chunk(draws: slice) -> None:
            if not hasattr(self.local, "request"):
                self.local.engine, self.local.request = self._request()
            out = np.empty((draws.stop - draws.start, width))
            entry(self.local.request, draws.start, draws.stop, out.ravel())
            self.local.engine.raise_if_halted()
            take(draws, out)

        in_chunks(chunk, len(self.fitted.samples), step, self.fitted.cores)


def with_fields_followed(
    fitted: Fitted, design: Design, rows: np.ndarray, pinned: Sequence[np.ndarray], salt: int = 0
) -> tuple[Fitted, Sequence[np.ndarray]]:
    """With those of these rows that are `ELSEWHERE` pinned to the component that their unit's fields give each draw."""
    found = list(pinned)
    for index in (index for index in fitted.problem.visits if (pinned[index][rows] == ELSEWHERE).any()):
        from ddplang.posterior.fields_reading import following

        plan, unpinned = fitted.problem.plan.mixtures[index], [np.full(design.size, -1)] * len(pinned)
        reading, own = following(fitted, design, plan.mixture, rows[pinned[index][rows] == ELSEWHERE])
        slots = results_for(fitted, len(reading.rows))
        reader = Reader(fitted, design, routine_of(fitted, ZERO), reading.rows, unpinned, {"salt": salt})
        reader.run(reading, len(reading.rows), slots.__setitem__)
        samples, first = fitted.samples.with_allocations(index, slots)
        fitted, found[index] = replace(fitted, samples=samples), np.where(own < 0, pinned[index], first + own)
    return fitted, found


def results_for(fitted: Fitted, outputs: int) -> np.ndarray:
    draws = len(fitted.samples)
    require_memory(draws * outputs, f"{draws:,} draws at {outputs:,} points", "ask for fewer points at a time")
    return np.empty((draws, outputs))


def over_points(
    fitted: Fitted,
    points: Points,
    value: Expr,
    mode: int,
    arguments: np.ndarray | None = None,
    given: Mapping[Expr, np.ndarray] | None = None,
    entry: Entry = reading.evaluate_draws,
    whole: bool = False,
) -> np.ndarray:
    """The mixture's mean of a value, with shape (draw, point, argument).

    `arguments` has that shape, with 1 for any axis that it does not vary along; `given` columns likewise.
    """
    read = partial(_over_rows, value=value, mode=mode, given=given, entry=entry, whole=whole)
    if points.integral is None:
        return read(fitted, points, arguments=arguments)
    tilt, trial = points.integral.log_weight, np.arange(0, len(fitted.samples), -(-len(fitted.samples) // _TRIAL_DRAWS))
    require_fitted_places(pinned_units(fitted, points.design) if tilt is not ZERO else ())
    few, some = fitted.select(trial), arguments if arguments is None or len(arguments) == 1 else arguments[trial]

    def tried(rule: Rule) -> tuple[np.ndarray, np.ndarray]:
        masses = np.zeros(1) if tilt is ZERO else log_evidence(few, points, rule)
        return read(few, points, arguments=some, rule=rule), masses

    rule = fine_enough(points.integral, (value + tilt).sources("column"), tried)
    found = read(fitted, points, arguments=arguments, rule=rule)
    if np.isnan(found).any() and tilt is not ZERO and np.isneginf(log_evidence(few, points, rule)).any():
        raise UsageError("the model gives no probability to the values of the responses in `at`")
    return found


def log_evidence(fitted: Fitted, points: Points, rule: Rule | None = None) -> np.ndarray:
    """The log of the sum of the weights of an integral, with shape (draw, point)."""
    assert points.integral
    tilt = points.integral.log_weight
    if rule is None:
        few = fitted.thinned(_TRIAL_DRAWS)
        rule = fine_enough(
            points.integral, tilt.sources("column"), lambda rule: (np.zeros(1), log_evidence(few, points, rule))
        )
    rows = Points(
        at_nodes(points.design, rule), points.count, np.outer(points.weights, np.exp(rule[LOG_WEIGHT])).ravel(), None
    )
    return _over_rows(fitted, rows, tilt, LOG_MEAN)[:, :, 0]


def _over_rows(
    fitted: Fitted,
    points: Points,
    value: Expr,
    mode: int,
    arguments: np.ndarray | None = None,
    given: Mapping[Expr, np.ndarray] | None = None,
    entry: Entry = reading.evaluate_draws,
    whole: bool = False,
    rule: Rule | None = None,
) -> np.ndarray:
    """Each row is read at each node of the `rule`. Any other weights are taken relative to their sum in that row."""
    nodes, tilt = len(rule[LOG_WEIGHT]) if rule else 1, None
    if rule and points.integral:
        log_weight = LOG_WEIGHT.leaf
        if (own := points.integral.log_weight) is not ZERO:
            log_weight += where(equal(own, own), own, NEG_INF)
            tilt, log_weight = routine_of(fitted, log_weight), log_weight - PREDICTOR
        value = value + log_weight if mode == LOG_MEAN else scaled(exp(log_weight), value)
        points = replace(points, design=at_nodes(points.design, rule), weights=np.repeat(points.weights, nodes))
    arguments, given = np.zeros((1, 1, 1)) if arguments is None else arguments, given or {}
    shape = (points.count, max(each.shape[-1] for each in (arguments, *given.values())))
    draws, outputs, group = len(fitted.samples), shape[0] * shape[1], len(points.weights)
    results = results_for(fitted, outputs)
    flat = np.broadcast_to(arguments, (len(arguments), *shape)).reshape(len(arguments), outputs)
    routine, pinned, step = (
        routine_of(fitted, value),
        pinned_units(fitted, points.design),
        max(1, min(_ROWS_A_CALL, _NUMBERS_A_CALL // (1 + len(fitted.design.columns.values))) // group),
    )
    for first in range(0, outputs, step):
        chosen = slice(first, min(first + step, outputs))
        point = np.arange(chosen.start, chosen.stop) // shape[1]
        fields = {
            "mode": mode,
            "group": group,
            "row_weights": points.weights,
            "arguments": np.array(flat[:, chosen], float, order="C").ravel(),
            "argument_stride": len(point) * (len(flat) > 1),
            "points": point,
            "whole": whole,
            "nodes": nodes,
            "resampling": points.bootstrap,
        }
        columns = {node: np.repeat(np.broadcast_to(each, shape).ravel()[chosen], group) for node, each in given.items()}
        rows = (point[:, None] * group + np.arange(group)).ravel()
        reader = Reader(fitted, points.design, routine, rows, pinned, fields, columns, tilt)
        reader.run(entry, len(point), results[:, chosen].__setitem__)
    return results.reshape(draws, *shape)
