"""A valid program with its plan and its code: all that a run or a fit needs of a model."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from ddplang.check import validate
from ddplang.codegen.layout import Inputs
from ddplang.codegen.module import Module
from ddplang.data.options import Data
from ddplang.design.bind import bind
from ddplang.design.blanks import drawn_kernels
from ddplang.design.design import Design
from ddplang.diagnostics import ModelError
from ddplang.ir.model import Kernel, Program
from ddplang.plan.explain import Explanation
from ddplang.plan.planner import Plan, make_plan

if TYPE_CHECKING:
    from ddplang.sampler.problem import Problem


class CompiledModel:
    def __init__(self, program: Program, without_rules: Collection[str] = ()) -> None:
        verdict = validate(program)
        if verdict.errors:
            raise ModelError(*verdict.errors)
        self.program, self.diagnostics, self.proofs = program, verdict.findings, verdict.proofs
        self.without_rules = without_rules
        self._plans: dict[tuple[Kernel, ...], Plan] = {}
        self._modules: dict[tuple[Kernel, ...], Module] = {}

    @property
    def source(self) -> str:
        return self.program.source.text

    def _plan_with(self, drawn: tuple[Kernel, ...]) -> Plan:
        """A response that other kernels read has variables only where the data call for them."""
        if drawn not in self._plans:
            self._plans[drawn] = make_plan(self.program, self.without_rules, drawn)
        return self._plans[drawn]

    def _module_with(self, drawn: tuple[Kernel, ...]) -> Module:
        if drawn not in self._modules:
            plan = self._plan_with(drawn)
            self._modules[drawn] = Module(
                plan.routines(), Inputs(plan.placed, len(plan.mixtures), plan.rolling, plan.links)
            )
        return self._modules[drawn]

    @property
    def sampler_plan(self) -> Plan:
        return self._plan_with(())

    @property
    def module(self) -> Module:
        return self._module_with(())

    @property
    def plan(self) -> Explanation:
        """Which update each variable gets, and why."""
        return self._explanation(None)

    def explain(
        self,
        data: object,
        constants: Mapping[str, float] | None = None,
        columns: Mapping[str, str] | None = None,
        missing: object = None,
    ) -> Explanation:
        """The plan for these data, which decide some of the moves and how each Gaussian process is kept."""
        design = bind(self.program, Data.of(data, missing), constants, columns, needs_responses=None)
        return self._explanation(self.problem(design))

    def _explanation(self, problem: Problem | None) -> Explanation:
        from ddplang.sampler.schedule import Schedule

        return Schedule(problem.plan if problem else self.sampler_plan, problem).explanation()

    @property
    def code(self) -> str:
        """The generated module."""
        return self.plan.as_comment(self.module.names) + self.module.source

    def problem(self, design: Design) -> Problem:
        from ddplang.sampler.problem import Problem

        drawn = drawn_kernels(design)
        return Problem(self._plan_with(drawn), self._module_with(drawn), design)
