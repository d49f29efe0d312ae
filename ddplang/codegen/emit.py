"""Turns one routine into a Python function of scalar loops that LLVM can vectorise."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import reduce
from itertools import groupby
from typing import TypeVar

from ddplang.codegen.arrays import EXTRA_CHANNELS, ArrayWriter
from ddplang.codegen.by_unit import common_to_units
from ddplang.codegen.layout import COPIES, numbered
from ddplang.codegen.tiled import by_tiles
from ddplang.codegen.writer import REDUCTIONS
from ddplang.families.base import Distribution
from ddplang.families.multivariate import ArrayLaw
from ddplang.ir.domains import Axis
from ddplang.ir.model import element_of
from ddplang.plan.routines import Add, Draw, Put, Scope
from ddplang.plan.sites import TILE
from ddplang.symbolic.expr import (
    ELEMENT,
    ONE,
    PROBE,
    ZERO,
    Expr,
    factors,
    is_refined,
    mul,
    number,
    substitute,
    total,
    unrefined,
    walk,
    where,
)
from ddplang.symbolic.loops import indices_in

SIGNATURE = "m: Memory, at: int, table: list[{}], start: int, stop: int, out: {}"
Row = TypeVar("Row", Add, Put)


class Emitter(ArrayWriter):
    def function(self, name: str) -> str:
        statements = self.routine.statements
        for statement in statements:
            if isinstance(statement, Draw):
                self._draw(statement)
        if puts := [statement for statement in statements if isinstance(statement, Put)]:
            # Each channel is set before any loop over an axis adds to it.
            summed = [put for put in puts if isinstance(put.channel, int)]
            self._puts([put if not put.across else Put(put.channel, ZERO) for put in summed], first=True)
            self._across(puts, "rows", self._puts)
        elif not statements:
            self._line("fill(out, stop - start, 0.0)")
        adds = [_axis_as_loop(statement) for statement in statements if isinstance(statement, Add)]
        for scope in dict.fromkeys(add.over for add in adds):
            own = [add for add in adds if add.over == scope]
            self._all_adds([add for add in own if not add.across])
            self._across(own, scope, self._all_adds)
        kind, table = ("@RoughEntry", "Singles") if self.routine.is_rough else ("@Entry", "Floats")
        signature = SIGNATURE.format(table, "Floats" if adds else table)
        head = [kind, f"def {name}({signature}) -> float:", f'    """{self.routine.purpose}"""']
        return "\n".join([*head, *self.prologue, *self.lines, *self.epilogue, "    return 0.0"])

    # Staging

    def _vectorises(self, *roots: Expr) -> bool:
        def is_apart(node: Expr) -> bool:
            return self._is_staged(node) or self._is_input(node) or not self._varies(node)

        return all(node.operator.vectorises or is_apart(node) for node in walk(*roots, stop=is_apart))

    def _is_staged(self, node: Expr) -> bool:
        """Whether it is a reduction, or a call on a vector's errors, that is worked out for a whole tile at once."""
        if node.operator.on_errors:
            return self._varies(node) and PROBE not in node.leaves
        by_row = node.op in REDUCTIONS and self._varies(node) and not self._is_input(node)
        return by_row and PROBE not in node.leaves and not any(map(self._varies, node.args[1:]))

    def _is_gather(self, node: Expr) -> bool:
        if node.op in ("item", "interpolate", "pick") and not self._is_input(node):
            return self._varies(node)
        return self._foreign(node) is not None and not (node.op == "variable" and node.data.is_array)

    def _key_columns(self, nodes: Sequence[Expr]) -> list[str]:
        """The columns that settle these, if any do. Long tables are sorted by them."""
        if not nodes or any(leaf.op != "column" and self._varies(leaf) for node in nodes for leaf in node.leaves):
            return []
        read = [node for node in walk(*nodes, stop=self._is_input) if self._is_input(node) and self._varies(node)]
        if indices_in(*read) or any(node.op == "pick" for node in walk(*nodes, stop=self._is_input)):
            return []
        self.inputs.keys.update(dict.fromkeys(read))
        return [self._column_pointer(node, "rows") for node in read]

    def _distinct_rows(self, nodes: Sequence[Expr]) -> str | None:
        """A count that is 1 in a tile whose rows all agree in these."""
        size = self._count("rows")
        agree = " and ".join(f"all_equal({column}, {size})" for column in self._key_columns(nodes))
        return self._pointer(f"1 if {agree} else {size}", "distinct") if agree else None

    def _stage(self, nodes: Sequence[Expr], count: str | None = None) -> list[str]:
        """Works these out in a loop of their own, as a gather or a scatter would keep its loop scalar."""
        rooms = [self._tile("staged") for _ in nodes]
        if nodes:
            with self._loop("rows", nodes, count):
                for room, node in zip(rooms, nodes, strict=True):
                    self._line(f"{room}[i] = {self.value(node)}")
            self.names.update({node: f"{room}[i]" for room, node in zip(rooms, nodes, strict=True)})
        return rooms

    def _stage_gathers(self, roots: Sequence[Expr]) -> None:
        for node in self._frontier(roots, lambda node: not self._varies(node)):
            self.value(node)
        self._stage_reductions(roots)
        if self._vectorises(*roots):
            self._stage_by_unit(roots)
            distinct = self._distinct_rows(gathers := self._frontier(roots, self._is_gather))
            for room in self._stage(gathers, distinct):
                if distinct:
                    self._line(f"fill(shifted({room}, {distinct}), {self._count('rows')} - {distinct}, {room}[0])")
        for node in list(walk(*roots, stop=self._is_opaque)):
            if node.op == "tiled" and node not in self.names:
                self._call_on_tile(node)
        if self._vectorises(*roots):
            self._stage_plain_forms(roots)

    def _stage_plain_forms(self, roots: Sequence[Expr]) -> None:
        """A vectorised loop works out both forms of a refined value. So only a tile that needs it gets that loop."""

        def stays(node: Expr) -> bool:
            return self._is_opaque(node) or not self._varies(node)

        plain = {root: form for root in roots if (form := unrefined(root, stays)) is not root}
        if not plain:
            return
        conditions, waiting = list[Expr](), list(plain)
        while found := [
            each for each in self._frontier(waiting, lambda node: stays(node) or is_refined(node)) if not stays(each)
        ]:
            conditions += [unrefined(each.args[0], stays) for each in found]
            waiting = [each.args[2] for each in found]
        is_needed, rooms = total(dict.fromkeys(conditions)), [self._tile("staged") for _ in plain]
        needing = self._assign("0.0", "needing")
        with self._loop("rows", [*plain.values(), is_needed]):
            self._line(f"{needing} += {self.value(is_needed)}")
            for room, form in zip(rooms, plain.values(), strict=True):
                self._line(f"{room}[i] = {self.value(form)}")
        with self._block(f"if {needing} != 0:"), self._loop("rows", list(plain)):
            for room, root in zip(rooms, plain, strict=True):
                self._line(f"{room}[i] = {self.value(root)}")
        self.names.update({root: f"{room}[i]" for root, room in zip(plain, rooms, strict=True)})

    def _stage_by_unit(self, roots: Sequence[Expr]) -> None:
        """Works out what the rows of a unit have in common once for each run of them."""
        for position, parts in common_to_units(roots, self._is_opaque, self._varies):
            if any(map(_is_not_a_number, parts)):
                continue
            column = self._column_pointer(position, "rows")
            runs = self._pointer(f"find_runs({column}, {self._count('rows')}, stack({TILE + 2}))", "runs")
            count = self._pointer(f"int({runs}[0])", "count")
            self.names = self.names.new_child({position: f"{column}[int({runs}[i + 1])]"})
            self._stage(self._frontier(parts, self._is_gather), count)
            by_run, self.names = self._stage(parts, count), self.names.parents
            for node, short in zip(parts, by_run, strict=True):
                room = self._room(2 * TILE, "spread")
                self._line(f"spread_runs({short}, {runs}, {room})")
                self.names[node] = f"{room}[i]"

    def _stage_reductions(self, roots: Sequence[Expr]) -> None:
        for node in self._frontier(roots, self._is_staged):
            if node in self.names:  # as a part of an earlier one
                continue
            if node.operator.on_errors:
                self._stage_errors(node)
                continue
            (body, *bounds), (start, step), room = node.args, REDUCTIONS[node.op], self._tile(node.op)
            self._line(f"fill({room}, {self._count('rows')}, {start})")
            with self._rows_along(node.data[0], [body], ONE, bounds):
                # Variable selection leaves most coefficients at 0.
                weights = [each for each in factors(body) if node.op == "sum" and not self._varies(each)]
                body = self._by_tiles(body, ONE)
                with self._unless_zero(weights):
                    self._stage_gathers([body])
                    with self._loop("rows", [body]):
                        self._line(step.format(f"{room}[i]", self.value(body)))
            self.names[node] = f"{room}[i]"

    def _stage_errors(self, node: Expr) -> None:
        """Lays the rows' vectors out entry by entry. One call takes each run of rows that have one matrix."""
        size, white, vector, *others = node.args
        is_single = self.routine.is_rough and node.op == "measured"  # the others pass the bits of a key
        room = self._large_room(self._length((size + EXTRA_CHANNELS) * TILE), "errors", is_single)

        def put(channels: dict[Expr, Expr]) -> None:
            self._stage_gathers(values := list(channels.values()))
            starts = [self._assign(f"shifted({room}, {self._index(each)} * {TILE})", "channel") for each in channels]
            with self._loop("rows", values):
                for start, value in zip(starts, values, strict=True):
                    self._line(f"{start}[i] = {self.value(value)}")

        if vector.op == "tabulate":
            with self._rows_along(vector.data[0], vector.args, ONE):
                put({vector.data[0]: vector.args[0]})
        else:
            put({number(k): entry for k, entry in enumerate(vector.args)})
        if others:
            put({size + k: other for k, other in enumerate(others)})
        if self._varies(white):
            changes = " or ".join(f"{column}[i + 1] != {column}[i]" for column in self._key_columns([white]))
            first, ends = self._assign("0", "first"), f"i + 1 == {self._count('rows')} or {changes or True}"
            with self._loop("rows", [white]), self._block(f"if {ends}:"):
                self._call_on_errors(node, f"shifted({room}, {first})", TILE, f"i + 1 - {first}", is_single)
                self._line(f"{first} = i + 1")
        else:
            self._call_on_errors(node, room, TILE, self._count("rows"), is_single)
        self.names[node] = f"{room}[{{}} * {TILE} + i]"

    def _stage_array(self, node: Expr) -> None:
        """Keeps each row's array, which would otherwise be filled again at every position of a loop around the rows."""
        assert node.operator.fills
        length = self._length(node.operator.fills(node))
        room = self._large_room(f"{length} * {TILE}", "arrays")
        with self._loop("rows", [node]):
            self._line(f"copy({self.value(node)}, shifted({room}, i * {length}), {length})")
        self.names[node] = f"shifted({room}, i * {length})"

    @contextmanager
    def _rows_along(
        self, index: Expr, roots: Sequence[Expr], wanted: Expr, bounds: Sequence[Expr] = ()
    ) -> Iterator[None]:
        """A loop over an axis. What changes only from row to row is staged before it, for the `wanted` rows."""
        parts = self._invariants(roots, index)
        self._stage_reductions(parts)
        for node in (node for node in parts if node.operator.fills and self._varies(node)):
            self._stage_array(node)
        parts = [node for node in parts if node not in self.names]
        while held := [node for node in parts if self._varies(node) and _is_not_a_number(node)]:
            rest = [arg for node in held if not node.operator.binds for arg in node.args]
            parts = [node for node in parts if node not in held] + rest
        parts = [node for node in dict.fromkeys(parts) if self._varies(node) and node.args and node not in self.names]
        parts = [node for node in parts if not self._is_input(node)]
        tiled = [self._by_tiles(node, wanted) for node in parts]
        self.names = self.names.new_child()
        self._stage_gathers(tiled)
        self.names.update({node: f"{room}[i]" for node, room in zip(parts, self._stage(tiled), strict=True)})
        with self._along(index, roots, bounds):
            yield
        self.names = self.names.parents

    def _unless_zero(self, values: Sequence[Expr]) -> AbstractContextManager[None]:
        tests = [f"{self.value(value)} != 0" for value in values if not value.value]
        return self._block(f"if {' and '.join(tests)}:") if tests else nullcontext()

    def _by_tiles(self, value: Expr, wanted: Expr) -> Expr:
        return by_tiles(value, wanted, lambda node: self._is_opaque(node) or not self._varies(node))

    def _call_on_tile(self, node: Expr) -> None:
        arguments, found = (self._room(len(node.args) * TILE, hint) for hint in ("arguments", "found"))
        with self._loop("rows", node.args):
            for channel, argument in enumerate(node.args):
                self._line(f"{arguments}[{self._place(channel)}] = {self.value(argument)}")
        address = f"m.tiled[{numbered(self.inputs.tiled, node.data)}]"
        self._line(f"invoke({address}, {arguments}, {self._count('rows')}, {found})")
        self.names[node] = f"{found}[i]"
        self.names.update({Expr("further", node, data=k): f"{found}[{self._place(k)}]" for k in range(len(node.args))})

    # Statements

    def _place(self, channel: int | Expr) -> str:
        if isinstance(channel, Expr):
            return f"{self._index(channel)} * {TILE} + i"
        return f"{channel * TILE} + i" if channel else "i"

    def _split_masks(self, statements: Sequence[Add | Put], scope: Scope) -> tuple[list, list]:
        """Masking lets a loop vectorise; where it cannot anyway, a branch saves the work."""
        masked, branched = [], []
        for each in statements:
            value = self._by_tiles(each.value, each.only_if) if scope == "rows" else each.value
            if each.only_if is ONE or self._vectorises(value):
                masked.append(replace(each, value=where(each.only_if, value, 0), only_if=ONE))
            else:
                branched.append(each)
        return masked, branched

    def _branches(self, statements: Sequence[Add | Put], scope: Scope) -> None:
        for condition, group in groupby(statements, key=lambda statement: statement.only_if):
            chosen = list(group)
            roots = _parts(chosen)
            self._stage_reductions(roots if scope == "rows" else ())
            with self._loop(scope, roots), self._block(f"if {self.value(condition)}:"):
                for each in chosen:
                    place = self._index(each.index) if isinstance(each, Add) else self._place(each.channel)
                    self._line(f"out[{place}] += {self.value(each.value)}")

    def _across(self, statements: Sequence[Row], scope: Scope, write: Callable[[list[Row]], None]) -> None:
        """Writes those that loop over axes, one loop for all that have the same index and the same rows."""
        loops: dict[tuple[Expr, Expr, tuple[Expr, ...]], list[Row]] = {}
        bounds: tuple[Expr, ...]
        for each in statements:
            if each.across:
                wanted = each.only_if if all(index in self.names for index in indices_in(each.only_if)) else ONE
                bounds = dict(each.ranges).get(each.across[0], ()) if isinstance(each, Add) else ()
                loops.setdefault((each.across[0], wanted, bounds), []).append(replace(each, across=each.across[1:]))
        for (index, wanted, bounds), inner in loops.items():
            roots = _parts(inner)
            with (
                self._rows_along(index, roots, wanted, bounds) if scope == "rows" else self._along(index, roots, bounds)
            ):
                for gated in self._by_gate([each for each in inner if not each.across]):
                    write(gated)
                self._across(inner, scope, write)

    def _by_gate(self, statements: Sequence[Row]) -> Iterator[list[Row]]:
        """In groups, each within a block that tests the part of its condition that is the same in all rows."""
        groups: dict[Expr, list[Row]] = {}
        for each in statements:
            conditions = factors(each.only_if)
            gate = reduce(mul, (part for part in conditions if not self._varies(part)), ONE)
            rest = reduce(mul, filter(self._varies, conditions), ONE)
            groups.setdefault(gate, []).append(replace(each, only_if=rest))
        for gate, group in groups.items():
            with self._unless_zero([gate]):
                yield group

    def _by_condition(self, statements: Sequence[Row], scope: Scope) -> Iterator[list[Row]]:
        """In groups, each within a block that skips the tiles where the data leave no row to it."""
        groups: dict[Expr, list[Row]] = {ONE: []}
        for each in statements:
            can_skip = scope == "rows" and each.only_if.known and self._varies(each.only_if)
            groups.setdefault(each.only_if if can_skip else ONE, []).append(each)
        yield groups.pop(ONE)
        for condition, group in groups.items():
            if not indices_in(condition):
                self.inputs.keys[condition] = None
            elif len(groups) == 1:  # only blanks are left out, which is too rare to look for
                yield group
                continue
            wanted = self._assign("0.0", "wanted")
            with self._loop("rows", [condition]):
                self._line(f"{wanted} += abs({self.value(condition)})")
            with self._block(f"if {wanted} != 0:"):
                yield group

    def _puts(self, puts: Sequence[Put], first: bool = False) -> None:
        for position, group in enumerate(self._by_condition(puts, "rows"), not first):
            masked, branched = self._split_masks(group, "rows")
            channels = dict.fromkeys(put.channel for put in (masked if position else puts))
            sums = [total(each.value for each in masked if each.channel == channel) for channel in channels]
            self._stage_gathers(sums)
            if sums:
                with self._loop("rows", sums):
                    for channel, value in zip(channels, sums, strict=True):
                        operator = "+=" if position and isinstance(channel, int) else "="
                        self._line(f"out[{self._place(channel)}] {operator} {self.value(value)}")
            self._branches(branched, "rows")

    def _all_adds(self, adds: Sequence[Add]) -> None:
        for group in self._by_condition(adds, adds[0].over) if adds else ():
            self._adds(group, adds[0].over)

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
        if domain := by_element:
            with self._along(domain.index, values) if isinstance(domain, Axis) else self._loop(domain, values):
                place = f"{target}[{self._index(element_of(domain))}]"
                with self._block(f"if np.isnan({place}):"):
                    self._line(f"{place} = {self.value(values[0])}")
            return
        law, [array] = variable.law, values
        if not variable.is_array:
            with self._block(f"if np.isnan({target}[0]):"):
                self._line(f"{target}[0] = {self.value(array)}")
            return
        length = self._length(law.length) if isinstance(law, ArrayLaw) else self._count(variable.domain)
        with self._loop(variable.levels, values) if variable.levels else nullcontext():
            block = f"shifted({target}, i * {length})" if variable.levels else target
            with self._block(f"if {length} and np.isnan({block}[{length} - 1]):"):
                if array.op == "draw_field":  # in place, as it keeps the values that are there
                    self._line(f"draw_field({', '.join([block, *map(self.value, array.args)])})")
                else:
                    self._line(f"copy({self.value(array)}, {block}, {length})")


def _axis_as_loop(add: Add) -> Add:
    if not isinstance(axis := add.over, Axis):
        return add
    index, value, only_if = (substitute(each, {ELEMENT: axis.index}) for each in (add.index, add.value, add.only_if))
    return Add(index, value, None, only_if, (axis.index, *add.across))


def _parts(statements: Sequence[Add | Put]) -> list[Expr]:
    indices = [each.index for each in statements if isinstance(each, Add)]
    return [*(each.only_if for each in statements), *(each.value for each in statements), *indices]


def _is_not_a_number(node: Expr) -> bool:
    """Whether it is an array or a key, which a tile of floats cannot hold."""
    is_array = node.operator.fills is not None or (node.op == "variable" and node.data.is_array)
    is_array |= node.operator.binds == "element"
    return is_array or node.op in ("tabulate", "lower_triangle", "filled", "block", "fold")
