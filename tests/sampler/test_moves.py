"""Each move and update rule on its own, where no other can wash out its error; and planted errors."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from fitting import assert_mean, compiled, sample
from joint import failures, joint_test, moves_alone
from programs import SPECIALISED, TABLE
from scipy import stats

from ddplang.api.model import Model
from ddplang.plan.rules import RULES
from ddplang.plan.sites import LOST, SLOT_HEADER
from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.exchange import Exchange
from ddplang.sampler.moves.gibbs import RedrawMasses, UpdateLocations, UpdateShared, UpdateSticks
from ddplang.sampler.moves.jumps import KINDS, SPLIT, WALK, Jumps
from ddplang.sampler.moves.labels import Reorder, SwapLabels
from ddplang.sampler.moves.regroup import Regroup
from ddplang.sampler.moves.split_merge import SplitMerge
from ddplang.sampler.moves.stick_walks import StickWalks
from ddplang.sampler.moves.tables import SortUnits
from ddplang.sampler.moves.transfer import Transfer
from ddplang.sampler.starting import sort_afresh
from ddplang.sampler.targets.location_steps import LocationSteps
from ddplang.sampler.targets.surrogate import Surrogate
from ddplang.sampler.updates.newton import newton_block

_URN = """
data y, x, y3, y4: real; data y2: flag; data g, w: group
order o on g { a <= b <= c; d <= b }
d ~ Uniform(0, 0.6); M ~ Gamma(3, 3); c(w) ~ Normal(0, 0.5)
mixture G {
  locations {
    mu(g) ~ Ordered(o, start = Normal(0, 1), step = Spike(0, 0.5, HalfNormal(1)))
    v ~ InvGamma(5, 0.5); e(w) ~ Normal(0, var = v)
    s ~ HalfNormal(1); k ~ Bernoulli(0.5); chance ~ Beta(1, 1); j ~ Poisson(1)
    C ~ InvWishart(6, [[2, 1], [1, 2]])
  }
  masses pitman_yor(d, M)
}
kernel y ~ Normal(mu(g) + e(w) + c(w) + k * x, s)
kernel y2 ~ Bernoulli(chance)
kernel (y3, y4) ~ MvNormal([j / 2, 0], C)
"""
_SIMPLE = """
data y, t: real; data w: group
M ~ Gamma(3, 2)
mixture G {{ locations normal_inverse_gamma(0, 0.5, 3, 2); masses {} }}
kernel y ~ Normal(mu, var = s2)
"""
_FINITE = """
data y: real
extra ~ Poisson(2)
mixture G {{ locations normal_inverse_gamma(0, 0.5, 3, 2); masses ~ {} }}
kernel y ~ Normal(mu, var = s2)
"""
# Ten such rows have four distinct values, so they can be merged.
_FLAGS = """
data y: flag; data w, u: group
b ~ Normal(0, 1)
mixture G {} {{ locations {{ mu(w) ~ Normal(0, 2) }}; masses {} }}
kernel y ~ Bernoulli(logistic(b + mu(w)))
"""
_ORDERED = """
data y: real; data g: group
order o on g { a <= b <= c; d <= b }
mixture G {
  locations { mu(g) ~ Ordered(o, start = Normal(0, 1), step = Spike(0, 0.3, HalfNormal(2))); tau ~ Gamma(4, 1) }
  masses pitman_yor(0.2, 0.5)
}
kernel y ~ Normal(mu(g), precision = tau)
"""
_ORDERED_COUNTS = """
data y: count; data x, t: real; data g: group
order o on g { a <= b <= c; d <= b }
b ~ Normal(0, 0.5); c ~ Spike(0, 0.5, Normal(0, 0.5))
mixture G {
  locations { mu(g) ~ Ordered(o, start = Normal(0, 1), step = Spike(0, 0.5, HalfNormal(0.5))) }
  masses dirichlet(0.5)
}
kernel y ~ Poisson(exp(mu(g) + b * x + c * t))
"""
_HEADED = """
data y, t: real
b ~ Normal(0, 1); s ~ LogNormal(b / 4, 0.3)
mixture G {{
  head {{ Null {{ mu ~ Normal(0, 0.5); a ~ Normal(0, 1); V = logistic(a + t) }} }}
  tail {{ locations {{ mu ~ Normal(0, 1.5) }}; masses {} }}
}}
kernel y ~ Normal(mu + b * t, s)
"""
_TWINS = """
data y: real
mixture G {{
  head {{ Far {{ mu = 3; s = 1 }}; Bulk {{ mu ~ Normal(1, 0.7); s ~ Gamma(4, 4) }}; masses ~ Dirichlet(1, 3, 2) }}
  tail {{ locations {{ mu ~ Normal(0, 1); s ~ LogNormal(0.2, 0.4) }}; masses {} }}
}}
kernel y ~ Normal(mu, s)
"""
_FIELDS = """
data x: real; data u: group; data y: {}
c ~ Normal(0, 0.5); v ~ InvGamma(6, 3); r ~ Uniform(0.3, 2)
mixture G per u {{ locations {{ f(x) ~ GP(Matern32(var = v, range = r)) }}; masses pitman_yor(0.3, 0.5) }}
kernel y ~ {}
"""
FIELDS = {
    "normal field": _FIELDS.format("real", "Normal(c + f(x), 0.5)"),
    "count field": _FIELDS.format("count", "Poisson(3 * exp(c + f(x)))"),
}
SOURCES = {
    "every rule": _URN,
    "ordered": _ORDERED,
    "ordered counts": _ORDERED_COUNTS,
    "ordered sticks": _ORDERED.replace("pitman_yor(0.2, 0.5)", "{ V ~ Beta(2, 2) }"),
    "head and urn": _HEADED.format("dirichlet(1)"),
    "head and discount": _HEADED.format("pitman_yor(0.3, 1)"),
    "twins": _TWINS.format("dirichlet(1)"),
    "twins and discount": _TWINS.format("pitman_yor(0.3, 1)"),
    "finite sticks": _SIMPLE.format("finite(0.3, M)"),
    "urn": _SIMPLE.format("pitman_yor(0.3, M)"),
    "plain urn": _SIMPLE.format("dirichlet(M)"),
    "logit sticks": _SIMPLE.format("logit_sticks(t, M)"),
    "sticks": _SIMPLE.format("{ a ~ Normal(0, 1); U(w) ~ Beta(2, M); V = U(w) * logistic(1 + a * t) }"),
    "finite": _FINITE.format("Dirichlet(0.5); components 3"),
    "random finite": _FINITE.format("Dirichlet(2 / (1 + extra)); components 1 + extra"),
    "flags": _FLAGS.format("", "dirichlet(1)"),
    "flags on sticks": _FLAGS.format("", "{ V ~ Beta(2, 2) }"),
    "flags of units on sticks": _FLAGS.format("per u", "{ V ~ Beta(2, 2) }"),
    "finite flags": _FLAGS.format("", "~ Dirichlet(1); components 1 + extra") + "extra ~ Poisson(2)",
    "indexed sticks": _SIMPLE.format("{ V ~ Beta(h, 1 + M) }"),
}
# Each move, and what must go with it to leave nothing stale.
MOVES = {
    "allocation": [Allocation],
    "split-merge": [SplitMerge, RedrawMasses],
    "exchange": [Exchange, RedrawMasses],
    "transfer": [Transfer, RedrawMasses],
    "regroup": [Regroup, SortUnits, UpdateLocations, RedrawMasses],
    "updates": [UpdateLocations, SortUnits, UpdateSticks, UpdateShared, RedrawMasses],
    "jumps": [Jumps],
    "walks": [StickWalks, RedrawMasses],
    "swaps": [SwapLabels, SortUnits, RedrawMasses],
    "reorder": [Reorder, SortUnits, RedrawMasses],
}


def run_only(name, move, plant=None, model=None, replicates=3000, table=TABLE, forced=()):
    model, exchanges = model or compiled((SOURCES | FIELDS)[name]), 1 if "merged rows" in forced else 100
    planted = plant and (lambda sampler: plant(sampler, sampler.mixtures[0]))
    return moves_alone(model, table, MOVES[move], exchanges, planted, replicates, forced)


@pytest.mark.parametrize(
    ("name", "move"),
    [
        *product(["every rule", "urn", "random finite"], ["allocation", "split-merge", "updates", "jumps"]),
        *product(["sticks", "indexed sticks"], ["allocation", "split-merge", "updates", "walks", "swaps", "reorder"]),
        ("count field", "jumps"),
        *product(FIELDS, ["allocation", "split-merge", "updates", "transfer"]),
        *product(["plain urn", "head and urn", "head and discount", "finite"], ["jumps"]),
        *product(["finite sticks", "ordered sticks", "logit sticks", "flags of units on sticks"], ["walks"]),
        *product(["ordered", "ordered counts", "flags of units on sticks"], ["split-merge"]),
        *product(["ordered", "ordered sticks"], ["exchange"]),
        ("flags of units on sticks", "transfer"),
    ],
)
def test_move_alone(name, move):
    assert not run_only(name, move)[0]


@pytest.mark.parametrize(
    ("name", "move"),
    [
        *product(["flags", "flags on sticks"], ["allocation", "split-merge", "exchange", "updates"]),
        *product(["flags", "finite flags"], ["jumps"]),
        *product(["flags on sticks"], ["walks", "swaps"]),
    ],
)
def test_move_alone_on_merged_rows(name, move):
    assert not run_only(name, move, forced=["merged rows"])[0]


@pytest.mark.parametrize("name", ["twins", "twins and discount"])
def test_a_head_swaps_parts_with_a_component_of_the_tail(name):
    def plant(sampler, _):
        jumps = sampler.part(Jumps, 0)
        assert jumps.walk.twin_count == 2
        jumps.mixing[:], jumps.walk.scales[:] = np.arange(KINDS) == WALK, 1e9  # so that only swaps pass

    wrong, sampler = run_only(name, "jumps", plant, replicates=6000)
    assert not wrong and sampler.part(Jumps, 0).passed[WALK] > 6000


def test_a_head_finds_each_of_two_parts_that_it_could_play():
    """The data and the priors are symmetric, so it lies on either side half of the time."""
    source = """data y: real
    mixture G {
      head { Bulk { mu ~ Normal(0, 3) }; masses ~ Dirichlet(2, 2) }
      tail { locations { mu ~ Normal(0, 3) }; masses dirichlet(0.3) }
    }
    kernel y ~ Normal(mu, 1)"""
    half = np.random.default_rng(0).normal(4, 1, 400)
    sides = np.asarray(sample(source, {"y": np.append(half, -half)}, chains=2, draws=1000)["Bulk.mu"]) > 0
    assert abs(sides.mean(axis=1) - 0.5).max() < 0.1


def _summed_out(name):
    return "walks" if "sticks" in name else "jumps"


@pytest.mark.parametrize("name", ["urn", "plain urn", "head and urn", "random finite", "sticks", "indexed sticks"])
def test_a_poor_surrogate_does_no_harm(name):
    wrong, sampler = run_only(name, _summed_out(name), forced=["surrogate"])
    surrogate = sampler.part(Surrogate, 0)
    assert not wrong and 0.1 < surrogate.passes / surrogate.checks < 0.9


@pytest.mark.parametrize(("window", "leading"), [(2, 2), (2, 9), (12, 0)])
@pytest.mark.parametrize("move", ["walks", "reorder", "split-merge"])
def test_sticks_need_no_tuning(move, window, leading):
    """The first is what a chain has without any warm-up."""

    def plant(sampler, _):
        masses_of(sampler, 0).assign(window=window, leading=leading)

    assert not run_only("logit sticks", move, plant, replicates=6000 if window == leading else 1500)[0]


@pytest.mark.parametrize(
    ("name", "merged"), [("head and discount", []), ("logit sticks", []), ("flags", ["merged rows"])]
)
def test_the_check_in_double_precision(name, merged):
    wrong, sampler = run_only(name, _summed_out(name), replicates=1500, forced=["double precision", *merged])
    surrogate = sampler.part(Surrogate, 0)
    assert not wrong and surrogate.precise_task and surrogate.passes > 0.8 * surrogate.checks > 0


@pytest.mark.parametrize("forced", [[], ["merged rows"]])
def test_double_precision_confirms_what_single_precision_found(forced):
    def plant(sampler, _):
        """The check also weighs what a step of a shared number does to the smallest clusters."""
        jumps = sampler.part(Jumps, 0)
        jumps.trajectory = jumps.walk.count = 0

    _, sampler = run_only("flags", "jumps", plant, replicates=100, forced=["double precision", *forced])
    assert sampler.part(Surrogate, 0).passes > 0.9999 * sampler.part(Surrogate, 0).checks > 0


def test_curves_that_are_joined_up_wrongly_come_apart():
    source = """
    data y: real; data g: group
    mixture G { locations { mu(g) ~ Normal(0, 3) }; masses dirichlet(0.1) }
    kernel y ~ Normal(mu(g), 0.2)
    """
    high, second = np.tile([0, 0, 0, 1], 100), np.arange(400) // 200
    data = {"y": np.random.default_rng(0).normal(4 * high - 2, 0.2), "g": second}
    [sampler] = sample(source, data, chains=1, draws=1).record.run.samplers
    mix = sampler.mixtures[0]
    mix.used, mix.allocations = 2, mix.order[high ^ second]
    mix.count[:] = np.bincount(mix.allocations, minlength=mix.capacity)
    sort_afresh(sampler, 0)
    for kind in (UpdateLocations, RedrawMasses):
        sampler.part(kind, 0).step()
    sampler.draw(1, 1000)
    assert mix.count.max() > 280


def test_regrouping_alone_with_missing_and_repeated_points():
    assert not run_only(
        "normal field", "regroup", replicates=6000, table=TABLE | {"x": [0, 1, 1, 0, 1, 0, 1, 0, 1, 0]}
    )[0]


def _choose_kind(kind, sampler, _):
    sampler.part(Jumps, 0).mixing[:] = [each == kind for each in range(KINDS)]


def test_a_split_that_counts_its_idle_slabs_is_caught():
    def plant(sampler, mix):
        _choose_kind(SPLIT, sampler, mix)
        sampler.part(LocationSteps, 0).log_prior_in_use = mix.log_prior

    assert run_only("ordered", "jumps", plant, replicates=8000)[0]


@pytest.mark.parametrize("kind", range(KINDS))
def test_each_kind_of_jump_alone(kind):
    choose = partial(_choose_kind, kind)
    wrong, sampler = run_only("head and discount" if kind == WALK else "ordered", "jumps", choose, replicates=8000)
    assert not wrong and sampler.part(Jumps, 0).passed[kind] > 8000


def _shared(sampler):
    return sampler.part(UpdateShared, 0).scan


def _own(sampler):
    return sampler.part(UpdateLocations, 0).scan


@pytest.mark.parametrize(
    ("name", "kernel"), [("normal field", "collapsed"), ("count field", "whitened"), ("count field", "shift_together")]
)
def test_walks_that_carry_a_process_along(name, kernel):
    def choose(sampler, mix):
        built = {planned: sampler.updates.get(planned) for planned in sampler.plan.updates}
        _shared(sampler).updates = [each for planned, each in built.items() if each and planned.kernel == kernel]
        _shared(sampler).count, _own(sampler).count = len(_shared(sampler).updates), 0
        assert _shared(sampler).updates

    assert not run_only(name, "updates", choose)[0]


@pytest.mark.parametrize(
    ("shared", "own"),
    [
        ("GP(Matern32(1, 1))", "Normal(0, 1)"),
        ("Normal(0, 1)", "Monotone(increasing, [-1, 0, 1], start = Normal(0, 1), step = HalfNormal(1))"),
    ],
)
def test_a_shared_process_trades_its_level_with_the_locations(shared, own):
    model = compiled(f"""
    data x, t, y: real
    f(t) ~ {shared}
    mixture G {{ locations {{ mu(x) ~ {own} }}; masses dirichlet(1) }}
    kernel y ~ Normal(2 * f(t) + mu(x), 0.5)
    """)

    def choose(sampler, mix):
        _shared(sampler).updates, _shared(sampler).count, _own(sampler).count = _shared(sampler).updates[-1:], 1, 0
        assert sampler.plan.updates[-1].kernel == "shift_together" and (_shared(sampler).updates[0].shift == 2).all()

    assert not run_only("urn", "updates", choose, model)[0]


def test_one_program_uses_every_rule():
    plan = compiled(_URN).sampler_plan
    titles = {update.title for update in plan.updates + plan.mixtures[0].updates}
    tested_apart = {"normal vector", "Dirichlet", "cuts"}  # with the vectors and the levels that they are for
    assert len(titles) >= len(RULES.keys() - tested_apart) + 1, titles


@pytest.mark.parametrize(("name", "move"), [("urn", "split-merge"), ("every rule", "updates")])
def test_the_general_rule_stands_in_for_all_others(name, move):
    model = Model(compiled(SOURCES[name]).program, set(SPECIALISED) - {"urn"})
    assert {update.kernel for update in model.sampler_plan.mixtures[0].updates} == {"slice_sample"}
    assert not run_only(name, move, model=model)[0]


def test_newton_proposals_alone():
    def choose(sampler, mix):
        for update in (_shared(sampler).updates[0], _own(sampler).updates[0]):
            assert update.apply == newton_block.address
            update.fallback.count, update.pass_rates[:] = 0, 1
        _shared(sampler).count = 1

    assert not run_only("ordered counts", "updates", choose, replicates=6000)[0]


def test_newton_proposals_free_a_slope_from_its_intercept():
    """Far from x = 0, one at a time they would take thousands of sweeps to cross their posterior."""
    source = "data y: count; data x: real; a ~ Normal(0, 100); b ~ Normal(0, 1); kernel y ~ Poisson(exp(a + b * x))"
    x, y = np.repeat([100.0, 101.0], 50), np.repeat([4, 8], 50)
    b = np.asarray(sample(source, {"x": x, "y": y}, chains=1, draws=2000, thin=1)["b"])
    grid = np.linspace(0, 1.5, 3001)  # with a flat intercept, the share of the counts at 101 is logistic(b)
    weights = np.exp(stats.binom.logpmf(400, 600, 1 / (1 + np.exp(-grid))) - grid**2)
    assert_mean(b, grid @ weights / weights.sum(), slack=0.002)
    assert np.corrcoef(b[0, 1:], b[0, :-1])[0, 1] < 0.3


def test_slices_of_many_rows_need_not_step_out():
    source = "data y: count; rate ~ Gamma(2, 1); kernel y ~ Poisson(rate)"
    fit = Model(compiled(source).program, SPECIALISED).sample({"y": [1] * 3 + [0] * 197}, 1, 20_000, 200, 1, seed=1)
    assert fit.record.run.samplers[0].plan.updates[0].title == "slice"
    assert_mean(np.asarray(fit["rate"])[..., None] < stats.gamma.ppf([0.02, 0.5, 0.98], 5) / 201, [0.02, 0.5, 0.98])


def _nothing(sampler):
    """A routine that adds nothing."""
    return sampler.address(sampler.plan.mixtures[0].log_shares[0])


def _without_the_prior(sampler, mix):
    mix.log_prior = _nothing(sampler)


def _without_the_sticks_prior(kind, sampler, _):
    sampler.part(kind, 0).log_stick_prior = _nothing(sampler)


def _passing_counted_as_winning(kind, sampler, _):
    sampler.part(kind, 0).log_lost = sampler.part(kind, 0).log_won


def _walks_without_their_prior(sampler, _):
    sampler.part(Jumps, 0).walk.log_prior = _nothing(sampler)


def _surrogate_unchecked(sampler, mix):
    sizes = np.float32(mix.units) * (np.arange(mix.units) == 0)
    sampler.part(Surrogate, 0).assign(cell_of=0 * mix.z, sizes=sizes)


def _too_many_new_clusters(sampler, _):
    Allocation.built(sampler, 0).log_fresh = -0.2


def _wrong_gamma_conditional(sampler, _):
    next(update for update in _own(sampler).updates if update.exponent).exponent *= 1.1


def _without(method):
    """A virtual method with no address does nothing."""
    return lambda sampler, _: setattr(masses_of(sampler, 0), f"{method}_address", 0)


def _sticks_that_no_row_passes(sampler, _):
    for update in sampler.updates.values():
        update.terms = [term for term in update.terms if term.site != LOST]
        update.term_count = len(update.terms)


def _count_without_its_prior(sampler, _):
    masses_of(sampler, 0).log_counter_prior = _nothing(sampler)


def _rows_ignored(sampler, mix):
    mix.log_likelihoods = np.array([_nothing(sampler)])


def _urn_of_another_mass(sampler, _):
    """With no concentration, it never opens a cluster."""
    sampler.part(Regroup, 0).masses = wrong = type(masses_of(sampler, 0))(sampler, 0)
    wrong.routine = _nothing(sampler)


_PLANTED = [
    ("urn", "allocation", _too_many_new_clusters),
    ("sticks", "allocation", _rows_ignored),
    ("urn", "split-merge", _without_the_prior),
    ("sticks", "split-merge", _without("log_opening")),
    ("ordered", "exchange", _without_the_prior),
    ("normal field", "transfer", _without("log_opening")),
    ("flags of units on sticks", "transfer", _without("log_membership")),
    ("normal field", "regroup", _urn_of_another_mass),
    ("urn", "updates", _wrong_gamma_conditional),
    ("urn", "split-merge", _without("redraw")),
    ("sticks", "updates", _sticks_that_no_row_passes),
    ("urn", "jumps", _without_the_prior),
    ("urn", "jumps", _surrogate_unchecked),
    ("head and discount", "jumps", _walks_without_their_prior),
    ("random finite", "jumps", _count_without_its_prior),
    ("sticks", "walks", partial(_without_the_sticks_prior, StickWalks)),
    ("sticks", "swaps", partial(_passing_counted_as_winning, SwapLabels)),
    ("sticks", "reorder", partial(_passing_counted_as_winning, Reorder)),
]


@pytest.mark.parametrize(("name", "move", "plant"), _PLANTED)
def test_a_planted_error_is_caught(name, move, plant):
    table = TABLE | {"x": [0, 1, 1, 0, 1, 0, 1, 0, 1, 0]} if move == "regroup" else TABLE
    assert run_only(name, move, plant, table=table)[0]


def test_each_move_has_a_planted_error():
    assert {move for _, move, _ in _PLANTED} == MOVES.keys()


@pytest.mark.parametrize("plant", [_without_the_prior, _wrong_gamma_conditional, _without("log_partition")])
def test_a_planted_error_shows_through_the_whole_sweep(plant):
    scores, _ = joint_test(compiled(SOURCES["urn"]), TABLE, tamper=lambda each: plant(each, each.mixtures[0]))
    assert failures(scores)


def test_walks_on_many_rows_of_sticks_agree_with_plain_updates():
    """With ten rows, draws from the prior would wash out an error in the moves that refit sticks."""
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=300) + 2 * (rng.uniform(size=300) < 0.3), "t": rng.normal(size=300), "w": ["e"] * 300}

    def draws(rate, thin):
        [sampler] = sample(SOURCES["logit sticks"], data, chains=1, draws=1).record.run.samplers
        sampler.part(StickWalks, 0).rate, _shared(sampler).count = rate, 0
        sampler.chain.memory.values[0] = 0.0
        samples = sampler.draw(8000, thin)
        first = samples.components[0][samples.firsts[0][:-1], 1 + SLOT_HEADER :]
        return np.column_stack([np.diff(samples.firsts[0]), first, first**2])[None]

    assert_mean(draws(1, 1) - draws(0, 4), 0)
