"""The arrays that generated code reads."""

from __future__ import annotations

import numpy as np

from ddplang.design.design import Design
from ddplang.symbolic.expr import Expr


def array_for(design: Design, node: Expr) -> np.ndarray:
    return design.evaluate(node)
