"""Random programs with `allocations`, and what the joint-distribution test needs to follow their fields."""

import random
import re
from itertools import pairwise

import numpy as np
from programs import MASSES, TABLE, UNOBSERVED, Case, random_case
from scipy.linalg import solve_triangular
from scipy.special import log_ndtr, ndtri_exp

from ddplang.sampler.samples import FIELD_STEP, SUMMARY
from ddplang.sampler.targets.latent_fields import LatentFields

# Units at different places. Unit p is twice at x = 0.4, where `t` agrees and `w` does not.
PLACES = {name: values[:9] for name, values in TABLE.items()} | {
    "u": list("ppqpqprqr"),
    "t": [0.5, -1.0, 0.2, -0.6, 1.0, -1.0, -0.4, 0.7, 0.2],
    "w": list("efefeeffe"),
}
_ALLOCATIONS = [
    ("", "allocations(x) ~ GP(<cov>(1, 1.5))"),
    ("reach ~ Gamma(3, 2)", "allocations(x) ~ GP(<cov>(1, reach))"),
    ("reach ~ LogNormal(0.5, 0.7)", "allocations(x, t) ~ GP(<cov>(var = 1, range = [reach, 2]))"),
    ("reach ~ Uniform(0.5, 2)", "allocations(x) ~ GP(Periodic(1, 1.5, period = 1 + reach))"),
    ("reach ~ Gamma(3, 0.01)", 'allocations(x, t) ~ GP(<cov>(1, reach, distance = "km"))'),
]
# Explicit sticks cannot follow a large discount.
_SMALLER_DISCOUNTS = {"pitman_yor(0.6, 0.3)": "pitman_yor(0.2, 0.5)", "d ~ Uniform(0, 0.7)": "d ~ Uniform(0, 0.2)"}


class PlacesCase(Case):
    @property
    def source(self):
        rng, text = random.Random(self.number), super().source
        shared, line = _ALLOCATIONS[self.number % len(_ALLOCATIONS)]
        line = line.replace("<cov>", rng.choice(["Matern12", "Matern32", "Matern52", "SquaredExp"]))
        for large, small in _SMALLER_DISCOUNTS.items():
            text = text.replace(large, small)
        return re.sub(r"mixture G( per u)? \{", f"{shared}\nmixture G per u {{\n  {line}", text)


def places_case(number):
    """Consecutive numbers take the kinds of masses in turn. Every fourth has values that its rows do not record."""
    rng, masses = random.Random(number), [*MASSES, "none"][number % (len(MASSES) + 1)]
    head = "no tail" if masses == "none" else rng.choice(["none", "none", "joint", "labelled", "sticks"])
    choices = random_case(number).choices | {"masses": masses, "head": head}
    choices["units"] = rng.choice(["per", "per", "two mixtures"])
    if number % 4 == 3:
        choices["unobserved"] = rng.choice([name for name, parts in UNOBSERVED.items() if "{per}" not in parts[1]])
    return PlacesCase(number, choices)


def fields_of(visits, record):
    """Each replicate's, with shape (field, visit)."""
    depths, values = np.split(record, [len(visits.labels)])
    parts = np.split(values * FIELD_STEP, np.cumsum(depths * visits.sizes)[:-1])
    return [part.reshape(depth, size) for part, depth, size in zip(parts, depths, visits.sizes, strict=True)]


def hold_fields(sampler, samples, draw):
    """Gives a sampler that is in the state of a draw the normals behind that draw's fields."""
    for index, visits in sampler.problem.visits.items():
        latent, mix = sampler.part(LatentFields, index), sampler.mixtures[index]
        latent.sweep = -1
        latent.log_partition()  # for the levels, the thresholds and the factors
        for replicate, fields in enumerate(fields_of(visits, samples.fields[index][draw])):
            own = slice(*visits.starts[replicate : replicate + 2])
            factor = np.tril(latent.patterns[latent.pattern_of[replicate]].factor.reshape(fields.shape[1], -1))
            for level, values in enumerate(fields[:, latent.visit_of[own] - own.start]):
                slot, levels = mix.order[level], latent.levels[own]
                noise, signs = solve_triangular(factor, values, lower=True), np.where(levels > level, -1, 1)
                bounds = noise + (latent.thresholds[slot][latent.cell_of[own]] - values) / np.diag(factor)
                logs = log_ndtr(signs * noise) - np.where(levels < level, 0, log_ndtr(signs * bounds))
                latent.normals[slot][own] = signs * ndtri_exp(np.minimum(logs, -1e-9))


def field_statistics(problem, samples):
    """Of the first field and the last, and of which neighbours agree."""
    found = {}
    for index, visits in problem.visits.items():
        fields = [fields_of(visits, record) for record in samples.fields[index]]
        pairs = np.array([k for first, last in pairwise(visits.starts) for k in range(first, last - 1)])
        positions = samples.trace[:, samples.layout.summaries[index] + SUMMARY :]
        found["neighbours together"] = positions[:, pairs] == positions[:, pairs + 1]
        for name, level in (("first", 0), ("last", -1)):
            values = np.array(
                [np.concatenate([f[level] if len(f) else f.sum(axis=0) for f in each]) for each in fields]
            )
            found |= {f"{name} field": values, f"{name} field's steps": abs(values[:, pairs] - values[:, pairs + 1])}
        for place in range(samples.layout.shared.start, samples.layout.shared.stop):
            found[f"steps with shared {place}"] = found["first field's steps"] * np.exp(
                np.tanh(samples.trace[:, [place]])
            )
    return found
