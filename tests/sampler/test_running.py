"""Seeds, stopping rules and the cache."""

import errno
import itertools
import os
import sys
import tempfile
from contextlib import nullcontext
from functools import partial
from unittest.mock import Mock

import numba
import numpy as np
import pytest
from fitting import NORMALS, finished, python, sample
from numpy.testing import assert_array_equal

from ddplang.design import fields
from ddplang.diagnostics import DdpWarning, SamplingError, UsageError
from ddplang.fitting import chains, convergence
from ddplang.fitting.convergence import Convergence
from ddplang.native import cache
from ddplang.plan import sites
from ddplang.sampler import limits

DATA = {"y": np.random.default_rng(0).normal(np.repeat([-3, 3], 20))}


@pytest.fixture
def never_converges(monkeypatch):
    monkeypatch.setattr(convergence, "MIN_ESS", 1e9)


def assert_same(first, second, draws=None):
    for read in (lambda fit: fit["G.clusters"], lambda fit: fit.cdf(0.5), lambda fit: fit.predict(2)):
        assert_array_equal(read(first), read(second)[:, :draws])


@pytest.mark.parametrize("draws", [300, None])
def test_one_seed_gives_one_result_on_any_cores_and_stretches(monkeypatch, draws):
    first = sample(NORMALS, DATA, chains=3, cores=1, draws=draws)
    monkeypatch.setattr(chains, "_STRETCH_SECONDS", 1e-3)
    assert_same(first, sample(NORMALS, DATA, chains=3, cores=3, draws=draws))
    assert first.cdf(0.5)[0, 0] not in (first.cdf(0.5)[1, 0], sample(NORMALS, DATA, seed=2).cdf(0.5)[0, 0])


def test_a_run_goes_on_until_it_has_converged():
    fit = sample(NORMALS, DATA, draws=None)
    [row] = fit.summary()
    assert fit.converged and fit.stopped_by == "converged"
    assert row["r_hat"] < 1.01 and min(row["ess_bulk"], row["ess_tail"]) >= 400


def test_an_interrupt_keeps_the_draws_so_far(never_converges):
    def progress(chain, phase, done, total):
        if phase == "sample" and chain == 1:
            raise KeyboardInterrupt

    with pytest.warns(DdpWarning, match="interrupted"):
        fit = sample(NORMALS, DATA, draws=100_000, cores=1, progress=progress)
    assert fit.stopped_by == "interrupt" and 0 < fit.draws < 100_000
    assert_same(fit, sample(NORMALS, DATA, draws=fit.draws))


def test_a_budget_keeps_the_draws_so_far(monkeypatch, never_converges):
    ticks, sampling = itertools.count(), []
    monkeypatch.setattr(chains, "time", type("Clock", (), {"perf_counter": lambda: next(ticks) + 1e12 * len(sampling)}))

    def progress(chain, phase, done, total):
        sampling.extend([chain] * (phase == "sample" and done > 10))

    with pytest.warns(DdpWarning, match="time budget"):
        fit = sample(NORMALS, DATA, draws=None, warmup=20, budget=1e11, cores=1, progress=progress)
    assert fit.stopped_by == "budget" and not fit.converged
    assert_same(fit, sample(NORMALS, DATA, draws=20, warmup=20), fit.draws)


def test_a_budget_that_ends_in_warm_up_says_so():
    with pytest.raises(SamplingError, match="budget ran out"):
        sample(NORMALS, DATA, budget=1e-9)


@pytest.mark.parametrize("limit", [5, 1500, 9000])
def test_max_draws_ends_a_run_that_has_not_converged(never_converges, limit):
    with pytest.warns(DdpWarning, match="NOT converged.*max_draws"):
        fit = sample(NORMALS, DATA, draws=None, max_draws=limit)
    assert not fit.converged and limit / 4 <= fit.draws <= limit


def test_draws_that_cannot_fit_in_memory_are_refused():
    with pytest.raises(UsageError, match="GiB.*thin"):
        sample(NORMALS, DATA, draws=10**12)


@pytest.mark.parametrize(
    ("line", "path"), [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/memory.limit_in_bytes")]
)
def test_a_containers_memory_limit_counts(tmp_path, monkeypatch, line, path):
    files = {"proc/self/cgroup": f"{line}\n", f"sys/fs/cgroup/{path}": "1000\n", "sys/fs/cgroup/memory.max": "max\n"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "_group_limits", partial(limits._group_limits, tmp_path))
    with pytest.raises(UsageError, match="0.0 GiB is free"):
        limits.require_memory(1e7, "this", "ask for less")


@pytest.mark.parametrize("units", [1e-30, 1, 1e30])
def test_convergence_tells_chains_apart_in_any_units(units):
    draws = np.random.default_rng(0).normal(size=(4, 1000))
    assert Convergence.of({"x": units * draws, "constant": np.ones((4, 1000))}).reached
    for wrong in (draws + np.arange(4)[:, None] / 4, draws.cumsum(axis=1), np.arange(4.0)[:, None] + 0 * draws):
        assert not Convergence.of({"x": units * wrong}).reached


_ONE_ROUTINE = """
import numpy as np
import ddplang
from ddplang.native.memory import Memory

model = ddplang.compile("data y: real; m ~ Normal(0, 1); kernel y ~ Normal(m, 1)")
out = np.zeros(1)
model.module.entry(model.sampler_plan.report)(Memory(values=np.array([2.5])), 0, [], 0, 0, out)
print(out[0])
"""


def run_with_cache(folder, processes=1):
    started = [python(_ONE_ROUTINE, DDPLANG_CACHE_DIR=str(folder)) for _ in range(processes)]
    results = [finished(each) for each in started]
    assert all(output == "2.5\n" for output, _ in results)
    return results[0][1]


def test_the_cache_survives_a_race_and_damage(tmp_path):
    def written():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.o")}

    run_with_cache(tmp_path, processes=2)
    before = written()
    run_with_cache(tmp_path)
    assert before and written() == before
    for pattern in ("*.py", "*.o"):
        assert written()
        for path in tmp_path.rglob(pattern):
            path.write_bytes(path.read_bytes()[:40])
        run_with_cache(tmp_path)


@pytest.mark.parametrize(("module", "name"), [(sites, "TILE"), (fields, "JITTER")])
def test_another_constant_makes_other_machine_code(monkeypatch, module, name):
    """Numba would not notice that a constant which it froze into the code has changed."""
    source = "from ddplang.native import tails\nfrom ddplang.native.fields import factorise"
    usual = cache.fingerprint(source)
    assert cache.fingerprint(source) == usual
    monkeypatch.setattr(module, name, getattr(module, name) * 2)
    assert cache.fingerprint(source) != usual


@pytest.mark.parametrize(("module", "name"), [(sys, "version"), (numba, "__version__"), (np, "__version__")])
def test_another_version_has_a_cache_of_its_own(monkeypatch, tmp_path, module, name):
    monkeypatch.setenv("DDPLANG_CACHE_DIR", str(tmp_path))
    usual = cache.cache_folder.__wrapped__()
    assert cache.cache_folder.__wrapped__() == usual
    monkeypatch.setattr(module, name, getattr(module, name) * 2)
    assert cache.cache_folder.__wrapped__() != usual


@pytest.mark.parametrize("code", [errno.EROFS, errno.ENOSPC])
def test_a_read_only_or_full_cache_is_passed_over(monkeypatch, tmp_path, code):
    def refuse(*_, **__):
        raise OSError(code, os.strerror(code))

    monkeypatch.setenv("DDPLANG_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(
        tempfile, "TemporaryFile", refuse if code == errno.EROFS else lambda **_: nullcontext(Mock(write=refuse))
    )
    with pytest.warns(DdpWarning, match=os.strerror(code)):
        folder = cache.cache_folder.__wrapped__()
    assert folder.is_dir() and tmp_path not in folder.parents


def test_a_cache_that_cannot_be_written_is_only_a_warning(tmp_path):
    """No user, however privileged, can make a folder inside a file."""
    (tmp_path / "file").touch()
    assert "DDPLANG_CACHE_DIR" in run_with_cache(tmp_path / "file" / "cache")
