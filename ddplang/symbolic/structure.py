"""The entries that are not functions of plain numbers: leaves, reads of the data, arrays, processes and draws.

`ddplang.design` works out those that the data settle. `ddplang.codegen.writer` writes those that need more than a call.
"""

from __future__ import annotations

from collections.abc import Sequence

from ddplang.symbolic.derivatives import NoDerivative
from ddplang.symbolic.expr import ZERO, Expr, item
from ddplang.symbolic.interval import FLAG, PROBABILITY
from ddplang.symbolic.operators import declare

INTEGRAL_NODES = 80


def _of_item(node: Expr, changes: Sequence[Expr]) -> Expr:
    """The derivative of an array is an array. An index only jumps."""
    if changes[0] is not ZERO and not node.args[0].args:  # a variable's numbers are moved one read at a time
        raise NoDerivative(node)
    return ZERO if changes[0] is ZERO else item(changes[0], node.args[1])


def _of_climb(node: Expr, changes: Sequence[Expr]) -> Expr:
    """The cells are piecewise linear in the starts and the steps, whose rates `climb_along` takes after them."""
    return Expr("climb_along", *node.args[:2], *changes[-3:-1], node.args[-1], data=node.data)


# Leaves. Those that stand for one thing only are declared in `expr`.
declare("column", by_row=True)
declare("constant")
declare("array")  # a table that the data settle, such as a spline's knots
declare("variable", known=False)  # its stored number, or the array of them
declare("kind", known=False)  # which of a mixture's head components this is, if any
declare("row", known=False, by_row=True)
declare("copies", known=False, by_row=True)  # how many equal rows this one stands for
declare("slot", known=False)  # where the row's component of another mixture is kept
declare("size", known=False)  # of a domain
declare("field", known=False)  # the points and factor of a Gaussian process
declare("draw_key", known=False)
declare("coordinate", known=False)  # which of a variable's numbers a derivative is in
declare("slack", known=False)  # in a proof, an unknown that stands for its operand
declare("partition")  # the log chance of an urn's partition, which the sampler works out

# Functions of the data
declare("summary", binds="column")
declare("is_level", range=FLAG)
declare("first_in_unit", range=FLAG)
declare("rank", range=PROBABILITY)
declare("position")  # of the row in a domain
declare("level_key")
declare("basis", range=PROBABILITY)  # the weight of one of a spline's coefficients
declare("knot")

# Arrays and processes
declare("item", range=lambda array, _: array, derivative=_of_item, keeps_tails=True)
declare("climb", binds="element", native="processes", vectorises=False, derivative=_of_climb, keeps_tails=True)
declare("climb_along", binds="element", native="climbing", vectorises=False, derivative=_of_climb)
declare("ties", binds="element", native="processes", vectorises=False)
declare("spline_at", range=lambda coefficients, *_: coefficients, native="processes", vectorises=False)
declare("interpolate", native="processes", keeps_tails=True)
for _name in ("tune", "field_distance", "field_log_determinant", "ordered_normal_log_density"):
    declare(_name, native="processes")
declare("tiled")  # a function of `ddplang.native`, which its data names, called on a whole tile of rows
declare("further")  # one of its further results, where it has several
declare("invert", binds="probe", vectorises=False)  # the least value between two bounds at which a condition holds
declare("integral", binds="probe", vectorises=False)  # of its operand as the probe runs from -1 to 1

# Draws
declare("fold", native="random", code="fold({}, int({}))")
declare("draw_uniform", native="random")
for _name in ("normal", "normal_between", "log_gamma", "binomial", "poisson"):
    declare(f"draw_{_name}", native="random", vectorises=False)
declare("draw_ordered_normal", native="processes", vectorises=False, fills=lambda node: Expr("size", data=node.data))
declare("draw_field", native="processes")
