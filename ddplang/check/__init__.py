"""Proves a program's conditions, or says which fail."""

from __future__ import annotations

from dataclasses import dataclass, field

from ddplang.analysis.evaluate import Evaluator
from ddplang.check import allocations, domains, entry, families, joint, kernels, masses, nesting, order
from ddplang.diagnostics import Diagnostic
from ddplang.ir.model import Program


@dataclass
class Verdict:
    findings: list[Diagnostic] = field(default_factory=list)
    proofs: list[str] = field(default_factory=list)

    @property
    def errors(self) -> list[Diagnostic]:
        return [finding for finding in self.findings if finding.severity == "error"]


def validate(program: Program, evaluator: Evaluator | None = None) -> Verdict:
    """Given an evaluator that has the data and a run's constants, the proofs are made again with those."""
    verdict, evaluator = Verdict(), evaluator or Evaluator()
    for condition in (allocations, domains, entry, families, kernels, joint, masses, nesting, order):
        try:
            results = list(condition.check(program, evaluator))
        except RecursionError:
            note = "each link in a chain of definitions or priors adds a level to the proofs"
            results = [Diagnostic("limit", "the model is nested too deeply to check", None, note, "shorten the chain")]
        for result in results:
            if isinstance(result, str):
                verdict.proofs.append(result)
            elif result not in verdict.findings:
                verdict.findings.append(result)
    return verdict
