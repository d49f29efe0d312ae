"""Draws of responses, in new rows and where they are blank."""

from __future__ import annotations

from collections.abc import Sequence

from ddplang.api.methods.sampled import Sampled
from ddplang.data.options import Data
from ddplang.fitting.run import Settings
from ddplang.posterior import predict
from ddplang.posterior.results import Draws, Table


class Predicting(Sampled):
    def predict(
        self,
        new_data: object = None,
        noise: bool = True,
        response: str | None = None,
        seed: int = 0,
        missing: object = None,
        given: bool | str | Sequence[str] | None = None,
    ) -> Draws:
        """Joint draws of the response in each row; without `noise`, of the mean of the row's component.

        They condition on the responses in `given`: by default those that its kernel reads, or with True all others.
        """
        new_data = new_data if new_data is None or isinstance(new_data, int) else Data.of(new_data, missing)
        return predict.predict(self.fitted, new_data, noise, response, Settings(seed=seed).seed or 0, given)

    def imputed(self, response: str | None = None) -> Draws:
        """Draws of each missing response, labelled by row (from 1) and response."""
        return predict.imputed(self.fitted, response)

    def completed(self, m: int = 20) -> list[Table]:
        """Tables of the fitted columns, each with another draw of the blanks, for multiple imputation."""
        return predict.completed_tables(self.fitted, m)
