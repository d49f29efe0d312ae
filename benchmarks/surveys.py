"""A rough field that is measured once at each of many sites, with its level, variance, range and noise all learnt.

python benchmarks/surveys.py converge [SITES]    CPU seconds and peak memory, with default settings
python benchmarks/surveys.py counts [SITES]      the same, where the field is the log rate of a Poisson count
python benchmarks/surveys.py scale               the cost of a sweep, from 2,000 to 200,000 sites
python benchmarks/surveys.py agree [SITES]       predictions against those of the exact process
"""

from __future__ import annotations

import argparse
import resource
import time
from itertools import product

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

import ddplang
from ddplang.design.bind import bind
from ddplang.fitting.convergence import Mixing
from ddplang.sampler.sampler import PosteriorSampler

FIELD = """
data u, v: real
level ~ Normal(0, 3)
sill ~ InvGamma(2, 1)
reach ~ LogNormal(log(0.3), 1)
f(u, v) ~ GP(Matern12(var = sill, range = reach))
"""
READINGS = FIELD + "data y: real; nugget ~ InvGamma(1, 0.02); kernel y ~ Normal(level + f, var = nugget)"
COUNTS = FIELD + "data n: count; kernel n ~ Poisson(exp(level + f))"
_SIDE, _RANGE, _NUGGET = 1000, 0.15, 0.1


def survey(sites: int) -> dict[str, np.ndarray]:
    """The field is drawn exactly on a fine lattice of the unit square, as part of a torus."""
    rng, steps = np.random.default_rng(0), np.fft.fftfreq(2 * _SIDE) * 2
    spectrum = np.fft.rfft2(np.exp(-np.hypot(steps[:, None], steps) / _RANGE)).real.clip(0)
    field = np.fft.irfft2(np.sqrt(spectrum) * np.fft.rfft2(rng.normal(size=(2 * _SIDE, 2 * _SIDE))))
    i, j = np.divmod(rng.choice(_SIDE**2, sites, replace=False), _SIDE)
    means = 1 + field[i, j]
    return {"u": i / _SIDE, "v": j / _SIDE, "y": rng.normal(means, _NUGGET**0.5), "n": rng.poisson(np.exp(means))}


def converge(sites: int = 20_000, source: str = READINGS) -> None:
    table, began = survey(sites), time.process_time()
    fit = ddplang.compile(source).sample(table, seed=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{time.process_time() - began:.0f} CPU seconds and {peak:.2f} GiB. {fit.status}")
    print(f"{fit.convergence.worst()}, the worst of {len(fit.convergence.mixing):,} quantities; thinned by {fit.thin}")
    for name in (name for name in fit if name != "f"):
        print(f"{name:<7}{np.mean(fit[name]):8.3f}, bulk ESS {fit.convergence.mixing[name].ess_bulk:.0f}")
    began = time.process_time()
    fit.mean(at={"u": np.linspace(0, 1, 200), "v": 0.5005})
    print(f"the mean at 200 new sites takes {time.process_time() - began:.1f} CPU seconds")


def counts(sites: int = 20_000) -> None:
    converge(sites, COUNTS)


def scale(_: int = 0) -> None:
    model = ddplang.compile(READINGS)
    for sites in (2_000, 20_000, 200_000):
        began = time.process_time()
        sampler = PosteriorSampler(model.problem(bind(model.program, survey(sites))), np.random.SeedSequence(0))
        sampler.start(0)
        set_up = time.process_time() - began
        sampler.warm_up(8, 8)
        began = time.process_time()
        sampler.draw(sweeps := 10, 1)
        each = (time.process_time() - began) / sweeps
        print(f"{sites:>8,} sites: a sweep takes {1e6 * each / sites:.1f} µs a site; setting up {set_up:.1f} s")


def exact_posterior(table: dict[str, np.ndarray], new: np.ndarray, fit: ddplang.Fit) -> tuple[np.ndarray, np.ndarray]:
    """The means and sds of the log range, the nugget and the surface, by quadrature. The fit only places the grid."""
    sites, y, reaches = np.column_stack([table["u"], table["v"]]), table["y"], np.asarray(fit["reach"])

    def grid(draws: np.ndarray, low: float, high: float, count: int) -> np.ndarray:
        return np.exp(np.log(draws).mean() + np.log(draws).std() * np.linspace(low, high, count))

    slopes, nuggets = grid(np.asarray(fit["sill"]) / reaches, -5, 5, 15), grid(np.asarray(fit["nugget"]), -5, 5, 15)
    logs, means, variances = [], [], []
    for reach in grid(reaches, -3, 7, 14):
        values, vectors = np.linalg.eigh(np.exp(-cdist(sites, sites) / reach))
        turned, ones, across = y @ vectors, vectors.sum(axis=0), np.exp(-cdist(new, sites) / reach) @ vectors
        for sill, nugget in product(slopes * reach, nuggets):
            weights = 1 / (sill * values + nugget)
            precision = 1 / 9 + ones**2 @ weights
            level, left = ones * turned @ weights / precision, 1 - sill * across @ (weights * ones)
            fit_term = np.log(weights).sum() - np.log(precision) - turned**2 @ weights + precision * level**2
            priors = -2 * np.log(sill) - 1 / sill - np.log(reach / 0.3) ** 2 / 2 - np.log(nugget) - 0.02 / nugget
            logs.append(fit_term / 2 + priors)
            means.append([np.log(reach), nugget, *(level * left + sill * across @ (weights * turned))])
            variances.append([0, 0, *(sill - sill**2 * across**2 @ weights + left**2 / precision)])
    mean = softmax(logs) @ means
    return mean, np.sqrt(softmax(logs) @ (np.array(variances) + (means - mean) ** 2))


def agree(sites: int = 2_000) -> None:
    table, new, began = survey(sites), np.random.default_rng(1).uniform(-0.05, 1.05, (200, 2)), time.process_time()
    fit = ddplang.compile(READINGS).sample(table, seed=1)
    print(f"{time.process_time() - began:.0f} CPU seconds. {fit.status}")
    draws = np.dstack([np.log(fit["reach"]), fit["nugget"], fit.mean(at={"u": new[:, 0], "v": new[:, 1]})])
    mean, sd = exact_posterior(table, new, fit)
    errors = (np.asarray(draws) - mean) / sd
    for name, gaps in (("means", errors), ("sds", (errors**2 - 1) / 2)):
        found = gaps.mean(axis=(0, 1))
        scores = found / [Mixing.of(each).mcse for each in np.moveaxis(gaps, -1, 0)]
        print(
            f"{name} of 200 predictions differ by {np.sqrt(np.mean(found[2:] ** 2)):.1%} of an sd, which is "
            f"{np.sqrt(np.mean(scores[2:] ** 2)):.2f} Monte Carlo errors (at most {abs(scores[2:]).max():.1f}); "
            f"those of the range and the nugget by {scores[0]:.1f} and {scores[1]:.1f} errors"
        )


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (converge, counts, scale, agree)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("sites", type=int, nargs="?")
    options = parser.parse_args()
    tasks[options.task](*filter(None, [options.sites]))
