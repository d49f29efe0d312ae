"""Each move and update rule on its own, where no other can wash out its error; and planted errors."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from fitting import assert_mean, compiled, sample
from joint import failures, joint_test, sketch_roughly
from programs import SPECIALISED, TABLE
from scipy import stats

from ddplang.api.model import Model
from ddplang.plan.rules import RULES
from ddplang.plan.sites import SLOT_HEADER
from ddplang.sampler import workspace
from ddplang.sampler.moves import gibbs, labels, sticks, urn
from ddplang.sampler.moves.crossover import cross_over
from ddplang.sampler.moves.regroup import regroup
from ddplang.sampler.moves.reshape import KINDS, SPLIT, WALK, reshape_urn
from ddplang.sampler.moves.reshape_sticks import reshape_sticks
from ddplang.sampler.moves.split_merge import split_or_merge
from ddplang.sampler.moves.transfer import transfer_unit
from ddplang.sampler.state import Move
from ddplang.sampler.updates import building as updates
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
    "finite sticks": _SIMPLE.format("finite(0.3, M)"),
    "urn": _SIMPLE.format("pitman_yor(0.3, M)"),
    "plain urn": _SIMPLE.format("dirichlet(M)"),
    "logit sticks": _SIMPLE.format("logit_sticks(t, M)"),
    "sticks": _SIMPLE.format("{ a ~ Normal(0, 1); U(w) ~ Beta(2, M); V = U(w) * logistic(1 + a * t) }"),
    "indexed sticks": _SIMPLE.format("{ V ~ Beta(h, 1 + M) }"),
}
_SORTED, _REST = [gibbs.sort_units], [sticks.redraw_unoccupied]
URN_MOVES = {
    "allocation": [urn.allocate_by_urn],
    "split-merge": [split_or_merge, urn.draw_urn_masses],
    "updates": [*_SORTED, gibbs.update_atoms, gibbs.update_shared, urn.draw_urn_masses],
    "reshape": [reshape_urn],
    "regroup": [regroup, *_SORTED, gibbs.update_atoms, urn.draw_urn_masses],
    "crossover": [cross_over, urn.draw_urn_masses],
    "transfer": [transfer_unit, urn.draw_urn_masses],
}
STICK_MOVES = {
    "allocation": [sticks.allocate_by_sticks, *_REST],
    "reshape": [reshape_sticks, *_REST],
    "updates": [*_SORTED, gibbs.update_atoms, sticks.update_sticks, gibbs.update_shared, *_REST],
    "swaps": [*_SORTED, labels.swap_labels, *_REST],
    "reorder": [*_SORTED, labels.reorder, *_REST],
}


def run_only(name, move, plant=None, model=None, replicates=3000, table=TABLE):
    entries = (STICK_MOVES if "sticks" in name else URN_MOVES)[move]

    def tamper(sampler):
        for each in sampler.chain.moves:
            each.rate = float(each.apply in [entry.address for entry in entries])
        if plant:
            plant(sampler, sampler.mixtures[0])

    scores, sampler = joint_test(
        model or compiled((SOURCES | FIELDS)[name]), table, replicates, sweeps=12, tamper=tamper
    )
    made = [each for each in sampler.chain.moves if each.rate]
    assert len(made) == len(entries) and all(each.successes > 0.01 * (each.screened or each.attempts) for each in made)
    return failures(scores), sampler


@pytest.mark.parametrize(
    ("name", "move"),
    [
        *product(["every rule", "urn"], ["allocation", "split-merge", "updates", "reshape"]),
        *product(["sticks", "indexed sticks"], STICK_MOVES),
        ("count field", "reshape"),
        *product(FIELDS, ["allocation", "split-merge", "updates", "transfer"]),
        *product(["plain urn", "head and urn", "head and discount", "finite sticks", "ordered sticks"], ["reshape"]),
        *product(["ordered", "ordered counts"], ["split-merge"]),
        ("logit sticks", "reshape"),
    ],
)
def test_move_alone(name, move):
    assert not run_only(name, move)[0]


@pytest.mark.parametrize("name", ["urn", "plain urn", "head and urn", "sticks", "indexed sticks", "logit sticks"])
def test_a_poor_sketch_does_no_harm(name):
    wrong, sampler = run_only(name, "reshape", lambda sampler, _: sketch_roughly(sampler))
    space = sampler.mixtures[0].workspace
    assert not wrong and 0.1 < space.passes / space.checks < 0.9


def _often(sampler, _):
    next(each for each in sampler.chain.moves if each.apply == cross_over.address).rate = 100


@pytest.mark.parametrize(("window", "leading"), [(2, 2), (2, 9), (12, 0)])
@pytest.mark.parametrize("move", ["reshape", "reorder"])
def test_sticks_need_no_tuning(move, window, leading):
    """The first is what a chain has without any warm-up."""

    def plant(sampler, mix):
        mix.window, mix.leading = window, leading

    assert not run_only("logit sticks", move, plant, replicates=6000 if window == leading else 1500)[0]


@pytest.mark.parametrize("name", ["head and discount", "logit sticks"])
def test_the_check_in_double_precision(monkeypatch, name):
    monkeypatch.setattr(workspace, "_MOST_ERROR", 0)
    monkeypatch.setattr(workspace, "_SAMPLED_ROWS", 5)
    wrong, sampler = run_only(name, "reshape", replicates=1500)
    space = sampler.mixtures[0].workspace
    assert not wrong and space.precise and space.passes > 0.95 * space.checks > 0


def test_exchanging_rows_alone():
    assert not run_only("ordered", "crossover", _often)[0]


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
    mix.used, mix.z[:] = 2, mix.order[high ^ second]
    mix.count[:] = np.bincount(mix.z, minlength=mix.capacity)
    for entry in (gibbs.sort_units, gibbs.update_atoms, urn.draw_urn_masses):
        entry(Move(mixture=mix))
    sampler.draw(1, 1000)
    assert mix.count.max() > 280


def test_regrouping_alone_with_missing_and_repeated_points():
    assert not run_only(
        "normal field", "regroup", replicates=6000, table=TABLE | {"x": [0, 1, 1, 0, 1, 0, 1, 0, 1, 0]}
    )[0]


def _choose_kind(kind, _, mix):
    mix.workspace.shares[:] = [each == kind for each in range(KINDS)]


def test_a_split_that_counts_its_idle_slabs_is_caught():
    def plant(sampler, mix):
        _choose_kind(SPLIT, sampler, mix)
        mix.log_prior_in_use = mix.log_prior

    assert run_only("ordered", "reshape", plant, replicates=8000)[0]


@pytest.mark.parametrize("kind", range(KINDS))
def test_each_kind_of_reshaping_alone(kind):
    choose = partial(_choose_kind, kind)
    wrong, sampler = run_only("head and discount" if kind == WALK else "ordered", "reshape", choose, replicates=8000)
    assert not wrong and sampler.mixtures[0].workspace.successes[kind] > 8000


@pytest.mark.parametrize(
    ("name", "kernel"), [("normal field", "collapsed"), ("count field", "whitened"), ("count field", "shift_together")]
)
def test_walks_that_carry_a_process_along(name, kernel):
    def choose(sampler, mix):
        pairs = zip(sampler.plan.updates, sampler.chain.updates, strict=True)
        sampler.chain.updates = [built for planned, built in pairs if planned.kernel == kernel]
        sampler.chain.update_count, mix.update_count = len(sampler.chain.updates), 0
        assert sampler.chain.updates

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
        sampler.chain.updates, sampler.chain.update_count, mix.update_count = sampler.chain.updates[-1:], 1, 0
        assert sampler.plan.updates[-1].kernel == "shift_together" and (sampler.chain.updates[0].shift == 2).all()

    assert not run_only("urn", "updates", choose, model)[0]


def test_one_program_uses_every_rule():
    plan = compiled(_URN).sampler_plan
    titles = {update.title for update in plan.updates + plan.mixtures[0].updates}
    assert len(titles) >= len(RULES) + 1, titles


@pytest.mark.parametrize(("name", "move"), [("urn", "split-merge"), ("every rule", "updates")])
def test_the_general_rule_stands_in_for_all_others(name, move):
    model = Model(compiled(SOURCES[name]).program, set(SPECIALISED) - {"urn"})
    assert {update.kernel for update in model.sampler_plan.mixtures[0].updates} == {"slice_sample"}
    assert not run_only(name, move, model=model)[0]


def test_newton_proposals_alone():
    def choose(sampler, mix):
        for update in (sampler.chain.updates[0], mix.updates[0]):
            assert update.apply == newton_block.address
            update.nested_count, update.proposal_count, update.widths[:] = 0, 1, 1
        sampler.chain.update_count = 1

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


def test_a_block_too_large_to_factor_is_drawn_in_parts(monkeypatch):
    monkeypatch.setattr(updates, "MAX_BLOCK", 1)
    wrong, sampler = run_only("every rule", "updates")
    assert not wrong and sampler.mixtures[0].update_count > len(sampler.plan.mixtures[0].updates)


def _nothing(sampler):
    """A routine that adds nothing."""
    return sampler.address(sampler.plan.mixtures[0].log_shares[0])


def _without_the_prior(sampler, mix):
    mix.log_prior = _nothing(sampler)


def _without_the_sticks_prior(sampler, mix):
    mix.log_stick_prior = _nothing(sampler)


def _passing_counted_as_winning(_, mix):
    mix.log_lost = mix.log_won


def _exchanges_without_the_prior(sampler, mix):
    _often(sampler, mix)
    _without_the_prior(sampler, mix)


def _walks_without_their_prior(sampler, mix):
    mix.workspace.log_walker_prior = _nothing(sampler)


def _sketch_unchecked(_, mix):
    mix.workspace.cell_of, mix.workspace.sizes = 0 * mix.z, np.float32(mix.units) * (np.arange(mix.units) == 0)


def _too_many_new_clusters(_, mix):
    mix.log_fresh = -0.2


def _wrong_gamma_conditional(_, mix):
    next(update for update in mix.updates if update.exponent).exponent *= 1.1


@pytest.mark.parametrize(
    ("name", "move", "plant"),
    [
        ("urn", "split-merge", _without_the_prior),
        ("urn", "reshape", _without_the_prior),
        ("ordered", "crossover", _exchanges_without_the_prior),
        ("head and discount", "reshape", _walks_without_their_prior),
        ("urn", "allocation", _too_many_new_clusters),
        ("urn", "updates", _wrong_gamma_conditional),
        ("sticks", "reshape", _without_the_sticks_prior),
        ("urn", "reshape", _sketch_unchecked),
        ("sticks", "swaps", _passing_counted_as_winning),
    ],
)
def test_a_planted_error_is_caught(name, move, plant):
    assert run_only(name, move, plant)[0]


@pytest.mark.parametrize("plant", [_without_the_prior, _wrong_gamma_conditional])
def test_a_planted_error_shows_through_the_whole_sweep(plant):
    scores, _ = joint_test(compiled(SOURCES["urn"]), TABLE, tamper=lambda each: plant(each, each.mixtures[0]))
    assert failures(scores)


def test_reshaping_many_rows_of_sticks_agrees_with_plain_updates():
    """With ten rows, draws from the prior would wash out an error in the moves that refit sticks."""
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=300) + 2 * (rng.uniform(size=300) < 0.3), "t": rng.normal(size=300), "w": ["e"] * 300}

    def draws(rate, thin):
        [sampler] = sample(SOURCES["logit sticks"], data, chains=1, draws=1).record.run.samplers
        sampler.chain.moves[0].rate, sampler.chain.update_count = rate, 0
        sampler.chain.memory.values[0] = 0.0
        assert sampler.chain.moves[0].apply == reshape_sticks.address
        samples = sampler.draw(8000, thin)
        first = samples.components[0][samples.firsts[0][:-1], 1 + SLOT_HEADER :]
        return np.column_stack([np.diff(samples.firsts[0]), first, first**2])[None]

    assert_mean(draws(1, 1) - draws(0, 4), 0)
