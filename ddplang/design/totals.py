"""The total of each row of a `Multinomial`. It is a covariate, which a table need not hold if it has the counts."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ddplang.design.columns import Columns
from ddplang.diagnostics import DataError
from ddplang.families.discrete import Binomial
from ddplang.families.multinomial import Multinomial
from ddplang.ir.model import Column, Program


def totals_in(program: Program) -> dict[Column, Column]:
    """Each total, with the set that it is of."""
    return {k.law.n.data: k.columns[0] for k in program.written.kernels if isinstance(k.law, Multinomial)}


def with_total(columns: Columns, total: Column, names: Collection[str], is_needed: bool) -> Columns:
    """`names` are those of the set's columns. A row that has neither counts nor a total stands for one trial."""
    given = columns.values.get(total.name)
    if not names or not columns.values.keys() >= set(names):
        if given is None and is_needed:
            raise DataError(
                "`Multinomial` needs the total of each row", f"give the counts themselves, or a column `{total.name}`"
            )
        return columns
    counts = np.array([columns.values[name] for name in names])
    sums, largest = counts.sum(axis=0), Binomial.largest_datum
    for wrong, problem, mend in (
        (np.isnan(sums) & ~np.isnan(counts).all(axis=0), "only some counts are blank", "write 0, or blank them all"),
        (sums > largest, f"the total is over {largest:g}, beyond which digits are lost", "correct the counts"),
        (abs((sums if given is None else given) - sums) > 0, f"their sum is not `{total.name}`", "correct one of them"),
    ):
        if wrong.any():
            raise DataError(f"`Multinomial` cannot take the counts on {columns.describe_rows(wrong)}: {problem}", mend)
    found = np.nan_to_num(sums if given is None else np.fmax(given, sums), nan=1)
    return replace(columns, values=columns.values | {total.name: found})


def with_one_trial(columns: Columns, program: Program, needed: Collection[Column]) -> Columns:
    """Functionals describe one trial, unless they are given a total."""
    ones = {total.name: np.ones(columns.size) for total in totals_in(program) if total in needed}
    return replace(columns, values=ones | columns.values)
