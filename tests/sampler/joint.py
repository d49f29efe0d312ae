"""A joint-distribution test for any model whose priors use no summary of the response.

Parameters and allocations drawn from the prior are an exact posterior draw for the data that they go on to
generate. A right sampler started there stays in the joint distribution, however badly it mixes. So any
statistic of the state and the data has the same law before and after a few sweeps.
"""

import itertools
from collections import ChainMap
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from joint_groups import group_statistics, leaves_of, merge_groups, put_in_groups
from places import field_statistics, hold_fields
from scipy.stats import rankdata

from ddplang import Data
from ddplang.design.bind import bind, columns_in
from ddplang.design.columns import Columns
from ddplang.families.multivariate import Elliptical
from ddplang.ir.dependence import modelled_covariates
from ddplang.ir.entry import entering
from ddplang.ir.units import ROW
from ddplang.posterior.ancestral import Ancestral, in_components
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import response_names
from ddplang.posterior.predict import response_draws
from ddplang.posterior.simulate import prior_design
from ddplang.sampler.alike import Rearranged
from ddplang.sampler.engine import places_for, table_of
from ddplang.sampler.masses.kinds import masses_of, top_kind_of, top_masses_of
from ddplang.sampler.masses.sticks import Sticks
from ddplang.sampler.moves.exchange import Exchange
from ddplang.sampler.moves.hamiltonian import Hamiltonian
from ddplang.sampler.moves.jumps import Jumps
from ddplang.sampler.moves.rescale import Rescaling
from ddplang.sampler.moves.ridge import RidgeSteps
from ddplang.sampler.moves.standard import Standardise
from ddplang.sampler.moves.stick_dynamics import StickDynamics
from ddplang.sampler.moves.stick_walks import StickWalks
from ddplang.sampler.moves.urn_allocation import UrnAllocation
from ddplang.sampler.problem import Problem
from ddplang.sampler.sampler import PosteriorSampler, Sampler
from ddplang.sampler.samples import CLUSTERS, LOG_REST, SUMMARY, Samples
from ddplang.sampler.targets.location_steps import LocationSteps
from ddplang.sampler.targets.metric import Metric
from ddplang.sampler.targets.surrogate import Surrogate, weigh_units

# A right sampler passes this with probability 1 - 4e-8 for each statistic.
LIMIT = 5.5

# Ten rows lie on one side of every threshold. Each of these puts them on the other side of one.
_THRESHOLDS = {
    "double precision": {"targets.surrogate.MOST_ERROR": 0},
    "large blocks": {f"updates.building.MAX_{kind}": 1 for kind in ("BLOCK", "COEFFICIENTS")}
    | {"updates.building.MAX_PROPOSED": 3},  # the fewest that a Newton block proposes
    "spare cores": {"team.LEAST_BLOCK": 2},
}
# By default a stand-in for warm-up turns every move on. The last two leave the states that real runs have.
FORCINGS = ("merged rows", "surrogate", *_THRESHOLDS, "no warm-up", "warm-up")


def joint_test(model, table, replicates=2000, sweeps=8, seed=0, tamper=None, forced=()):
    """The z score of each statistic, and the sampler. `table` has every column but the responses."""
    program, seeds = model.program, np.random.SeedSequence(seed).spawn(2)
    labels = {each.labels.name for each in program.mixtures if each.labels}
    unlabelled = {name: [None] * len(each) if name in labels else each for name, each in table.items()}
    prior = Problem(model.sampler_plan, model.module, prior_design(program, unlabelled, None, None), "tracked")
    source = Sampler(prior, seeds[0])
    candidates = source.draw(max(3 * replicates, 40) if labels else replicates, 1)
    before = _agreeing_with_labels(prior, candidates, table).select(slice(replicates))
    truth = _responses(prior, before, salt=0)
    if entering(program):
        before, truth, table = _first_seen(program, prior, table, replicates, seeds[0])
    recorded = _recorded(
        prior.design, dict(zip(response_names(prior.design.program), np.moveaxis(truth, 2, 0), strict=True))
    )

    design = bind(program, Data(table | {name: values[0] for name, values in recorded.items()}, as_is=True))
    sampler = _sampler(replace(model.problem(design), rows="tracked"), seeds[1], forced)
    if sampler.plan.unobserved:
        before, prior = _with_unobserved(prior, sampler.problem, before), sampler.problem
    for index in range(len(sampler.mixtures)):
        if isinstance(sticks := top_masses_of(sampler, index), Sticks):
            sticks.limit = top_masses_of(source, index).limit
    if tamper:
        tamper(sampler)
    tables, parts, rng = _tables(sampler.problem, recorded), [], np.random.default_rng(seed)
    for draw in range(len(before)):
        for mix, each in zip(sampler.mixtures, tables, strict=True):
            mix.data.table[:, : each.shape[2]] = each[:, draw]
        for surrogate in (part for part in sampler.parts.values() if isinstance(part, Surrogate)):
            surrogate.round_cells()
        for predictive in (move.predictive for move in sampler.sweep.moves if hasattr(move, "predictive")):
            predictive.forget()
        _put_in_state(sampler, before, draw)
        distinct = _merge_rows(sampler) if sampler.mixtures[0].merged and not sampler.has_unseen else None
        parts.append(sampler.draw(1, sweeps))
        if distinct is not None:
            parts[-1].trace[0, -len(distinct) :] = _positions_of_copies(sampler.mixtures[0], distinct, rng)
    after = replace(Samples.joined(parts), keys=before.keys)
    unread = _unread_places(prior)
    after.trace[:, unread] = before.trace[:, unread]
    old, new = (_statistics(prior, each, recorded) for each in (before, after))
    return {name + suffix: z for name in old for suffix, z in _z_scores(old[name], new[name])}, sampler


def moves_alone(model, table, kinds, exchanges, plant, replicates, forced):
    """With only these kinds of move, of which the first must pass at times. Gives the failures and the sampler."""

    def tamper(sampler):
        for (kind, _), each in zip(sampler.turns, sampler.sweep.moves, strict=True):
            each.rate = float(kind in kinds) * (exchanges if kind is Exchange else 1)
        if plant:
            plant(sampler)

    scores, sampler = joint_test(model, table, replicates, sweeps=12, tamper=tamper, forced=forced)
    made = kinds[0].built(sampler, 0)
    assert made.successes > 0.01 * getattr(made, "refits", made.attempts) > 0
    assert sampler.mixtures[0].merged == ("merged rows" in forced)
    return failures(scores), sampler


def failures(scores):
    return {name: round(z, 1) for name, z in scores.items() if not abs(z) < LIMIT}


def _positions(problem, samples, index):
    """With shape (draw, unit)."""
    first = samples.layout.summaries[index] + SUMMARY
    return samples.trace[:, first : first + problem.units[index].count].astype(int)


def _agreeing_with_labels(problem, samples, table):
    """Labels are data too, so the prior is conditioned on them by rejection."""
    agrees = np.ones(len(samples), bool)
    for mixture in problem.plan.program.mixtures:
        names, units = [each.name for each in mixture.head], problem.units[mixture.index]
        by_row = _positions(problem, samples, mixture.index)[:, units.unit_of_rows(problem.design.size)]
        for row, label in enumerate(table[mixture.labels.name] if mixture.labels else ()):
            agrees &= label is None or by_row[:, row] == names.index(label)
    return samples.select(agrees)


def _responses(problem, samples, salt):
    """With shape (draw, row, response)."""
    design = problem.design
    pinned = [units.tracked_of_rows(design.size) for units in problem.units]
    values = response_draws(design.program)
    return in_components(Fitted(problem, samples, 1, 1), design, np.arange(design.size), pinned, values, salt)


def _first_seen(program, prior, table, replicates, seed, tries=60):
    """Under delayed entry, each row is drawn until `y` passes. The few draws that need more tries are lost."""
    size = prior.design.size
    long = prior_design(program, {name: list(each) * tries for name, each in table.items()}, None, None)
    long = Problem(prior.plan, prior.module, long, "tracked")
    samples = Sampler(long, seed).draw(replicates, 1)
    values = _responses(long, samples, salt=0)
    y = values[:, :, response_names(long.design.program).index("y")].reshape(replicates, tries, size)
    entries = np.quantile(y, np.linspace(0.4, 0, size), method="inverted_cdf") - 1e-3
    rows, draws = (y > entries).argmax(axis=1) * size + np.arange(size), np.arange(replicates)[:, None]
    positions, first = _positions(long, samples, 0)[draws, rows], samples.layout.summaries[0]
    trace = np.hstack([samples.trace[:, : first + SUMMARY], positions])
    trace[:, first + CLUSTERS] = [len(set(each)) for each in positions]
    is_whole = (y > entries).any(axis=1).all(axis=1)
    seen = replace(samples, layout=prior.layout, trace=trace).select(is_whole)
    return seen, values[draws, rows][is_whole], table | {"entry": entries}


def _with_unobserved(prior, problem, samples):
    """In the layout of the posterior's draws, with the latent values and the covariates behind the responses."""
    design, drawn, places = problem.design, Ancestral(prior.design.program), places_for(problem.plan, problem.design)
    end, more = samples.layout.shared.stop, problem.layout.shared.stop - samples.layout.shared.stop
    trace = np.insert(samples.trace, [end] * more, 0, axis=1)
    pinned = [units.tracked_of_rows(design.size) for units in prior.units]
    for part in problem.plan.completed.unobserved:
        rows = np.flatnonzero(design.by_row(part.rows))
        for variable, read in zip(part.variables, part.reads, strict=True):
            value = drawn.values.get(read) or variable.to_stored(drawn.responses[variable.name.removesuffix(".blank")])
            found = in_components(Fitted(prior, samples, 1, 1), prior.design, np.arange(design.size), pinned, [value])
            first = problem.layout.shared.start + places.offset[variable]
            trace[:, first + design.by_row(part.domain.position)[rows].astype(int)] = found[:, rows, 0]
    return replace(samples, layout=problem.layout, trace=trace)


def _unread_places(problem):
    """Of the element that the rows with a recorded covariate share."""
    blanks = (part for part in problem.plan.completed.unobserved if not problem.design.by_row(part.rows).all())
    places = places_for(problem.plan, problem.design)
    return [problem.layout.shared.start + places.offset[part.variables[0]] for part in blanks]


def _recorded(design, responses):
    """Censors, rounds and blanks the true responses by rules that do not depend on the parameters."""
    recorded = {}
    for kernel in design.program.kernels:
        if kernel.how == "exact":
            recorded |= {name: responses[name].copy() for name in kernel.names}
        else:
            recorded |= _coarsened(design, kernel, responses[kernel.names[0]])
    # Every row keeps some response, so that the sampled rows are those of the prior.
    kernels = design.program.kernels
    if len(kernels) > 1 and kernels[-1].how == "exact":
        for name in kernels[-1].names:
            recorded[name][:, 1::4] = np.nan
    for column in modelled_covariates(design.program):
        recorded[column.name][:, ::4] = np.nan
    for kernel in kernels:
        for k, name in enumerate(kernel.names if isinstance(kernel.law, Elliptical) else ()):
            recorded[name][:, 2 + k % 5 :: 4] = np.nan
    return recorded


def _coarsened(design, kernel, y):
    [name], arguments, whole = kernel.names, kernel.observation.arguments, kernel.law.discrete
    width = kernel.width and design.evaluate(kernel.width)
    if kernel.how == "rounded":
        return {name: np.round(y / width) * width}
    low, high = np.quantile(y, [0.35, 0.7], method="inverted_cdf") + (0 if whole else 1e-3)
    if kernel.how == "between":
        band, exact = (y > low) * 1 + (y > high), np.arange(y.shape[1]) % 3 == 0
        bounds = np.array([np.nan, low + whole, high + whole])[band], np.array([low, high, np.nan])[band]
        return {column.name: np.where(exact, y, each) for column, each in zip(kernel.columns, bounds, strict=True)}
    [flag] = columns_in(arguments)
    seen = np.round(y / width) * width if width else y
    if width:  # a limit within a rounded value's interval would cut that interval short
        low, high = ((np.round(each / width) + 0.5) * width for each in (low, high))
    hidden, limit = (y >= high, high) if kernel.how == "right" else (y <= low, low)
    return {name: np.where(hidden, limit, seen), flag.name: 1.0 * (hidden == (arguments[0] is flag.leaf))}


def _tables(problem, recorded):
    """For each mixture, every replicate's table, with shape (column, replicate, row)."""
    design, nodes = problem.design, problem.design.spread(problem.module.inputs.columns["rows"])
    count = len(next(iter(recorded.values())))
    values = {name: np.tile(each, count) for name, each in design.columns.values.items()}
    values |= {name: each.ravel() for name, each in recorded.items()}
    stacked = design.at(Columns(count * design.size, values, design.columns.labels, str))
    read = [design.program.plain(node.sources("column")) for node in nodes]
    changing = [k for k, columns in enumerate(read) if any(each.name in recorded for each in columns)]
    changing = [k for k in changing if ROW not in nodes[k].sources("column")]  # the blanks stay where they are
    found = table_of(stacked, [nodes[k] for k in changing], np.arange(stacked.size)).reshape(-1, count, design.size)
    tables = [np.repeat(each[:, None], count, axis=1) for each in problem.tables]
    for table, units in zip(tables, problem.units, strict=True):
        table[changing] = found[:, :, units.rows]
    return tables


def _sampler(problem, seed, forced):
    plan, [*others, last] = problem.plan, problem.plan.mixtures
    if (
        "merged rows" in forced
        and not (others or last.mixture.per or plan.unobserved or entering(plan.program))
        and top_kind_of(last).can_be_listed(last, problem.design)
    ):
        rows = np.arange(problem.units[0].count)
        vars(problem)["rearranged"] = Rearranged(problem.tables[0].copy(), rows, rows, is_merged=True)
    with ExitStack() as patches:
        changes = [{"targets.summed_out.LEAST_UNITS": 1}, *(_THRESHOLDS.get(name, {}) for name in forced)]
        if {"trajectories", "surrogate", "merged rows", "warm-up"} & set(forced):
            changes.append({"moves.trajectories.LEAST_UNITS": 1})
        if {"rough", "surrogate", "warm-up", "large blocks"} & set(forced):
            changes.append({"targets.surrogate.LEAST_ROUGH_ROWS": 1})
        for name, value in ChainMap(*changes).items():
            patches.enter_context(patch(f"ddplang.sampler.{name}", value))
        sampler = PosteriorSampler(problem, seed)
    sampler.spare_cores = int("spare cores" in forced)
    if "warm-up" in forced or "no warm-up" in forced:
        sampler.start(len(plan.variables))
        sampler.warm_up(*[200 * ("warm-up" in forced)] * 2)
    for part in list(sampler.parts.values()):
        if "warm-up" not in forced and "no warm-up" not in forced:
            _turn_on(part)
        if isinstance(part, Surrogate) and ("surrogate" in forced or "spare cores" in forced) and not part.mix.merged:
            _approximate_roughly(part)
    return sampler


def _turn_on(part):
    """Stands in for warm-up, which would leave a short table without most of the moves."""
    match part:
        case LocationSteps(size=size):
            part.spread[:] = (0.3 * np.eye(size) + 0.05)[np.tril_indices(size)] / max(size, 1) ** 0.5
        case Standardise():
            for units in part.blocks:
                site = np.append(
                    np.full(units.entries, 0.7), (np.eye(units.entries) + 0.4)[np.tril_indices(units.entries)]
                )
                site = np.append(site, np.full(len(units.sites) // units.count - len(site), -0.5))
                units.sites[:] = np.outer(np.linspace(0, 2, units.count), site).ravel()
        case RidgeSteps(size=size):
            part.directions[:] = 0.45 * np.sin(1 + np.arange(part.count * size) ** 2) / max(part.count, 1) ** 0.5
            part.leapfrog, part.is_fitted = 0.5, True
        case Rescaling(size=size):
            part.sites[:] = np.column_stack([np.sin(np.arange(size)), np.linspace(0, 4, size)]).ravel()
        case Jumps():
            part.mixing[:], part.walk.scales[:] = (0.25, 0.25, 0.15, 0.1, 0.1, 0.15), 0.7
        case Hamiltonian():
            part.effort, part.leapfrog, part.least_units = 20, 0.25, part.least_units / 5
        case StickDynamics():
            part.effort, part.leapfrog = 2, 0.25
        case Metric(size=size, terms=terms) if size:
            part.slopes[:] = np.tile([-0.3, -0.2, *np.linspace(-0.15, 0.1, size)][:terms], size)
            part.mixer[:], part.is_fitted = (np.eye(size) + np.triu(np.full((size, size), 0.3 / size))).ravel(), True
        case StickWalks():
            part.scales[:] = 1.0
        case UrnAllocation():
            part.tile = 8
        case Sticks():
            part.window, part.leading = 4, 2


def _approximate_roughly(surrogate):
    """The last units are taken for some of the first, which makes a poor surrogate."""
    cells = surrogate.mix.units - 3
    surrogate.assign(drawing_task=weigh_units.address, is_whole=False, cell_count=cells)
    surrogate.cell_of = np.arange(surrogate.mix.units) % cells
    surrogate.sizes = np.bincount(surrogate.cell_of).astype(np.float32)


def _merge_rows(sampler):
    """Those of the present table and state. Returns the distinct row that each is a copy of."""
    [mix] = sampler.mixtures
    table, slots = mix.data.table, mix.z[: mix.total].copy()
    keys = np.vstack([np.nan_to_num(table, nan=-7.7), leaves_of(masses_of(sampler, 0))])
    _, firsts, distinct = np.unique(keys, axis=1, return_index=True, return_inverse=True)
    table[:, : len(firsts)] = table[:, firsts]
    table[mix.copies_column, : len(firsts)] = np.bincount(distinct)
    entries, copies = np.unique(np.column_stack([distinct, slots]), axis=0, return_counts=True)
    order = np.argsort(np.append(False, np.diff(entries[:, 0]) == 0), kind="stable")  # one of each row comes first
    mix.units = mix.rows = len(firsts)
    mix.entries = count = len(entries)
    mix.unit_of[:count], mix.z[:count], mix.copies[:count] = *entries[order].T, copies[order]
    merge_groups(masses_of(sampler, 0), firsts)
    if surrogate := sampler.parts.get((Surrogate, 0)):
        surrogate.use(None)
    return distinct


def _positions_of_copies(mix, distinct, rng):
    """Equal rows are exchangeable, so they take their copies' slots in any order."""
    copies = mix.copies[: mix.entries].astype(int)
    units, slots = (np.repeat(each[: mix.entries], copies) for each in (mix.unit_of, mix.z))
    positions = np.empty(len(distinct), int)
    positions[np.argsort(distinct)] = np.argsort(mix.order)[slots[np.lexsort([rng.random(len(units)), units])]]
    return positions


def _put_in_state(sampler, samples, draw):
    row, memory = samples.trace[draw], sampler.chain.memory
    shared = row[samples.layout.shared]
    memory.values[: len(shared)] = shared
    for index, mix in enumerate(sampler.mixtures):
        components = samples.components[index][samples.firsts[index][draw] : samples.firsts[index][draw + 1]]
        used, summary = len(components), row[samples.layout.summaries[index] :]
        if used >= mix.capacity:
            mix.add_slots(used)
        mix.used, masses_of(sampler, index).log_rest = used, summary[LOG_REST]
        mix.order[:], mix.z[: mix.total] = np.arange(mix.capacity), summary[SUMMARY : SUMMARY + mix.total]
        mix.count[:], mix.log_weight[:used] = np.bincount(mix.z[: mix.total], minlength=mix.capacity), components[:, 0]
        memory.values[mix.offset[:used, None] + np.arange(mix.width)] = components[:, 1 : 1 + mix.width]
        if sampler.plan.mixtures[index].mixture.levels:
            put_in_groups(masses_of(sampler, index), components)
            continue
        if sampler.has_unseen:  # the data also tell of the components that have no rows, so those must stay
            mix.count[:used], mix.entries = 1, mix.units
        if sampler.plan.mixtures[index].has_sticks:
            masses_of(sampler, index).redraw()
        if sampler.has_unseen:
            mix.recount()
    hold_fields(sampler, samples, draw)


def _place_names(problem, owner):
    places = places_for(problem.plan, problem.design)
    owned = [variable for variable in problem.plan.variables if variable.mixture == owner]
    return {place: f"{each.name}[{k}]@{place}" for each in owned for k, place in enumerate(places.of(each))}


def _statistics(problem, samples, recorded):
    """Each has shape (draw, ...), and is averaged over its further axis once it is ranked."""
    shared = samples.trace[:, samples.layout.shared]
    found = {name: shared[:, place] for place, name in _place_names(problem, None).items()}
    for mixture in (each.mixture for each in problem.plan.mixtures if each.mixture.name):
        index, z = mixture.index, _positions(problem, samples, mixture.index)
        own = samples.components[index][samples.firsts[index][:-1, None] + z]
        sizes = (z[:, :, None] == z[:, None, :]).sum(axis=2)
        numbers = {
            "clusters": samples.trace[:, samples.layout.summaries[index] + CLUSTERS],
            "largest": sizes.max(axis=1),
            "singletons": (sizes == 1).sum(axis=1),
            "first two together": z[:, 0] == z[:, 1],
            "last two together": z[:, -1] == z[:, -2],
            "kind": own[:, :, 1],
        }
        if problem.plan.mixtures[index].has_urn:
            numbers["mass"] = own[:, :, 0]
        if problem.plan.mixtures[index].has_urn and not entering(problem.plan.program):
            numbers["mass left"] = samples.trace[:, samples.layout.summaries[index] + LOG_REST]
        elif problem.plan.mixtures[index].has_sticks:
            numbers["stick index"] = own[:, :, 2]
        numbers |= group_statistics(problem, mixture, own, z)
        for place, name in _place_names(problem, None).items():  # a wrong update can leave both margins right
            numbers[f"clusters with {name}"] = np.tanh(shared[:, place]) * (numbers["clusters"] - z.shape[1] / 3)
        for place, name in _place_names(problem, index).items():
            # The values that a head's slot has for the tail's variables are never used.
            numbers[name] = np.where(own[:, :, 1] < len((mixture.home or mixture).head), 0, own[:, :, 1 + place])
        found |= {f"{mixture.name}.{name}": values for name, values in numbers.items()}
    found |= field_statistics(problem, samples)
    replicas, program = _responses(problem, samples, salt=1), problem.design.program
    for kernel in program.kernels:
        for name, column in zip(itertools.cycle(kernel.names), kernel.columns):
            errors = np.nan_to_num(replicas[:, :, response_names(program).index(name)] - recorded[column.name])
            found |= {f"error in {column.name}": errors, f"size of error in {column.name}": abs(errors)}
    return found


def _z_scores(old, new):
    """Paired, on pooled ranks and on their distance from the middle, so that heavy tails do no harm."""
    both = np.stack([old, new]).reshape(2, len(old), -1).astype(float)
    ranks = rankdata(both).reshape(both.shape) / both.size
    for suffix, values in (("", ranks), (" (spread)", abs(ranks - 0.5))):
        change = np.round((values[1] - values[0]).mean(axis=1), 12)
        yield suffix, float(change.sum() / np.sqrt(change @ change)) if change.any() else 0.0
