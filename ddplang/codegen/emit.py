"""Turns one routine into a Python function of scalar loops that LLVM can vectorise.

Each expression is worked out once, outside every loop that it does not depend on. What the data alone
settle is not worked out here at all, but read from a table. No text of the user's reaches the code
except through `identifier`.
"""

from __future__ import annotations

import math
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby

from ddplang.codegen.layout import COPIES, Inputs, numbered
from ddplang.codegen.spelling import ARRAY_OPS, CHEAP, identifier, spell
from ddplang.codegen.tiled import by_tiles
from ddplang.families.base import Distribution
from ddplang.ir.domains import Starts, Steps
from ddplang.ir.model import Variable
from ddplang.plan.routines import SCALAR_ONLY, TILED, Add, Draw, Put, Routine, Scope
from ddplang.plan.sites import INDEX, KIND, TILE
from ddplang.symbolic.expr import ELEMENT, ONE, PROBE, ZERO, Expr, total, walk, where

SIGNATURE = "m: Memory, at: int, table: list[Floats], start: int, stop: int, out: Floats"
_BY_ROW = {"column", "element", "argument", "row", "copies"}


class Emitter:
    def __init__(self, routine: Routine, inputs: Inputs) -> None:
        self.routine, self.inputs = routine, inputs
        self.lines: list[str] = []
        self.prologue: list[str] = []
        self.depth = 1
        self.names: ChainMap[Expr, str] = ChainMap()
        self.pointers: dict[str, str] = {}
        self.taken: Counter[str] = Counter()
        self.scope: Scope = None

    def function(self, name: str) -> str:
        statements = self.routine.statements
        for statement in statements:
            if isinstance(statement, Draw):
                self._draw(statement)
        if puts := [statement for statement in statements if isinstance(statement, Put)]:
            self._puts(puts)
        elif not statements:
            self._line("fill(out, stop - start, 0.0)")
        adds = [statement for statement in statements if isinstance(statement, Add)]
        for scope in dict.fromkeys(add.over for add in adds):
            self._adds([add for add in adds if add.over == scope], scope)
        head = ["@Entry", f"def {name}({SIGNATURE}) -> float:", f'    """{self.routine.purpose}"""']
        return "\n".join([*head, *self.prologue, *self.lines, "    return 0.0"])

    # Writing lines

    def _line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    def _fresh(self, hint: str) -> str:
        self.taken[hint] += 1
        return f"{hint}_{self.taken[hint]}" if hint != "t" else f"t{self.taken[hint]}"

    def _assign(self, text: str, hint: str = "t") -> str:
        name = self._fresh(hint)
        self._line(f"{name} = {text}")
        return name

    def _pointer(self, source: str, hint: str) -> str:
        """Something fetched once, at the top of the function."""
        if source not in self.pointers:
            self.pointers[source] = hint if hint == "p" else self._fresh(hint)
            self.prologue.append(f"    {self.pointers[source]} = {source}")
        return self.pointers[source]

    def _room(self, size: object, hint: str) -> str:
        name = self._fresh(hint)
        self.prologue.append(f"    {name} = stack({size})")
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
        return self._pointer(f"sum_of({copies}, stop - start) if m.merged else stop - start", "rows")

    @contextmanager
    def _loop(self, scope: Scope, roots: Sequence[Expr], count: str | None = None) -> Iterator[None]:
        for node in self._frontier(roots, lambda node: not self._varies(node)):
            self.value(node)
        if scope is None:
            yield
            return
        outer, self.scope = self.scope, scope
        with self._block(f"for i in range({count or self._count(scope)}):"):
            yield
        self.scope = outer

    # Classifying expressions

    def _varies(self, node: Expr) -> bool:
        return any(leaf.op in _BY_ROW or leaf is PROBE or self._foreign(leaf) is not None for leaf in node.leaves)

    def _foreign(self, leaf: Expr) -> int | None:
        """The other mixture that a leaf belongs to, if any."""
        owner = leaf.data.mixture if leaf.op == "variable" else leaf.data if leaf.op == "kind" else None
        return None if owner == self.routine.mixture else owner

    def _is_input(self, node: Expr) -> bool:
        return node.known and node.op != "number" and not (node.op in CHEAP and node.sources("column"))

    def _is_opaque(self, node: Expr) -> bool:
        return node in self.names or self._is_input(node) or node.op in ("climb", "ties", "invert")

    def _frontier(self, roots: Sequence[Expr], wanted: Callable[[Expr], bool]) -> list[Expr]:
        """The largest subexpressions that are wanted."""
        nodes = walk(*roots, stop=lambda node: wanted(node) or (self._is_opaque(node) and node.op != "invert"))
        return [node for node in nodes if wanted(node) and node not in self.names]

    def _vectorises(self, *roots: Expr) -> bool:
        nodes = walk(*roots, stop=lambda node: self._is_input(node) or not self._varies(node))
        scalar = SCALAR_ONLY | TILED
        return not any(node.op in scalar and self._varies(node) and not self._is_input(node) for node in nodes)

    def _is_gather(self, node: Expr) -> bool:
        if node.op in ("item", "interpolate"):
            return self._varies(node)
        return self._foreign(node) is not None and not (node.op == "variable" and node.data.is_array)

    def _distinct_rows(self, nodes: Sequence[Expr]) -> str | None:
        """A count that is 1 in a tile whose rows all agree in these. Long tables are sorted so that most do."""
        if not nodes or any(leaf.op != "column" and self._varies(leaf) for node in nodes for leaf in node.leaves):
            return None
        read = [node for node in walk(*nodes, stop=self._is_input) if self._is_input(node) and self._varies(node)]
        self.inputs.keys.update(dict.fromkeys(read))
        size = self._count("rows")
        agree = " and ".join(f"all_equal({self._column_pointer(node, 'rows')}, {size})" for node in read)
        return self._pointer(f"1 if {agree} else {size}", "distinct")

    def _stage(self, nodes: Sequence[Expr], distinct: str | None = None) -> list[str]:
        """Works these out in a loop of their own, as a gather or a scatter would keep its loop scalar."""
        rooms = [self._room(TILE, "staged") for _ in nodes]
        if nodes:
            with self._loop("rows", nodes, distinct):
                for room, node in zip(rooms, nodes, strict=True):
                    self._line(f"{room}[i] = {self.value(node)}")
            self.names.update({node: f"{room}[i]" for room, node in zip(rooms, nodes, strict=True)})
        for room in rooms if distinct else ():
            self._line(f"fill(shifted({room}, {distinct}), {self._count('rows')} - {distinct}, {room}[0])")
        return rooms

    def _stage_gathers(self, roots: Sequence[Expr]) -> None:
        for node in self._frontier(roots, lambda node: not self._varies(node)):
            self.value(node)
        if self._vectorises(*roots):
            gathers = self._frontier(roots, self._is_gather)
            self._stage(gathers, self._distinct_rows(gathers))
        for node in list(walk(*roots, stop=self._is_opaque)):
            if node.op == "tiled" and node not in self.names:
                self._call_on_tile(node)

    def _call_on_tile(self, node: Expr) -> None:
        arguments, found = self._room(len(node.args) * TILE, "arguments"), self._room(TILE, node.data)
        with self._loop("rows", node.args):
            for channel, argument in enumerate(node.args):
                self._line(f"{arguments}[{_place(channel)}] = {self.value(argument)}")
        address = f"m.tiled[{numbered(self.inputs.tiled, node.data)}]"
        self._line(f"invoke({address}, {arguments}, {self._count('rows')}, {found})")
        self.names[node] = f"{found}[i]"

    # Statements

    def _split_masks(self, statements: Sequence[Add | Put], scope: Scope) -> tuple[list, list]:
        """Masking lets a loop vectorise; where it cannot anyway, a branch saves the work."""
        masked, branched = [], []
        for each in statements:
            value = each.value
            if scope == "rows":
                value = by_tiles(value, each.only_if, lambda node: self._is_opaque(node) or not self._varies(node))
            if each.only_if is ONE or self._vectorises(value):
                masked.append(replace(each, value=where(each.only_if, value, 0), only_if=ONE))
            else:
                branched.append(each)
        return masked, branched

    def _branches(self, statements: Sequence[Add | Put], scope: Scope) -> None:
        for condition, group in groupby(statements, key=lambda statement: statement.only_if):
            chosen = list(group)
            roots = [
                condition,
                *(each.value for each in chosen),
                *(each.index for each in chosen if isinstance(each, Add)),
            ]
            with self._loop(scope, roots), self._block(f"if {self.value(condition)}:"):
                for each in chosen:
                    place = self._index(each.index) if isinstance(each, Add) else _place(each.channel)
                    self._line(f"out[{place}] += {self.value(each.value)}")

    def _puts(self, puts: Sequence[Put]) -> None:
        masked, branched = self._split_masks(puts, "rows")
        channels = {put.channel: total(each.value for each in masked if each.channel == put.channel) for put in puts}
        self._stage_gathers(list(channels.values()))
        with self._loop("rows", list(channels.values())):
            for channel, value in channels.items():
                self._line(f"out[{_place(channel)}] = {self.value(value)}")
        self._branches(branched, "rows")

    def _adds(self, adds: Sequence[Add], scope: Scope) -> None:
        masked, branched = self._split_masks(adds, scope)
        merged: dict[Expr, Expr] = {}
        for add in masked:
            merged[add.index] = merged.get(add.index, ZERO) + add.value
        scattered = {index: value for index, value in merged.items() if self._varies(index)}
        summed = {index: value for index, value in merged.items() if index not in scattered and self._varies(value)}
        for index, value in merged.items():
            if index not in scattered and index not in summed:
                times = "" if scope is None else f"{self._rows() if scope == 'rows' else self._count(scope)} * "
                self._line(f"out[{self._index(index)}] += {times}{self.value(value)}")
        if scope == "rows":
            self._stage_gathers([*summed.values(), *scattered.values()])
            summed, scattered = ({k: value * COPIES for k, value in each.items()} for each in (summed, scattered))
            branched = [replace(add, value=add.value * COPIES) for add in branched]
        if summed:
            totals = [self._assign("0.0", "total") for _ in summed]
            with self._loop(scope, list(summed.values())):
                for name, value in zip(totals, summed.values(), strict=True):
                    self._line(f"{name} += {self.value(value)}")
            for name, index in zip(totals, summed, strict=True):
                self._line(f"out[{self._index(index)}] += {name}")
        if scattered:
            self._scatter(scattered, scope)
        self._branches(branched, scope)

    def _scatter(self, values: dict[Expr, Expr], scope: Scope) -> None:
        distinct = self._distinct_rows(list(values)) if scope == "rows" else None
        rooms = self._stage(list(dict.fromkeys(values.values()))) if scope == "rows" else []
        if distinct:
            with self._block(f"if {distinct} == 1:"):
                for room in rooms:
                    self._line(f"{room}[0] = sum_of({room}, {self._count(scope)})")
        with self._loop(scope, [*values, *values.values()], distinct):
            for index, value in values.items():
                self._line(f"out[{self._index(index)}] += {self.value(value)}")
        # What was staged may now be a sum.
        for value in values.values() if rooms else ():
            self.names.pop(value, None)

    def _draw(self, draw: Draw) -> None:
        variable, values = draw.variable, draw.values
        target, by_element = self._array_of(variable), isinstance(variable.law, Distribution) and variable.domain
        if by_element:
            with self._loop(variable.domain, values), self._block(f"if np.isnan({target}[i]):"):
                self._line(f"{target}[i] = {self.value(values[0])}")
            return
        exists = f"{self._count(variable.domain)} and " if variable.domain else ""
        last = f"{self._count(variable.domain)} - 1" if variable.domain else 0
        with self._block(f"if {exists}np.isnan({target}[{last}]):"):
            if values[0].op == "draw_field":  # in place, as it keeps the values that are there
                self._line(f"draw_field({', '.join([target, *map(self.value, values[0].args)])})")
            elif variable.domain:
                self._line(f"copy({self.value(values[0])}, {target}, {self._count(variable.domain)})")
            for position, value in enumerate(() if variable.domain else values):
                self._line(f"{target}[{position}] = {self.value(value)}")

    # Expressions

    def _index(self, node: Expr) -> str:
        return str(int(node.data)) if node.op == "number" else "i" if node is ELEMENT else f"int({self.value(node)})"

    def value(self, root: Expr) -> str:
        for node in walk(root, stop=self._is_opaque):
            if node not in self.names:
                self.names[node] = self._spell(node)
        return self.names[root]

    def _column_pointer(self, node: Expr, scope: Scope) -> str:
        position = numbered(self.inputs.columns.setdefault(scope, []), node)
        hint = "_".join(sorted(identifier(column.name) for column in node.sources("column"))[:2]) or node.op
        hint = hint if node.op in ("column", hint) else f"{node.op}_{hint}"
        if scope == "rows":
            return self._pointer(f"shifted(table[{position}], start)", hint)
        return self._pointer(f"m.tables[{numbered(self.inputs.domains, scope)}][{position}]", hint)

    def _column(self, node: Expr) -> str:
        assert self.scope is not None
        return self._column_pointer(node, self.scope) + "[i]"

    def _block_start(self, owner: int | None) -> str:
        if owner is None or owner == self.routine.mixture:
            return "" if owner is None else "at + "
        return f"int({self._column(Expr('slot', data=owner))}) + "

    def _offset(self, variable: Variable) -> str:
        dynamic = f"m.offsets[{list(self.inputs.variables).index(variable)}]"
        offset = self._pointer(dynamic, "offset") if variable.domain else self.inputs.static[variable]
        return f"{self._block_start(variable.mixture)}{offset}"

    def _array_of(self, variable: Variable) -> str:
        source = f"shifted({self._pointer('m.values', 'p')}, {self._offset(variable)})"
        fetch = self._pointer if self._foreign(variable.leaf) is None else self._assign
        return fetch(source, identifier(variable.name))

    def _spell(self, node: Expr) -> str:
        op, args = node.op, node.args
        if op == "number":
            text = repr(node.data) if math.isfinite(node.data) else repr(node.data).upper()
            return f"({text})" if node.data < 0 else text
        if op == "array":
            return self._pointer(f"m.arrays[{numbered(self.inputs.arrays, node)}]", node.data[0])
        if op in ("argument", "copies") or (self._is_input(node) and node.sources("column")):
            return self._column(node)
        if self._is_input(node):
            hint = identifier(node.data.name) if op == "constant" else "fixed"
            return self._pointer(f"m.fixed[{numbered(self.inputs.fixed, node)}]", hint)
        values = self._pointer("m.values", "p") if op in ("variable", "kind", "stick_index") else ""
        match op:
            case "variable" if node.data.is_array:
                return self._array_of(node.data)
            case "variable":
                prefix = "" if node.data.scale == "identity" else f"{node.data.scale}_"
                return self._assign(f"{values}[{self._offset(node.data)}]", prefix + identifier(node.data.name))
            case "kind":
                return self._assign(f"{values}[{self._block_start(node.data)}{KIND}]", "kind")
            case "stick_index":
                return self._assign(f"{values}[at + {INDEX}]", "h")
            case "size":
                return self._count(node.data)
            case "element" | "row":
                return "i" if op == "element" else "(start + i)"
            case "key" | "draw_key" | "nudge":
                return self._pointer(f"m.{op}", op)
            case "field":
                return self._pointer(f"m.fields[{numbered(self.inputs.fields, node.data)}]", "field")
            case "tune":
                room = self._filled([self.names[arg] for arg in args[1:]], "shape")
                return self._assign(f"tune({self.names[args[0]]}, {room})", "tuned")
            case "item":
                return self._assign(f"{self.names[args[0]]}[{self._index(args[1])}]")
            case "climb" | "ties":
                return self._climb(node)
            case "invert":
                return self._invert(node)
        operands = [self.names[arg] for arg in args]
        if op in ARRAY_OPS:
            return self._array_op(node, operands)
        return self._assign(spell(node, operands, in_loop=self.scope == "rows"))

    def _filled(self, entries: list[str], hint: str) -> str:
        room = self._room(len(entries), hint)
        for position, entry in enumerate(entries):
            self._line(f"{room}[{position}] = {entry}")
        return room

    def _array_op(self, node: Expr, operands: list[str]) -> str:
        """Its operands after the leading ones are the packed matrix that it works on in place."""
        leading = ARRAY_OPS[node.op]
        if node.data is not None:
            room = self._room(self._count(node.data), "drawn")
            self._line(f"{node.op}({', '.join([room, *operands])})")
            return room
        entries = operands[leading:]
        room = self._filled(entries, "matrix")
        self._line(f"{node.op}({', '.join([room, str(math.isqrt(2 * len(entries))), *operands[:leading]])})")
        return room

    def _climb(self, node: Expr) -> str:
        domain, rooms = node.data, []
        # Another mixture's slot is found by row, so that must be done before the loops below take over `i`.
        for leaf in walk(*node.args[:2]):
            if self._foreign(leaf) is not None:
                self.value(leaf)
        row = self._assign("i", "row") if self.scope else None
        for over, value in ((Starts(domain), node.args[0]), (Steps(domain), node.args[1])):
            rooms.append(self._room(self._count(over), type(over).__name__.lower()))
            # Inside, the element is this loop's own, whatever an outer loop made of it.
            outer, self.names = self.names, ChainMap({k: v for k, v in self.names.items() if ELEMENT not in k.leaves})
            with self._loop(over, [value]):
                self._line(f"{rooms[-1]}[i] = {self.value(value)}")
            self.names = outer
        if row:
            self._line(f"i = {row}")
        values = self._room(self._count(domain), "cells")
        self._line(f"{node.op}({values}, {rooms[0]}, {rooms[1]}, {self.value(node.args[2])})")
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


def _place(channel: int) -> str:
    return f"{channel * TILE} + i" if channel else "i"
