"""Draws at rows that already hold some responses, which say what their components and latent values are likely to be.

A unit first takes one of the points of `replicas`, and then a component, each by its likelihood of what is given.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ddplang.design.design import Design
from ddplang.diagnostics import UsageError
from ddplang.ir.dependence import ancestors, in_order, mixtures_in, modelled_covariates, with_outer
from ddplang.ir.likelihood import presence
from ddplang.ir.model import Column, Kernel, Program, Unobserved
from ddplang.ir.units import ROW, is_by_row, is_sampled
from ddplang.ir.unobserved import completed, filled_values, not_recorded
from ddplang.ir.unrolling import as_one_loop
from ddplang.plan.routines import Routine
from ddplang.posterior.ancestral import Ancestral, fitted_latents, in_components
from ddplang.posterior.compiled.loading import ALLOCATION
from ddplang.posterior.compiled.reading import weigh_units
from ddplang.posterior.conditional import require_whole_sets
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.points import pinned_units, require_fitted_places
from ddplang.posterior.reader import Reader, results_for
from ddplang.posterior.replicas import Replicas
from ddplang.sampler.units import Units
from ddplang.symbolic.expr import ONE, Expr, total


def allocated(
    fitted: Fitted,
    design: Design,
    routine: Routine,
    index: int,
    units: Units,
    pinned: Sequence[np.ndarray],
    salt: int = 0,
    given: Mapping[Expr, np.ndarray] | None = None,
) -> tuple[Fitted, list[np.ndarray]]:
    """With a component of one mixture drawn for each unit by the routine's likelihood, and its rows pinned to that."""
    samples, slots = fitted.samples, np.empty((len(fitted.samples), units.count))
    fields = {"mode": ALLOCATION, "target": index, "units": units.count, "unit_starts": units.starts}
    reader = Reader(fitted, design, routine, units.rows, pinned, fields | {"salt": salt ^ index}, given or {})
    reader.run(weigh_units, units.count, slots.__setitem__)
    own, (longer, first) = units.unit_of_rows(design.size), samples.with_allocations(index, slots)
    return replace(fitted, samples=longer), [*pinned[:index], np.where(own < 0, -1, first + own), *pinned[index + 1 :]]


def _require_no_blanks_in_sets(design: Design, nodes: Iterable[Expr]) -> None:
    """Of the responses that another kernel reads."""
    program, values = design.program, design.columns.values
    blank = {each for each in modelled_covariates(program) if np.isnan(values.get(each.name, np.nan)).any()}
    require_whole_sets(program, nodes, {each.leaf for each in program.responses - blank})


def _weighing(design: Design, given: Collection[Column]) -> tuple[Program, list[Kernel]]:
    """The part of the program that says how likely the given responses are, completed; and their kernels."""
    program = design.program
    kernels = [each for each in program.kernels if not set(each.columns).isdisjoint(given)]
    if not modelled_covariates(program):  # the other columns of a set are blank, so one loop can take them all
        kernels = list(dict.fromkeys(as_one_loop(program, each) or each for each in kernels))
    behind = ancestors(program, (argument for each in kernels for argument in each.law.arguments))
    coarse = (each for each in kernels if each.observation and modelled_covariates(program) & set(each.columns))
    needed = [*(each for each in behind if isinstance(each, Kernel)), *coarse]
    # Rows that do not say how a value was recorded hold the value itself.
    held = {
        each: each
        if not each.observation or design.has(*each.observation.arguments)
        else replace(each, observation=None)
        for each in dict.fromkeys([*program.kernels, *program.written.kernels])
        if each in kernels or each in behind
    }
    _require_no_blanks_in_sets(design, (argument for each in held for argument in each.law.arguments))
    drawn = [held[each] for each in needed if design.by_row(total(not_recorded(held[each]))).any()]
    part = replace(
        program, kernels=tuple(held.values()), unobserved=tuple(e for e in behind if isinstance(e, Unobserved))
    )
    return completed(part, drawn), kernels


def _units(design: Design, columns: Sequence[Column]) -> Units:
    if len(columns) > 1:
        names = " and ".join(f"`{name}`" for name in dict.fromkeys(column.name for column in columns))
        raise UsageError(
            "predicting from given responses is not built for rows that are new to several mixtures or latent draws, "
            f"by {names}"
        )
    levels = design.distinct((columns[0].leaf,)).positions if columns else np.arange(design.size)
    rows = np.argsort(levels, kind="stable")
    return Units(rows, np.append(np.unique(levels[rows], return_index=True)[1], len(rows)), rows[:0])


def _replicas(design: Design, program: Program, columns: list[Column]) -> Replicas:
    """Of the units of these columns, or of the latent draws that the fit does not have."""
    free = {each: _is_free(design, each) for each in program.unobserved}
    freed = (each.per for each in program.latents if each.parts[0].variables[0] in _variables(free))
    units = _units(design, columns + [each for each in dict.fromkeys(freed) if each not in (*columns, ROW)])
    return Replicas(design, program, units, free, {})


def replicas_given_all(design: Design, per: Column | None) -> Replicas:
    """Of new rows, with every response that they hold given."""
    return _replicas(design, _weighing(design, design.program.responses)[0], [per] if per else [])


def draws_given(
    fitted: Fitted, design: Design, given: Collection[Column], wanted: Callable[[Ancestral], list[Expr]], seed: int
) -> np.ndarray:
    """With shape (draw, row, value). The design holds every response, and all but the `given` ones are blank."""
    (program, kernels), pinned = _weighing(design, given), pinned_units(fitted, design)
    laws = (argument for giver in in_order(program) for argument in giver.law.arguments)
    read = with_outer(program, mixtures_in(laws))
    require_fitted_places([pinned[index] for index in fitted.problem.visits if index in read], are_joint=True)
    involved = [program.mixtures[k] for k in program.outermost_first if k in read and (pinned[k] < 0).any()]
    involved.sort(key=lambda mixture: not mixture.per)
    columns = [mixture.per for mixture in involved if mixture.per]
    units = (replicas := _replicas(design, program, columns)).units
    reading = fitted, (routine := replicas.routine(fitted)), involved[0].index if involved else 0, pinned

    kept = fitted_latents(design)
    for kernel in kernels:
        kept |= {
            column.leaf: (present, column.leaf)
            for column, present in zip(kernel.columns, presence(kernel), strict=False)
        }
    kept |= {
        read: (ONE, replicas.resolved(value)) for read, value in (replicas.values | filled_values(program)).items()
    }
    values, count = wanted(Ancestral(design.program, design, kept)), replicas.points_needed(*reading)
    _require_no_blanks_in_sets(design, values)

    rows = replicas.copies(count, True).rows
    copied, copied_pins = design.at(design.columns.take(rows)), [each[rows] for each in pinned]
    points = {node: each.ravel() for node, each in replicas.points(count)[0].items()}
    results = results_for(fitted, design.size * len(values)).reshape(-1, design.size, len(values))
    rng = np.random.default_rng([seed, int(fitted.samples.keys[0]) % 2**63])
    for draws, logs in replicas.log_weights(*reading, count):
        if np.isneginf(logs.max(axis=1)).any():
            raise UsageError("the model gives no probability to the given responses of some of these rows")
        some, pins = fitted.select(draws), copied_pins
        for mixture in involved:
            own = replace(replicas.copies(count, bool(mixture.per)), rows=np.arange(len(rows)))
            some, pins = allocated(some, copied, routine, mixture.index, own, pins, seed, points)
        found = in_components(some, copied, np.arange(len(rows)), pins, values, seed, points)
        chosen = (logs + rng.gumbel(size=logs.shape)).argmax(axis=1)[:, replicas.unit_of]
        places = chosen * design.size + np.arange(design.size)
        results[draws, units.rows] = np.take_along_axis(found, places[:, :, None], axis=1)
    return results


def _is_free(design: Design, unobserved: Unobserved) -> np.ndarray:
    if is_by_row(unobserved.domain) or not design.has(is_sampled(unobserved.domain)):
        return design.by_row(unobserved.rows) > 0
    return design.by_row(is_sampled(unobserved.domain)) == 0


def _variables(free: Mapping[Unobserved, np.ndarray]) -> set[object]:
    return {variable for each, rows in free.items() if rows.any() for variable in each.variables}
