"""The benchmark harness's scoring and reports, on made-up chains."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.signal import lfilter

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
sys.path.insert(0, str(BENCHMARKS))

import race  # noqa: E402
import run_ddplang  # noqa: E402
import scoring  # noqa: E402
from calibration_peers import kaplan_meier_intervals  # noqa: E402
from calibration_truths import HORIZON, LANDMARKS, TRUTHS  # noqa: E402
from workloads import WORKLOADS  # noqa: E402


def run(ess=1000.0, mean=0.0, mcse=0.1):
    return scoring.Run(1, 0.0, 10.0, 5000, 5000, {"x": scoring.Estimate(mean, mcse, ess)})


def test_score_is_the_least_ess_per_second(tmp_path):
    noise = np.random.default_rng(1).normal(size=(2, 40_000))
    slow = lfilter([1], [1, -0.9], noise[1])  # autocorrelation time 19
    np.concatenate([[3, 2, 80_000], np.column_stack([noise[0] + 5, slow]).ravel()]).tofile(tmp_path / "chain")
    result = scoring.read_chain(tmp_path / "chain", ["fast", "slow"], seed=1)
    assert (result.setup_seconds, result.sweeps, result.draws) == (3, 80_000, 40_000)
    assert result.score == pytest.approx(40_000 / 19 / 2, rel=0.15)
    assert result.quantities["fast"].mean == pytest.approx(5, abs=0.02)
    assert result.quantities["fast"].mcse == pytest.approx(1 / 200, rel=0.1)


def test_a_stuck_or_broken_chain_cannot_win():
    assert scoring.estimate(np.full(1000, 3.0)).ess == 1
    with pytest.raises(ValueError, match="not finite"):
        scoring.estimate(np.append(np.arange(99.0), np.nan))


def test_the_pooled_error_covers_the_spread_between_seeds():
    assert scoring.pooled([run(mean=1.0)] * 4, "x") == pytest.approx((1, 0.05))
    assert scoring.pooled([run(mean=0.0), run(mean=2.0)], "x") == pytest.approx((1, 1))


def test_report_compares_with_the_peer_of_highest_median_score():
    runs = {
        "ddplang": [run(4000), run(6000), run(9000)],
        "lucky": [run(20, mean=1), run(90_000, mean=1), run(100, mean=1)],
        "steady": [run(1000, mean=0.1)] * 3,
    }
    text = scoring.report("toy", runs, {})
    lucky, steady = text[text.index("lucky:") :].split("steady:")
    assert "score ~10 (2 to 9,000)" in lucky and "DIFFER from ddplang's: x" in lucky
    assert "score 100 (100 to 100)" in steady and "means agree" in steady and "least lead is 6 times" in steady
    assert text.endswith("toy: ddplang / steady = 6 (4 to 9)")


@pytest.mark.parametrize(
    ("sweep_seconds", "lengths"),
    [(1e-2, (1500, 6000, 1)), (1e-4, (150_000, 200_000, 3)), (1e-5, (1_500_000, 1_000_000, 6))],
)
def test_run_lengths_fill_the_time_within_the_cap_on_draws(sweep_seconds, lengths):
    plan = run_ddplang.run_lengths(sweep_seconds, 60)
    assert (plan["warmup"], plan["draws"], plan["thin"]) == lengths


def test_peers_are_chosen_or_named_as_skipped(monkeypatch):
    monkeypatch.setattr(race, "missing", lambda package: "no JAGS" if package == "rjags" else None)
    assert race.choose_peers("comet", None) == (["nimble_marginal"], {"jags": "skipped, no JAGS"})
    assert race.choose_peers("galaxies", ["best", "bnpmix_mar"]) == (["bnpmix_mar"], {})
    assert race.choose_peers("galaxies", ["none"]) == ([], {})
    assert race.choose_peers("wind", ["jags"]) == ([], {"jags": "skipped, not a peer of this workload"})


def test_a_failed_contender_is_reported_and_the_race_goes_on(monkeypatch, tmp_path, capsys):
    def contender(workload, name, data, seconds, seed):
        if (name, seed) == ("jags", 2):
            raise ValueError("not finite")
        return run(3000 if name == "ddplang" else 1000)

    monkeypatch.setattr(race, "missing", lambda package: None)
    monkeypatch.setattr(race, "run_contender", contender)
    (tmp_path / "comet.csv").touch()
    assert race.main(["comet", "--data", str(tmp_path), "--json", str(tmp_path / "out.json")]) == 1
    assert "jags: FAILED at seed 2" in capsys.readouterr().out
    saved = json.loads((tmp_path / "out.json").read_text())["comet"]
    assert (saved["best_peer"], saved["ratios"]) == ("nimble_marginal", [3, 3, 3])


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_workload_has_its_files(name):
    assert f"Data: {WORKLOADS[name].data}" in (BENCHMARKS / "models" / f"{name}.ddp").read_text()
    assert (BENCHMARKS / "peers" / f"{name}.R").is_file()


def test_kaplan_meier_intervals_and_true_values_of_the_calibration():
    study = TRUTHS["survival"]["crossing hazards"](np.random.default_rng(0))
    found, first = kaplan_meier_intervals(study.table), study.table["group"] == 0
    time, event = study.table["time"][first], study.table["event"][first]
    curve = stats.ecdf(stats.CensoredData.right_censored(time, ~event)).sf
    with np.errstate(all="ignore"):
        bounds = curve.confidence_interval(method="log-log")
    assert 1 - found["risks"][:, 0] == pytest.approx(
        np.array([bounds.high.evaluate(LANDMARKS), bounds.low.evaluate(LANDMARKS)])
    )
    assert found["means"][:, 0].mean() == pytest.approx(curve.evaluate(np.arange(HORIZON)).sum())
    assert study.targets["means"][2][0] == pytest.approx(integrate.quad(stats.fisk(1.2, scale=500).sf, 0, HORIZON)[0])
