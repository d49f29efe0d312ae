"""What `native/internals.py` needs of Numba. If a new release of Numba fails here, that is the one file to mend."""

from __future__ import annotations

import gc
import re
import sys
import threading
from pathlib import Path

import numba
import numpy as np
import pytest

import ddplang
from ddplang.native import cache
from ddplang.native.jit import Entry, helper
from ddplang.native.structs import Floats, Struct, virtual

MEND = f"Numba {numba.__version__} has changed what ddplang/native/internals.py relies on"


def test_no_other_file_reaches_below_the_public_interface():
    sources = Path(ddplang.__file__).parent.rglob("*.py")
    assert [each.name for each in sources if re.search(r"numba\.core", each.read_text("utf-8"))] == ["internals.py"]


@helper
def _twice(x: float) -> float:
    return 2 * x


class Shape(Struct):
    sides: Floats

    def first(self) -> float:
        return self.sides[0]

    @virtual
    def area(self, copies: int) -> float:
        return 0.0


class Square(Shape):
    asked: int

    def area(self, copies: int) -> float:
        self.asked += 1
        return copies * self.first() ** 2


@Entry
def _doubled_area(shape: Shape) -> float:
    return _twice(shape.area(5))


def test_helpers_fields_and_methods_compile():
    square, blank = Square(sides=np.array([3.0])), Shape(sides=np.array([3.0]))
    assert (_doubled_area(square), square.area(1), square.asked, _doubled_area(blank)) == (90, 9, 2, 0), MEND


@Entry
def _extremes(x: float, y: float, n: int, out: Floats) -> None:
    out[0], out[1], out[2], out[3] = min(x, y), max(x, y), min(n, 2, y), max(n, -3)
    out[4], out[5], out[6] = int(n / 2), int(x < y) + int(n), n**2 + 2.0**n


@pytest.mark.parametrize(("x", "y", "n"), [(1.5, -2.0, 7), (np.nan, 1.0, -5), (1.0, np.nan, 0), (-np.inf, 3.0, 1)])
def test_builtins_keep_the_meaning_that_python_gives_them(x, y, n):
    compiled, interpreted = np.zeros((2, 7))
    _extremes(x, y, n, compiled)
    _extremes.function(x, y, n, interpreted)
    np.testing.assert_array_equal(compiled, interpreted, MEND)


@Entry
def _steps(step: int) -> int:
    total = 0
    for _ in range(0, 6, step):
        total += 1
    return total


def test_an_exception_in_compiled_code_is_not_lost():
    with pytest.raises(ValueError if numba.config.DISABLE_JIT else RuntimeError):
        _steps(0)
    assert _steps(2) == 3


def test_compiling_leaves_the_interpreter_as_it_was(tmp_path, monkeypatch):
    def halved(x: float) -> float:
        return x / 2

    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    before = gc.isenabled(), sys.getswitchinterval(), threading.active_count()
    assert Entry(halved)(3.0) == 1.5
    assert (gc.isenabled(), sys.getswitchinterval(), threading.active_count()) == before
