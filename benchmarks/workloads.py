"""What is raced. Workload NAME has the model models/NAME.ddp and its peers in peers/NAME.R and summed_out.py."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from operator import methodcaller as call
from typing import Any

# For each quantity, how to get its draws from a ddplang fit.
Reads = dict[str, Callable[[Any], Any]]


@dataclass(frozen=True)
class Workload:
    data: str
    peers: tuple[str, ...]  # the strongest in R comes first
    own: Reads  # besides the cluster count, in the R script's order

    @property
    def quantities(self) -> Reads:
        return {"clusters": itemgetter("G.clusters")} | self.own


def parameters(*names: str) -> Reads:
    return {name: itemgetter(name) for name in names}


def densities(*points: float) -> Reads:
    return {f"density({y})": call("density", y) for y in points}


def preterm(**others: float) -> Reads:
    return {f"P(days<=259 | dde={x})": call("cdf", 259, at={"dde": x, **others}) for x in (10, 60)}


CELLS = [(dose, repair) for repair in (0, 60, 90) for dose in (0, 5, 20, 50, 100)]
EDGES = list(zip(CELLS[:4] + CELLS[:10], CELLS[1:], strict=True))

WORKLOADS = {
    "galaxies": Workload(
        "galaxies.csv",
        ("bnpmix_mar", "bnpmix_ics", "nimble_crp", "numpyro", "bnpmix_sli", "jags"),
        densities(10, 20, 23, 33),
    ),
    "galaxies_finite": Workload("galaxies.csv", ("antman",), parameters("extra") | densities(10, 20, 23, 33)),
    "large": Workload(
        "mixture_10k.csv", ("nimble_marginal", "numpyro", "nimble_crp", "bnpmix_ics"), densities(-2.5, 0, 1.5)
    ),
    "regression": Workload("dde.csv", ("bnpmix_ics", "numpyro", "bnpmix_mar", "nimble_marginal"), preterm()),
    "two_groups": Workload(
        "two_groups.csv",
        ("nimble_crp", "nimble_marginal", "jags"),
        {"d": call("distance", "mu", 1, 2)}
        | {f"density(0 | group={g})": call("density", 0, at={"group": g}) for g in (1, 2)},
    ),
    "comet": Workload(
        "comet.csv",
        ("nimble_marginal", "jags"),
        {f"d {a} {b}": call("distance", "mu", a, b) for a, b in EDGES}
        | {f"mean ({dose}, 0)": call("mean", at={"dose": dose, "repair": 0}) for dose in (0, 100)},
    ),
    "isotonic": Workload("dde.csv", ("nimble_marginal",), parameters("smoking") | preterm(smoker=0)),
    "logit_sticks": Workload("dde.csv", ("nimble_marginal", "numpyro"), preterm()),
    "hospitals": Workload(
        "dde.csv",
        ("nimble_marginal",),
        {f"P(dde<=30 | hospital={k})": call("cdf", 30, at={"hospital": k}) for k in (1, 12)},
    ),
    "wind": Workload("wind.csv", ("nimble_crp", "numpyro"), parameters("nugget", "sill", "reach")),
    "toenail": Workload("toenail.csv", ("dppackage",), parameters("arm", "trend", "gain")),
    "sleep": Workload(
        "sleep.csv",
        ("nimble_crp",),
        parameters("noise") | {f"mean (day {day})": call("mean", at={"day": day}) for day in (0, 9)},
    ),
}
