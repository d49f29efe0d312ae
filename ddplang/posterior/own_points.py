"""Reads each draw at points of its own, as a search needs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ddplang.design.bind import columns_in
from ddplang.design.visits import unit_keys
from ddplang.diagnostics import UsageError
from ddplang.ir.domains import Points as FieldPoints
from ddplang.ir.model import Column
from ddplang.posterior.compiled import reading
from ddplang.posterior.compiled.loading import MEAN
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.points import Points, pinned_units
from ddplang.posterior.reader import Reader, in_chunks, routine_of
from ddplang.sampler.engine import table_of
from ddplang.sampler.samples import Samples
from ddplang.symbolic.expr import Expr

_ROWS = 1 << 15
_FIELD_ROWS = 256  # a Gaussian process is drawn at every point of a design, whichever are read


def moved(point: Points, column: Column, values: np.ndarray) -> Points:
    """One point at each of these values of a column of numbers."""
    group = len(point.weights)
    columns = point.design.columns.take(np.tile(np.arange(group), values.size))
    columns.values[column.name] = np.repeat(values, group)
    return Points(point.design.at(columns), values.size, point.weights, {column.name: values.ravel()})


def _taken(samples: Samples, draws: np.ndarray) -> Samples:
    """In any order, and any number of times."""
    components = []
    for rows, firsts in zip(samples.components, samples.firsts, strict=True):
        counts = np.diff(firsts)[draws]
        components.append(rows[np.repeat(firsts[draws] + counts - np.cumsum(counts), counts) + np.arange(counts.sum())])
    fields = {index: records[draws] for index, records in samples.fields.items()}
    return Samples(samples.layout, samples.trace[draws], samples.keys[draws], tuple(components), fields)


class _SwappingReader(Reader):
    def run_in_turn(self, firsts: np.ndarray, out: np.ndarray) -> None:
        """The draws from each of `firsts` to the next read their own run of the design's rows."""
        engine, request = self._request()
        tables = table_of(self.design, self.nodes, np.arange(self.design.size))
        for turn, (first, last) in enumerate(zip(firsts[:-1].tolist(), firsts[1:].tolist(), strict=True)):
            engine.mixtures[0].data.table[:] = tables[:, turn * len(self.rows) : (turn + 1) * len(self.rows)]
            reading.evaluate_draws(request, first, last, out[first:last].ravel())
            engine.raise_if_halted()


def over_own_points(
    fitted: Fitted,
    point: Points,
    column: Column,
    value: Expr,
    arguments: np.ndarray,
    draws: np.ndarray,
    which: np.ndarray,
    table: np.ndarray,
) -> np.ndarray:
    """The mixture's mean of a value in each of `draws`, with the column set to each entry of its row of `table`.

    `which` gives those rows, and `arguments` has one number for each draw of the fit.
    """
    for index in (index for index in fitted.problem.visits if (pinned_units(fitted, point.design)[index] >= 0).any()):
        if column in columns_in(unit_keys(fitted.design, fitted.program.mixtures[index])):
            raise UsageError(
                f"under `allocations`, a search along `{column.name}` is not built for a fitted unit, whose component "
                "changes along it; name no unit"
            )
    count, group, routine = table.shape[1], len(point.weights), routine_of(fitted, value)
    order, results = np.argsort(which, kind="stable"), np.empty((len(draws), count))
    firsts = np.searchsorted(which[order], np.arange(len(table) + 1))

    def chunk(turns: slice) -> None:
        chosen = order[firsts[turns.start] : firsts[turns.stop]]
        design, out = moved(point, column, table[turns]).design, np.empty((len(chosen), count))
        fields = {"mode": MEAN, "group": group, "row_weights": point.weights, "argument_stride": count}
        fields["arguments"] = np.repeat(arguments[draws[chosen]], count)
        some = replace(fitted, samples=_taken(fitted.samples, draws[chosen]), chains=1)
        reader = _SwappingReader(some, design, routine, np.arange(count * group), pinned_units(fitted, design), fields)
        reader.run_in_turn(firsts[turns.start : turns.stop + 1] - firsts[turns.start], out)
        results[chosen] = out

    has_field = any(
        isinstance(each.domain, FieldPoints) and column in each.value.sources("column")
        for each in fitted.program.processes
    )
    in_chunks(chunk, len(table), max(1, (_FIELD_ROWS if has_field else _ROWS) // (count * group)), fitted.cores)
    return results
