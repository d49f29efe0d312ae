"""Processes on the globe against kriging with the haversine formula."""

import numpy as np
import pytest
from fitting import assert_mean, sample

import ddplang

pytestmark = pytest.mark.slow


def chords(a, b):
    (lon, lat), (other_lon, other_lat) = np.radians(a[:, :2].T)[..., None], np.radians(b[:, :2].T)
    haversine = (
        np.sin((lat - other_lat) / 2) ** 2 + np.cos(lat) * np.cos(other_lat) * np.sin((lon - other_lon) / 2) ** 2
    )
    return 2 * 6371.0088 * haversine**0.5


def smooth(a, b):
    return np.exp(-((chords(a, b) / 900) ** 2) / 2)


def rough(a, b):
    return np.exp(-chords(a, b) / 900)


def seasonal(a, b):
    return smooth(a, b) * np.exp(-2 * np.sin(np.pi * (a[:, None, 2] - b[:, 2]) / 12) ** 2 / 1.5**2)


@pytest.mark.parametrize(
    ("process", "covariance", "size", "kept"),
    [
        ('f(u, v) ~ GP(SquaredExp(1, 900, distance = "km"))', smooth, 30, "exact"),
        ('f(u, v) ~ GP(SquaredExp(1, 900, distance = "km"))', smooth, 700, "knots for"),
        ('f(u, v) ~ GP(Matern12(1, 900, distance = "km"))', rough, 700, "nearest neighbours"),
        ('f(u, v, t) ~ GP(Periodic(1, [900, 1.5], 12, distance = "km"))', seasonal, 30, "exact"),
    ],
    ids=["exact", "knots", "neighbours", "seasons"],
)
def test_kriging_round_the_pole_and_across_the_date_line(process, covariance, size, kept, tmp_path):
    rng = np.random.default_rng(0)
    sites = rng.uniform([-180, 82, 0], [180, 90, 30], (size, 3))
    sites[:4, :2] = [[180, 85], [-180, 85], [10, 90], [-70, 90]]
    y = rng.normal(np.cos(np.radians(sites[:, 0])) * (90 - sites[:, 1]) / 4, 0.3)
    source = f"data u, v, t, y: real; {process}; kernel y ~ Normal(f, 0.3)"
    fit = sample(source, dict(zip("uvt", sites.T, strict=True)) | {"y": y}, draws=500, thin=1)
    fit = ddplang.load(fit.save(tmp_path / "globe.nc")).extend(500)
    assert kept in str(fit.plan).partition("the values of f")[2].splitlines()[0]
    new = np.array([[179.5, 84, 3], [-179.5, 84, 15], [0, 90, 7], [300, 75, 20]])
    draws = np.asarray(fit.evaluate("f", at=dict(zip("uvt" if covariance is seasonal else "uv", new.T, strict=False))))
    gain = np.linalg.solve(covariance(sites, sites) + 0.09 * np.eye(size), covariance(sites, new)).T
    errors = draws - gain @ y
    assert_mean(errors, 0, slack=0.003)
    assert_mean(errors[..., None] * errors[..., None, :], covariance(new, new) - gain @ covariance(sites, new))
