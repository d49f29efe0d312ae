"""Where generated code finds each variable and each piece of the data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ddplang.ir.domains import Domain, Points
from ddplang.ir.model import Variable
from ddplang.plan.rolling import Rolling
from ddplang.plan.routines import Scope
from ddplang.plan.sites import LINK, SLOT_HEADER
from ddplang.symbolic.expr import Expr

# How many equal rows of the data a row of a table stands for.
COPIES = Expr("copies")

Links = Mapping[int, Sequence[int]]


def header_size(links: Links, mixture: int) -> int:
    return SLOT_HEADER + LINK * len(links.get(mixture, ()))


@dataclass(frozen=True)
class Places:
    """Each variable's offset and length within its block, and the length of each block."""

    offset: dict[Variable, int]
    length: dict[Variable, int]
    width: dict[int | None, int]

    def of(self, variable: Variable) -> range:
        return range(self.offset[variable], self.offset[variable] + self.length[variable])


def place(
    variables: Sequence[Variable], mixtures: int, size_of: Callable[[Domain], int], rolling: Rolling, links: Links
) -> Places:
    """Variables with no domain come first, so their offsets are the same for any data.

    Those that are rolled into a vector lie side by side, and the vector has no room of its own.
    """
    places = Places({}, {}, {None: 0} | {index: header_size(links, index) for index in range(mixtures)})
    written = [each for variable in rolling.variables(variables) for each in rolling.members.get(variable, [variable])]
    for variable in sorted(written, key=lambda variable: variable.domain is not None):
        places.offset[variable] = places.width[variable.mixture]
        places.length[variable] = size_of(variable.domain) if variable.domain else variable.size
        places.width[variable.mixture] += places.length[variable]
    for vector, members in rolling.members.items():
        places.offset[vector], places.length[vector] = places.offset[members[0]], len(members)
    return places


@dataclass
class Inputs:
    """What one generated module reads from its `Memory` and its tables, in the order in which it numbers them."""

    variables: Sequence[Variable]
    mixtures: int
    rolling: Rolling = field(default_factory=Rolling)
    links: Links = field(default_factory=dict)
    fixed: list[Expr] = field(default_factory=list)
    arrays: list[Expr] = field(default_factory=list)
    domains: list[Domain] = field(default_factory=list)
    fields: list[Points] = field(default_factory=list)
    columns: dict[Scope, list[Expr]] = field(default_factory=dict)
    tiled: list[str] = field(default_factory=list)
    keys: dict[Expr, None] = field(default_factory=dict)  # what a tile is quicker for having all its rows agree in

    def __post_init__(self) -> None:
        # With several mixtures, a table opens with the offset of each row's slot in each of them.
        self.copies_column = self.mixtures if self.mixtures > 1 else 0
        self.columns.setdefault("rows", [*(Expr("slot", data=index) for index in range(self.copies_column)), COPIES])
        self.static = place(self.variables, self.mixtures, lambda _: 0, self.rolling, self.links).offset

    def copy(self) -> Inputs:
        columns = {scope: list(nodes) for scope, nodes in self.columns.items()}
        return Inputs(
            self.variables,
            self.mixtures,
            self.rolling,
            self.links,
            list(self.fixed),
            list(self.arrays),
            list(self.domains),
            list(self.fields),
            columns,
            list(self.tiled),
            dict(self.keys),
        )


def numbered(items: list, item: object) -> int:
    if item not in items:
        items.append(item)
    return items.index(item)
