"""Each use of a user's own family is a distribution."""

from __future__ import annotations

from collections.abc import Iterator

from ddplang.analysis.evaluate import Evaluator
from ddplang.analysis.formulas import argument_ranges, fault_of
from ddplang.analysis.ranges import Ranges
from ddplang.diagnostics import Diagnostic
from ddplang.families.own import OwnFamily
from ddplang.ir.model import Program
from ddplang.symbolic.interval import REAL, Interval


def check(program: Program, evaluator: Evaluator) -> Iterator[Diagnostic | str]:
    ranges, proved = Ranges(evaluator), dict[str, bool]()
    for law, span in program.own_families:
        fault = fault_of(law, ranges)
        proved[law.name] = proved.get(law.name, True) and not fault
        if fault:
            message = f"`{law.name}` may not be a distribution here: it cannot be proved that {fault}"
            mend = (
                "correct the formula or its bounds, or narrow the arguments; give one that must be positive a prior "
                "such as `LogNormal(0, 1)`, or wrap it in `exp(...)`"
            )
            yield Diagnostic("family-invalid", message, span, _describe_arguments(law, ranges), mend)
    for name in filter(proved.get, proved):
        yield f"`{name}` is a distribution: it is continuous and monotone, with limits 0 and 1"


def _describe_arguments(law: OwnFamily, ranges: Ranges) -> str:
    def spoken(interval: Interval) -> str:
        return (
            f"{interval.low:g}"
            if interval.low == interval.high
            else "any number"
            if interval == REAL
            else str(interval)
        )

    pairs = zip(law.parameters(), argument_ranges(law, ranges).values(), strict=True)
    known = ", ".join(f"`{name}` is {spoken(interval)}" for name, interval in pairs)
    return f"as far as can be proved, {known}" if known else "it must hold for every value between the bounds"
