"""Times a sweep or a whole default run, with peak memory, on simulated tables of growing length.

Each case has its own process. A name is one of those below, or that of a model in `untuned/`.
"""

import argparse
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from tour import design

import ddplang

MODELS = Path(__file__).with_name("models")
WARMUP, DRAWS = 64, 16


def case(name: str, rows: int) -> tuple[str, dict[str, np.ndarray]]:
    if (path := MODELS.with_name("untuned") / f"{name}.ddp").exists():
        simulated = ddplang.compile(path).simulate(design(rows), seed=1).data
        return path.read_text(encoding="utf-8"), design(rows) | dict(simulated)
    rng = np.random.default_rng(0)
    y = rng.normal(rng.choice([-2.5, 0, 1.5], rows, p=[0.2, 0.7, 0.1]), 3**-0.5)
    dde, group = rng.gamma(2, 15, rows), rng.integers(1, 3, rows)
    model, data = {
        "plain": ("large", {"y": y}),
        "regression": ("regression", {"dde": dde, "days": 275 + 12 * y - 0.1 * dde}),
        "ordered": ("two_groups", {"group": group, "y": y + 0.4 * group * (y > -1)}),
        "shifted": ("two_groups", {"group": group, "y": y + 0.4 * group}),
        "rounded": ("large", {"y": y.round(1)}),
    }[name]
    source = (MODELS / f"{model}.ddp").read_text(encoding="utf-8")
    return source.replace("var = s2)", "var = s2) rounded to 0.1") if name == "rounded" else source, data


def peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)


def converge(name: str, rows: int, budget: float) -> str:
    """Compiling aside."""
    warnings.simplefilter("ignore", ddplang.DdpWarning)
    source, data = case(name, rows)
    model = ddplang.compile(source)
    model.sample({column: values[:20_000] for column, values in data.items()}, 1, 2, 2, progress=False)
    wall, cpu = time.perf_counter(), time.process_time()
    fit = model.sample(data, seed=1, budget=budget, progress=False)
    times = f"{time.perf_counter() - wall:.0f} s ({time.process_time() - cpu:.0f} CPU s), {peak_gib():.2f} GiB"
    return f"{name}, {rows:,} rows: {times}, {'converged' if fit.converged else fit.convergence.worst()}"


def measure(name: str, rows: int, chains: int, cores: int) -> str:
    source, data = case(name, rows)
    draws = max(DRAWS, 20_000_000 // rows)
    fit = ddplang.compile(source).sample(data, chains, draws, max(WARMUP, draws), thin=1, seed=1, cores=cores)
    sweep = fit.timings["sample"] / draws / max(chains / cores, 1)
    components = np.asarray(fit["G.clusters"]).mean()
    peak = peak_gib()
    each = f"{sweep / rows / components * 1e9:.2g} ns for each row and component"
    return f"{name}, {rows:,} rows: {sweep * 1e3:.3g} ms a sweep, {components:.1f} components, {each}, {peak:.2f} GiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["plain", "regression", "ordered", "rounded"])
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--chains", type=int, default=1)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--converge", type=float, metavar="S", help="time a default run instead, with this budget")
    options = parser.parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in options.names:
            for rows in options.rows:
                task = (converge, options.converge) if options.converge else (measure, options.chains, options.cores)
                print(pool.submit(task[0], name, rows, *task[1:]).result(), flush=True)


if __name__ == "__main__":
    main()
