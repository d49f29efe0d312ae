"""python run_ddplang.py WORKLOAD DATA_FILE SECONDS SEED OUT_FILE

Runs one chain of ddplang and writes it in the layout that scoring.read_chain describes.
"""

import math
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from workloads import WORKLOADS


def run_lengths(sweep_seconds: float, seconds: float) -> dict[str, int]:
    """Fill `seconds` with sweeps, thinned no more than memory and the scoring need."""
    sweeps = max(20, round(seconds / sweep_seconds))
    thin = math.ceil(sweeps / (1_000_000 if sweep_seconds < 20e-6 else 200_000))
    return {"warmup": sweeps // 4, "draws": sweeps // thin, "thin": thin}


def main(workload: str, data: str, seconds: str, seed: str, out: str) -> None:
    import ddplang

    began = time.process_time()
    model = ddplang.compile(Path(__file__).parent / "models" / f"{workload}.ddp")

    clock: dict[str, float] = {}

    def note(chain: int, phase: str, done: int, total: int) -> None:
        clock[phase] = time.process_time()

    def sample(**lengths: int) -> Any:
        return model.sample(Path(data), chains=1, cores=1, seed=int(seed), progress=note, **lengths)

    def sampling_seconds() -> float:
        return clock["sample"] - clock["warmup"]

    draws, thin = 20, 1
    fit = sample(warmup=draws, draws=draws, thin=thin)
    setup = time.process_time() - began
    # Keeping a draw takes time too, so each pilot is a share of the planned run, thinned like it.
    while True:
        plan = run_lengths(sampling_seconds() / (draws * thin), float(seconds))
        if draws > 20 and sampling_seconds() > float(seconds) / 40:
            break
        draws, thin = max(21, plan["draws"] // 20), plan["thin"]
        fit = sample(warmup=draws * thin, draws=draws, thin=thin)
    fit = sample(**plan)

    reads = WORKLOADS[workload].quantities.values()
    values = np.column_stack([np.asarray(read(fit)).reshape(plan["draws"]) for read in reads])
    header = [setup, sampling_seconds(), plan["draws"] * plan["thin"]]
    np.concatenate([header, values.ravel()], dtype=float).tofile(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
