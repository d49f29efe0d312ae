"""Writes the operators that work on whole vectors and matrices; see `ddplang.symbolic.arrays`."""

from __future__ import annotations

from ddplang.codegen.layout import numbered
from ddplang.codegen.spelling import spell
from ddplang.codegen.writer import Writer
from ddplang.symbolic.arrays import triangle
from ddplang.symbolic.expr import Expr
from ddplang.symbolic.loops import axis_of

# After a vector's entries, room for what `ddplang.native.errors` takes in and leaves.
EXTRA_CHANNELS = 2


class ArrayWriter(Writer):
    """A call on errors is named by a format, which gives the number in any of its channels."""

    def _length(self, node: Expr) -> str:
        """Of a room, in terms that the top of the function can work out."""
        if node.op == "packed":
            size = self._length(node.args[0])
            return f"({size} * ({size} + 1) // 2)"
        if node.op in ("add", "sub", "mul"):
            return f"({spell(node, list(map(self._length, node.args)), in_loop=False)})"
        return self._count(node.data) if node.op == "size" else self._index(node)

    def _spell(self, node: Expr) -> str:
        operator, args = node.operator, node.args
        if node.op == "listed":
            return self._pointer(f"m.arrays[{numbered(self.inputs.arrays, node)}]", "listed")
        if node.op == "filled":
            return self._filled([self.names[arg] for arg in args], "entries")
        if node.op == "lower_triangle":
            return self._lower_triangle(node)
        if node.op == "channel":
            return self._assign(self.names[args[0]].format(self._index(args[1])))
        if operator.on_errors:
            return self._on_one_vector(node)
        if not (operator.fills or operator.has_size):
            return super()._spell(node)
        operands = [self._index(arg) if operator.has_size and not k else self.names[arg] for k, arg in enumerate(args)]
        if not operator.fills:
            return self._assign(f"{node.op}({', '.join(operands)})", "density")
        room = self._large_room(self._length(operator.fills(node)), "array")
        self._line(f"{node.op}({', '.join([room, *operands])})")
        return room

    def _lower_triangle(self, node: Expr) -> str:
        rows, columns = node.data
        room = self._large_room(self._length(triangle(axis_of(rows).length)), "matrix")
        with self._along(rows, node.args) as i, self._along(columns, node.args, [rows + 1]) as j:
            self._line(f"{room}[{i} * ({i} + 1) // 2 + {j}] = {self.value(node.args[0])}")
        return room

    def _call_on_errors(self, node: Expr, room: str, stride: int, count: str, is_single: bool = False) -> None:
        address = f"m.tiled[{numbered(self.inputs.tiled, 'errors.' + 'roughly_' * is_single + node.op)}]"
        self._line(
            f"invoke({address}, {room}, {stride}, {count}, {self.value(node.args[1])}, {self._index(node.args[0])})"
        )

    def _on_one_vector(self, node: Expr) -> str:
        size, (errors, *others) = self._index(node.args[0]), (self.names[arg] for arg in node.args[2:])
        room = self._large_room(self._length(node.args[0] + EXTRA_CHANNELS), "errors")
        self._line(f"copy({errors}, {room}, {size})")
        for channel, other in enumerate(others):
            self._line(f"{room}[{size} + {channel}] = {other}")
        self._call_on_errors(node, room, 1, "1")
        return room + "[{}]"
