"""Draws of responses, in new rows and where they are blank."""

from __future__ import annotations

from collections.abc import Sequence

from ddplang.api.methods.sampled import Sampled
from ddplang.data.options import Data
from ddplang.fitting.run import Settings
from ddplang.posterior import predict
from ddplang.posterior.functionals import names_of
from ddplang.posterior.levels import labelled, require_numbers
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
        for name in () if noise else names_of(self.fitted.program, response):
            require_numbers(self.fitted.design, name)
        draws = predict.predict(self.fitted, new_data, noise, response, Settings(seed=seed).seed or 0, given)
        return self._labelled(draws, response) if noise else draws

    def imputed(self, response: str | None = None) -> Draws:
        """Draws of each missing response, labelled by row (from 1) and response."""
        return self._labelled(predict.imputed(self.fitted, response), response)

    def completed(self, m: int = 20) -> list[Table]:
        """Tables of the fitted columns, each with another draw of the blanks, for multiple imputation."""
        return predict.completed_tables(self.fitted, m)

    def _labelled(self, draws: Draws, response: str | None) -> Draws:
        names = names_of(self.fitted.program, response)
        return labelled(self.fitted.design, draws, names if len(names) == 1 else list(draws.axes[-1]["response"]))
