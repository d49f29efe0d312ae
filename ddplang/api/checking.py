"""Whether a fit describes its data. docs/checks.md says how that is judged."""

from __future__ import annotations

import warnings
from functools import cached_property
from typing import TYPE_CHECKING

from ddplang.diagnostics import DdpWarning

if TYPE_CHECKING:
    from ddplang.posterior.checks.verdict import Adequacy
    from ddplang.posterior.results import Table
    from ddplang.storage.record import Record


class Inadequate(DdpWarning):
    """A fit has failed a check against its data."""


class Checking:
    record: Record

    @cached_property
    def _adequacy(self) -> Adequacy:
        from ddplang.posterior.checks.verdict import Adequacy

        record = self.record
        return Adequacy() if record.settings.prior_only else Adequacy.of(record.fitted, record.cautions)

    def checks(self) -> Table:
        """The checks of the model against its data, the failed ones first."""
        return self._adequacy.table

    @property
    def adequate(self) -> bool:
        """Whether every check passed."""
        return all(finding.passed for finding in self._adequacy.findings)

    @property
    def cautions(self) -> list[str]:
        """For the chief failed checks, what does not fit and what to change."""
        return self._adequacy.sentences

    @property
    def failures(self) -> list[str]:
        """The lines that come before any result; none for an adequate fit."""
        sentences = [f"{each[0].upper()}{each[1:]}." for each in self.cautions]
        return sentences and [self._adequacy.heading, *sentences]

    def warn_if_inadequate(self) -> None:
        for message in self.cautions:
            warnings.warn(message, Inadequate, stacklevel=4)
