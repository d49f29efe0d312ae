"""Results do not depend on the machine's threads, and its quotas are heeded."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ddplang.design.ordered import precision_and_root
from ddplang.native import blas
from ddplang.sampler import limits
from ddplang.threads import one_thread


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_compiled_code_has_one_blas_thread_whichever_thread_calls_it():
    def seen():
        with blas.jit.Entry.surroundings():
            return blas_threads()

    with threadpool_limits(3, "blas"), ThreadPoolExecutor(1) as pool:
        assert [seen(), pool.submit(seen).result(), seen()] == [{1}] * 3
        assert blas_threads() == {3}


def test_the_limit_lasts_until_the_last_thread_has_left():
    entered, left = threading.Event(), threading.Event()

    @one_thread()
    def stay():
        entered.set()
        left.wait()
        return blas_threads()

    with threadpool_limits(3, "blas"), ThreadPoolExecutor(1) as pool:
        with one_thread():
            staying = pool.submit(stay)
            entered.wait()
        left.set()
        assert staying.result() == {1}
        assert pool.submit(blas_threads).result() == {3}


def test_a_large_ordered_prior_is_rounded_alike_on_any_number_of_threads():
    cov, found = np.cov(np.random.default_rng(0).normal(size=(300, 400))), []
    for count in (1, 2):
        with threadpool_limits(count, "blas"):
            found.append(precision_and_root(cov))
    assert np.array_equal(*found)


@pytest.mark.parametrize(
    ("groups", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, [2]),
        ("0::/", {"cpu.max": "max 100000"}, []),
        ("0::/jobs/7", {"jobs/cpu.max": "20000 100000", "jobs/7/cpu.max": "max 100000"}, [1]),
        ("3:cpu,cpuacct:/pod", {"cpu,cpuacct/cpu.cfs_quota_us": "3000", "cpu,cpuacct/cpu.cfs_period_us": "1000"}, [3]),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, []),
    ],
)
def test_the_quota_of_a_container_or_a_job(tmp_path, groups, files, quotas):
    for name, text in ({"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(limits._core_quotas(tmp_path)) == quotas


def test_a_quota_bounds_the_cores(monkeypatch):
    monkeypatch.setattr(limits, "_core_quotas", lambda: [1])
    assert limits.core_count() == 1
