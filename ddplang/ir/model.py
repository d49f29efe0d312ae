"""The model as every later phase sees it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from ddplang.data.options import Missing
from ddplang.diagnostics import Source, Span
from ddplang.families.base import Distribution, Scale
from ddplang.families.multinomial import Multinomial
from ddplang.families.multivariate import ArrayLaw, Dirichlet, MvNormal
from ddplang.families.own import OwnFamily
from ddplang.ir.combinations import Combination, Nest
from ddplang.ir.domains import Axis, Blocks, Domain, Entries, Indexed, Levels, Order, Points
from ddplang.ir.joint import JointLaw
from ddplang.symbolic.arrays import Matrix
from ddplang.symbolic.arrays import flattened as flattened
from ddplang.symbolic.expr import (
    ELEMENT,
    ONE,
    Expr,
    call,
    exp,
    item,
    log,
    log1m,
    number,
    total,
)
from ddplang.symbolic.interval import Interval
from ddplang.symbolic.loops import Along, Value

MAX_COMPONENTS = 20_000

VectorLaw = ArrayLaw | Dirichlet | Multinomial


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    type: str
    header: str
    span: Span
    levels: tuple[str, ...] = ()  # where a group lists them
    missing: Missing = Missing()
    ranked: bool = False  # an ordinal is a group whose levels are in order
    patterns: tuple[str, ...] = ()  # the headers of a set
    owner: Column | None = None  # the set, for one of its columns in an unrolled program

    @property
    def leaf(self) -> Expr:
        """Of a set, its column at the index of its axis."""
        return Expr("column", *[self.axis.index] * bool(self.patterns), data=self)

    @property
    def axis(self) -> Entries:
        return Entries(self)


@dataclass(frozen=True, eq=False)
class Constant:
    name: str
    default: Expr


@cache
def position_in_set(place: int) -> Expr:
    """As a constant, so that the code for one column is the code for all."""
    return Expr("constant", data=Constant("[position]", number(place)))


@dataclass(frozen=True, eq=False, repr=False)
class Variable:
    """Something that the sampler keeps: one number, `size` numbers, or one for each element of `domain`.

    `mixture` is None for a shared variable, and a head component's variables are shared.
    """

    name: str
    law: Distribution | ArrayLaw | JointLaw
    span: Span
    mixture: int | None = None
    in_masses: bool = False
    domain: Domain | None = None
    size: int = 1
    scale: Scale = "identity"
    combination: Combination | None = None  # then `mixture` is its index

    def __repr__(self) -> str:
        return self.name

    @property
    def leaf(self) -> Expr:
        return Expr("variable", data=self)

    @property
    def is_array(self) -> bool:
        return self.domain is not None or not isinstance(self.law, Distribution)

    @property
    def is_whole(self) -> bool:
        return isinstance(self.law, Distribution) and self.law.discrete

    @property
    def stored(self) -> Expr:
        """The number kept, at the current element where there is a domain."""
        return item(self.leaf, element_of(self.domain)) if self.domain else self.leaf

    @property
    def levels(self) -> Levels | None:
        """Those for each of which it has a number, a vector or a matrix."""
        domain = self.domain.levels if isinstance(self.domain, Blocks) else self.domain
        return domain if isinstance(domain, Levels) else None

    def value_at(self, level: Expr) -> Any:
        """Of a vector or a matrix. The level counts only if it has levels."""
        law = self.law
        assert isinstance(law, ArrayLaw)
        return law.value(lambda k: item(self.leaf, call("in_block", level, law.length, k) if self.levels else k))

    def from_stored(self, stored: Expr) -> Expr:
        return {"identity": stored, "log": exp(stored), "logit": call("logistic", stored)}[self.scale]

    def to_stored(self, value: Expr) -> Expr:
        if self.scale == "logit":
            return value.args[0] if value.op == "logistic" else log(value) - log1m(value)
        return log(value) if self.scale == "log" else value


@dataclass(frozen=True)
class Drawn:
    """What one `~` declares. A spike adds an `indicator`, which is 1 where the slab is used."""

    value: Expr
    variable: Variable
    indicator: Variable | None = None


@dataclass(frozen=True, eq=False)
class Process:
    """A function of columns. `value` is its value at the current row, `at_element` at each of its elements."""

    name: str
    inputs: tuple[Expr, ...]
    names: tuple[str, ...]
    value: Expr
    span: Span
    mixture: int | None = None
    domain: Indexed | None = None
    at_element: Expr | None = None
    ordered: bool = False
    start: Drawn | None = None
    step: Drawn | None = None
    of_mean: bool = False  # it orders only the mean of the response
    along: Expr | None = None  # the curve that a monotone process follows between its knots
    variable: Variable | None = None  # where it is a vector or a matrix at each level; `value` is then one entry


@dataclass(frozen=True)
class Requirement:
    """Where `guard` holds, the subject must lie in `domain`; a matrix must be positive definite.

    With no domain, a number must not be zero.
    """

    subject: Expr | Matrix
    domain: Interval | None
    what: str
    span: Span
    guard: Expr = ONE
    code: str = "support"
    masses_of: int | None = None  # the mixture in whose masses it arose

    @property
    def known(self) -> bool:
        return all(entry.known for entry in flattened(self.subject))

    @property
    def by_row(self) -> bool:
        """Whether it is checked on the rows of the data, rather than proved."""
        has_columns = any(entry.sources("column") for entry in flattened(self.subject))
        return self.known and has_columns and self.code != "type"


@dataclass(frozen=True)
class HeadComponent:
    name: str
    stick: Expr
    span: Span


@dataclass(frozen=True)
class Tail:
    stick: Expr
    limit: Expr | None
    null: bool
    span: Span
    components: Expr | None = None  # K, where the masses are Dirichlet(a) on K components
    shape: Expr = ONE  # and a
    combination: Combination | None = None  # each of which has a stick, where the masses depend on other mixtures
    concentration: Expr | None = None  # M, if that is through `masses by Kind ~ DP(M)`; `stick` is then their centre's


@dataclass(frozen=True, eq=False)
class MassLevel:
    """`masses by column ~ DP(concentration)`. One that is written inside `tail` leaves the head's masses alone."""

    column: Column
    concentration: Expr
    covers_head: bool
    span: Span


@dataclass(frozen=True)
class Allocations:
    """The Gaussian process by which each unit picks its components from place to place."""

    sd: Expr
    points: Points
    span: Span

    @property
    def columns(self) -> set[Column]:
        return {column for each in self.points.inputs for column in each.sources("column")}

    @property
    def process(self) -> Process:
        """It is none of the program's, as no expression reads it."""
        return Process("allocations", self.points.inputs, self.points.names, ONE, self.span, domain=self.points)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components come in kinds: one for each head component, then one for the whole tail."""

    name: str
    index: int
    per: Column | None
    head: tuple[HeadComponent, ...]
    labels: Column | None
    tail: Tail | None
    span: Span
    locations: tuple[Quantity, ...] = ()  # what describes a component, whatever its kind
    levels: tuple[MassLevel, ...] = ()  # from the outermost groups to the innermost
    combination: Combination | None = field(default=None, kw_only=True)  # if it is the hidden mixture that keeps those
    home: Mixture | None = field(default=None, kw_only=True)  # which then takes its kinds from this member
    allocations: Allocations | None = field(default=None, kw_only=True)

    @property
    def kind(self) -> Expr:
        return Expr("kind", data=(self.home or self).index)

    @property
    def kinds(self) -> range:
        return self.home.kinds if self.home else range(len(self.head) + bool(self.tail or self.combination))

    @property
    def stick_owner(self) -> int:
        """The mixture whose slots hold its sticks."""
        return self.tail.combination.index if self.tail and self.tail.combination else self.index

    @property
    def masses_given(self) -> list[int]:
        """The other mixtures that its masses depend on."""
        return sorted(self.tail.combination.members - {self.index}) if self.tail and self.tail.combination else []

    @property
    def sticks(self) -> list[Expr]:
        return [component.stick for component in self.head] + ([self.tail.stick] if self.tail else [])

    @property
    def levels_cover_head(self) -> bool:
        return bool(self.head and self.levels and self.levels[0].covers_head)

    @property
    def sticks_above_levels(self) -> list[Expr]:
        """Those of the masses that the outermost groups' lie around."""
        return self.sticks[0 if self.levels_cover_head else len(self.head) :] if self.levels else []

    def log_share(self, kind: int) -> Expr:
        """The log mass of a head component, or of the whole tail."""
        passed = total(log1m(component.stick) for component in self.head[:kind])
        return passed + log(self.head[kind].stick) if kind < len(self.head) else passed


@dataclass(frozen=True)
class Observation:
    """`right` or `left` with a condition and perhaps a width, `between` with two bounds, or `rounded` with a width."""

    kind: str
    arguments: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Kernel:
    names: tuple[str, ...]
    columns: tuple[Column, ...]  # the responses, or the two bounds of an interval
    law: Distribution | VectorLaw
    observation: Observation | None
    span: Span
    argument_spans: tuple[tuple[Expr, Span], ...]
    written: Kernel | None = field(default=None, kw_only=True)  # the kernel on a set that this was unrolled from
    entry: Expr | None = field(default=None, kw_only=True)  # a row was seen only because its response exceeds this

    @property
    def across(self) -> tuple[Expr, ...]:
        """The index of a set whose entries each follow the scalar law."""
        first = self.columns[0]
        return (first.axis.index,) if first.patterns and isinstance(self.law, Distribution) else ()

    @property
    def leaves(self) -> tuple[Expr, ...]:
        """The columns' values, with two sets of bounds read along one axis."""
        if self.observation and self.how == "between":
            return self.observation.arguments
        return tuple(column.leaf for column in self.columns)

    @property
    def how(self) -> str:
        return self.observation.kind if self.observation else "exact"

    @property
    def width(self) -> Expr | None:
        """To which the values that are not censored were rounded."""
        arguments = self.observation.arguments if self.observation else ()
        return arguments[-1] if self.how == "rounded" or (self.how != "between" and len(arguments) > 1) else None


@dataclass(frozen=True, eq=False)
class Unobserved:
    """Variables with a value for each row or unit. Their law may use locations, so it counts among the rows' terms.

    One that stands for a response has a value only in the `rows` that lack it, and lies within what those record.
    """

    variables: tuple[Variable, ...]
    law: Distribution | MvNormal
    rows: Expr = ONE
    limits: tuple[Expr, Expr] | None = None  # None for a latent draw

    @property
    def domain(self) -> Levels:
        assert isinstance(self.variables[0].domain, Levels)
        return self.variables[0].domain

    @property
    def span(self) -> Span:
        return self.variables[0].span

    @property
    def reads(self) -> tuple[Expr, ...]:
        """A row's stored numbers."""
        return tuple(item(variable.leaf, self.domain.position) for variable in self.variables)

    @property
    def values(self) -> tuple[Expr, ...]:
        return tuple(each.from_stored(read) for each, read in zip(self.variables, self.reads, strict=True))


@dataclass(frozen=True, eq=False)
class Latent:
    name: str
    per: Column
    law: Distribution | VectorLaw
    value: Value
    parts: tuple[Unobserved, ...]
    span: Span


@dataclass(frozen=True)
class Test:
    name: str
    processes: tuple[Process | None, ...]  # one for each kind of component; None where it is constant
    within: Expr
    by: str
    span: Span


@dataclass(frozen=True)
class Quantity:
    """A named result: a value of the shared variables, at each element of `domain` if there is one."""

    name: str
    value: Value
    domain: Indexed | Axis | None = None
    declared: bool = True


@dataclass(frozen=True, eq=False)
class Program:
    """Variables come in an order in which each one's prior uses only earlier ones."""

    source: Source
    imports: dict[str, Source]
    columns: tuple[Column, ...]
    constants: tuple[Constant, ...]
    variables: tuple[Variable, ...]
    drawn: tuple[Drawn, ...]
    processes: tuple[Process, ...]
    readable: dict[str, tuple[Process | Expr, ...]]  # what each public name is, for each kind of component
    mixtures: tuple[Mixture, ...]
    orders: tuple[Order, ...]
    kernels: tuple[Kernel, ...]
    tests: tuple[Test, ...]
    quantities: tuple[Quantity, ...]
    requirements: tuple[Requirement, ...]
    own_families: tuple[tuple[OwnFamily, Span], ...]  # each use of a user's family
    frequency: Column | None  # it says how many equal rows each row stands for
    latents: tuple[Latent, ...]
    unobserved: tuple[Unobserved, ...]
    vectors: dict[str, tuple[Along, ...]] = field(default_factory=dict, kw_only=True)  # as `readable`, for these
    nests: tuple[Nest, ...] = field(default=(), kw_only=True)
    unrolled_from: Program | None = field(default=None, kw_only=True)  # see `ddplang.ir.unrolling`

    @property
    def written(self) -> Program:
        """With each set as one column and one kernel, as a routine for all the responses needs them."""
        return self.unrolled_from or self

    @cached_property
    def responses(self) -> set[Column]:
        return {column for kernel in (*self.kernels, *self.written.kernels) for column in kernel.columns}

    @property
    def with_units(self) -> tuple[Mixture | Latent, ...]:
        """All that can have a `per`."""
        return (*self.mixtures, *self.latents)

    @property
    def with_laws(self) -> tuple[Kernel | Latent, ...]:
        """All that give a row its values."""
        return (*self.kernels, *self.latents)

    @property
    def combinations(self) -> list[Combination]:
        return sorted((each for nest in self.nests for each in nest.combinations), key=lambda each: each.index)

    @property
    def outermost_first(self) -> list[int]:
        """The mixtures, each after any that it lies within."""
        alone = [each.index for each in self.mixtures if not self.nest_of(each.index)]
        return alone + [index for nest in self.nests for index in nest.mixtures]

    def nest_of(self, index: int) -> Nest | None:
        return next((nest for nest in self.nests if index in nest), None)

    def plain(self, columns: Iterable[Column]) -> set[Column]:
        """With the columns of each set in its place, if they have been unrolled."""
        return {each for column in columns for each in self._members.get(column, [column])}

    @cached_property
    def _members(self) -> dict[Column | None, list[Column]]:
        owners = {column.owner for column in self.columns if column.owner}
        return {owner: [column for column in self.columns if column.owner is owner] for owner in owners}


def element_of(domain: Domain) -> Expr:
    """The position in a loop over a domain."""
    return domain.index if isinstance(domain, Axis) else ELEMENT


def shape_of(value: Value) -> tuple[int | Axis, ...]:
    if isinstance(value, Along):
        return (value.axis, *shape_of(value.entry))
    return () if isinstance(value, Expr) else (len(value), *shape_of(value[0]))
