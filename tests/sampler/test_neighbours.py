"""Gaussian processes that are kept by nearest neighbours, against dense linear algebra and the joint test."""

import re
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
from fitting import assert_mean, compiled, sample
from joint import failures, joint_test
from programs import MAPS, TABLE, map_case, random_case
from scipy.spatial.distance import cdist
from whole import run_from_scratch

import ddplang
from ddplang.design.bind import bind
from ddplang.design.fields import Basis, Nearest
from ddplang.design.neighbours import coarse_to_fine, kriged_from, nearest_earlier
from ddplang.plots.maps import map_chart
from ddplang.sampler.updates.transport import Transport

SURVEY = """
data u, v, y: real
level ~ Normal(0, 1); reach ~ Uniform(0.19, 0.21)
f(u, v) ~ GP(Matern12(1, reach))
kernel y ~ Normal(level + f, 0.3)
"""


def survey(size):
    rng = np.random.default_rng(0)
    sites = rng.uniform(size=(size, 2))
    sites[1], sites[2] = sites[0], sites[0] + 1e-13
    return {"u": sites[:, 0], "v": sites[:, 1], "y": rng.normal(np.sin(9 * sites[:, 0]) + sites[:, 1], 0.4)}


def basis_of(process, table):
    program = compiled(f"data u, v, y: real; {process}; kernel y ~ Normal(f, 1)").program
    design, domain = bind(program, table), program.variables[-1].domain
    return design.basis(domain), domain, design.coordinates(domain)


@contextmanager
def kept_by(width):
    """Every process has so many neighbours, or with None is exact."""

    def choose(domain, points, evaluator):
        every, usual = np.arange(len(points)), np.ones(len(domain.parameters))
        if width is None:
            return Basis(every)
        order = coarse_to_fine(domain.correlation.placed(points))
        parents = nearest_earlier(points[order], width, every)
        return Nearest(every, order=order, parents=parents, usual=usual, error=0.0)

    with patch("ddplang.design.design.choose_basis", choose), patch.object(Nearest, "require_accurate"):
        yield


def test_neighbours_are_the_nearest_earlier_points():
    points = np.random.default_rng(0).normal(size=(300, 2)) ** 3
    order = coarse_to_fine(points)
    assert sorted(order) == list(range(300))
    gaps = cdist(points[order], points[order])
    for row, found in enumerate(nearest_earlier(points[order], 6, np.arange(300))):
        assert found.tolist() == [*np.argsort(gaps[row, :row])[:6], *[0] * (6 - row)]
    for new, found in zip(points[:5] + 0.1, kriged_from(points, points[:5] + 0.1), strict=True):
        assert len(set(found)) == 64 and set(np.argsort(cdist([new], points)[0])[:44]) < set(found)


def test_the_stated_error_is_near_twice_the_divergence_from_the_exact_process():
    basis, _, points = basis_of("f(u, v) ~ GP(Matern32(1, 0.05))", survey(700))
    scaled = 3**0.5 * cdist(points[basis.order], points[basis.order]) / 0.05
    exact = (1 + scaled) * np.exp(-scaled) + 1e-8 * np.eye(len(points))
    blocks = ([*parents[:row], row] for row, parents in enumerate(basis.parents))
    logs = [np.log(np.linalg.cholesky(exact[np.ix_(each, each)])[-1, -1]) for each in blocks]
    divergence = sum(logs) - np.linalg.slogdet(exact)[1] / 2
    assert basis.error == pytest.approx(2 * divergence / len(points), rel=0.5)
    assert re.match(r"each of 699 points given its \d+ nearest", str(basis))


def test_ranges_that_drift_far_from_their_priors_stop_a_run():
    basis, domain, points = basis_of("r ~ LogNormal(-3, 0.1); f(u, v) ~ GP(Matern32(1, [r, 0.05]))", survey(700))
    basis.require_accurate(domain, points, np.array([0.07, 0.05, 1]))
    with pytest.raises(ddplang.SamplingError, match="too much variance"):
        basis.require_accurate(domain, points, np.array([5, 0.05, 1]))


@pytest.mark.slow
def test_the_range_of_a_chain_that_has_not_started_is_not_checked():
    source = "data x, y: real; r ~ LogNormal(log(3000), 0.2); f(x) ~ GP(Matern52(1, r)); kernel y ~ Normal(f, 0.3)"
    x = np.linspace(0, 1000, 700)
    assert "knots for" in str(sample(source, {"x": x, "y": x / 1000}, chains=1, draws=2, warmup=20).plan)


@pytest.mark.slow
def test_what_neither_knots_nor_neighbours_can_hold_is_refused():
    with pytest.raises(ddplang.DataError, match="5,999 distinct points"):
        basis_of("r ~ LogNormal(-4, 0.5); f(u, v) ~ GP(SquaredExp(1, r))", survey(6000))


@pytest.fixture(scope="module")
def fit():
    return sample(SURVEY, survey(650), draws=600, warmup=60, thin=1)


@pytest.mark.slow
def test_a_survey_is_kriged_as_by_the_exact_process(fit):
    table = survey(650)
    sites = np.column_stack([table["u"], table["v"]])
    new = np.array([sites[5], [0.5, 0.5], [0.501, 0.5], [1.1, 0.3], [1.15, 0.3], [3, 3]])
    assert "nearest neighbours" in str(fit.plan)
    draws = np.stack([fit.mean(at={"u": u, "v": v}) for u, v in new], axis=-1)
    np.testing.assert_allclose(fit.mean(at={"u": new[:, 0], "v": new[:, 1]}), draws, atol=1e-6)
    among, across, own = (1 + np.exp(-cdist(*pair) / 0.2) for pair in ((sites, sites), (sites, new), (new, new)))
    gain = np.linalg.solve(among + 0.09 * np.eye(650), across).T
    errors = draws - gain @ table["y"]
    assert_mean(errors, 0)
    assert_mean(errors[..., None] * errors[..., None, :], own - gain @ across)
    assert_mean((errors[..., 1] - errors[..., 2]) ** 2, np.array([1, -1]) @ (own - gain @ across)[1:3, 1:3] @ [1, -1])


@pytest.mark.slow
def test_what_is_printed_and_drawn_of_a_survey_is_not_swamped_by_its_sites(fit):
    assert len(fit.summary()) == 2 + 649 and list(fit.summary(brief=True)["name"]) == ["level", "reach"]
    assert "f[" not in repr(fit).split(fit.status)[1] and "`f` at 649 points" in repr(fit)
    assert [len(panel.marks) for panel in map_chart(fit.fitted, draws=20).panels] == [1, 2]


@pytest.mark.slow
def test_leaving_out_a_site_against_its_closed_form(fit):
    table = survey(650)
    sites = np.column_stack([table["u"], table["v"]])
    precision = np.linalg.inv(1 + np.exp(-cdist(sites, sites) / 0.2) + 0.09 * np.eye(650))
    own = precision.diagonal()
    expected = np.sum(np.log(own / (2 * np.pi)) / 2 - (precision @ table["y"]) ** 2 / own / 2)
    assert fit.loo().elpd == pytest.approx(expected, abs=4)


@pytest.mark.slow
def test_a_stored_fit_keeps_its_neighbours_and_goes_on_as_it_would_have(fit, tmp_path):
    at = {"u": [0.3, 1.1], "v": 0.5}
    with kept_by(2):  # as another release might choose
        loaded = ddplang.load(fit.save(tmp_path / "survey.nc"))
        assert str(loaded.plan) == str(fit.plan)
        np.testing.assert_array_equal(loaded["f"], fit["f"])
        np.testing.assert_allclose(loaded.mean(at=at), fit.mean(at=at))
        longer = loaded.extend(20)
    straight = sample(SURVEY, survey(650), draws=620, warmup=60, thin=1)
    np.testing.assert_allclose(longer["f"], straight["f"], atol=1e-6)


def field_cases(count):
    """The first random programs that have a Gaussian process."""
    cases = (random_case(number) for number in range(10_000))
    return [case for case, _ in zip((each for each in cases if "GP(" in each.source), range(count), strict=False)]


@pytest.mark.slow
@pytest.mark.parametrize("width", [2, None], ids=["neighbours", "exact"])
@pytest.mark.parametrize("case", [*field_cases(15), *map(map_case, range(4 * len(MAPS)))], ids=str)
def test_random_program(case, width, tmp_path):
    with kept_by(width):
        scores, sampler = joint_test(model := case.model(True), TABLE, 1000, forced=["warm-up"] * (case.number % 2))
        assert all(isinstance(basis, Nearest) == bool(width) for basis in sampler.design.bases.values())
        assert not failures(scores), case.source
        short, long = (run_from_scratch(model, sampler.design, warmup=100, draws=draws) for draws in (15, 20))
    with kept_by(3):  # as another release might choose
        longer = ddplang.load(short.save(tmp_path / "fit.nc")).extend(5, cores=1)
    assert str(longer.plan) == str(long.plan)
    np.testing.assert_allclose(longer.fitted.samples.trace, long.fitted.samples.trace, atol=1e-6)


SHARED = """
data x, t: real; data y: {type}
level ~ Normal(0, 1); b ~ Truncated(Normal(0, 1), upper = 1); c ~ Normal(0, 0.5)
sd ~ Gamma(6, 8); reach ~ Uniform(0.3, 3); noise ~ InvGamma(4, 1)
f(x, t) ~ GP(Matern32(sd, reach))
kernel y ~ {kernel}
"""
KERNELS = {
    "normal": {"type": "real", "kernel": "Normal(level + b * x + c * t + f, var = noise)"},
    "counts": {"type": "count", "kernel": "NegBinomial(exp(level + b * x + c * t + f), 1 / noise)"},
}


@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_transport_and_the_draw_alone_keep_the_joint_distribution(kernel):
    def tamper(sampler):
        for planned, update in sampler.updates.items():
            update.period = 1 if planned.kernel in ("transport", "gaussian_field") else 10**9
        assert sum(isinstance(each, Transport) and each.widths[0] > 0.1 for each in sampler.updates.values()) == 2

    with kept_by(3):
        model, table = compiled(SHARED.format(**KERNELS[kernel])), {name: TABLE[name] for name in "xt"}
        scores, _ = joint_test(model, table, 6000, tamper=tamper, forced=["warm-up"])
    assert not failures(scores)
