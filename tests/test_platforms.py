"""What Windows and macOS do differently, as far as it can be staged on any system."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import pytest

import ddplang
from ddplang import threads, writing
from ddplang.native import cache, jit

WAIT = "import sys; sys.stdin.read()"


def command(*words, **options):
    return subprocess.Popen([sys.executable, "-m", "ddplang", *map(str, words)], stderr=subprocess.PIPE, **options)


def test_redirected_output_is_utf8_under_any_code_page():
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    out, err = command("new", "density", "--column", "y=Δ größe", stdout=subprocess.PIPE, env=windows).communicate()
    assert err == b""
    assert ddplang.check(out.decode(), {"Δ größe": [1.0, 2.5, 3.0]}) == []


def test_a_closed_pipe_changes_neither_the_work_nor_the_status(tmp_path):
    (tmp_path / "a.ddp").write_text("a=1\n")
    (tmp_path / "b.ddp").write_text("b=1\n")
    reading, writing_end = os.pipe()
    os.close(reading)
    running = command("fmt", tmp_path, stdout=writing_end)
    os.close(writing_end)
    assert (running.communicate()[1], running.returncode) == (b"", 0)
    assert (tmp_path / "b.ddp").read_text() == "b = 1\n"


def test_a_worker_ends_with_a_process_that_the_system_does_not_call_its_parent():
    owner = subprocess.Popen([sys.executable, "-c", WAIT], stdin=subprocess.PIPE)
    start = f"from ddplang.api.batch.processes import _end_with; print(flush=True); _end_with({owner.pid})"
    with owner, subprocess.Popen([sys.executable, "-c", start], stdout=subprocess.PIPE) as worker:
        worker.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            worker.wait(0.3)
        owner.kill()
        assert worker.wait(60) == 1


@pytest.fixture
def held_open(tmp_path, monkeypatch):
    """A file that cannot be replaced the first so many times."""
    target, replace = tmp_path / "table.csv", Path.replace
    target.write_text("old")
    monkeypatch.setattr(writing, "_PAUSES_SECONDS", (0, 0, 0))

    def hold(times):
        refusals = iter(range(times))

        def refusing(self, other):
            if other == target.resolve() and next(refusals, None) is not None:
                raise PermissionError(13, "Access is denied")
            return replace(self, other)

        monkeypatch.setattr(Path, "replace", refusing)
        return target

    return hold


def test_a_file_that_is_open_for_a_moment_is_replaced(held_open):
    assert writing.write_atomically(held_open(2), "new").read_text() == "new"


def test_a_file_that_stays_open_loses_neither_version(held_open, tmp_path):
    with pytest.raises(ddplang.FileError, match=r"open in another program; the new version is .*table\.unsaved"):
        writing.write_atomically(held_open(99), "new")
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == ["old", "new"]


def as_long_a_name_as_any_compiled_function(x: float) -> float:
    return x + 1


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is cached")
def test_paths_in_the_cache_fit_the_limit_of_windows(tmp_path, monkeypatch):
    (folder := tmp_path / ("f" * 20)).mkdir()
    monkeypatch.setattr(cache, "cache_folder", lambda: folder)
    assert jit.Entry(as_long_a_name_as_any_compiled_function)(1.0) == 2
    longest = max(len(str(path.relative_to(tmp_path))) for path in tmp_path.rglob("*.o"))
    assert 80 + 1 + longest < 260  # with the cache's own folder


def test_accelerate_gets_one_thread_and_then_its_own_setting_back(monkeypatch):
    settings = [0]
    accelerate = SimpleNamespace(BLASGetThreading=lambda: settings[-1], BLASSetThreading=settings.append)
    monkeypatch.setattr(threads, "_accelerate", lambda: accelerate)
    with threads.one_thread():
        assert settings[-1] == 1
    assert settings[-1] == 0
