"""All the checks of one fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from ddplang.fitting.prior_scale import PRIOR_OF
from ddplang.ir.domains import Cells
from ddplang.posterior.checks.finding import Finding
from ddplang.posterior.checks.grouping import checked_copies
from ddplang.posterior.checks.misfit import misfits
from ddplang.posterior.checks.orders import Conflict, conflicts
from ddplang.posterior.checks.placing import Recorded
from ddplang.posterior.checks.screening import screened
from ddplang.posterior.copies import singled_out
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.hypotheses import Hypotheses
from ddplang.posterior.points import points_at
from ddplang.posterior.results import Table
from ddplang.threads import one_thread

UNCHECKED = "unchecked"
_MOST_SAID = 3


@dataclass(frozen=True)
class Adequacy:
    """The failed checks come first: priors, then orders, then the rest from the most certain."""

    findings: Sequence[Finding] = ()
    conflicts: Sequence[Conflict] = ()

    @staticmethod
    @one_thread()
    def of(fitted: Fitted, cautions: Sequence[str]) -> Adequacy:
        """`cautions` are what the run found of its priors, which takes its chains."""
        priors = [Finding("prior", message=each) for each in cautions if each.startswith(PRIOR_OF)]
        try:
            fitted, rows = singled_out(fitted, checked_copies(fitted.design, len(Recorded.all_of(fitted.design))))
            responses = screened(fitted, Recorded.all_of(fitted.design), rows)
            orders, others = conflicts(fitted, responses, rows), misfits(fitted, responses, rows)
        except Exception as error:  # nothing that goes wrong here may cost the run its draws, or pass for a good fit
            message = f"the fit could not be checked against its data ({type(error).__name__}: {error})"
            return Adequacy([*priors, Finding(UNCHECKED, message=message)])
        others.sort(key=lambda each: (0, 0) if each.passed else (each.p_value, -abs(each.size)))
        findings = [*priors, *(finding for finding, _ in orders), *others]
        return Adequacy(sorted(findings, key=lambda each: each.passed), [each for _, each in orders if each])

    @property
    def heading(self) -> str:
        is_unchecked = self.findings[0].check == UNCHECKED
        return f"The model {'may' if is_unchecked else 'does'} NOT fit these data, so do not rely on its numbers."

    @property
    def table(self) -> Table:
        return Table(map(asdict, self.findings))

    @property
    def sentences(self) -> list[str]:
        """One misfit fails many checks, so only a few that differ are said, and none after a prior or an order."""
        failed = [each for each in self.findings if not each.passed]
        priors, orders = ([each for each in failed if each.check == check] for check in ("prior", "order"))
        said = orders[:_MOST_SAID]
        for finding in () if priors or orders else failed:
            alike = (each for each in said if each.check == finding.check or each.where == finding.where)
            if len(said) < _MOST_SAID and all(each.response != finding.response for each in alike):
                said.append(finding)
        return [each.message for each in (*priors, *said)]

    def marked(self, fitted: Fitted, tested: Hypotheses, rows: Table) -> Table:
        """Adds `conflict` to the rows of a test. A Bayes factor between two wrong hypotheses is left out."""
        domains = [option.domain for option in tested.compared.options if option]
        own, flags = [each for each in self.conflicts if each.domain in domains], np.zeros(len(rows), bool)
        if own:
            cells = tested.compared.at([cell for pair in tested.pairs for cell in pair], None)
            design = points_at(fitted, cells, (), False).design
        for conflict in own:
            domain = conflict.domain
            ends = design.by_row(domain.position if isinstance(domain, Cells) else domain.inputs[0]).reshape(-1, 2)
            flags[: len(ends)] |= [conflict.touches(fitted.design, a, b) for a, b in ends]
            flags[len(ends) :] = True
        blank = {"bayes_factor": np.nan, "factor_bound": ""}
        return Table(
            row | (blank if flag else {}) | {"conflict": bool(flag)} for row, flag in zip(rows, flags, strict=True)
        )
