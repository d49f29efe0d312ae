"""The updates of coefficients as blocks, each on its own in the joint-distribution test."""

import numpy as np
import pytest
from fitting import compiled
from test_moves import run_only

from ddplang.sampler.updates.block import Block
from ddplang.sampler.updates.newton import NewtonBlock
from ddplang.sampler.updates.update import Pieces

_COLUMNS = "data x, t: real; data g, u, w: group; data n: count\n"
_SLOPES = " + ".join(f"b{k} * {term}" for k, term in enumerate(["x", "t", "n / 4", "x * t", "x ^ 2", "(n > 4)"]))
_OWN_SCALES = "; ".join(f"l{k} ~ Gamma(4, {4 + k}); b{k} ~ Spike(0, q, Normal(0, l{k}))" for k in range(6))
SOURCES = {
    # Levels, a matrix that never changes, and selection; then an order beside levels, and drawn scales.
    "normal": """
        data y: real
        order o on g { a <= b <= c; d <= b }
        q ~ Beta(2, 2); s ~ InvGamma(5, 2); c ~ Normal(0, 1); e(u) ~ Normal(c, 0.5); d(w) ~ Normal(0, 0.5)
        eta ~ Linear(x, t, w, x:w, coef = Spike(0, q, Normal(0.2, 0.7)))
        mixture G {
          locations {
            mu(g) ~ Ordered(o, start = Normal(0, 1), step = HalfNormal(0.5)); f(w) ~ Normal(0, 0.5)
            own ~ Linear(x, n, coef = StudentT(3, 0.1, 0.3))
          }
          masses dirichlet(0.5)
        }
        kernel y ~ Normal(e(u) + d(w) + eta + mu(g) + f(w) + own, var = s)""",
    "survival": """
        data y: positive; data seen: flag
        eta ~ Linear(x, n, coef = Gamma(2, 8))
        mixture G {
          locations { a ~ Normal(0, 1); own ~ Linear(x, t, g, u, coef = Spike(0, 0.5, Normal(0, 0.4))) }
          masses dirichlet(0.3)
        }
        kernel y ~ Weibull(2, exp(a + eta + own)) censored right if not seen""",
    "masses": """
        data y: real
        eta ~ Linear(x, t, g, coef = Spike(0, 0.3, Laplace(0.1, 0.5)))
        mixture G {
          locations { mu ~ Normal(0, 1); own ~ Linear(x, t, coef = Truncated(Cauchy(0, 0.3), lower = -0.2, upper = 2)) }
          masses { a ~ Normal(1, 1); pull ~ Linear(t, w, coef = Logistic(0, 0.3)); V = logistic(a + pull) }
        }
        kernel y ~ Normal(mu + eta + own, 0.7)""",
    "written out": f"""
        data y: count
        q ~ Beta(2, 2)
        mixture G {{ locations {{ a ~ Normal(0, 0.5); {_OWN_SCALES} }}; masses dirichlet(0.5) }}
        kernel y ~ Binomial(n, logistic(a - ({_SLOPES})))""",
}
_NAMES = ["normal", *(pytest.param(name, marks=pytest.mark.slow) for name in list(SOURCES)[1:])]


def alone(name, move, plant=None, **options):
    return run_only(name, move, plant, compiled(_COLUMNS + SOURCES[name]), **options)


def built(sampler, kind):
    return [update for update in sampler.updates.values() if isinstance(update, kind)]


@pytest.mark.parametrize("move", ["updates", "split-merge"])
@pytest.mark.parametrize("name", _NAMES)
def test_blocks_keep_the_joint_distribution(name, move):
    assert not alone(name, move)[0]


@pytest.mark.parametrize("move", ["updates", "split-merge"])
@pytest.mark.parametrize("name", _NAMES)
def test_so_do_their_pieces(name, move):
    wrong, sampler = alone(name, move, forced=["large blocks"])
    assert not wrong and built(sampler, Pieces)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["survival", "masses", "written out"])
@pytest.mark.parametrize("whole", [True, False], ids=["whole", "windows"])
def test_newton_proposals_without_slices(name, whole):
    def choose(sampler, _):
        for update in built(sampler, NewtonBlock):
            has_windows = any(isinstance(each, Pieces | NewtonBlock) for each in update.fallback.pieces)
            update.pass_rates[:] = whole or not has_windows
            update.fallback.count *= has_windows and not whole

    assert not alone(name, "updates", choose, replicates=5000)[0]


def _stale_matrix(sampler, _):
    [block] = [each for each in built(sampler, Block) if each.constant_count]
    block.gram[:] = np.append(np.zeros(block.end), 10)


def _steps_taken_for_cells(sampler, _):
    [block] = [each for each in built(sampler, Block) if each.has_basis]
    block.basis[:] = np.eye(block.dense).ravel()


@pytest.mark.parametrize("plant", [_stale_matrix, _steps_taken_for_cells])
def test_a_planted_error_is_found(plant):
    assert alone("normal", "updates", plant, replicates=500)[0]
