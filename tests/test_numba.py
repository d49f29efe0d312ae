"""What `native/internals.py` needs of Numba. If a new release of Numba fails here, that is the one file to mend."""

from __future__ import annotations

import re
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.codegen import JITCodeLibrary

import ddplang
from ddplang.native.jit import Entry, helper
from ddplang.native.structs import Floats, Struct, virtual

MEND = f"Numba {numba.__version__} has changed what ddplang/native/internals.py relies on"


def test_no_other_file_reaches_below_the_public_interface():
    sources = Path(ddplang.__file__).parent.rglob("*.py")
    assert [each.name for each in sources if re.search(r"numba\.core", each.read_text("utf-8"))] == ["internals.py"]


@pytest.mark.parametrize("name", ["_optimize_final_module", "_finalize_final_module"])
def test_the_steps_that_are_skipped_still_exist(name):
    assert hasattr(JITCodeLibrary, name), MEND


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
