"""Lowers a whole source to a `Program`, finding as many faults as it can in one pass."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ddplang.diagnostics import ModelError, Source, model_error
from ddplang.families.base import Distribution
from ddplang.families.modifiers import Spike
from ddplang.families.multinomial import Multinomial
from ddplang.families.multivariate import ArrayLaw
from ddplang.ir.array_laws import as_kernel
from ddplang.ir.blocks import MixtureBuilder, declare, plain_column
from ddplang.ir.columns import column_in, lower_column
from ddplang.ir.combinations import plain
from ddplang.ir.domains import Order
from ddplang.ir.expressions import condition, scalar, settled
from ddplang.ir.families import declare_families
from ddplang.ir.frequency import lower_frequency
from ddplang.ir.latents import lower_latent
from ddplang.ir.level_laws import lower_kernel_law
from ddplang.ir.library import gather_defs
from ddplang.ir.model import Along, Column, Constant, Kernel, Observation, Process, Program, Test, Value
from ddplang.ir.nesting import nests_of
from ddplang.ir.orders import lower_order
from ddplang.ir.scope import Ambiguous, Choice, Collector, Entry, Scope, duplicate, unknown
from ddplang.symbolic.expr import Expr
from ddplang.symbolic.interval import OPEN_UNIT, POSITIVE, Interval
from ddplang.syntax import tree
from ddplang.syntax.parser import parse

COLUMN_TYPES = ["real", "positive", "count", "flag", "group", "ordinal", "mixed"]


def lower_source(source: Source, stored_imports: Mapping[str, Source] | None = None) -> Program:
    try:
        return _lower(source, stored_imports)
    except RecursionError:
        message = "definitions are nested too deeply"
        note = "a definition that comes before those it uses must wait for each of them in turn"
        raise model_error("limit", message, None, note, "put each one after those that it uses") from None


def _lower(source: Source, stored_imports: Mapping[str, Source] | None) -> Program:
    statements = parse(source)
    defs, imports = gather_defs(source, statements, stored_imports)
    collector = Collector()
    top = Scope(collector)
    declare_families(defs.families.values(), collector)

    def each(kind: type) -> list[Any]:
        return [node for node in statements if isinstance(node, kind)]

    def attempt(build: Any, items: list[Any]) -> tuple[Any, ...]:
        built = []
        for item in items:
            with collector.recording_errors():
                built.append(build(item))
        return tuple(built)

    collector.responses = {name.text for node in each(tree.Kernel) for name in node.responses}
    columns = {name.text: name for node in each(tree.Data) for name in node.names}
    for node in statements:
        if isinstance(node, tree.Declaration) and node.random and node.name.text in columns:
            mend = f"a column is drawn by a kernel: `kernel {node.name.text} ~ ...`"
            collector.findings += duplicate(node.name, columns[node.name.text], mend=mend).diagnostics
        else:
            _declare_top_level(node, top)
    nodes = each(tree.Mixture)
    collector.mixture_count = len(nodes)
    builders = attempt(lambda node: MixtureBuilder(node, nodes.index(node), top, defs), nodes)
    if len(builders) < len(nodes):  # its locations would all be reported as unknown
        raise ModelError(*collector.findings)
    _publish_locations(builders, top)

    bindings = attempt(Entry.resolve, collector.entries)
    mixtures = attempt(MixtureBuilder.build, list(builders))
    kernels = attempt(partial(_kernel, scope=top), each(tree.Kernel))
    tests = attempt(partial(_test, scope=top), each(tree.Test))
    frequency = attempt(partial(lower_frequency, scope=top), [each(tree.Frequency)])
    with collector.recording_errors():
        _check_one_kernel_each(each(tree.Kernel), kernels)
    if collector.findings:
        raise ModelError(*dict.fromkeys(collector.findings))

    def leaves(op: str) -> tuple[Any, ...]:
        values = (binding.entry if isinstance(binding, Along) else binding for binding in bindings)
        return tuple(dict.fromkeys(value.data for value in values if isinstance(value, Expr) and value.op == op))

    return Program(
        source=source,
        imports=imports,
        columns=(*leaves("column"), *(each.law.n.data for each in kernels if isinstance(each.law, Multinomial))),
        constants=leaves("constant"),
        variables=tuple(collector.variables),
        drawn=tuple(collector.drawn),
        processes=tuple(collector.processes),
        readable=_readable(top),
        vectors={name: options for name, options in _public(top).items() if all(map(_is_vector, options))},
        mixtures=mixtures,
        nests=nests_of(mixtures, collector.combinations.values()),
        orders=tuple(binding for binding in bindings if isinstance(binding, Order)),
        kernels=kernels,
        tests=tests,
        own_families=tuple(collector.own_families),
        quantities=tuple(collector.quantities),
        requirements=tuple(dict.fromkeys(collector.requirements)),
        frequency=frequency[0],
        latents=tuple(collector.latents),
        unobserved=tuple(part for latent in collector.latents for part in latent.parts),
    )


def _declare_top_level(node: tree.Node, top: Scope) -> None:
    match node:
        case tree.Data():
            for name in node.names:
                top.declare(name, partial(_column, name, node, top))
        case tree.Const():
            top.declare(node.name, partial(_constant, node, top))
        case tree.Declaration():
            declare(node, top)
        case tree.Latent():
            top.declare(node.name, partial(lower_latent, node, top))
        case tree.Order():
            top.declare(node.name, partial(lower_order, node, top))


def _column(name: tree.Name, node: tree.Data, scope: Scope) -> Value:
    if node.type.text not in COLUMN_TYPES:
        raise unknown(node.type, "column type", COLUMN_TYPES)
    if node.type.text == "mixed" and not isinstance(name, tree.SetName):
        note, mend = "it is for a set of covariates, some of which are groups", f"write `data {name.text}[]: mixed`"
        raise scope.type_error("only a set can be `mixed`", node.type, note, mend)
    return lower_column(name, node, scope)


def _constant(node: tree.Const, scope: Scope) -> Expr:
    return Expr("constant", data=Constant(node.name.text, settled(node.value, scope, "a constant")))


def _publish_locations(builders: tuple[MixtureBuilder, ...], top: Scope) -> None:
    for builder in builders:
        for name, entry in builder.locations.entries.items():
            owners = [other.node.name.text for other in builders if name in other.locations.entries]
            if len(owners) == 1:
                top.entries.setdefault(name, entry)
            elif name not in top.entries:
                top.declare(entry.name, partial(Ambiguous, tuple(owners)), checked=False)


def _options(binding: Any) -> tuple[Any, ...]:
    return tuple(map(plain, binding.options if isinstance(binding, Choice) else (binding,)))


def _public(top: Scope) -> dict[str, tuple[Any, ...]]:
    """What each name is, in each kind of component."""
    entries, found = dict(top.entries), {}
    for owner, members in top.collector.namespaces.items():
        entries |= {f"{owner}.{name}": entry for name, entry in members.items()}
    for name, entry in entries.items():
        with suppress(ModelError):  # an ambiguous or partial location is a fault only where it is used
            found[name] = _options(entry.resolve())
    return found


def _is_vector(value: object) -> bool:
    return isinstance(value, Along) and isinstance(value.entry, Expr) and not column_in(value)


def _readable(top: Scope) -> dict[str, tuple[Process | Expr, ...]]:
    readable = {}
    for name, options in _public(top).items():
        if all(isinstance(each, Expr) or (isinstance(each, Process) and not each.variable) for each in options):
            readable[name] = options
        elif all(isinstance(each, tuple) and isinstance(each[0], Expr) for each in options):
            readable |= {f"{name}[{k}]": entries for k, entries in enumerate(zip(*options, strict=False), 1)}
    return readable


def _check_one_kernel_each(nodes: list[tree.Kernel], kernels: Sequence[Kernel]) -> None:
    if not nodes:
        note = "the kernel says how the response depends on the parameters"
        raise model_error("type", "the model has no kernel", None, note, "add `kernel y ~ Normal(mu, sigma)`")
    seen: dict[str, tree.Name] = {}
    for name in (name for node in nodes for name in node.responses):
        if seen.setdefault(name.text, name) is not name:
            raise duplicate(name, seen[name.text])
    used: set[Column] = set()
    for kernel in kernels:
        for column in kernel.columns:
            if column in used:
                message, note = f"`{column.name}` is a response twice", "each of its values would count twice"
                raise model_error("duplicate-name", message, kernel.span, note, "give each response its own column")
            used.add(column)


def _kernel(node: tree.Kernel, scope: Scope) -> Kernel:
    between = node.observed.arguments if node.observed and node.observed.kind == "between" else ()
    first = (between or node.responses)[0]
    if isinstance(first, tree.Name) and scope.find(first.text) and isinstance(values := scope.lookup(first), Along):
        scope = scope.by_entry(values.index)
    first_requirement = len(scope.collector.requirements)
    recorded: tuple[Any, ...] = between or node.responses
    columns = tuple(plain_column(name, scope, may_be_set=True) for name in recorded)
    law = slab = lower_kernel_law(node, columns, scope)
    written = scope.collector.requirements[first_requirement:]
    spans = tuple((each.subject, each.span) for each in written if isinstance(each.subject, Expr))
    if isinstance(law, ArrayLaw):
        law, size = as_kernel(law, len(node.responses), node.distribution, scope)
    else:
        size = 1 if isinstance(law, Distribution | Multinomial) else len(law.arguments)
    if size != len(node.responses):
        message = f"`{law.name}` draws {size} number{'s' * (size > 1)} here, not {len(node.responses)}"
        mend = "match the responses to the distribution, or write one kernel for each"
        note = "a kernel gives the law of exactly the responses that it names"
        raise scope.type_error(message, node.distribution, note, mend)
    while isinstance(slab, Spike):
        if not slab.at.known and not slab.discrete:
            note = "a spike that moves has infinite likelihood wherever it meets a value"
            raise scope.type_error(
                "a kernel's spike must be fixed", node.distribution, note, "write it as `Spike(0, ...)`"
            )
        slab = slab.slab

    observed, observation = node.observed, None
    if between and (entry := scope.find(node.responses[0].text)):
        message = f"`{entry.name.text}` is already declared, on line {entry.name.span.line}"
        note = "an interval-censored response is read from its two bounds, so that declaration would be ignored"
        raise model_error("duplicate-name", message, node.responses[0].span, note, "give the response a new name")
    if observed and not isinstance(law, Distribution):
        mend = "write one kernel for each response"
        note = "that needs the probability of a box, which has no closed form"
        raise scope.type_error("a vector response cannot be censored or rounded", observed, note, mend)
    if observed:
        if observed.kind == "between":
            arguments = (
                tuple(each.leaf for each in columns)
                if columns[0].ranked
                else tuple(scalar(each, scope) for each in between)
            )
        else:
            arguments = tuple(settled(each, scope, "how a value was recorded", True) for each in observed.arguments)
            if observed.kind != "rounded":
                condition(observed.arguments[0], scope)
            if observed.kind == "rounded" or len(arguments) > 1:
                scope.require(arguments[-1], POSITIVE, "the width of `rounded to`", observed.arguments[-1].span)
        observation = Observation(observed.kind, arguments)
    names = tuple(name.text for name in node.responses)
    return Kernel(names, columns, law, observation, node.distribution.span, spans, entry=_entry(node, law, scope))


def _entry(node: tree.Kernel, law: object, scope: Scope) -> Expr | None:
    if node.entry and not isinstance(law, Distribution):
        note, mend = (
            "that needs the probability of a box, which has no closed form",
            "write one kernel for each response",
        )
        raise scope.type_error("a vector response cannot have an entry", node.entry, note, mend)
    return settled(node.entry, scope, "an entry", True) if node.entry else None


def _test(node: tree.Test, scope: Scope) -> Test:
    options = _options(scope.lookup(node.target))
    if not any(isinstance(option, Process) and option.ordered for option in options):
        note = "a test compares the cells of an order, or the knots of a monotone function"
        mend = "test a process declared with `Ordered`, `Monotone` or `Truncated(..., order = ...)`"
        raise scope.type_error(f"`{node.target.span.text}` is not an ordered process", node.target, note, mend)
    if node.by and node.by.text != "cdf":
        raise unknown(node.by, "distance", ["cdf"])
    within = settled(node.within, scope, "the tolerance of a test")
    scope.require(within, OPEN_UNIT | Interval.point(0), "the tolerance of a test", node.within.span)
    processes = tuple(option if isinstance(option, Process) else None for option in options)
    return Test(node.target.span.text, processes, within, "cdf" if node.by else "mass", node.span)
