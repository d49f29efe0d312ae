"""Writes out expressions, in the lines of one function.

Each is worked out once, outside every loop that it does not depend on. What the data alone settle is not worked out
here at all, but read from a table, in which a vector takes a run of columns. Loops over axes enclose those over rows
wherever they can, so that the rows vectorise. No text of the user's reaches the code except through `stem`.
"""

from __future__ import annotations

import math
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from ddplang.codegen.layout import Inputs, numbered
from ddplang.codegen.naming import Names, stem
from ddplang.codegen.spelling import spell
from ddplang.ir.domains import Starts, Steps
from ddplang.ir.joint import known_array
from ddplang.ir.model import Variable
from ddplang.plan.routines import Routine, Scope
from ddplang.plan.sites import INDEX, KIND, LINK, SLOT_HEADER, TILE
from ddplang.symbolic.expr import ELEMENT, PROBE, Expr, substitute, walk
from ddplang.symbolic.loops import at_index, index_of, indices_in
from ddplang.symbolic.structure import INTEGRAL_NODES

# What a reduction starts from, and how it takes in one more value.
REDUCTIONS = {"sum": ("0.0", "{0} += {1}"), "largest": ("-INF", "{0} = larger({0}, {1})")}
_MOST_ON_STACK = 4096


class Writer:
    def __init__(self, routine: Routine, inputs: Inputs) -> None:
        self.routine, self.inputs = routine, inputs
        self._links = () if routine.mixture is None else inputs.links.get(routine.mixture, ())
        self.lines: list[str] = []
        self.prologue: list[str] = []
        self.epilogue: list[str] = []
        self.depth = 1
        self.names: ChainMap[Expr, str] = ChainMap()
        self.pointers: dict[str, str] = {}
        self._fresh = Names().fresh
        self.scope: Scope = None

    # Writing lines

    def _line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    def _assign(self, text: str, hint: str = "t") -> str:
        name = self._fresh(hint)
        self._line(f"{name} = {text}")
        return name

    def _pointer(self, source: str, hint: str) -> str:
        """Something fetched once, at the top of the function."""
        if source not in self.pointers:
            self.pointers[source] = self._fresh(hint)
            self.prologue.append(f"    {self.pointers[source]} = {source}")
        return self.pointers[source]

    def _room(self, size: object, hint: str, is_single: bool = False) -> str:
        name = self._fresh(hint)
        self.prologue.append(f"    {name} = stack{'_singles' * is_single}({size})")
        return name

    def _tile(self, hint: str) -> str:
        """Room for a number in each row."""
        return self._room(TILE, hint, self.routine.is_rough)

    def _large_room(self, size: str, hint: str, is_single: bool = False) -> str:
        """On the heap, unless its size is written out and small."""
        if size.isdigit() and int(size) <= _MOST_ON_STACK:
            return self._room(size, hint, is_single)
        name = self._fresh(hint)
        self.prologue.append(f"    {name} = borrow{'_singles' * is_single}({size})")
        self.epilogue.append(f"    release({name})")
        return name

    @contextmanager
    def _block(self, header: str) -> Iterator[None]:
        self._line(header)
        self.depth, self.names = self.depth + 1, self.names.new_child()
        yield
        self.depth, self.names = self.depth - 1, self.names.parents

    def _count(self, scope: Scope) -> str:
        if scope is None or scope == "rows":
            return "1" if scope is None else self._pointer("stop - start", "size")
        return self._pointer(f"m.sizes[{numbered(self.inputs.domains, scope)}]", "size")

    def _rows(self) -> str:
        """Their number, counting every copy."""
        copies = f"shifted(table[{self.inputs.copies_column}], start)"
        unless_single = "" if self.routine.is_rough else " if m.merged else stop - start"
        return self._pointer(f"sum_of({copies}, stop - start){unless_single}", "rows")

    @contextmanager
    def _loop(self, scope: Scope, roots: Sequence[Expr], count: str | None = None) -> Iterator[None]:
        for node in self._frontier(roots, lambda node: not self._varies(node)):
            self.value(node)
        if scope is None:
            yield
            return
        for node in self._frontier(roots, lambda node: self._is_input(node) and _is_run(node)):
            self._run_pointer(node)
        outer, self.scope = self.scope, scope
        with self._block(f"for i in range({count or self._count(scope)}):"):
            yield
        self.scope = outer

    @contextmanager
    def _along(self, index: Expr, roots: Sequence[Expr], bounds: Sequence[Expr] = ()) -> Iterator[str]:
        """A loop over an axis, before which is worked out what does not change along it."""
        for node in self._invariants(roots, index):
            if self.scope or not self._varies(node):
                self.value(node)
        limits = ", ".join(map(self._index, bounds or [index.data[0].length]))
        outer, name = self.names, self._fresh("j")
        self.names = ChainMap({node: text for node, text in outer.items() if index not in node.leaves})
        with self._block(f"for {name} in range({limits}):"):
            self.names[index] = name
            yield name
        self.names = outer

    # Classifying expressions

    def _invariants(self, roots: Sequence[Expr], index: Expr) -> list[Expr]:
        """The largest subexpressions that can be worked out before a loop over the index."""

        def is_ready(node: Expr) -> bool:
            unknowns = indices_in(node) | (node.leaves & {PROBE})
            return all(each in self.names and each is not index for each in unknowns)

        nodes = walk(
            *roots, stop=lambda node: is_ready(node) or self._is_input(node) or node.operator.binds == "element"
        )
        return [node for node in nodes if is_ready(node) and node not in self.names]

    def _varies(self, node: Expr) -> bool:
        return any(leaf.operator.by_row or leaf is PROBE or self._foreign(leaf) is not None for leaf in node.leaves)

    def _foreign(self, leaf: Expr) -> int | None:
        """The other mixture that a leaf belongs to, if any."""
        owner = leaf.data.mixture if leaf.op == "variable" else leaf.data if leaf.op == "kind" else None
        return None if owner == self.routine.mixture or owner in self._links else owner

    def _is_input(self, node: Expr) -> bool:
        is_redone = node.operator.cheap and (node.sources("column") or indices_in(node))
        return node.known and node.op not in ("number", "by_precision", "index") and not is_redone

    def _is_opaque(self, node: Expr) -> bool:
        return node in self.names or self._is_input(node) or node.operator.binds is not None

    def _frontier(self, roots: Sequence[Expr], wanted: Callable[[Expr], bool]) -> list[Expr]:
        """The largest subexpressions that are wanted."""
        nodes = walk(*roots, stop=lambda n: wanted(n) or (self._is_opaque(n) and n.operator.binds != "probe"))
        return [node for node in nodes if wanted(node) and node not in self.names]

    # Expressions

    def _index(self, node: Expr) -> str:
        if node.op == "number":
            return str(int(node.data))
        if node.op in ("index", "element"):
            return self.value(node)
        return self._count(node.data) if node.op == "length" else f"int({self.value(node)})"

    def value(self, root: Expr) -> str:
        for node in walk(root, stop=self._is_opaque):
            if node not in self.names:
                self.names[node] = self._spell(node)
        return self.names[root]

    def _position(self, node: Expr, scope: Scope) -> str:
        """In a table, of the node's column or the first of its run."""
        nodes = self.inputs.columns.setdefault(scope, [])
        runs = Counter(index.data[0] for each in nodes[: numbered(nodes, node)] for index in indices_in(each))
        lengths = [f"{count} * {self._count(axis)}" for axis, count in runs.items()]
        return " + ".join([str(nodes.index(node) - runs.total()), *lengths])

    def _run_pointer(self, node: Expr) -> str:
        """The column that a vector has at the current position of its index."""
        if (key := Expr("run", node)) not in self.names:
            vector, index = _as_vector(node)
            source = f"shifted(table[{self._position(vector, 'rows')} + {self._index(index)}], start)"
            self.names[key] = self._assign(source, _column_hint(node))
        return self.names[key]

    def _entry(self, node: Expr, position: Expr) -> str:
        """Of a vector that the data settle."""
        vector = _as_vector(node)[0]
        if node.sources("column"):
            return self._assign(f"table[{self._position(vector, 'rows')} + {self._index(position)}][start + i]")
        return self._assign(f"{self.value(known_array('entries', vector))}[{self._index(position)}]")

    def _column_pointer(self, node: Expr, scope: Scope) -> str:
        if _is_run(node):
            return self._run_pointer(node)
        position, hint = self._position(node, scope), _column_hint(node)
        if scope == "rows":
            return self._pointer(f"shifted(table[{position}], start)", hint)
        return self._pointer(f"m.tables[{numbered(self.inputs.domains, scope)}][{position}]", hint)

    def _column(self, node: Expr) -> str:
        assert self.scope is not None
        return self._column_pointer(node, self.scope) + "[i]"

    def _block_start(self, owner: int | None) -> str:
        if owner is None or owner == self.routine.mixture:
            return "" if owner is None else "at + "
        if owner in self._links:
            place = SLOT_HEADER + LINK * self._links.index(owner) + 1
            return self._pointer(f"int(m.values[at + {place}])", "linked") + " + "
        return f"int({self._column(Expr('slot', data=owner))}) + "

    def _offset(self, variable: Variable) -> str:
        dynamic = f"m.offsets[{list(self.inputs.variables).index(variable)}]"
        offset = self._pointer(dynamic, "offset") if variable.domain else self.inputs.static[variable]
        return f"{self._block_start(variable.mixture)}{offset}"

    def _array_of(self, variable: Variable) -> str:
        source = f"shifted({self._pointer('m.values', 'values')}, {self._offset(variable)})"
        fetch = self._pointer if self._foreign(variable.leaf) is None else self._assign
        return fetch(source, stem(variable.name))

    def _spell(self, node: Expr) -> str:
        op, args = node.op, node.args
        if op == "number":
            text = repr(node.data) if math.isfinite(node.data) else repr(node.data).upper()
            return f"({text})" if node.data < 0 else text
        if op == "array":
            return self._pointer(f"m.arrays[{numbered(self.inputs.arrays, node)}]", node.data[0])
        if op in ("argument", "copies") or (self._is_input(node) and node.sources("column")):
            return self._column(node)
        if self._is_input(node) and indices_in(node):
            return self._entry(node, *indices_in(node))
        if self._is_input(node):
            hint = stem(node.data.name) if op == "constant" else "fixed"
            return self._pointer(f"m.fixed[{numbered(self.inputs.fixed, node)}]", hint)
        values = self._pointer("m.values", "values") if op in ("variable", "kind", "stick_index") else ""
        match op:
            case "variable" if node.data.is_array:
                return self._array_of(node.data)
            case "variable":
                prefix = "" if node.data.scale == "identity" else f"{node.data.scale}_"
                return self._assign(f"{values}[{self._offset(node.data)}]", stem(prefix + node.data.name))
            case "kind":
                return self._assign(f"{values}[{self._block_start(node.data)}{KIND}]", "kind")
            case "stick_index":
                return self._assign(f"{values}[at + {INDEX}]", "h")
            case "size":
                return self._count(node.data)
            case "element" | "row":
                return "i" if op == "element" else "(start + i)"
            case "key" | "draw_key" | "coordinate":
                return self._pointer(f"m.{op}", op)
            case "field":
                return self._pointer(f"m.fields[{numbered(self.inputs.fields, node.data)}]", "field")
            case "tune":
                room = self._filled([self.names[arg] for arg in args[1:]], "shape")
                return self._assign(f"tune({self.names[args[0]]}, {room})", "tuned")
            case "item":
                return self._assign(f"{self.names[args[0]]}[{self._index(args[1])}]")
            case "climb" | "climb_along" | "ties":
                return self._climb(node)
            case "invert":
                return self._invert(node)
            case "integral":
                return self._integrate(args[0])
            case "index":
                raise AssertionError(f"nothing loops over {node}")
            case "pick" if args[0].known:
                return self._entry(*args)
            case "pick":
                return self.value(at_index(args[0], node.data[0], args[1]))
            case "sum" | "largest":
                return self._reduce(node)
            case "tabulate":
                return self._tabulate(node)
        return self._assign(spell(node, [self.names[arg] for arg in args], in_loop=self.scope == "rows"))

    def _filled(self, entries: list[str], hint: str) -> str:
        room = self._room(len(entries), hint)
        for position, entry in enumerate(entries):
            self._line(f"{room}[{position}] = {entry}")
        return room

    def _reduce(self, node: Expr) -> str:
        (body, *bounds), (start, step) = node.args, REDUCTIONS[node.op]
        result = self._assign(start, node.op)
        with self._along(node.data[0], [body], bounds):
            self._line(step.format(result, self.value(body)))
        return result

    def _tabulate(self, node: Expr) -> str:
        lengths = [self._index(index.data[0].length) for index in node.data]
        room, place = self._large_room(" * ".join(lengths), "array"), ""
        with ExitStack() as loops:
            for index, length in zip(node.data, lengths, strict=True):
                position = loops.enter_context(self._along(index, node.args))
                place = f"({place}) * {length} + {position}" if place else position
            self._line(f"{room}[{place}] = {self.value(node.args[0])}")
        return room

    def _climb(self, node: Expr) -> str:
        domain, rooms = node.data, []
        # Another mixture's slot is found by row, so that must be done before the loops below take over `i`.
        for leaf in walk(*node.args[:-1]):
            if self._foreign(leaf) is not None:
                self.value(leaf)
        row = self._assign("i", "row") if self.scope else None
        halves: list[Scope] = [Starts(domain), Steps(domain)]
        for over, value in zip(halves * 2, node.args[:-1], strict=False):
            rooms.append(self._room(self._count(over), type(over).__name__.lower()))
            # Inside, the element is this loop's own, whatever an outer loop made of it.
            outer, self.names = self.names, ChainMap({k: v for k, v in self.names.items() if ELEMENT not in k.leaves})
            with self._loop(over, [value]):
                self._line(f"{rooms[-1]}[i] = {self.value(value)}")
            self.names = outer
        if row:
            self._line(f"i = {row}")
        values = self._room(self._count(domain), "cells")
        self._line(f"{node.op}({values}, {', '.join(rooms)}, {self.value(node.args[-1])})")
        return values

    def _invert(self, node: Expr) -> str:
        """The least value, from low to high, at which a condition holds."""
        condition, *bounds = node.args
        for part in self._frontier([condition], lambda part: PROBE not in part.leaves):
            self.value(part)
        low, high = (self._assign(self.value(bound), hint) for bound, hint in zip(bounds, ("low", "high"), strict=True))
        self._line(f"{low} = np.nextafter({low}, -INF)")
        with self._block("for _ in range(64):"):
            probe = self.names[PROBE] = self._assign(f"midpoint({low}, {high})", "probe")
            self._line(f"{low}, {high} = ({low}, {probe}) if {self.value(condition)} else ({probe}, {high})")
        return high

    def _integrate(self, integrand: Expr) -> str:
        """By the midpoint rule, as the probe runs from -1 to 1."""
        for part in self._frontier([integrand], lambda part: PROBE not in part.leaves):
            self.value(part)
        total, node, step = self._assign("0.0", "integral"), self._fresh("node"), 2 / INTEGRAL_NODES
        with self._block(f"for {node} in range({INTEGRAL_NODES}):"):
            self.names[PROBE] = self._assign(f"({node} + 0.5) * {step} - 1", "probe")
            self._line(f"{total} += {step} * {self.value(integrand)}")
        return total


def _is_run(node: Expr) -> bool:
    return bool(node.sources("column") and indices_in(node))


def _as_vector(node: Expr) -> tuple[Expr, Expr]:
    """The node in the first index of its axis, so that all loops share its place; and the index that it had."""
    [index] = indices_in(node)
    return substitute(node, {index: index_of(index.data[0])}), index


def _column_hint(node: Expr) -> str:
    columns = sorted(column.name for column in node.sources("column"))[:2]
    return stem(*columns) if node.op == "column" else stem(node.op, *columns) if columns else node.op
