"""The syntax tree."""

from __future__ import annotations

from dataclasses import dataclass

from ddplang.diagnostics import Span


@dataclass(frozen=True, eq=False)
class Node:
    span: Span


@dataclass(frozen=True, eq=False)
class Number(Node):
    value: float


@dataclass(frozen=True, eq=False)
class String(Node):
    text: str


@dataclass(frozen=True, eq=False)
class Name(Node):
    text: str


@dataclass(frozen=True, eq=False)
class SetName(Name):
    """Of a column set, as in `data markers[]`."""


@dataclass(frozen=True, eq=False)
class Member(Node):
    owner: Name
    name: Name


@dataclass(frozen=True, eq=False)
class Keyword(Node):
    name: Name
    value: Node


@dataclass(frozen=True, eq=False)
class Interaction(Node):
    """`a:b`, among the terms of a `Linear`."""

    operands: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Call(Node):
    callee: Name | Member
    arguments: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Index(Node):
    target: Node
    positions: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Operation(Node):
    operator: str
    operands: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Conditional(Node):
    condition: Node
    then: Node
    otherwise: Node


@dataclass(frozen=True, eq=False)
class Vector(Node):
    items: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Clause(Node):
    """What follows a column's type: its `levels`, its `header`, or its `missing` codes."""

    keyword: str
    items: tuple[Name | String, ...]


@dataclass(frozen=True, eq=False)
class Data(Node):
    names: tuple[Name, ...]
    type: Name
    clauses: tuple[Clause, ...]


@dataclass(frozen=True, eq=False)
class Frequency(Node):
    column: Name


@dataclass(frozen=True, eq=False)
class Const(Node):
    name: Name
    value: Node


@dataclass(frozen=True, eq=False)
class Declaration(Node):
    """`name ~ value` where `random`, else `name = value`."""

    name: Name
    inputs: tuple[Name, ...]
    value: Node
    random: bool
    entries: Name | None = None  # the set or group in `name[entries]`


Body = tuple[Declaration, ...]


@dataclass(frozen=True, eq=False)
class Def(Node):
    name: Name
    parameters: tuple[Name, ...]
    body: Body


@dataclass(frozen=True, eq=False)
class Family(Node):
    """`support` is a name, or a vector of the two bounds."""

    name: Name
    parameters: tuple[Name, ...]
    support: Name | Vector
    body: Body


@dataclass(frozen=True, eq=False)
class Import(Node):
    path: String


@dataclass(frozen=True, eq=False)
class Part(Node):
    """One clause of a mixture, named by its keyword."""

    keyword: str
    content: Node | tuple[Node, ...] | None


@dataclass(frozen=True, eq=False)
class MassesBy(Node):
    """The one part that a mixture may have several of."""

    column: Name
    distribution: Node


@dataclass(frozen=True, eq=False)
class HeadComponent(Node):
    name: Name
    body: Body


@dataclass(frozen=True, eq=False)
class Head(Node):
    labels: Name | None
    components: tuple[HeadComponent, ...]
    masses: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Mixture(Node):
    name: Name
    per: Name | None
    parts: tuple[Part | MassesBy, ...]


@dataclass(frozen=True, eq=False)
class Cell(Node):
    levels: tuple[Name | String, ...]


@dataclass(frozen=True, eq=False)
class Chain(Node):
    cells: tuple[Cell, ...]
    relations: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Order(Node):
    name: Name
    columns: tuple[Name, ...]
    chains: tuple[Chain, ...]


@dataclass(frozen=True, eq=False)
class Test(Node):
    target: Name | Member
    within: Node
    by: Name | None


@dataclass(frozen=True, eq=False)
class Latent(Node):
    name: Name
    per: Name | None
    distribution: Node


@dataclass(frozen=True, eq=False)
class Observed(Node):
    """How a response was recorded: `right`, `left`, `between` or `rounded`. The first two may add a width."""

    kind: str
    arguments: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Kernel(Node):
    responses: tuple[Name, ...]
    distribution: Node
    observed: Observed | None
    entry: Node | None
