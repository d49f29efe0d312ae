"""Builds the plan of a sampler."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

from ddplang.analysis.evaluate import Evaluator
from ddplang.analysis.growth import changes_with_index
from ddplang.analysis.ranges import Ranges
from ddplang.ir.entry import entering, log_seen
from ddplang.ir.forms import MOST_UNROLLED, looped
from ddplang.ir.likelihood import Piece, copies_in_unit, head_pieces, if_seen, label_pieces, row_pieces
from ddplang.ir.model import Column, Kernel, Mixture, Program, Quantity, Variable, flattened
from ddplang.ir.unobserved import completed
from ddplang.plan import sites
from ddplang.plan.allocations import allocation_routines
from ddplang.plan.choosing import CARRIED, plan_updates
from ddplang.plan.collapsing import Collapsible, collapsible, paired_updates
from ddplang.plan.crossed import Crossed, crossed_fields, is_lone_field
from ddplang.plan.factors import Factor, Posterior, Term, joint_terms, piece_of_kind
from ddplang.plan.fields import field_of
from ddplang.plan.gradients import Gradients, gradients_of, with_stick
from ddplang.plan.ridges import Ridge, ridge_of
from ddplang.plan.rolling import Rolling
from ddplang.plan.routines import Add, Put, Routine, by_row, prior_draws, roughened, size_of
from ddplang.plan.spreads import Spread, spreads_of
from ddplang.plan.summed_out import (
    Twins,
    counter_of,
    log_priors,
    riders_of,
    stick_slopes,
    twins_of,
    walkers_of,
    written_log_odds,
)
from ddplang.plan.unobserved import UnobservedPlan, plan_unobserved, with_normal_latents, with_stand_ins
from ddplang.plan.update import Update
from ddplang.symbolic.expr import ELEMENT, ONE, ZERO, Expr, log, log1m, number, walk, where
from ddplang.symbolic.loops import Along


@dataclass(frozen=True)
class MixturePlan:
    """`routines` holds, by name, those that the masses and the moves call."""

    mixture: Mixture
    urn: tuple[Expr, Expr] | None  # the concentration and the discount
    log_likelihoods: tuple[Routine, ...]
    rough_log_likelihoods: tuple[Routine, ...]  # for surrogates, if it has a tail
    log_shares: tuple[Routine, ...]
    labelled_log_shares: tuple[Routine, ...]
    covered_log_shares: tuple[Routine, ...]  # in their place, where `masses by` covers the head
    routines: dict[str, Routine]
    updates: tuple[Update, ...]
    stick_updates: tuple[Update, ...]
    stick_reads: tuple[Variable, ...]  # behind the channels of the routine `stick_slopes`
    counter: Variable | None  # the whole number that the number of components rises with
    has_lone_field: bool  # its only location is a Gaussian process that can be integrated out
    crossed: Crossed | None
    collapsible: Collapsible | None
    indicators: dict[Variable, Variable]  # of the continuous slabs among its locations
    walkers: tuple[Variable, ...]  # the shared variables that take part in the summed-out moves
    twins: Twins | None
    gradients: Gradients | None
    covariates: frozenset[Column]  # that its locations are processes over
    conditionals: tuple[tuple[Term, ...], ...] = ()  # in a nest, the log densities of a slot's locations and stick

    @property
    def plain_stick(self) -> Variable | None:
        """The variable, kept as its log odds, that is the whole stick."""
        read = self.mixture.tail.stick.sources("variable") if self.mixture.tail else ()
        plain = (each for each in read if each.in_masses and each.scale == "logit" and not each.is_array)
        return next((each for each in plain if [each.from_stored(each.leaf)] == self.mixture.sticks[-1:]), None)

    @property
    def exact_process(self) -> Variable | None:
        """A Gaussian process that is updated first among the locations, by a draw that need not look at its values."""
        first = self.updates[0] if self.updates else None
        return first.variables[0] if first and first.kernel == "gaussian_field" and first.exact else None

    @property
    def sticks_as_log_odds(self) -> bool:
        return written_log_odds(self.mixture) is not None

    @property
    def has_urn(self) -> bool:
        return self.urn is not None

    @property
    def has_sticks(self) -> bool:
        return bool(self.mixture.tail) and not self.has_urn

    @property
    def vectorised(self) -> bool:
        """Whether the likelihood of a complete row needs nothing that must be called one row at a time."""
        puts = [each for routine in self.log_likelihoods for each in routine.statements if isinstance(each, Put)]
        nodes = walk(*(put.value for put in puts), stop=lambda node: node.known or not node.sources("column"))
        scalar = (node for node in nodes if not (node.operator.vectorises or node.operator.on_tile))
        slow = {node.op for node in scalar if not node.known and node.sources("column")}
        return slow <= {"whitener", "filled", "tabulate"}

    @property
    def has_null(self) -> bool:
        """An urn uses up all the mass, so its null component never gets any."""
        return self.has_sticks and bool(self.mixture.tail and self.mixture.tail.null)

    @property
    def looks_ahead(self) -> bool:
        """Whether its sticks are endless and yet may leave mass, so that the sampler must find where to end them."""
        return self.has_null and bool(self.mixture.tail and self.mixture.tail.limit is None)

    @property
    def sticks_indexed(self) -> bool:
        return bool(self.mixture.tail and changes_with_index(self.mixture.tail.stick))


@dataclass(frozen=True)
class Plan:
    program: Program
    variables: tuple[Variable, ...]
    mixtures: tuple[MixturePlan, ...]
    updates: tuple[Update, ...]
    draw_shared: Routine
    report: Routine
    completed: Program  # with a variable for each value that is drawn
    unobserved: UnobservedPlan | None
    rolling: Rolling
    ridge: Ridge | None
    spreads: tuple[Spread, ...]

    @property
    def placed(self) -> tuple[Variable, ...]:
        """The variables, and the vectors that runs of them make."""
        return (*self.variables, *self.rolling.members)

    @property
    def links(self) -> dict[int, tuple[int, ...]]:
        """For each mixture of combinations, those whose slots its own point to."""
        return {each.index: each.links(nest.combinations) for nest in self.program.nests for each in nest.combinations}

    @property
    def has_plain_masses(self) -> bool:
        """Whether the masses have no state but their weights or sticks, and units none but their components."""
        has_more = any(each.levels or each.allocations for each in self.program.mixtures)
        return not (has_more or self.links or entering(self.program))

    def routines(self) -> Iterator[Routine]:
        updates = list(self.updates)
        for each in self.mixtures:
            yield from (*each.log_likelihoods, *each.log_shares, *each.labelled_log_shares, *each.routines.values())
            yield from (*each.covered_log_shares, *each.rough_log_likelihoods)
            yield from [each.crossed.routine] if each.crossed else ()
            yield from (term.routine for terms in each.conditionals for term in terms if term.routine)
            yield from each.gradients.routines if each.gradients else ()
            updates += each.updates + each.stick_updates + (each.collapsible.updates if each.collapsible else ())
        yield from self.ridge.routines() if self.ridge else ()
        yield from (term.routine for each in self.spreads for term in each.terms if term.routine)
        if self.unobserved:
            yield from self.unobserved.routines()
            updates += self.unobserved.updates
        for update in (each for outer in updates for each in outer.nested):
            yield from update.routines
        yield from (self.draw_shared, self.report)


def make_plan(program: Program, without: Collection[str] = (), drawn: Collection[Kernel] = ()) -> Plan:
    """`without` turns rules off by name, and with "urn" keeps the sticks explicit; tests use it.

    Other kernels read the `drawn` ones, which the data do not record exactly in every row.
    """
    posterior = Posterior(
        completed(program, drawn), Ranges(Evaluator(), by_type=True, hopeful=True), "urn" not in without
    )
    shared = [variable for variable in program.variables if variable.mixture is None]
    rolling = Rolling.of(posterior)
    unobserved = plan_unobserved(posterior, without) if posterior.program.unobserved else None
    mixtures = tuple(_plan_mixture(mixture, posterior, unobserved, rolling, without) for mixture in posterior.mixtures)
    partners = [update for each in mixtures[: len(program.mixtures)] for update in each.updates + each.stick_updates]
    rolled = rolling.posterior(posterior)
    updates = with_normal_latents(rolling.variables(shared), rolled, without, partners)
    return Plan(
        program,
        tuple(posterior.variables),
        mixtures,
        updates,
        with_stand_ins(prior_draws("draw_shared", None, shared), posterior.program),
        reporting([each for each in program.quantities if not field_of(each)], None),
        posterior.program,
        unobserved,
        rolling,
        None if CARRIED in without else ridge_of(rolled, updates),
        () if CARRIED in without else tuple(spreads_of(posterior)),
    )


def _plan_mixture(
    mixture: Mixture,
    posterior: Posterior,
    unobserved: UnobservedPlan | None,
    rolling: Rolling,
    without: Collection[str],
) -> MixturePlan:
    index, name, urn = mixture.index, mixture.name, posterior.urns[mixture.index]
    variables = [variable for variable in posterior.variables if variable.mixture == index]
    kinds = [*(component.name for component in (mixture.home or mixture).head), name][: len(mixture.kinds)]
    likelihoods, shares, labelled_shares = [], [], []
    for kind, label in enumerate(kinds):
        kernel = [piece_of_kind(piece, mixture, kind) for piece in row_pieces(posterior.program)]
        kernel = [replace(piece, value=copies_in_unit(posterior.program) * piece.value) for piece in kernel]
        head, labels = head_pieces(mixture, kind), label_pieces(mixture, kind)
        terms = kernel + head + if_seen(posterior.program, labels)
        likelihoods.append(by_row(f"log_likelihood_{label}", "Each row's, in one component.", index, terms))
        in_every_row = [Piece(piece.value) for piece in head_pieces(replace(mixture, allocations=None), kind)]
        shares.append(by_row(f"log_share_{label}", "The mass that the head gives it.", index, in_every_row))
        labelled_shares.append(by_row(f"log_share_{label}", "The same, given a row's label.", index, head + labels))

    slabs = [each for each in variables if not (each.in_masses or each.is_whole)]
    indicators = {
        each.variable: each.indicator for each in posterior.program.drawn if each.indicator and each.variable in slabs
    }

    def in_use(factor: Factor) -> Expr:
        indicator = factor.prior_of and indicators.get(factor.prior_of)
        return where(indicator.stored, factor.value, 0) if indicator else factor.value

    def summed(title: str, purpose: str, site: int, value: Callable[[Factor], Expr] = attrgetter("value")) -> Routine:
        chosen = [factor for factor in posterior.factors if (factor.site.where, factor.site.mixture) == (site, index)]
        return Routine(f"{title}_{name}", purpose, index, tuple(factor.add(0, value(factor)) for factor in chosen))

    routines = {"draw": prior_draws(f"draw_{name}", index, variables)} | allocation_routines(mixture)
    counter, stick_reads = None, list[Variable]()
    if mixture.tail or mixture.levels or mixture.combination:
        routines["log_prior"] = summed("log_prior", "Of a component's locations.", sites.ATOMS)
        routines["log_prior_in_use"] = summed("log_prior_in_use", "The same, without idle slabs.", sites.ATOMS, in_use)
    if has_entry := entering(posterior.program):
        seen = Piece(log_seen(posterior.program))
        routines["log_seen"] = by_row(f"log_seen_{name}", "The chance of passing the entry.", index, [seen])
    is_lone_urn = urn and not (mixture.per or mixture.levels) and len(posterior.mixtures) == 1
    walkers = walkers_of(posterior) if has_entry or is_lone_urn else []
    riders = [v for v in riders_of(posterior) if v not in rolling.vector_of] if is_lone_urn and not has_entry else []
    if walkers or riders:
        routines["log_walker_prior"] = log_priors("log_prior_shared", walkers + riders, posterior)
    if mixture.levels:
        adds = tuple(Add(number(depth), level.concentration) for depth, level in enumerate(mixture.levels))
        routines["concentrations"] = Routine(f"concentrations_{name}", "Of each level's groups.", index, adds)
    if mixture.tail and (concentration := mixture.tail.concentration):
        routines["concentration"] = Routine(f"concentration_{name}", "M.", None, (Add(ZERO, concentration),))
    if urn:
        parameters = Add(ZERO, urn[0]), Add(ONE, urn[1])
        routines["urn"] = Routine(f"urn_{name}", "The concentration and the discount.", index, parameters)
        if counter := counter_of(mixture, posterior):
            routines["log_counter_prior"] = log_priors("log_prior_count", [counter], posterior)
    elif mixture.tail:
        logs, owner = (Put(0, log(mixture.tail.stick)), Put(1, log1m(mixture.tail.stick))), mixture.stick_owner
        routines["log_sticks"] = Routine(f"log_sticks_{name}", "log(V) and log(1 - V) in each row.", owner, logs)
        value = written_log_odds(mixture) or mixture.tail.stick
        what = "V" if value is mixture.tail.stick else "The log odds of V"
        routines["sticks"] = Routine(f"sticks_{name}", f"{what} in each row.", owner, (Put(0, value),))
        routines["rough_sticks"] = roughened(routines["sticks"])
        stick_reads, routines["stick_slopes"] = stick_slopes(mixture)
    if mixture.combination or (mixture.tail and not urn):
        routines["log_stick_prior"] = summed("log_stick_prior", "Of a stick's variables.", sites.STICKS)
        routines["log_won"] = summed("log_won", "Of rows that a stick took.", sites.WON)
        routines["log_lost"] = summed("log_lost", "Of rows that passed a stick by.", sites.LOST)
    rolled = rolling.posterior(posterior)
    locations = rolling.variables([each for each in variables if not each.in_masses])
    pairs = paired_updates(locations, rolled, without)
    unpaired = [each for each in locations if not any(each in pair.variables for pair in pairs)]
    atoms = (*plan_updates(unpaired, rolled, without), *pairs)
    sticks = plan_updates(rolling.variables([each for each in variables if each.in_masses]), rolled, without)
    lone = CARRIED not in without and is_lone_field(mixture, posterior) and atoms[0].exact
    processes = [each for each in posterior.program.processes if each.mixture == index]
    blocks = [[each for each in variables if each.in_masses is part] for part in (False, True)]
    of_locations = [each for each in processes if not any(v.in_masses for v in each.value.sources("variable"))]
    # While allocations are summed out, any unobserved values are in their standard form.
    standard = unobserved.standard if unobserved else posterior
    summed_out = unobserved.log_likelihoods[index] if unobserved else likelihoods
    return MixturePlan(
        mixture=mixture,
        urn=urn,
        log_likelihoods=tuple(likelihoods),
        rough_log_likelihoods=tuple(map(roughened, summed_out if mixture.tail else ())),
        log_shares=tuple(shares),
        labelled_log_shares=tuple(labelled_shares),
        covered_log_shares=tuple(
            by_row(f"log_share_{label}", "The mass that the head gives it.", index, [Piece(mixture.log_share(kind))])
            for kind, label in enumerate(kinds if mixture.levels_cover_head else ())
        ),
        routines=routines,
        updates=atoms,
        stick_updates=sticks,
        stick_reads=tuple(stick_reads),
        counter=counter,
        has_lone_field=lone,
        crossed=crossed_fields(mixture, posterior) if lone else None,
        collapsible=collapsible(locations, pairs, rolled),
        indicators=indicators,
        walkers=tuple(walkers),
        twins=twins_of(mixture, posterior, walkers),
        gradients=_gradients(mixture, standard, rolling, walkers, riders),
        covariates=frozenset(
            column for each in of_locations for node in each.inputs for column in node.sources("column")
        ),
        conditionals=tuple(
            joint_terms(block[0], posterior.touching(block)) if block else ()
            for block in blocks * bool(posterior.program.nest_of(index))
        ),
    )


def _gradients(
    mixture: Mixture, standard: Posterior, rolling: Rolling, walkers: list[Variable], riders: list[Variable]
) -> Gradients | None:
    program, has_urn = standard.program, standard.urns[mixture.index]
    is_plain = not (mixture.levels or mixture.allocations or entering(program) or program.nest_of(mixture.index))
    if not (mixture.tail and (has_urn or is_plain)):
        return None
    numbers = [each for each in standard.variables if each.mixture == mixture.index and not each.is_whole]
    locations, stick = (rolling.whole_variables([v for v in numbers if v.in_masses is part]) for part in (False, True))
    rolled, shared = rolling.posterior(standard), rolling.whole_variables(walkers)
    found = gradients_of(mixture, rolled, locations, shared)
    if found and riders:
        return replace(found, with_riders=gradients_of(mixture, rolled, locations, shared + riders))
    value = rolling.expression(written_log_odds(mixture) or mixture.tail.stick)
    return found if has_urn else with_stick(found, value, mixture, rolled, stick)


def reporting(quantities: Iterable[Quantity], mixture: int | None) -> Routine:
    """Each quantity by element, then row, then column."""
    statements, sized, plain = [], ZERO, 0  # the numbers so far, of quantities whose size is data and of the others
    for quantity in quantities:
        value, domain = looped(quantity.value, MOST_UNROLLED), quantity.domain
        place, width, indices = ZERO, ONE, list[Expr]()
        while isinstance(value, Along):
            place, width = place * value.axis.length + value.index, width * value.axis.length
            indices, value = [*indices, value.index], value.entry
        entries = flattened(value)
        place = (place + width * (ELEMENT if domain else 0)) * len(entries)
        position = number(plain) if sized is ZERO else Expr("add", sized, number(plain))  # one shape, which can roll
        statements += [Add(position + place + k, each, domain, ONE, tuple(indices)) for k, each in enumerate(entries)]
        size = len(entries) * width * (size_of(domain) if domain else 1)
        sized, plain = (sized + size, plain) if size.value is None else (sized, plain + int(size.value))
    return Routine("report", "Parameters, as users read them.", mixture, tuple(statements))
