"""Draws of responses, in new rows and where they are blank."""

from __future__ import annotations

from ddplang.api.methods.sampled import Sampled
from ddplang.data.options import Data
from ddplang.fitting.run import Settings
from ddplang.posterior import predict
from ddplang.posterior.results import Draws


class Predicting(Sampled):
    def predict(
        self,
        new_data: object = None,
        noise: bool = True,
        response: str | None = None,
        seed: int = 0,
        missing: object = None,
    ) -> Draws:
        """Joint draws of the response in each row; without `noise`, of the mean of the row's component."""
        new_data = new_data if new_data is None or isinstance(new_data, int) else Data.of(new_data, missing)
        return predict.predict(self.fitted, new_data, noise, response, Settings(seed=seed).seed or 0)

    def imputed(self, response: str | None = None) -> Draws:
        """Draws of each missing response, labelled by row (from 1) and response."""
        return predict.imputed(self.fitted, response)
