"""Lowers declarations, and the blocks of them that make a mixture."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ddplang.diagnostics import model_error
from ddplang.families.bounded import Beta
from ddplang.families.multivariate import Dirichlet
from ddplang.ir.allocations import lower_allocations
from ddplang.ir.arguments import arguments_of
from ddplang.ir.columns import column_in
from ddplang.ir.combinations import ByComponent, MixtureName, plain
from ddplang.ir.dependence import mixtures_in, mixtures_of
from ddplang.ir.domains import Order, Positions
from ddplang.ir.entries import lower_entries
from ddplang.ir.expressions import lower, mixture_named, settled
from ddplang.ir.finite import finite_tail
from ddplang.ir.laws import LINEAR, callee_name, draw, draw_scalar, lower_law
from ddplang.ir.library import Defs
from ddplang.ir.linear import lower_linear
from ddplang.ir.locations import common_locations
from ddplang.ir.mass_levels import lower_levels
from ddplang.ir.model import MAX_COMPONENTS, Along, Column, HeadComponent, Mixture, Process, Quantity, Tail, flattened
from ddplang.ir.nesting import combination_of_stick, lower_by_component, with_masses_by_component
from ddplang.ir.processes import lower_process
from ddplang.ir.scope import Choice, Entry, Scope, duplicate, unknown
from ddplang.symbolic.expr import ELEMENT, ONE, STICK_INDEX, Expr, exp, total
from ddplang.symbolic.interval import PROBABILITY, Interval
from ddplang.syntax import tree


def declare(declaration: tree.Declaration, scope: Scope) -> None:
    lowered = partial(lower_by_component, declaration, scope, _lower_declaration)
    scope.declare(declaration.name, lowered, bool(declaration.inputs))


def _lower_declaration(declaration: tree.Declaration, scope: Scope) -> Any:
    name, node = declaration.name.text, declaration.value
    if declaration.random and callee_name(node) == LINEAR and LINEAR not in scope.collector.families:
        return lower_linear(declaration, scope)
    if declaration.inputs:
        binding: Any = lower_process(declaration, scope)
        value, domain = binding.variable.value_at(ELEMENT) if binding.variable else binding.at_element, binding.domain
    elif declaration.entries:
        binding = value = lower_entries(declaration, scope)
        domain = None
    else:
        binding = draw(name, lower_law(node, scope), node, scope) if declaration.random else lower(node, scope)
        value, domain = binding, None
    if isinstance(value, Along) and isinstance(value.entry, Expr) and not (domain or isinstance(value.axis, Positions)):
        domain, value = value.axis, value.entry
    if isinstance(value, Expr | Along | tuple):
        leaves = {leaf for entry in flattened(value) for leaf in entry.leaves if not leaf.known or leaf.op == "column"}
        if declaration.random or all(leaf.op == "variable" for leaf in leaves):
            scope.quantities.append(Quantity(name, value, domain, declaration.random))
        only_shared = all(leaf.op == "variable" and leaf.data.mixture is None for leaf in leaves)
        if scope.mixture is None and (declaration.random or (leaves and only_shared)):
            scope.collector.quantities.append(Quantity(scope.prefix + name, value, domain, declaration.random))
    return binding


def plain_column(name: tree.Name, scope: Scope, may_be_set: bool = False) -> Column:
    column = column_in(scope.lookup(name))
    if column and column.patterns and not may_be_set:
        note = "a unit and a label are each read from one column"
        raise scope.type_error(f"`{name.text}` is a set of columns", name, note, "declare that column on its own")
    if column is None:
        note = "a response, a unit and a label are read straight from the data"
        raise scope.type_error(
            f"`{name.text}` is not a column",
            name,
            note,
            "declare it with `data`, and make any change to its values in the table",
        )
    return column


def _argument(node: tree.Node, caller: Scope) -> Any:
    """Beside values, a def may be handed an order, a process or a mixture by name."""
    if isinstance(node, tree.Name) and caller.find(node.text):
        binding = caller.lookup(node)
        if isinstance(binding, Order | Process | ByComponent | MixtureName):
            return binding
    return lower(node, caller)


class MixtureBuilder:
    """Declares a mixture's names first, and lowers it once every name of the model is known."""

    def __init__(self, node: tree.Mixture, index: int, top: Scope, defs: Defs) -> None:
        self.node, self.index, self.top, self.defs = node, index, top, defs
        self.levels = [part for part in node.parts if isinstance(part, tree.MassesBy)]
        self.tail_levels: list[tree.MassesBy] = []
        parts = self._parts(node.parts)
        head, self.allocations = parts.pop("head", None), parts.pop("allocations", None)
        self.head = head.content if head and isinstance(head.content, tree.Head) else None
        if tail := parts.pop("tail", None):
            assert isinstance(tail.content, tuple)
            inner = self._parts(tail.content)
            self.tail_levels = [part for part in tail.content if isinstance(part, tree.MassesBy)]
            if part := inner.get("allocations"):
                note, mend = "it covers every component, those of a head too", "move it out of `tail`"
                raise top.type_error("`allocations` cannot stand here", part, note, mend)
            if stray := [*parts.values(), *(inner[word] for word in ("head", "tail") if word in inner)]:
                mend = "put `locations`, `masses`, `components` and `null` in one `tail`, beside `head`"
                note = "a mixture has one head and one tail, which do not nest"
                raise top.type_error(f"`{stray[0].keyword}` cannot stand here", stray[0], note, mend)
            parts = inner
        self.parts = parts
        has_tail = bool(parts or tail or not self.head)
        if has_tail and "masses" not in parts:
            message, note = f"`{node.name.text}` has no masses", "they say how likely each component is"
            raise top.type_error(message, node.name, note, "add `masses dirichlet(1)`")

        self.kinds: list[tuple[str, Scope]] = []
        for component in self.head.components if self.head else ():
            scope = self._block(component.body, top.child(prefix=f"{component.name.text}."))
            self._name_namespace(component.name, self, scope.entries)
            self.kinds.append((component.name.text, scope))
        if has_tail:
            locations = parts["locations"].content if "locations" in parts else ()
            self.kinds.append(("the tail", self._block(locations, top.child(mixture=index))))
            self.masses = top.child(mixture=index, in_masses=True)
            if not isinstance(parts["masses"].content, tree.Clause):
                self.masses = self._block(parts["masses"].content, self.masses)
        self.locations = Scope(top.collector)
        for label, scope in self.kinds:
            for name, entry in scope.entries.items():
                if name not in self.locations.entries and (name != "V" or label == "the tail"):
                    self.locations.declare(entry.name, partial(self._location, name), entry.is_process, checked=False)
        named = tuple(component.name.text for component in self.head.components) if self.head else ()
        self._name_namespace(node.name, MixtureName(node.name.text, index, named), self.locations.entries)

    def _name_namespace(self, name: tree.Name, binding: object, members: dict[str, Entry]) -> None:
        self.top.declare(name, lambda: binding)
        self.top.collector.namespaces[name.text] = members

    def _parts(self, parts: Sequence[tree.Node]) -> dict[str, tree.Part]:
        found: dict[str, tree.Part] = {}
        for part in (each for each in parts if isinstance(each, tree.Part)):
            if found.setdefault(part.keyword, part) is not part:
                note = "a mixture has one of each part"
                raise self.top.type_error(f"`{part.keyword}` is given twice", part, note, "keep one")
        return found

    def _block(self, content: Any, scope: Scope) -> Scope:
        hidden = False  # the names of a def's masses meet no others
        if scope.in_masses:
            scope = self._with_stick_index(scope)
        if not isinstance(content, tuple):
            content, scope = self._expand(content, scope)
            hidden = scope.in_masses
        for declaration in content:
            outer = self.top.entries.get(declaration.name.text)
            parameter = scope.parent and scope.parent.entries.get(declaration.name.text)
            if clash := parameter or (not hidden and outer):
                self.top.collector.findings += duplicate(declaration.name, clash.name, scope.call_site).diagnostics
            declare(declaration, scope)
        return scope

    def _with_stick_index(self, scope: Scope) -> Scope:
        name = tree.Name(self.parts["masses"].span, "h")
        outer = scope.parent and scope.parent.find("h")

        def stick_index() -> Expr:
            if outer:
                raise duplicate(name, outer.name)
            return STICK_INDEX

        scope.declare(name, stick_index, checked=False)
        return scope.child()

    def _expand(self, call: tree.Node, caller: Scope) -> tuple[tree.Body, Scope]:
        if not isinstance(call, tree.Call) or not isinstance(call.callee, tree.Name):
            mend = "write `{ ... }`, or call a def such as `dirichlet(1)`"
            note = "locations and masses are lists of declarations"
            raise caller.type_error("expected a block", call, note, mend)
        own = self.defs.own.get(call.callee.text)
        block = own or self.defs.standard.get(call.callee.text)
        if block is None:
            raise unknown(call.callee, "def", [*self.defs.own, *self.defs.standard])
        names = [parameter.text for parameter in block.parameters]
        for position, parameter in enumerate(block.parameters):
            if names.index(parameter.text) < position:
                raise duplicate(parameter, block.parameters[names.index(parameter.text)])
        given = arguments_of(call, caller, names)
        scope = caller.child(parent=None, call_site=None if own else call.span)
        if caller.in_masses:
            scope = self._with_stick_index(scope)
        for parameter in block.parameters:
            scope.declare(parameter, partial(_argument, given[parameter.text], caller))
        return block.body, scope.child()

    def _location(self, name: str) -> Any:
        for label, scope in self.kinds:
            if name not in scope.entries:
                note = "the kernel reads the same locations from every component"
                mend = f"add `{name} ~ ...` or `{name} = ...` to it"
                message = f"{label if label == 'the tail' else f'`{label}`'} has no location `{name}`"
                raise model_error("head-mismatch", message, self.node.name.span, note, mend)
        options = tuple(scope.entries[name].resolve() for _, scope in self.kinds)
        return Choice(Expr("kind", data=self.index), options) if self.head else options[0]

    def _stick(self, scope: Scope) -> Expr:
        entry = scope.entries["V"]
        binding = plain(entry.resolve())
        stick = binding.value if isinstance(binding, Process) else binding
        if not isinstance(stick, Expr):
            note = "a stick is the share that one component takes of the mass that is left"
            raise scope.type_error("`V` must be a single number", entry.name, note, "write `V ~ Beta(1, 1)`")
        if not scope.in_masses and mixtures_in([stick]) - {self.index}:
            note, mend = "only the sticks of a tail can", "let the head's stick be the same for all of its components"
            raise scope.type_error("a head's `V` that depends on another mixture is not built", entry.name, note, mend)
        locations = sorted(
            v.name for v in stick.sources("variable") if self.index in mixtures_of(v) and not v.in_masses
        )
        if locations or self.index in stick.sources("kind"):
            message = f"`V` uses the location `{locations[0]}`" if locations else "`V` uses a location"
            note = "sticks and locations are drawn independently"
            raise scope.type_error(message, entry.name, note, "declare what it needs in `masses`")
        scope.require(stick, PROBABILITY, "the stick `V`", entry.name.span)
        return stick

    def _head(self, head: tree.Head) -> tuple[HeadComponent, ...]:
        scopes = [scope for _, scope in self.kinds[: len(head.components)]]
        with_sticks = [scope for scope in scopes if "V" in scope.entries]
        choice = "write one `masses ~ Dirichlet(...)` in the head, or define a stick `V` in each component"
        if not scopes or len(head.masses) + bool(with_sticks) != 1:
            problem = "components" if not scopes else "masses" if not head.masses else "single source of masses"
            note = "a head lists components, and says in one way how much mass each has"
            raise model_error("head-mismatch", f"the head has no {problem}", head.span, note, choice)
        if head.masses:
            sticks = self._joint_sticks(head.masses[0], scopes)
        else:
            # With no tail, the last component takes what is left.
            for component, scope in zip(head.components[: len(self.kinds) - 1], scopes, strict=False):
                if scope not in with_sticks:
                    message = f"`{component.name.text}` has no stick `V`"
                    note = "the other components take their mass by sticks, so this one needs its own"
                    raise model_error("head-mismatch", message, component.name.span, note, choice)
            sticks = [self._stick(scope) if "V" in scope.entries else ONE for scope in scopes]
        pairs = zip(head.components, sticks, strict=True)
        return tuple(HeadComponent(each.name.text, stick, each.name.span) for each, stick in pairs)

    def _joint_sticks(self, node: tree.Node, scopes: list[Scope]) -> list[Expr]:
        """Dirichlet masses are independent beta sticks."""
        law = lower_law(node, self.top)
        if not isinstance(law, Dirichlet) or len(law.concentrations) != len(self.kinds):
            message = f"the head's masses must be a `Dirichlet` of {len(self.kinds)} numbers"
            mend = "give one for each of: " + ", ".join(label for label, _ in self.kinds)
            note = "each head component has an entry, and the last is for the whole tail if there is one"
            raise model_error("head-mismatch", message, node.span, note, mend)
        weights = law.concentrations
        return [
            draw_scalar("V", Beta(weights[i], total(weights[i + 1 :])), node, scope).value if weights[i + 1 :] else ONE
            for i, scope in enumerate(scopes)
        ]

    def _tail(self) -> Tail:
        masses, limit = self.parts["masses"], None
        if isinstance(masses.content, tree.Clause):
            law, count = masses.content.items[0], self.parts.get("components")
            return finite_tail(self.node.name.text, law, count, self.masses, bool(self.allocations))
        if "V" not in self.masses.entries:
            note = "each component takes the share `V` of the mass that is left"
            raise self.top.type_error("the masses define no stick `V`", masses, note, "add `V ~ Beta(1, 1)`")
        if part := self.parts.get("components"):
            assert isinstance(part.content, tree.Node)
            limit = settled(part.content, self.top, "the number of components")
            self.top.require(limit, Interval.closed(1, MAX_COMPONENTS, whole=True), "`components`", part.span)
        stick, has_null = self._stick(self.masses), "null" in self.parts
        return Tail(stick, limit, has_null, masses.span, combination=combination_of_stick(stick, self.masses))

    def build(self) -> Mixture:
        def by_column(lines: list[tree.MassesBy]) -> list[tree.MassesBy]:
            return [line for line in lines if not mixture_named(line.column, self.top)]

        node, head = self.node, self.head
        mixture = Mixture(
            node.name.text,
            self.index,
            plain_column(node.per, self.top) if node.per else None,
            self._head(head) if head else (),
            plain_column(head.labels, self.top) if head and head.labels else None,
            self._tail() if self.parts else None,
            node.name.span,
            common_locations(self.index, [scope.quantities for _, scope in self.kinds]),
            lower_levels(by_column(self.levels), by_column(self.tail_levels), self.top, plain_column),
            allocations=lower_allocations(self.allocations, node, self.top) if self.allocations else None,
        )
        mixture = with_masses_by_component(mixture, self.levels + self.tail_levels, bool(self.levels), self.top)
        for kind, (component, (_, scope)) in enumerate(zip(mixture.head, self.kinds, strict=False)):
            mass = exp(mixture.log_share(kind))
            if not mass.known and not mass.sources("column") and "mass" not in scope.entries:
                self.top.collector.quantities.append(Quantity(f"{component.name}.mass", mass))
        return mixture
