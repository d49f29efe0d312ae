"""Each row's or unit's likelihood with its allocation summed out, and draws of the allocations."""

from __future__ import annotations

import numpy as np

from ddplang.design.design import Design
from ddplang.design.groups import equal_groups
from ddplang.diagnostics import UsageError
from ddplang.ir.likelihood import head_pieces, label_pieces, pieces, record
from ddplang.ir.model import Kernel, Mixture
from ddplang.plan.routines import Put, Routine
from ddplang.posterior.compiled.loading import ALLOCATION, LOG_MEAN
from ddplang.posterior.compiled.reading import weigh_units
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.points import pinned_units
from ddplang.posterior.reader import Reader
from ddplang.posterior.results import Axis, Draws
from ddplang.sampler.driver import SUMMARY
from ddplang.sampler.limits import require_memory
from ddplang.sampler.units import Units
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


def row_likelihood(fitted: Fitted, with_shares: Mixture | None = None) -> Routine:
    """Of what each fitted row recorded, its labels included, in one component; and that kind's share of a mixture."""
    program = fitted.program.written
    # A unit's likelihood is that of all its copies. Any other is that of one copy.
    copies = program.frequency.leaf if program.frequency and any(each.per for each in program.mixtures) else 1
    puts = [Put(0, copies * p.value, p.only_if, p.across) for kernel in program.kernels for p in pieces(kernel)]
    for mixture in program.mixtures:
        for kind in mixture.kinds:
            own = label_pieces(mixture, kind) + head_pieces(mixture, kind) * (mixture is with_shares)
            puts += [Put(0, where(equal(mixture.kind, kind), piece.value, 0), piece.only_if) for piece in own]
    return Routine("likelihood", "A row's.", len(fitted.problem.units) - 1, tuple(puts))


def summed_mixture(fitted: Fitted) -> int:
    return next((mixture.index for mixture in fitted.program.mixtures if mixture.per), 0)


def left_out_units(fitted: Fitted) -> Units:
    """What each term of the log likelihood is of."""
    return fitted.problem.units[summed_mixture(fitted)]


def _require_room(fitted: Fitted, rows: int) -> None:
    draws = len(fitted.samples)
    require_memory(draws * rows, f"{draws:,} draws for {rows:,} rows", "keep fewer draws")


def _over_units(fitted: Fitted, index: int, mode: int, units: Units) -> np.ndarray:
    design = fitted.design
    require_responses(fitted)
    _require_room(fitted, units.count)
    pinned = pinned_units(fitted, design)
    pinned[index] = np.full(design.size, -1)
    fields = {"mode": mode, "target": index, "units": units.count, "unit_starts": units.starts}
    results = np.empty((len(fitted.samples), units.count))
    reader = Reader(fitted, design, row_likelihood(fitted), units.rows, pinned, fields)
    reader.run(weigh_units, units.count, results.__setitem__)
    return results


def unit_terms(fitted: Fitted, chosen: np.ndarray, units: Units | None = None) -> np.ndarray:
    """The log likelihoods by draw of some of the fit's own units, or of `units` of its table."""
    return _over_units(fitted, summed_mixture(fitted), LOG_MEAN, (units or left_out_units(fitted)).some(chosen))


def unit_labels(fitted: Fitted, index: int) -> Axis:
    units, per = fitted.problem.units[index], fitted.problem.plan.mixtures[index].mixture.per
    columns, firsts = fitted.design.columns, units.rows[units.starts[:-1]]
    return {per.name: [columns.text(per.name, row) for row in firsts]} if per else {"row": columns.row_numbers[firsts]}


def unit_copies(fitted: Fitted, index: int) -> np.ndarray:
    """How many equal units each stands for."""
    units, per = fitted.problem.units[index], fitted.problem.plan.mixtures[index].mixture.per
    return np.ones(units.count) if per else fitted.design.copies[units.rows]


def distinct_terms(fitted: Fitted) -> tuple[np.ndarray, np.ndarray, Axis]:
    """The log likelihoods of the distinct rows or units by draw; each one's place among those; and their labels."""
    index, design = summed_mixture(fitted), fitted.design
    units, per = fitted.problem.units[index], fitted.problem.plan.mixtures[index].mixture.per
    firsts, places, axis = units.rows[units.starts[:-1]], np.arange(units.count), unit_labels(fitted, index)
    if not per:
        frequency = fitted.program.frequency and fitted.program.frequency.name
        keys = (values[firsts] for name, values in design.columns.values.items() if name != frequency)
        places = equal_groups(keys, units.count)
        units = units.merged(places)
    return fitted.by_chain(_over_units(fitted, index, LOG_MEAN, units)), places, axis


def log_likelihood(fitted: Fitted) -> Draws:
    logs, places, axis = distinct_terms(fitted)
    copies = unit_copies(fitted, summed_mixture(fitted)).astype(int)
    _require_room(fitted, copies.sum())  # equal rows were worked out once
    if copies.max() > 1:
        axis = {"row": np.repeat(axis["row"], copies)}
    return Draws.of(logs.take(np.repeat(places, copies), axis=-1), [axis])


def conditioning(fitted: Fitted) -> str:
    """What each term of the log likelihood is, and what it is given."""
    mixtures = fitted.program.mixtures
    if not mixtures:
        return "one row at a time, given the parameters"
    summed, *others = sorted(mixtures, key=lambda mixture: mixture.index != summed_mixture(fitted))
    held = [f"the component of each {each.per.name} in {each.name}" for each in others if each.per]
    given = ", ".join(["the shared parameters", "the masses and locations", *held])
    return f"one {summed.per.name if summed.per else 'row'} at a time, with its component summed out, given {given}"


def allocations(fitted: Fitted, index: int, draws: np.ndarray, most: int | None = None) -> np.ndarray:
    """For the chosen draws, which must ascend, a label of each unit's component. Only a head's labels are lasting.

    Where those must be drawn afresh, `most` limits them to units evenly spread through the table.
    """
    units = fitted.problem.units[index]
    if len(units.tracked) == units.count:
        first = fitted.samples.layout.summaries[index] + SUMMARY
        return fitted.samples.trace[draws, first : first + units.count].astype(int)
    if most and most < units.count:
        units = units.some(np.linspace(0, units.count - 1, most).astype(int))
    return _over_units(fitted.select(draws), index, ALLOCATION, units).astype(int)
