"""Binds a program to a table, and refuses data that do not suit it."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from numbers import Real

import numpy as np

from ddplang.analysis.matrices import is_covariance
from ddplang.analysis.ranges import Ranges
from ddplang.check import validate
from ddplang.check.breaches import demand, parts
from ddplang.check.domains import decided
from ddplang.design.blanks import mend_of_blank
from ddplang.design.design import Design
from ddplang.design.entries import check_axes, check_entries
from ddplang.design.group_tree import nested_columns
from ddplang.design.reading import read_columns, with_response_axes
from ddplang.design.sites import check_sites, planar_degrees
from ddplang.design.visits import unit_keys
from ddplang.diagnostics import DataError, DataFaults, Diagnostic, ModelError, UsageError, suggestion
from ddplang.families.base import Distribution
from ddplang.families.modifiers import Spike, family_of
from ddplang.families.multinomial import Multinomial
from ddplang.families.multivariate import Dirichlet, Elliptical
from ddplang.ir.dependence import mixtures_in, place_columns, unit_columns, with_ancestors
from ddplang.ir.domains import Cells, Entries
from ddplang.ir.entry import least_after
from ddplang.ir.forms import written_out
from ddplang.ir.likelihood import presence, record
from ddplang.ir.model import Column, Kernel, Latent, Mixture, Process, Program, Requirement, flattened
from ddplang.ir.orders import cell_name
from ddplang.ir.regressors import coefficients_of
from ddplang.ir.units import ROW
from ddplang.symbolic.arrays import symmetric
from ddplang.symbolic.expr import ONE, ZERO, Expr, equal, factors, maximum, number, substitute, total, walk
from ddplang.symbolic.loops import indices_in

_OTHER_ROW = "correct the row, or remove it"
_OTHER_KERNEL = "correct the row, or use a kernel that allows it"


def columns_in(nodes: Iterable[Expr]) -> set[Column]:
    return {column for node in nodes for column in node.sources("column")}


def columns_read(nodes: Iterable[Expr], program: Program) -> set[Column]:
    """Without those that only say whose latent draw is meant."""
    latent = {read for each in program.unobserved for read in each.reads}
    return columns_in(node for node in walk(*nodes, stop=lambda node: node in latent or node.known) if node.known)


def columns_behind(program: Program, arguments: Iterable[Expr]) -> set[Column]:
    """The columns that a law with these arguments depends on, through the masses and through other laws too."""
    sticks = (stick for mixture in program.mixtures for stick in mixture.sticks)
    return program.plain(columns_read([*with_ancestors(program, arguments), *sticks], program))


def covariates(program: Program, kernels: Iterable[Kernel] | None = None) -> set[Column]:
    """The columns that the law of a response depends on."""
    return columns_behind(program, (e for kernel in kernels or program.written.kernels for e in kernel.law.arguments))


def recording_columns(kernels: Collection[Kernel]) -> set[Column]:
    """Those that say how the responses were recorded, and from when."""
    recorded = (each for kernel in kernels if kernel.observation for each in kernel.observation.arguments)
    return columns_in([*recorded, *(kernel.entry for kernel in kernels if kernel.entry)])


def _model_expressions(program: Program) -> list[Expr]:
    nodes = [each for variable in program.variables for each in variable.law.arguments]
    nodes += [each for giver in program.written.with_laws for each in giver.law.arguments]
    nodes += [each for process in program.processes for each in (process.value, *process.inputs)]
    nodes += [each for requirement in program.requirements for each in flattened(requirement.subject)]
    return nodes + [constant.default for constant in program.constants]


def summarised(program: Program) -> set[Column]:
    """The columns from which the model takes a summary, or the entries of an axis."""
    nodes = list(walk(*_model_expressions(program)))
    axes = [*(node.data for node in nodes if node.op == "length"), *(each.domain for each in program.variables)]
    counted = {axis.column for axis in axes if isinstance(axis, Entries) and not axis.is_listed}
    return counted | columns_in(each for node in nodes if node.op == "summary" for each in node.args)


def predictors(program: Program) -> set[Column]:
    """The columns that every fitted row must have."""
    inputs = columns_in(each for process in program.processes for each in process.inputs)
    inputs |= place_columns(program)
    latent = columns_read((each for part in program.unobserved for each in part.law.arguments), program)
    return (covariates(program) | inputs | latent | unit_columns(program)) - program.responses


def checked_constants(program: Program, constants: Mapping[str, float] | None) -> dict[str, float]:
    names = [constant.name for constant in program.constants]
    for name, value in (constants or {}).items():
        if name not in names:
            hint = suggestion(name, names) or f"declare it with `const {name} = ...`"
            raise UsageError(f"the model has no constant `{name}`; {hint}")
        if not isinstance(value, Real | np.bool_) or math.isnan(value):
            raise UsageError(f"the constant `{name}` must be a number, not {value!r}")
    return {name: float(value) for name, value in (constants or {}).items()}


def bind(
    program: Program,
    data: object,
    constants: Mapping[str, float] | None = None,
    renamed: Mapping[str, str] | None = None,
    needs_responses: bool | None = True,
) -> Design:
    """The design for a fit. With None, any responses that the table has are read, but not checked."""
    labels = {mixture.labels for mixture in program.mixtures if mixture.labels}
    counts = {program.frequency} if program.frequency else set()
    observed = program.responses | recording_columns(program.kernels) | labels | counts
    needed = predictors(program) | summarised(program) | (observed if needs_responses else set())
    optional = observed if needs_responses is None else labels | counts
    columns = read_columns(program, data, needed, optional, renamed, fitting=True)
    columns = with_response_axes(program, columns, data, renamed) if needs_responses is False else columns
    design = Design(program, columns, checked_constants(program, constants))
    check_design(design, predictors(program))
    if needs_responses:
        check_responses(design)
        if not design.sampled_rows.size:
            raise DataError("every response is missing, so there is nothing to fit", "`prior_only` samples the prior")
    return design


def check_responses(design: Design) -> None:
    faults = DataFaults()
    for kernel in design.program.kernels:
        with faults.gathered():
            _check_responses(design, kernel)
    faults.raise_any()


def _refuse(
    design: Design,
    wrong: np.ndarray | np.bool_,
    involved: Iterable[Expr],
    problem: str,
    mend: str = _OTHER_ROW,
) -> None:
    if isinstance(wrong, np.ndarray) and wrong.ndim == 2:  # by entry and row
        entry, involved = int(wrong.any(axis=1).argmax()), list(involved)
        at_entry = dict.fromkeys(indices_in(*involved), number(entry))
        wrong, involved = wrong[entry], [substitute(each, at_entry) for each in involved]
    if (rows := np.flatnonzero(np.broadcast_to(wrong, design.size))).size:
        names = design.names_in(*involved)
        cells = {name: design.columns.text(name, rows[0]) for name in names if name in design.columns.values}
        values = ", ".join(f"`{each}` is {cells[each] or 'blank'}" if each in cells else f"`{each}`" for each in names)
        others = f" (see also {design.columns.describe_rows(rows[1:])})" if rows.size > 1 else ""
        raise DataError(f"on {design.columns.describe_rows(rows[:1])}, {values}{others}: {problem}", mend)


def check_design(design: Design, needed: Collection[Column]) -> None:
    """Checks the covariates, for fitting and for prediction alike."""
    program, faults, by_type = design.program.written, DataFaults(), Ranges(design, by_type=True)
    check_axes(design)
    needed = design.program.plain(needed)
    for column in design.program.columns:
        if column in needed:
            with faults.gathered():
                blank = np.isnan(design.evaluate(column.leaf))
                _refuse(design, blank, [column.leaf], "a covariate cannot be missing", mend_of_blank(design, column))
    unmet: set[Expr] = set()  # what is made of these has been reported with them
    for requirement in program.requirements:
        entries = set(flattened(requirement.subject))
        if requirement.by_row and design.has(*entries, requirement.guard) and unmet.isdisjoint(walk(*entries)):
            with faults.gathered():
                unmet |= entries
                if by_type.can_be(requirement.guard, True):
                    _check_rows(design, requirement)
                unmet -= entries
    faults.raise_any()  # these would fail the later checks too
    check_entries(design)
    for mixture in program.mixtures:
        with faults.gathered():
            _check_units(design, mixture)
    for latent in program.latents:
        with faults.gathered():
            _check_latent(design, latent)
    for process in program.processes:
        with faults.gathered():
            _check_inputs(design, process)
    for coefficients in coefficients_of(program):
        with faults.gathered():
            design.entries(coefficients.regressors)
    faults.raise_any()
    if errors := validate(program, design).errors:
        for breach in decided(program, design).breaches:
            with faults.gathered():
                wrong, requirement = np.arange(design.size) == breach.row, breach.requirement
                problem = f"{demand(requirement)} (line {requirement.span.line}), but {breach.example}"
                _refuse(design, wrong, parts(requirement), problem, "correct the row, or change the model to allow it")
        faults.raise_any()
        raise ModelError(*errors)


def _check_inputs(design: Design, process: Process) -> None:
    if process.domain and process.inputs and design.has(process.value):
        _check_coordinates(design, process)
        design.evaluate(process.domain.position)


def _check_coordinates(design: Design, process: Process) -> None:
    for each in process.inputs:
        wrong = ~np.isfinite(design.evaluate(each)) & design.recorded(each)
        _refuse(design, wrong, [each], f"the input of `{process.name}` is not finite")
    check_sites(design, process)


def _check_rows(design: Design, requirement: Requirement) -> None:
    entries = flattened(requirement.subject)
    values = np.stack([design.by_row(entry) for entry in entries], axis=-1)
    if not isinstance(requirement.subject, Expr):
        size = len(requirement.subject)
        met, wanted = is_covariance(values.reshape(-1, size, size)), "be symmetric and positive definite"
    elif requirement.domain is None:
        met, wanted = values[..., 0] != 0, "not be zero"
    else:
        met, wanted = requirement.domain.holds(values[..., 0]), f"be {requirement.domain}"
    applies = design.recorded(*entries)
    for condition in factors(requirement.guard):
        if condition.known:  # any other may hold in any row
            applies = applies & (design.by_row(condition) > 0)
    _refuse(
        design,
        applies & ~met,
        entries,
        f"{requirement.what} must {wanted} (line {requirement.span.line})",
        "correct the row, or guard the expression with `if`",
    )


def _check_units(design: Design, mixture: Mixture) -> None:
    labels = mixture.labels.leaf if mixture.labels and design.has(mixture.labels.leaf) else None
    if labels is not None:
        names = [component.name for component in mixture.head]
        named = design.by_row(total(Expr("is_level", labels, data=name) for name in names))
        wrong = (named == 0) & ~np.isnan(design.evaluate(labels))
        _refuse(design, wrong, [labels], f"a label must be blank or one of {', '.join(names)}")
    _check_nesting(design, mixture)
    _check_outer_units(design, mixture)
    if mixture.allocations:
        _check_places(design, mixture, mixture.allocations.process, labels)
    if mixture.allocations or not mixture.per or not design.has(mixture.per.leaf):
        return
    columns = sorted(columns_in(mixture.sticks) | {each.column for each in mixture.levels}, key=lambda each: each.name)
    for leaf in filter(None, [*(column.leaf for column in columns), labels]):
        _check_within(design, leaf, mixture.per, "a unit's component")


def _check_places(design: Design, mixture: Mixture, process: Process, labels: Expr | None) -> None:
    if design.has(*process.inputs):
        _check_coordinates(design, process)
    if labels is not None and design.has(*(keys := unit_keys(design, mixture))):
        problem = "rows of one unit at one place share their component, so their labels must agree"
        _refuse(design, _below_largest(design, labels, keys), [labels, *keys], problem)


def _check_nesting(design: Design, mixture: Mixture) -> None:
    """A group's masses lie around one set of masses, so all its rows must agree on what decides those."""
    for outer, inner in nested_columns(mixture) if design.fitted is design else ():
        mend = (
            f"correct the row; or, if these are two groups of `{inner.name}`, name them apart; outer levels come first"
        )
        _check_within(design, outer.leaf, inner, f"the masses that those of a `{inner.name}` lie around", mend)


def _check_outer_units(design: Design, mixture: Mixture) -> None:
    nest, per = design.program.nest_of(mixture.index), mixture.per
    for outer in (design.program.mixtures[index] for index in nest.outside(mixture.index)) if nest else ():
        if per and outer.per and design.has(per.leaf):
            mend = (
                f"if each `{outer.per.name}` has its own units of these names, name them apart; mixtures that are tied "
                "together are not built for units that cross"
            )
            _check_within(design, outer.per.leaf, per, f"the component of `{outer.name}`", mend)


def _check_latent(design: Design, latent: Latent) -> None:
    program, arguments = design.program, latent.law.arguments
    units = {program.mixtures[index].per for index in mixtures_in(arguments)}
    for column in program.columns if latent.per is not ROW and design.has(latent.per.leaf) else ():
        if column in columns_in(arguments) | units:
            _check_within(design, column.leaf, latent.per, f"the law of `{latent.name}`")


def _check_within(design: Design, leaf: Expr, per: Column, decided: str, mend: str = _OTHER_ROW) -> None:
    if design.has(leaf):
        problem = f"`{leaf.data.name}` decides {decided}, so it must not change within `{per.name}`"
        _refuse(design, _below_largest(design, leaf, (per.leaf,)), [leaf, per.leaf], problem, mend)


def _below_largest(design: Design, leaf: Expr, keys: tuple[Expr, ...]) -> np.ndarray:
    """Marks the rows whose value is less than that of another with the same keys."""
    units, values = design.distinct(keys), design.evaluate(leaf)
    largest = np.full(len(units.cells), -np.inf)
    np.fmax.at(largest, units.positions, values)
    return np.asarray(values < largest[units.positions])


def _check_responses(design: Design, kernel: Kernel) -> None:
    law, leaves = kernel.law, [column.leaf for column in kernel.columns]
    present = np.array([design.by_row(each) > 0 for each in presence(kernel)])
    if isinstance(law, Distribution):
        _check_scalar_responses(design, kernel, law, present[0])
    elif not isinstance(law, Elliptical | Multinomial):
        complete = present.all(axis=0)
        _refuse(design, present.any(axis=0) & ~complete, leaves, f"`{law.name}` needs all of its responses or none")
        values = np.stack([design.by_row(leaf) for leaf in leaves], axis=-1)
        if isinstance(law, Dirichlet):
            valid, problem = (values > 0).all(axis=1) & (abs(values.sum(axis=1) - 1) < 1e-6), "be positive and sum to 1"
        else:
            packing = [[int(entry.args[1].data) for entry in row] for row in written_out(symmetric(ZERO, law.form))]
            valid, problem = is_covariance(values[:, packing]), "form a positive definite matrix"
        _refuse(design, complete & ~valid, leaves, f"the responses of `{law.name}` must {problem}")


@np.errstate(all="ignore")
def _beyond_support(design: Design, kernel: Kernel, bottom: np.ndarray | float, top: np.ndarray | float) -> np.ndarray:
    """The rows that record a limit which the response cannot reach, as a negative time is."""
    seen = record(kernel)
    low, high, value = map(design.by_row, (seen.low, seen.high, seen.value))
    # An interval that is centred on an end is that end, rounded.
    below = np.isfinite(low) & (low < bottom) & (high - bottom != bottom - low)
    beyond = below | (np.isfinite(high) & (high > top) & (high - top != top - low))
    if not kernel.width:
        return beyond
    steps = value / design.by_row(kernel.width)  # a value near an end may round to a step beyond it
    off_step = ((value < bottom) | (value > top)) & ~np.isclose(steps, np.round(steps))
    return np.where(design.by_row(seen.is_limit) > 0, beyond, off_step)


def _check_entries(design: Design, kernel: Kernel, law: Distribution, entry: Expr, present: np.ndarray) -> None:
    seen, involved, name = record(kernel), [*kernel.leaves, entry], kernel.names[0]
    entries, least, value, high = map(design.by_row, (entry, least_after(law, entry), seen.value, seen.high))
    _refuse(design, present & ~np.isfinite(entries), involved, "the entry must be a number")
    lacking = ~present & np.isin(np.arange(design.size), design.sampled_rows)
    _refuse(design, lacking, involved, f"a row that entered late needs `{name}`", "censor it on the right at its entry")
    is_early = np.where(design.by_row(seen.exact) > 0, value < least, high < least if law.discrete else high <= entries)
    is_early |= (design.by_row(seen.is_limit) > 0) & (value < entries)
    _refuse(design, present & is_early, involved, f"`{name}` must come after the entry, or the row would not be here")


def _check_scalar_responses(design: Design, kernel: Kernel, law: Distribution, present: np.ndarray) -> None:
    seen, leaves = record(kernel), list(kernel.leaves)
    arguments = list(kernel.observation.arguments) if kernel.observation else []
    if kernel.how != "between":
        for column in columns_in(arguments) - design.program.responses:
            blank = np.isnan(design.evaluate(column.leaf))
            _refuse(design, present & blank, [*leaves, column.leaf], "it must be known how the value was recorded")
    if kernel.how in ("left", "right") and not columns_in(arguments) & set(kernel.columns):
        marked = (design.by_row(seen.is_limit) > 0) & design.recorded(*arguments)
        _refuse(
            design, marked & ~present, leaves + arguments, "a censored row needs the limit at which it was censored"
        )
    exact = present & (design.by_row(seen.exact) > 0)
    low, high = design.by_row(seen.low), design.by_row(seen.high)
    _refuse(design, present & (low > high), leaves, "the lower bound is above the upper one")

    if kernel.entry:
        _check_entries(design, kernel, law, kernel.entry, present)

    bounds = [bound for bound in law.bounds if bound.known]
    possible = Ranges(design).support(law)
    bottom, top = (design.by_row(b) if b.known else end for b, (end, _) in zip(law.bounds, possible.ends, strict=True))
    outside = f"`{law.name}` cannot give such a value"
    low, high = np.maximum(low, bottom), np.minimum(high, top)
    if law.discrete:
        empty = np.ceil(low) > np.floor(high)
    else:
        empty = (low > high) | ((low == high) & ~exact & (not isinstance(law, Spike)))
    _refuse(design, present & (empty | np.isinf(low) & (low == high)), leaves + bounds, outside, _OTHER_KERNEL)
    if kernel.observation:
        beyond = present & ~exact & _beyond_support(design, kernel, bottom, top)
        mend = "correct the row; if the value could be anywhere on that side, write the end of the kernel's range"
        _refuse(design, beyond, leaves + bounds, f"`{law.name}` does not reach that far", mend)

    spiked, slab = ZERO, law
    while isinstance(slab, Spike):
        spiked, slab = maximum(spiked, equal(seen.value, slab.at) if slab.at.known else ONE), slab.slab
    in_slab, value = exact & (design.by_row(spiked) == 0), design.by_row(seen.value)
    if slab.scale != "identity":
        on_edge = (value == 0) | ((value == 1) & (slab.scale == "logit"))
        mend = "end the kernel with `rounded to` or `censored`, or give that value its own probability with `Spike`"
        _refuse(design, in_slab & on_edge, leaves, f"`{slab.name}` never gives exactly this value", mend)
    too_large = f"`{slab.name}` loses its digits beyond {family_of(slab).largest_datum:g}"
    mend = "use `NegBinomial`, or a continuous kernel"
    _refuse(design, present & (low > family_of(slab).largest_datum), leaves, too_large, mend)
    if (inside := slab.contains(seen.value)).known:
        _refuse(design, in_slab & (design.by_row(inside) == 0), leaves + bounds, outside, _OTHER_KERNEL)


def data_findings(design: Design) -> Iterator[Diagnostic]:
    """Notes and warnings that only the data can show."""
    program = design.program.written
    for mixture in program.mixtures:
        if mixture.per and len(design.distinct((mixture.per.leaf,)).cells) == 1:
            message = f"`{mixture.per.name}` has a single value, so `{mixture.name}` has one unit"
            note, mend = "one unit says nothing about the masses", "add replicates, or drop `per`"
            yield Diagnostic("one-unit", message, mixture.span, note, mend, "warning")
    yield from planar_degrees(design)
    for domain in dict.fromkeys(process.domain for process in program.processes):
        if isinstance(domain, Cells):
            seen = set(design.distinct(domain.inputs).cells)
            if empty := [cell_name(cell) for cell in design.cells(domain) if cell not in seen]:
                note = "what is said of such a cell comes from the prior and its neighbours"
                message = f"no row is in {', '.join(empty)}"
                yield Diagnostic("empty-cell", message, domain.order.span, note, "check the spelling", "note")
    nodes = walk(*_model_expressions(program), *(stick for mixture in program.mixtures for stick in mixture.sticks))
    for node in nodes:
        if node.op == "is_level" and design.has(node) and not design.by_row(node).any():
            column = node.args[0].data
            mend = suggestion(node.data, design.columns.labels.get(column.name, ())) or "check the spelling"
            message = f'no row has `{column.name} == "{node.data}"`'
            yield Diagnostic("unseen-level", message, column.span, "that comparison is always false", mend, "warning")
