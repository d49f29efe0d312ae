"""Fits each starter to simulated studies, and prints how often its intervals, bounds and tests are right."""

import argparse
import json
import time
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from calibration_centres import OF_CENTRES
from calibration_estimands import ESTIMANDS
from calibration_peers import bmds_lower_bound, kaplan_meier_intervals
from calibration_truths import LEVELS, Study
from calibration_truths import TRUTHS as BASIC

import ddplang
from ddplang.shell.templates import starter

SHORT_RUN = {"chains": 2, "warmup": 400, "draws": 500, "thin": 2}
TRUTHS = BASIC | ESTIMANDS | OF_CENTRES
Outcome = dict[str, Any]


def _covered(intervals: dict[str, np.ndarray], study: Study) -> Outcome:
    found = {}
    for kind, (low, high) in intervals.items():
        true = study.targets[kind][2]
        found |= {kind: np.ravel((low <= true) & (true <= high)).tolist(), f"{kind} width": float(np.mean(high - low))}
    return found


def _is_null(test: dict[str, Any], study: Study) -> bool:
    compared = study.alike if test["a"] == "all" else (float(test["a"]), float(test["b"]))
    return len({study.alike[each] for each in compared}) == 1


def ours(model: ddplang.Model, study: Study, seed: int, settings: dict[str, int]) -> Outcome:
    began = time.process_time()
    fit = model.sample(ddplang.Data(study.table, as_is=True), seed=seed, cores=1, progress=False, **settings)
    draws = {kind: np.asarray(getattr(fit, call)(**options)) for kind, (call, options, _) in study.targets.items()}
    found = _covered({kind: np.quantile(each, [0.025, 0.975], axis=(0, 1)) for kind, each in draws.items()}, study)
    if study.benchmark:
        found["bmdl"] = fit.benchmark("dose", **study.benchmark).bmdl
    if len(set(study.alike.values())) < len(study.alike):
        found["alarm"] = any(row["bayes_factor"] > 10 for row in fit.tests() if _is_null(row, study))
    return found | {"adequate": fit.adequate, "seconds": time.process_time() - began}


def peer(study: Study, seed: int) -> Outcome:
    if "event" in study.table:
        return _covered(kaplan_meier_intervals(study.table), study)
    has_peer = np.isfinite(study.true_dose) and "grade" not in study.table
    return {"bmdl": bmds_lower_bound(study.table)} if has_peer else {}


def outcomes(
    name: str, truth: str, count: int, work: Callable[[Study, int], Outcome], file: Path | None
) -> list[Outcome]:
    """Study k of a truth is the same table in every run. Those already in the file are not done again."""
    found = [json.loads(line) for line in file.read_text().splitlines()] if file and file.exists() else []
    for number in range(len(found), count):
        study = TRUTHS[name][truth](np.random.default_rng([zlib.crc32(truth.encode()), number]))
        found.append(work(study, number) | {"true dose": study.true_dose})
        if file:
            with file.open("a") as lines:
                print(json.dumps(found[-1]), file=lines)
    return found[:count]


def _figures(found: list[Outcome]) -> list[str]:
    def column(key: str) -> np.ndarray:
        return np.array([each[key] for each in found if key in each], float)

    parts = [
        f"{kind} {column(kind).mean():.1%} "
        f"(least {column(kind).mean(0).min():.1%}, width {column(kind + ' width').mean():.3g})"
        for kind in ("means", "risks", "areas", "patterns")
        if column(kind).size
    ]
    if (bounds := column("bmdl")).size and np.isfinite(true := found[0]["true dose"]):
        given = bounds[~np.isnan(bounds)]
        parts.append(f"BMDL under {np.mean(given <= true):.1%} (median {np.median(given) / true:.2f} of the true dose)")
        parts += [f"no BMDL {1 - given.size / bounds.size:.0%}"] * (given.size < bounds.size)
    if column("alarm").size:
        parts.append(f"a true null has a Bayes factor over 10 in {column('alarm').mean():.1%}")
    if column("adequate").size:
        parts.append(f"a check fails {1 - column('adequate').mean():.1%}; {column('seconds').mean():.2f} s")
    return parts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("starters", nargs="*", metavar="STARTER", help=f"any of {', '.join(TRUTHS)} (all)")
    parser.add_argument("--truths", nargs="+", metavar="TRUTH", help="only the truths whose names start so")
    parser.add_argument("--studies", type=int, default=200, help="for each truth (200)")
    parser.add_argument("--peer-studies", type=int, default=200, help="how many of them the peers fit too (200)")
    parser.add_argument("--converged", action="store_true", help="use the default settings, not short runs")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep each study's outcome here, and resume from it")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ddplang.DdpWarning)
    settings = {} if options.converged else SHORT_RUN
    for name in options.starters or TRUTHS:
        model = ddplang.compile(starter(name, {}, LEVELS.get(name)))
        for truth in (each for each in TRUTHS[name] if each.startswith(tuple(options.truths or [""]))):
            files = [options.keep and options.keep / f"{who} {name} {truth}.jsonl" for who in ("ddplang", "peer")]
            own = outcomes(name, truth, options.studies, lambda s, k, m=model: ours(m, s, k, settings), files[0])
            other = outcomes(name, truth, options.peer_studies, peer, files[1])
            print(f"{name}, {truth}: {'; '.join(_figures(own))}", flush=True)
            if figures := _figures(other):
                ratios = [a["bmdl"] / b["bmdl"] for a, b in zip(own, other, strict=False) if "bmdl" in b]
                figures += [f"median of our BMDL over its {np.nanmedian(ratios):.2f}"] if ratios else []
                print(f"  {'Kaplan-Meier' if name == 'survival' else 'BMDS'}: {'; '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
