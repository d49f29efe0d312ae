"""Whether two fits predict the same things on the same scale, without which their elpds cannot be ranked."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ddplang.design.entry import entries
from ddplang.diagnostics import UsageError
from ddplang.families.base import Distribution
from ddplang.families.modifiers import Spike
from ddplang.families.multivariate import Dirichlet
from ddplang.ir.entry import entering
from ddplang.ir.likelihood import record
from ddplang.ir.model import Kernel
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.likelihood import left_out_column, left_out_units, recorded_values, require_responses


@dataclass(frozen=True)
class Scored:
    """What a fit gives one response in each row: a density at its value, or the probability from `low` to `high`."""

    name: str
    values: np.ndarray
    low: np.ndarray
    high: np.ndarray
    is_density: np.ndarray

    def agrees_with(self, other: Scored) -> np.ndarray:
        """A spike gives the probability of the same record as any interval that holds it."""
        ends = [np.isclose(a, b, rtol=1e-12, atol=0) for a, b in ((self.low, other.low), (self.high, other.high))]
        is_point = (self.low == self.high) | (other.low == other.high)
        return np.isnan(self.values) | (self.is_density == other.is_density) & (is_point | ends[0] & ends[1])

    def words(self, row: int) -> str:
        low, high = self.low[row], self.high[row]
        if low == high:
            return f"the {'density at' if self.is_density[row] else 'probability of exactly'} {low:g}"
        return f"the probability of {low:g} to {high:g}"


def _scored(fitted: Fitted, kernel: Kernel) -> Iterator[Scored]:
    design, law = fitted.design, kernel.law
    if not isinstance(law, Distribution):
        # Shares that sum to 1 have a density in one dimension fewer.
        for name in kernel.names[: -1 if isinstance(law, Dirichlet) else None]:
            values = recorded_values(design, kernel, name)
            yield Scored(name, values, values, values, np.ones(design.size, bool))
        return
    seen, values = record(kernel), recorded_values(design, kernel, kernel.names[0])
    exact = design.by_row(seen.exact) > 0
    low, high = (np.where(exact, values, design.by_row(end)) for end in (seen.low, seen.high))
    if law.discrete:  # a count stands for the values that round to it
        low, high, exact = np.ceil(low) - 0.5, np.floor(high) + 0.5, np.zeros(design.size, bool)
    while isinstance(law, Spike):
        exact, law = exact & (values != design.by_row(law.at)) if law.at.known else exact, law.slab
    yield Scored(kernel.names[0], values, low, high, exact)


def _key(values: np.ndarray) -> bytes:
    return (np.nan_to_num(values, nan=np.inf) + 0.0).tobytes()


def _all_scored(fitted: Fitted) -> list[Scored]:
    """In an order that does not depend on what the model calls them."""
    found = [each for kernel in fitted.program.kernels for each in _scored(fitted, kernel)]
    return sorted(found, key=lambda each: _key(each.values))


def _labels(fitted: Fitted) -> list[bytes]:
    columns = fitted.design.columns.values
    known = [columns[m.labels.name] for m in fitted.program.mixtures if m.labels and m.labels.name in columns]
    return sorted(np.isnan(each).tobytes() for each in known if not np.isnan(each).all())


def _entries(fitted: Fitted) -> list[bytes]:
    return sorted(_key(entries(fitted.design, kernel)) for kernel in entering(fitted.program))


def term_order(fitted: Fitted) -> np.ndarray:
    """The left-out rows or units, by their first rows."""
    units = left_out_units(fitted)
    return np.argsort(units.rows[units.starts[:-1]])


def _terms_of_rows(fitted: Fitted) -> np.ndarray:
    return np.append(np.argsort(term_order(fitted)), -1)[left_out_units(fitted).unit_of_rows(fitted.design.size)]


def _left_out(fitted: Fitted) -> str:
    per = left_out_column(fitted.program)
    return f"a whole `{per.name}`" if per else "one row"


def require_comparable(fits: dict[str, Fitted]) -> None:
    for fitted in fits.values():
        require_responses(fitted)
    (first, a), *others = fits.items()
    ours = _all_scored(a)
    for second, b in others:
        theirs, both = _all_scored(b), f"`{first}` and `{second}`"
        if [_key(each.values) for each in ours] != [_key(each.values) for each in theirs]:
            raise UsageError(f"{both} were fitted to different responses, so they cannot be compared")
        if not np.array_equal(a.design.copies, b.design.copies):
            raise UsageError(f"{both} count their rows differently; give both the same `frequency`")
        if _entries(a) != _entries(b):
            raise UsageError(f"{both} condition on different entries; give both the same `entered at`")
        if _labels(a) != _labels(b):
            raise UsageError(f"{both} do not predict the same known labels; give both the same `labelled by`")
        for one, other in zip(ours, theirs, strict=True):
            if (rows := np.flatnonzero(~one.agrees_with(other))).size:
                raise UsageError(
                    f"{both} cannot be ranked: for `{one.name}` on {a.design.columns.describe_rows(rows[:1])}, the "
                    f"first gives {one.words(rows[0])} and the second {other.words(rows[0])}. End both kernels with "
                    "the same rounding and censoring; `rounded to 1` makes a continuous kernel comparable with counts"
                )
        if not np.array_equal(_terms_of_rows(a), _terms_of_rows(b)):
            raise UsageError(
                f"{both} leave out different things: {_left_out(a)}, and {_left_out(b)}. Give both a mixture `per` "
                "the same units, which may have a single component"
            )
