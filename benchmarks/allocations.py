"""Times `allocations` until it converges, with default settings, on the simulated weather of examples/fronts.ddp."""

import argparse
import re
import resource
import sys
import time
from pathlib import Path

import numpy as np

import ddplang

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples" / "studies"))

from fronts import BY_PLACE, fronts

CONSTANT = re.sub(r"masses \{.*?\}", "masses dirichlet(M)", BY_PLACE, flags=re.DOTALL) + "M ~ Gamma(2, 2)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("masses", choices=["varying", "constant"], help="over the map, in the data and the model")
    parser.add_argument("--sites", type=int, default=40)
    parser.add_argument("--days", type=int, default=100)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--max-draws", type=int)
    options = parser.parse_args()
    varies = options.masses == "varying"
    table = fronts(np.random.default_rng(options.seed), options.sites, options.days, tilt=float(varies))
    model, began = ddplang.compile(BY_PLACE if varies else CONSTANT), time.perf_counter()
    fit = model.sample(table, seed=options.seed, cores=options.cores, max_draws=options.max_draws, progress=False)
    print(fit)
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{seconds:.0f} seconds, {time.process_time():.0f} of CPU in all, and {peak:.0f} MiB")


if __name__ == "__main__":
    main()
