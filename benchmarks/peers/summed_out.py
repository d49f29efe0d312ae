"""python summed_out.py WORKLOAD DATA_FILE SECONDS SEED OUT_FILE

Runs one chain of NumPyro's No-U-Turn sampler on truncated sticks with the allocations summed out, and writes it in
the layout that scoring.read_chain describes. Allocations for the cluster count are drawn afterwards, untimed.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import init_to_median
from numpyro.infer.hmc import hmc
from numpyro.infer.util import initialize_model

K, SURFACES = 20, 60
WARMUP = 300
Array = Any


class Normals(NamedTuple):
    """Each has the components along its last axis."""

    log_weights: Array
    mean: Array
    sd: Array

    def log_joint(self, y: Array) -> Array:
        return self.log_weights + dist.Normal(self.mean, self.sd).log_prob(y[:, None])

    def density(self, y: Array) -> Array:
        return jnp.exp(self.log_joint(y)).sum(axis=-1)

    def cdf(self, y: float) -> Array:
        return (jnp.exp(self.log_weights) * dist.Normal(self.mean, self.sd).cdf(y)).sum(axis=-1)


def each(name: str, law: dist.Distribution, count: int = K) -> Array:
    return numpyro.sample(name, law.expand([count]))


def broken(log_won: Array, log_lost: Array) -> Array:
    none = jnp.zeros_like(log_won[..., :1])
    return jnp.concatenate([log_won, none], -1) + jnp.concatenate([none, jnp.cumsum(log_lost, -1)], -1)


def dirichlet_masses(mass: Array = 1, count: int = K) -> Array:
    sticks = each("V", dist.Beta(1, mass), count - 1)
    return broken(jnp.log(sticks), jnp.log1p(-sticks))


# A model gives the rows' log joint densities, and the quantities that are scored.
Model = Callable[[np.ndarray], tuple[Array, Array]]


def density_model(column: str, m: float, k: float, a: float, b: float, points: list[float]) -> Model:
    def model(data: np.ndarray) -> tuple[Array, Array]:
        sd = each("s2", dist.InverseGamma(a, b)) ** 0.5
        mixture = Normals(dirichlet_masses(), each("mu", dist.Normal(m, sd / k**0.5)), sd)
        return mixture.log_joint(data[column]), mixture.density(jnp.array(points))

    return model


def preterm(data: np.ndarray, at: Callable[[Array], Normals]) -> tuple[Array, Array]:
    return at(data["dde"][:, None]).log_joint(data["days"]), at(jnp.array([[10.0], [60.0]])).cdf(259)


def regression(data: np.ndarray) -> tuple[Array, Array]:
    intercept, slope = 275 + 20 * each("intercept", dist.Normal()), 0.2 * each("slope", dist.Normal())
    masses, sd = dirichlet_masses(), each("s2", dist.InverseGamma(2, 100)) ** 0.5
    return preterm(data, lambda dde: Normals(masses, intercept + slope * dde, sd))


def logit_sticks(data: np.ndarray) -> tuple[Array, Array]:
    mean, sd = 275 + 20 * each("mu", dist.Normal()), each("s2", dist.InverseGamma(2, 100)) ** 0.5
    a, b = each("a", dist.Normal(), K - 1), each("b", dist.Normal(), K - 1)

    def at(dde: Array) -> Normals:
        log_odds = a + b * (dde - 30) / 20
        log_lost = -jax.nn.softplus(log_odds)
        return Normals(broken(log_odds + log_lost, log_lost), mean, sd)

    return preterm(data, at)


def wind(data: np.ndarray) -> tuple[Array, Array]:
    sites, site = np.unique(np.column_stack([data["east"], data["north"]]), axis=0, return_inverse=True)
    speeds = data["speed"][np.lexsort([site, data["date"]])].reshape(-1, len(sites))
    level, mass = numpyro.sample("mu", dist.Normal(3, 1)), numpyro.sample("M", dist.Gamma(2, 0.2))
    nugget, sill = (
        numpyro.sample("nugget", dist.InverseGamma(2, 0.1)),
        numpyro.sample("sill", dist.InverseGamma(2, 0.5)),
    )
    reach = numpyro.sample("reach", dist.Uniform(50, 1500))
    covariance = sill * jnp.exp(-np.linalg.norm(sites[:, None] - sites, axis=-1) / reach)
    surfaces = each("theta", dist.MultivariateNormal(level, covariance), SURFACES)
    log_densities = dist.Normal(surfaces, nugget**0.5).log_prob(speeds[:, None]).sum(axis=-1)
    return dirichlet_masses(mass, SURFACES) + log_densities, jnp.array([nugget, sill, reach])


MODELS: dict[str, Model] = {
    "galaxies": density_model("velocity", 20, 0.05, 2, 2, [10, 20, 23, 33]),
    "large": density_model("y", 0, 0.1, 2, 0.5, [-2.5, 0, 1.5]),
    "regression": regression,
    "logit_sticks": logit_sticks,
    "wind": wind,
}


def main(workload: str, path: str, seconds: str, seed: str, out: str) -> None:
    began, data = time.process_time(), np.genfromtxt(path, delimiter=",", names=True, dtype=None)
    keys, rng = jax.random.split(jax.random.key(int(seed))), np.random.default_rng(int(seed))

    def model() -> None:
        log_joint, quantities = MODELS[workload](data)
        numpyro.factor("rows", jax.nn.logsumexp(log_joint, axis=-1).sum())
        numpyro.deterministic("log_joint", log_joint)
        numpyro.deterministic("quantities", quantities)

    start, potential, constrain, _ = initialize_model(keys[0], model, init_strategy=init_to_median(num_samples=3))
    begin, step = hmc(potential, algo="NUTS")
    state = begin(start, num_warmup=WARMUP, rng_key=keys[1])
    step, constrain = jax.jit(step), jax.jit(constrain)
    state = jax.block_until_ready(step(step(state)))
    setup = time.process_time() - began
    while state.i < WARMUP:
        state = step(state)
    positions, began = [], time.process_time()
    while (spent := time.process_time() - began) < float(seconds):
        state = jax.block_until_ready(step(state))
        positions.append(state.z)

    def scored(position: Any) -> list[float]:
        found = constrain(position)
        allocations = (np.asarray(found["log_joint"]) + rng.gumbel(size=found["log_joint"].shape)).argmax(axis=1)
        return [len(np.unique(allocations)), *np.asarray(found["quantities"])]

    np.concatenate([[setup, spent, len(positions)], *map(scored, positions)], dtype=float).tofile(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
