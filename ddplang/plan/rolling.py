"""Rolls the like terms of a long sum, such as `b1 * x1 + b2 * x2 + ...`, into a loop, so that its code is short.

A *strand* is a term with the variables that nothing else reads, be they a slope, its spike or its own scale. Strands
of one shape make a roll, in which each of those variables has a vector that holds its like from every strand. The
vector lies where its members do, so a model's variables, their draws and what is stored are those that were written.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import Any

from ddplang.families.base import Distribution
from ddplang.families.modifiers import family_of
from ddplang.ir.domains import Positions
from ddplang.ir.model import Drawn, Program, Variable
from ddplang.plan.factors import Posterior, of_kind, prior_factor
from ddplang.plan.routines import Add, Draw, Routine, Statement
from ddplang.symbolic.expr import KEY, Expr, number, rebuild, substitute, total, walk
from ddplang.symbolic.loops import indices_in, sum_over
from ddplang.symbolic.operators import declare

declare("chosen")  # of its later operands, which the data settle, the one at the position that the first gives

LEAST_TERMS = 5
_SIGNS = {"add": (1, 1), "sub": (1, -1)}

Place = tuple[Expr, int]  # a sum, and the position of one of its terms
Terms = tuple[Expr, ...]


class _Unlike(Exception):
    pass


@dataclass(frozen=True)
class _Strand:
    places: tuple[Place, ...]
    variables: tuple[Variable, ...]


def _is_data(node: Expr) -> bool:
    """Whether it is a number that the data settle, in each row or once."""
    return node.known and node.op not in ("array", "listed") and not indices_in(node)


@dataclass
class _Roll:
    strands: Sequence[_Strand]
    vectors: dict[tuple[Variable, ...], Variable] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.axis, self._joined = Positions(len(self.strands)), cache(self._join)
        for members in zip(*(strand.variables for strand in self.strands), strict=True):
            name, law = f"{members[0].name} to {members[-1].name}", self.joined([each.law for each in members])
            self.vectors[members] = replace(members[0], name=name, law=law, domain=self.axis)

    def joined(self, parts: Sequence[Any]) -> Any:
        """From an expression or a law for each strand, the one that is each of them in turn along the axis."""
        if isinstance(first := parts[0], Expr):
            return self._joined(tuple(parts))
        if not is_dataclass(type(first)) or not isinstance(first, Distribution):
            return first
        law: Any = first
        return replace(law, **{f.name: self.joined([getattr(each, f.name) for each in parts]) for f in fields(law)})

    def _join(self, nodes: tuple[Expr, ...]) -> Expr:
        first = nodes[0]
        if all(node is first for node in nodes):
            return first
        if all(map(_is_data, nodes)):
            return Expr("chosen", self.axis.index, *nodes)
        if first.op == "variable" and (vector := self.vectors.get(tuple(node.data for node in nodes))):
            return vector.stored
        if any((node.op, node.data, len(node.args)) != (first.op, first.data, len(first.args)) for node in nodes):
            raise _Unlike
        return rebuild(first, [self._joined(args) for args in zip(*(node.args for node in nodes), strict=True)])

    def looped(self, statements: Sequence[Statement]) -> Statement:
        """From a statement for each strand."""
        draws = [each for each in statements if isinstance(each, Draw)]
        adds = [each for each in statements if isinstance(each, Add) and each.over is None and not each.across]
        if len(adds) == len(statements):
            index, value, only_if = (self.joined(each) for each in zip(*map(_expressions, adds), strict=True))
            return Add(index, value, self.axis, only_if)
        if len(draws) == len(statements) and (vector := self.vectors.get(tuple(each.variable for each in draws))):
            return Draw(vector, (self.joined([each.values[0] for each in draws]),))
        raise _Unlike


def _expressions(add: Add) -> tuple[Expr, Expr, Expr]:
    return add.index, add.value, add.only_if


def _signed(sign: float, node: Expr) -> Expr:
    """The product is not simplified, so that terms of both signs have one shape."""
    return Expr("mul", number(-sign), -node) if node.op == "neg" else Expr("mul", number(sign), node)


def _long_sums(roots: Sequence[Expr]) -> dict[Expr, list[Expr]]:
    """With their terms, innermost first. A part of a sum that something else reads too is a sum of its own."""
    nodes = list(walk(*roots, stop=lambda node: node.known))
    readers = Counter([*dict.fromkeys(roots), *(arg for node in nodes for arg in node.args)])
    inner = {arg for node in nodes if node.op in _SIGNS for arg in node.args if readers[arg] == 1 and not arg.known}

    def terms_of(root: Expr) -> Iterator[Expr]:
        pending = [(root, 1)]
        while pending:
            node, sign = pending.pop()
            if node.op in _SIGNS and (node is root or node in inner):
                pending += [(arg, sign * own) for arg, own in zip(node.args, _SIGNS[node.op], strict=True)][::-1]
            else:
                yield _signed(sign, node)

    sums = {node: list(terms_of(node)) for node in nodes if node.op in _SIGNS and not (node in inner or node.known)}
    return {node: terms for node, terms in sums.items() if len(terms) >= LEAST_TERMS}


def _strands(program: Program, roots: Sequence[Expr], sums: Mapping[Expr, Sequence[Expr]]) -> list[_Strand]:
    # The terms that reach each variable, directly or through priors. None stands for anything else.
    reach: dict[Variable, set[Place | None]] = {variable: set() for variable in program.variables}

    def note(nodes: Sequence[Expr], places: set[Place | None]) -> None:
        for node in walk(*nodes, stop=lambda node: node in sums or node.known):
            if node.op == "variable":
                reach[node.data] |= places

    note(roots, {None})
    for whole, terms in sums.items():
        for position, term in enumerate(terms):
            note([term], {(whole, position) if term.sources("column") and not indices_in(term) else None})
    for variable in reversed(program.variables):
        places = reach[variable]
        if variable.is_array or not places or len({place and place[0] for place in places}) < len(places):
            places.add(None)
        for parent in {parent for each in variable.law.arguments for parent in each.sources("variable")}:
            reach[parent] |= places
    order, owned = list(sums), dict[tuple[Place, ...], list[Variable]]()
    for variable, places in reach.items():
        if None not in places:
            own = sorted(filter(None, places), key=lambda place: order.index(place[0]))
            owned.setdefault(tuple(own), []).append(variable)
    uses = Counter(place for places in owned for place in places)
    return [_Strand(places, tuple(own)) for places, own in owned.items() if all(uses[each] == 1 for each in places)]


def _shape(strand: _Strand, sums: Mapping[Expr, Sequence[Expr]], program: Program) -> tuple[object, ...]:
    """All of it but which data and variables it reads."""
    roots, laws = [sums[whole][position] for whole, position in strand.places], []
    for variable in strand.variables:
        assert isinstance(law := variable.law, Distribution)
        roots += [*law.arguments, prior_factor(variable, program.mixtures).value, law.finite.draw(KEY)]
        laws.append((type(law), type(family_of(law)), law.name, variable.mixture, variable.in_masses, variable.scale))
    own = {variable.leaf: position for position, variable in enumerate(strand.variables)}
    numbers, shapes = dict[Expr, int](), dict[Hashable, int]()
    for node in walk(*roots, stop=lambda node: node in sums or _is_data(node)):
        if node in own or node in sums or _is_data(node):
            shape: Hashable = node if node in sums else own.get(node)
        else:
            shape = node.op, node.data, tuple(numbers[arg] for arg in node.args)
        numbers[node] = shapes.setdefault(shape, len(shapes))
    return tuple(whole for whole, _ in strand.places), tuple(laws), tuple(shapes), tuple(map(numbers.get, roots))


@dataclass(frozen=True)
class Rolling:
    rolls: Sequence[_Roll] = ()
    loops: Mapping[Terms, Expr] = field(default_factory=dict)

    @staticmethod
    def of(posterior: Posterior) -> Rolling:
        program = posterior.program
        laws = [each.law for each in program.kernels] + [each.law for each in program.unobserved]
        roots = [each for law in laws for each in law.arguments]
        roots += [stick for mixture in program.mixtures for stick in mixture.sticks]
        if not (written := _long_sums(roots)):
            return Rolling()
        alike: dict[Hashable, list[_Strand]] = {}
        for strand in _strands(program, roots, written):
            alike.setdefault(_shape(strand, written, program), []).append(strand)
        rolls = [_Roll(strands) for strands in alike.values() if len(strands) >= LEAST_TERMS]
        rolling = Rolling(rolls, _loops(written, rolls, program))
        # An update of a vector would miss a factor that still read one of its members.
        factors = (factor for factor in posterior.factors if factor.prior_of not in rolling.vector_of)
        read = {each for factor in factors for each in rolling.expression(factor.value).sources("variable")}
        return rolling if read.isdisjoint(rolling.vector_of) else Rolling()

    @cached_property
    def members(self) -> dict[Variable, tuple[Variable, ...]]:
        return {vector: members for roll in self.rolls for members, vector in roll.vectors.items()}

    @cached_property
    def vector_of(self) -> dict[Variable, Variable]:
        return {member: vector for vector, members in self.members.items() for member in members}

    def variables(self, written: Sequence[Variable]) -> list[Variable]:
        return list(dict.fromkeys(self.vector_of.get(each, each) for each in written))

    def whole_variables(self, written: Sequence[Variable]) -> list[Variable]:
        """Without the vectors that have other members too."""
        return [each for each in self.variables(written) if set(self.members.get(each, ())) <= set(written)]

    def expression(self, written: Expr) -> Expr:
        """With a loop in place of its terms, in each sum that has all of them."""
        rolled: dict[Expr, Expr] = {}
        for whole, terms in _long_sums([written]).items() if self.loops else ():
            left, loops = Counter(terms), list[Expr]()
            for own, loop in self.loops.items():
                if Counter(own) <= left:
                    left, loops = left - Counter(own), [*loops, loop]
            if loops:
                others = [term.args[0] * term.args[1] for term in left.elements()]
                rolled[whole] = substitute(total([*others, *loops]), rolled)
        return substitute(written, rolled) if rolled else written

    def posterior(self, written: Posterior) -> Posterior:
        """In terms of the vectors, for the rules that choose updates."""
        rolled, program = copy(written), written.program
        priors = [prior_factor(vector, written.mixtures) for vector in self.members]
        others = [factor for factor in written.factors if factor.prior_of not in self.vector_of]
        rolled.factors = priors + [replace(factor, value=self.expression(factor.value)) for factor in others]
        rolled.variables = self.variables(written.variables)
        rolled.program = replace(program, drawn=(*program.drawn, *self._drawn(program)))
        return rolled

    def _drawn(self, program: Program) -> Iterator[Drawn]:
        outermost = {drawn.variable: drawn for drawn in program.drawn}
        for roll in self.rolls:
            for members, vector in roll.vectors.items():
                if members[0] in outermost:
                    value = roll.joined([outermost[each].value for each in members])
                    indicator = outermost[members[0]].indicator
                    yield Drawn(value, vector, indicator and self.vector_of[indicator])

    def routine(self, written: Routine) -> Routine:
        """With its sums rolled, and the statements that it makes alike for every strand."""
        statements = [self._statement(each) for each in written.statements] if self.rolls else written.statements
        for roll in self.rolls:
            statements = _with_looped(statements, roll)
        return replace(written, statements=tuple(statements))

    def _statement(self, written: Statement) -> Statement:
        if isinstance(written, Draw):
            return replace(written, values=tuple(map(self.expression, written.values)))
        return replace(written, value=self.expression(written.value))


def _loops(written: Mapping[Expr, Sequence[Expr]], rolls: Sequence[_Roll], program: Program) -> dict[Terms, Expr]:
    loops = {}
    for whole, roll in product(written, rolls):
        if own := [written[whole][k] for strand in roll.strands for each, k in strand.places if each is whole]:
            loops[tuple(own)] = sum_over(roll.axis.index, roll.joined(own))
    for mixture in program.mixtures:  # a factor has each kind of component apart
        for (terms, loop), kind in product(list(loops.items()), mixture.kinds):
            own = [_signed(term.args[0].data, of_kind(term.args[1], mixture, kind)) for term in terms]
            if not any(term.known for term in own):
                loops[tuple(own)] = of_kind(loop, mixture, kind)
    # A sum may be taken from something else, and then merges into that one with the opposite signs.
    return loops | {tuple(_signed(-t.args[0].data, t.args[1]) for t in terms): -loop for terms, loop in loops.items()}


def _with_looped(statements: Sequence[Statement], roll: _Roll) -> list[Statement]:
    """A loop takes the place of the last statement that it stands for, by when all that it reads has been drawn."""
    strand_of = {variable: k for k, strand in enumerate(roll.strands) for variable in strand.variables}
    positions: list[list[int]] = [[] for _ in roll.strands]
    for position, each in enumerate(statements):
        read = {each.variable} if isinstance(each, Draw) else each.value.sources("variable")
        if len(strands := {strand_of[variable] for variable in read if variable in strand_of}) == 1:
            positions[strands.pop()].append(position)
    found: list[Statement | None] = list(statements)
    for alike in zip(*positions, strict=False):
        try:
            looped = roll.looped([statements[position] for position in alike])
        except _Unlike:
            if isinstance(statements[alike[0]], Draw):  # these would now come before the draws that they read
                return list(statements)
            continue
        for position in alike:
            found[position] = looped if position == max(alike) else None
    return list(filter(None, found))
