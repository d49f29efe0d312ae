"""Turns one routine into a Python function of scalar loops that LLVM can vectorise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

from ddplang.codegen.layout import COPIES, numbered
from ddplang.codegen.tiled import by_tiles
from ddplang.codegen.writer import Writer
from ddplang.families.base import Distribution
from ddplang.plan.routines import Add, Draw, Put, Scope
from ddplang.plan.sites import TILE
from ddplang.symbolic.expr import ONE, ZERO, Expr, total, walk, where

SIGNATURE = "m: Memory, at: int, table: list[Floats], start: int, stop: int, out: Floats"
Row = TypeVar("Row", Add, Put)


class Emitter(Writer):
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
            for group in self._by_condition([add for add in adds if add.over == scope], scope):
                self._adds(group, scope)
        head = ["@Entry", f"def {name}({SIGNATURE}) -> float:", f'    """{self.routine.purpose}"""']
        return "\n".join([*head, *self.prologue, *self.lines, "    return 0.0"])

    # Staging

    def _vectorises(self, *roots: Expr) -> bool:
        nodes = walk(*roots, stop=lambda node: self._is_input(node) or not self._varies(node))
        return all(node.operator.vectorises or not self._varies(node) or self._is_input(node) for node in nodes)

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
        arguments, found = self._room(len(node.args) * TILE, "arguments"), self._room(TILE, "found")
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

    def _by_condition(self, statements: Sequence[Row], scope: Scope) -> Iterator[list[Row]]:
        """In groups, each within a block that skips the tiles where the data leave no row to it."""
        groups: dict[Expr, list[Row]] = {ONE: []}
        for each in statements:
            can_skip = scope == "rows" and each.only_if.known and self._varies(each.only_if)
            groups.setdefault(each.only_if if can_skip else ONE, []).append(each)
        yield groups.pop(ONE)
        for condition, group in groups.items():
            self.inputs.keys[condition] = None
            wanted = self._assign("0.0", "wanted")
            with self._loop("rows", [condition]):
                self._line(f"{wanted} += abs({self.value(condition)})")
            with self._block(f"if {wanted} != 0:"):
                yield group

    def _puts(self, puts: Sequence[Put]) -> None:
        for position, group in enumerate(self._by_condition(puts, "rows")):
            masked, branched = self._split_masks(group, "rows")
            channels = dict.fromkeys(put.channel for put in (masked if position else puts))
            sums = [total(each.value for each in masked if each.channel == channel) for channel in channels]
            self._stage_gathers(sums)
            if sums:
                with self._loop("rows", sums):
                    for channel, value in zip(channels, sums, strict=True):
                        self._line(f"out[{_place(channel)}] {'+=' if position else '='} {self.value(value)}")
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


def _place(channel: int) -> str:
    return f"{channel * TILE} + i" if channel else "i"
