"""Times a sweep, and measures peak memory, on simulated tables of growing length. Each case has its own process."""

import argparse
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import ddplang

MODELS = Path(__file__).with_name("models")
WARMUP, DRAWS = 64, 16


def case(name: str, rows: int) -> tuple[str, dict[str, np.ndarray]]:
    rng = np.random.default_rng(0)
    y = rng.normal(rng.choice([-2.5, 0, 1.5], rows, p=[0.2, 0.7, 0.1]), 3**-0.5)
    dde, group = rng.gamma(2, 15, rows), rng.integers(1, 3, rows)
    model, data = {
        "plain": ("large", {"y": y}),
        "regression": ("regression", {"dde": dde, "days": 275 + 12 * y - 0.1 * dde}),
        "ordered": ("two_groups", {"group": group, "y": y + 0.4 * group * (y > -1)}),
        "rounded": ("large", {"y": y.round(1)}),
    }[name]
    source = (MODELS / f"{model}.ddp").read_text(encoding="utf-8")
    return source.replace("var = s2)", "var = s2) rounded to 0.1") if name == "rounded" else source, data


def measure(name: str, rows: int, chains: int, cores: int) -> str:
    source, data = case(name, rows)
    draws = max(DRAWS, 20_000_000 // rows)
    fit = ddplang.compile(source).sample(data, chains, draws, max(WARMUP, draws), thin=1, seed=1, cores=cores)
    sweep = fit.timings["sample"] / draws / max(chains / cores, 1)
    components = np.asarray(fit["G.clusters"]).mean()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)
    each = f"{sweep / rows / components * 1e9:.2g} ns for each row and component"
    return f"{name}, {rows:,} rows: {sweep * 1e3:.3g} ms a sweep, {components:.1f} components, {each}, {peak:.2f} GiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["plain", "regression", "ordered", "rounded"])
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--chains", type=int, default=1)
    parser.add_argument("--cores", type=int, default=1)
    options = parser.parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in options.names:
            for rows in options.rows:
                print(pool.submit(measure, name, rows, options.chains, options.cores).result(), flush=True)


if __name__ == "__main__":
    main()
