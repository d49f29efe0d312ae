"""Each row's or unit's likelihood with its allocation summed out, and draws of the allocations."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ddplang.design.design import Design
from ddplang.design.groups import equal_groups
from ddplang.design.visits import unit_keys
from ddplang.diagnostics import UsageError
from ddplang.ir.entry import entering, log_seen
from ddplang.ir.likelihood import Piece, copies_in_unit, head_pieces, label_pieces, pieces, record, unobserved_piece
from ddplang.ir.model import Column, Kernel, Mixture, Program, Unobserved
from ddplang.ir.units import ROW, is_by_row, is_sampled
from ddplang.plan.routines import Routine, by_row
from ddplang.posterior.compiled.loading import ALLOCATION, LOG_MEAN
from ddplang.posterior.compiled.reading import weigh_units
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.points import axis_of, pinned_units
from ddplang.posterior.reader import Reader, routine_of
from ddplang.posterior.replicas import Replicas, fitted_sites
from ddplang.posterior.replicate_terms import replicate_terms
from ddplang.posterior.results import Axis, Draws
from ddplang.sampler.limits import require_memory
from ddplang.sampler.samples import SUMMARY
from ddplang.sampler.units import Units, arrange
from ddplang.symbolic.expr import equal, where


def recorded_values(design: Design, kernel: Kernel, name: str) -> np.ndarray:
    """Each row's value, or a limit of it; NaN where it has neither."""
    if kernel.how != "between":
        return design.columns.values[name]
    low, high = design.by_row(record(kernel).low), design.by_row(record(kernel).high)
    return np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, np.nan))


def require_responses(fitted: Fitted) -> None:
    if not fitted.has_responses:
        raise UsageError("this fit is from the prior alone, and has no responses")


def kind_pieces(program: Program, with_shares: Mixture | None = None) -> list[Piece]:
    return [
        replace(piece, value=where(equal(mixture.kind, kind), piece.value, 0))
        for mixture in program.mixtures
        for kind in mixture.kinds
        for piece in label_pieces(mixture, kind) + head_pieces(mixture, kind) * (mixture is with_shares)
    ]


def row_likelihood(fitted: Fitted, with_shares: Mixture | None = None) -> Routine:
    """Of what each fitted row recorded or had drawn, its labels included, in one component; and that kind's share."""
    program = fitted.problem.plan.completed
    copies = copies_in_unit(program)
    terms = [replace(piece, value=copies * piece.value) for kernel in program.kernels for piece in pieces(kernel)]
    for unobserved in program.unobserved:  # a row that was not sampled has only stand-ins
        piece = unobserved_piece(unobserved)
        terms.append(replace(piece, only_if=piece.only_if * is_sampled(unobserved.domain)))
    return by_row("likelihood", "A row's.", len(fitted.problem.units) - 1, terms + kind_pieces(program, with_shares))


def _innermost(program: Program) -> list[Mixture]:
    """A whole centre cannot be left out by reweighting, so a nest's units are those of its innermost mixture."""
    outer = {index for nest in program.nests for index in nest.mixtures[:-1]}
    return [mixture for mixture in program.mixtures if mixture.index not in outer]


def summed_mixture(fitted: Fitted) -> int:
    innermost = sorted(_innermost(fitted.program), key=lambda mixture: not mixture.per)
    return innermost[0].index if innermost else 0


def left_out_column(program: Program) -> Column | None:
    """The unit that each term of the log likelihood is of, unless that is a row."""
    columns = [each.per for each in _innermost(program)] + [each.per for each in program.latents]
    return next((each for each in columns if each not in (None, ROW)), None)


def left_out_units(fitted: Fitted) -> Units:
    index, per = summed_mixture(fitted), left_out_column(fitted.program)
    mixture = fitted.problem.plan.mixtures[index].mixture
    return (
        fitted.problem.units[index]
        if mixture.per is per and not mixture.allocations
        else arrange(fitted.design, replace(mixture, per=per, allocations=None), "observed")
    )


def _own_values(fitted: Fitted) -> list[Unobserved]:
    """Those that are integrated out of a term, as no other unit reads them."""
    units, design = left_out_units(fitted), fitted.design
    unit_of, found = units.unit_of_rows(design.size)[units.rows], []
    for each in fitted.problem.plan.completed.unobserved:
        elements = design.by_row(each.domain.position)[units.rows]
        if is_by_row(each.domain) or np.unique([elements, unit_of], axis=1).shape[1] == len(np.unique(elements)):
            found.append(each)
    return found


def _require_room(fitted: Fitted, rows: int) -> None:
    draws = len(fitted.samples)
    require_memory(draws * rows, f"{draws:,} draws for {rows:,} rows", "keep fewer draws")


def _over_units(fitted: Fitted, index: int, mode: int, units: Units, routine: Routine | None = None) -> np.ndarray:
    design = fitted.design
    require_responses(fitted)
    _require_room(fitted, units.count)
    pinned = pinned_units(fitted, design)
    pinned[index] = np.full(design.size, -1)
    fields = {"mode": mode, "target": index, "units": units.count, "unit_starts": units.starts}
    results = np.empty((len(fitted.samples), units.count))
    reader = Reader(fitted, design, routine or row_likelihood(fitted), units.rows, pinned, fields)
    reader.run(weigh_units, units.count, results.__setitem__)
    return results


def _terms(fitted: Fitted, units: Units, whole: Fitted) -> np.ndarray:
    """The units are those of the `whole` fit, which has every row of the table."""
    index, program, design = summed_mixture(fitted), fitted.problem.plan.completed, fitted.design
    if index in fitted.problem.visits:
        require_responses(fitted)
        return replicate_terms(fitted, program.mixtures[index], units, row_likelihood(fitted))
    if entering(program):
        seen = routine_of(fitted, log_seen(program))
        return _over_units(fitted, index, LOG_MEAN, units) - _over_units(fitted, index, LOG_MEAN, units, seen)
    if not program.unobserved:
        return _over_units(fitted, index, LOG_MEAN, units)
    require_responses(fitted)
    _require_room(fitted, units.count)
    pinned = pinned_units(fitted, design)
    pinned[index] = np.full(design.size, -1)
    free = {each: design.by_row(each.rows) > 0 for each in _own_values(whole)}
    replicas = Replicas(design, program, units, free, fitted_sites(whole))
    reading = fitted, replicas.routine(fitted, kind_pieces(program)), index, pinned
    return replicas.integrated(*reading, replicas.points_needed(*reading))


def unit_terms(fitted: Fitted, chosen: np.ndarray, whole: Fitted | None = None) -> np.ndarray:
    """The log likelihoods by draw of some of the fit's own units, or of those of a `whole` fit to its table."""
    return _terms(fitted, left_out_units(whole or fitted).some(chosen), whole or fitted)


def unit_labels(fitted: Fitted, index: int) -> Axis:
    mixture, design = fitted.problem.plan.mixtures[index].mixture, fitted.design
    if not mixture.allocations:
        return _labels(fitted, fitted.problem.units[index], mixture.per)
    every = axis_of(design.columns.take(fitted.problem.visits[index].rows))
    return {name: every[name] for key in unit_keys(design, mixture) for name in design.names_in(key)}


def _labels(fitted: Fitted, units: Units, per: Column | None) -> Axis:
    columns, firsts = fitted.design.columns, units.rows[units.starts[:-1]]
    return {per.name: [columns.text(per.name, row) for row in firsts]} if per else {"row": columns.row_numbers[firsts]}


def unit_copies(fitted: Fitted, index: int | None = None) -> np.ndarray:
    """How many equal units each stands for, of a mixture or else among those that are left out."""
    units, per = left_out_units(fitted), left_out_column(fitted.program)
    if index is not None:
        units, per = fitted.problem.units[index], fitted.problem.plan.mixtures[index].mixture.per
    return np.ones(units.count) if per else fitted.design.copies[units.rows]


def distinct_terms(fitted: Fitted) -> tuple[np.ndarray, np.ndarray, Axis]:
    """The log likelihoods of the distinct rows or units by draw; each one's place among those; and their labels."""
    units, per, design = left_out_units(fitted), left_out_column(fitted.program), fitted.design
    firsts, places, axis = units.rows[units.starts[:-1]], np.arange(units.count), _labels(fitted, units, per)
    if not per:
        frequency = fitted.program.frequency and fitted.program.frequency.name
        keys = (values[firsts] for name, values in design.columns.values.items() if name != frequency)
        places = equal_groups(keys, units.count)
        units = units.merged(places)
    return fitted.by_chain(_terms(fitted, units, fitted)), places, axis


def log_likelihood(fitted: Fitted) -> Draws:
    logs, places, axis = distinct_terms(fitted)
    copies = unit_copies(fitted).astype(int)
    _require_room(fitted, copies.sum())  # equal rows were worked out once
    if copies.max() > 1:
        axis = {"row": np.repeat(np.asarray(axis["row"]), copies)}
    return Draws.of(logs.take(np.repeat(places, copies), axis=-1), [axis])


def conditioning(fitted: Fitted) -> str:
    """What each term of the log likelihood is, and what it is given."""
    program, per, own = fitted.program, left_out_column(fitted.program), _own_values(fitted)
    picked = "fields integrated" if summed_mixture(fitted) in fitted.problem.visits else "component summed"
    summed = [picked] * bool(program.mixtures) + ["unobserved values integrated"] * bool(own)
    given = ["the shared parameters", "the masses and locations"] if program.mixtures else ["the parameters"]
    others = (each for each in program.mixtures if each.index != summed_mixture(fitted))
    given += [f"the component of each {each.per.name} in {each.name}" for each in others if each.per]
    integrated = {variable for each in own for variable in each.variables}
    given += [f"`{each.name}`" for each in program.latents if each.parts[0].variables[0] not in integrated]
    how = f"with its {' out and its '.join(summed)} out, " if summed else ""
    return f"one {per.name if per else 'row'} at a time, {how}given {', '.join(given)}"


def allocations(fitted: Fitted, index: int, draws: np.ndarray, most: int | None = None) -> np.ndarray:
    """For the chosen draws, which must ascend, a label of each unit's component. Only a head's labels are lasting.

    Where those must be drawn afresh, `most` limits them to units evenly spread through the table.
    """
    units = fitted.problem.units[index]
    if len(units.tracked) == units.count and (fitted.program.mixtures[index].per or not fitted.program.frequency):
        first = fitted.samples.layout.summaries[index] + SUMMARY
        return fitted.samples.trace[draws, first : first + units.count].astype(int)
    if most and most < units.count:
        units = units.some(np.linspace(0, units.count - 1, most).astype(int))
    return _over_units(fitted.select(draws), index, ALLOCATION, units).astype(int)
