"""The coefficients of a `Linear`."""

from __future__ import annotations

from ddplang.api.methods.sampled import Sampled
from ddplang.posterior.coefficients import Forest
from ddplang.posterior.results import Table


class Regression(Sampled):
    def coefficients(
        self, name: str | None = None, per: str = "unit", scale: str = "difference", level: float = 0.95
    ) -> Table:
        """A row for each regressor, for one unit or one sd of it. The scale "ratio" gives their exponentials."""
        return Forest.asked(self.fitted, name, per, scale).table(level)
