"""Compares the level, spread and tails of each response with what the fit predicts, overall and in groups."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import ndtr, rel_entr

from ddplang.design.generator import row_generator
from ddplang.families.modifiers import Spike
from ddplang.families.multivariate import Elliptical
from ddplang.ir.entry import entering
from ddplang.posterior.checks.finding import FALSE_ALARM, Finding
from ddplang.posterior.checks.grouping import Grouping, groupings_by, paired_groupings, single_groupings
from ddplang.posterior.checks.placing import Recorded, View
from ddplang.posterior.checks.tilts import MASSES, NORMAL, Placed, Tilts, below, hermite, pooled_root
from ddplang.posterior.checks.wording import misfit_sentence
from ddplang.posterior.doses import header_of
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.turnbull import self_consistent
from ddplang.symbolic.expr import ONE, ZERO

# In sds of a score: a level 0.15 sds off, a spread 10% off, or a tail of 5% that holds 8.3% or 1.7%.
_MATTERS = 0.15
_TAIL = 0.05
_LEAST_ROWS = {"level": 1, "spread": 3, "low tail": 8, "high tail": 8, "skew": 15, "shape": 15}
_POINTS = (0.001, 0.01, 0.025, 0.05, 0.1, 0.25)
_MOST_OTHER_RESPONSES, _MOST_LEVELS = 3, 12


@cache
def _tilts(is_atom: bool) -> Tilts:
    if is_atom:
        return Tilts({"level": -NORMAL})
    tails = {"low tail": below(_TAIL), "high tail": 1 - below(1 - _TAIL)}
    return Tilts({"level": NORMAL, "spread": hermite(2), **tails, "skew": hermite(3), "shape": hermite(4)})


@cache
def _regions(check: str, sign: float) -> dict[str, np.ndarray]:
    """The parts of the fit's distribution whose share of the data can show a misfit of this kind."""
    levels = [*_POINTS, 0.5, *(1 - each for each in _POINTS)]
    under = {f"below the fit's {100 * each:g}% point": below(each) for each in levels}
    over = {f"above the fit's {100 * each:g}% point": 1 - below(each) for each in levels}
    outside = {f"outside the fit's central {100 - 200 * q:g}%": 1 + below(q) - below(1 - q) for q in _POINTS}
    if check.endswith("tail"):
        name = f"below the fit's {_TAIL:.0%} point" if check == "low tail" else f"above the fit's {1 - _TAIL:.0%} point"
        return {name: (under | over)[name]}
    if check == "skew":
        return {name: region for name, region in (under | over).items() if MASSES @ region < 0.51}
    return outside if check != "level" else over if sign > 0 else under


@dataclass(frozen=True)
class _Sheet:
    """One response as one view places it, and the groupings to check it in. The `pairs` together count as one.

    With an `atom`, only whether the response equals that is placed: below an edge if it does, above if not.
    """

    response: Recorded
    placed: Placed
    singles: Sequence[Grouping]
    pairs: Sequence[Grouping] = ()
    unit: str = ""
    atom: float | None = None

    @property
    def weight(self) -> int:
        return len(self.singles) + bool(self.pairs)


def _atoms(response: Recorded, rows: np.ndarray) -> list[float]:
    """The values whose chances have checks of their own: a spike, a count of 0, or the commonest levels."""
    law = response.law
    if response.is_censored:
        return []
    if response.scale:
        counts = np.bincount(response.bounds(rows[response.present[rows]])[1].astype(int), minlength=1)
        # One of two levels says all that both do.
        most = _MOST_LEVELS if len(response.scale.labels) > 2 else 1
        return sorted(np.argsort(-counts, kind="stable")[:most].astype(float).tolist())
    at = law.at if isinstance(law, Spike) else ZERO if law.discrete else None
    return [] if at is None or (atom := response.design.number(at)) is None else [atom]


def _has_shape(response: Recorded) -> bool:
    """Whether it has three or more values in an order, and so a level, a spread and tails."""
    if response.scale:
        return response.scale.ranked and len(response.scale.labels) > 2
    return not (response.law.discrete and response.law.bounds[1] is ONE)


def _sheets_of(
    view: View, response: Recorded, rows: np.ndarray, singles: Sequence[Grouping], pairs: Sequence[Grouping] = ()
) -> Iterator[_Sheet]:
    atoms = _atoms(response, rows)
    if not atoms or _has_shape(response):
        yield _Sheet(response, view.place(response, rows), singles, pairs)
    for atom in atoms:
        reach, (low, high) = response.design.by_row(response.kernel.width or ZERO)[rows] / 2, response.bounds(rows)
        chance = np.diff(view.chances(response, rows, response.just_below(atom - reach), atom + reach), axis=0)[0]
        chance = np.clip(chance, MASSES[0], 1 - MASSES[0])  # or a certain outcome would pass for a blank
        hits = (low < atom) & (atom <= high)
        placed = Placed.between(np.where(hits, 0, chance), np.where(hits, chance, 1)).only(response.present[rows])
        yield _Sheet(response, placed, singles, pairs, atom=atom)


def _one_of_each(units: np.ndarray, draws: int) -> np.ndarray:
    """For each draw, marks one row of each unit."""
    generator, chosen = row_generator(), np.zeros((draws, len(units)), bool)
    sizes = np.unique(units, return_counts=True)[1]
    places = sizes.cumsum() - sizes + generator.integers(sizes, size=(draws, len(sizes)))
    np.put_along_axis(chosen, np.argsort(units, kind="stable")[places], True, axis=1)
    return chosen


def _sheets(fitted: Fitted, responses: Sequence[Recorded], rows: np.ndarray) -> Iterator[_Sheet]:
    design, mixtures = fitted.design, fitted.program.mixtures
    view = View.of(fitted, len(rows) * len(responses))
    allocated = cache(lambda: view.allocated(rows))
    singles, pairs = single_groupings(fitted, rows), paired_groupings(fitted, rows)
    labels = [each.labels for each in mixtures if each.labels and design.has(each.labels.leaf)]
    columns = {column.name: column for column in fitted.program.columns}
    for position, response in ((k, each) for k, each in enumerate(responses) if each.can_be_checked):
        # Of one kernel's entries, only a normal or Student t vector's have a known law given each other.
        is_normal = isinstance(response.kernel.law, Elliptical)
        earlier = [
            e for e in responses[:position] if not e.is_censored and (is_normal or e.kernel is not response.kernel)
        ]
        others = groupings_by(
            fitted, [*labels, *(columns[each.name] for each in earlier[-_MOST_OTHER_RESPONSES:])], rows
        )
        # Another response may be why this one is blank or censored, and then only its law given that one is seen.
        is_seen_whole = len(responses) == 1 or (response.present[rows].all() and not response.is_censored)
        is_seen_whole &= not response.behind  # what it reads tells of its component
        is_seen_whole &= all(each is response.kernel for each in entering(fitted.program))  # and so does an entry
        if others or not is_seen_whole:
            given = replace(allocated(), given=[each for each in earlier if each.kernel is response.kernel])
            yield from _sheets_of(given, response, rows, *([others] if is_seen_whole else [singles + others, pairs]))
        if not is_seen_whole:
            continue
        yield from _sheets_of(view, response, rows, singles, pairs)
        # A unit's own component can hide that the masses are wrong for its group.
        for mixture in (each for each in mixtures if each.per):
            assert mixture.per
            chosen = _one_of_each(design.distinct((mixture.per.leaf,)).positions[rows], len(view.fitted.samples))
            unit = header_of(fitted, mixture.per.name)
            wider = [each for each in singles if each.headers != (unit,)]
            for sheet in _sheets_of(view.of_new_units(mixture), response, rows, wider):
                yield replace(sheet, placed=sheet.placed.only(chosen), unit=unit)


def _shares(sheet: _Sheet, members: np.ndarray) -> np.ndarray:
    """Of the group's rows in each cell of the fit's distribution."""
    low, high = sheet.placed.low[:, members], sheet.placed.high[:, members]
    seen = high - low < len(MASSES)
    if not seen.any():
        return MASSES
    return self_consistent(low[seen], high[seen], MASSES, 100 if sheet.response.is_censored else 1, 2e-4)


def _figures(
    sheet: _Sheet, shares: np.ndarray, members: np.ndarray, check: str, size: float
) -> tuple[str, float, float]:
    """What is measured, with its observed and expected share."""
    if sheet.atom is not None:
        low, high = sheet.placed.low[:, members], sheet.placed.high[:, members]
        seen, cdf = high - low < len(MASSES), np.append(0, MASSES.cumsum())
        chances = cdf[np.where(low == 0, high, low)]
        count = max(seen.sum(), 1)
        return f"at {sheet.response.text(sheet.atom)}", (low == 0)[seen].sum() / count, chances[seen].sum() / count
    regions = _regions(check, np.sign(size))
    observed, expected = (np.clip(np.array(list(regions.values())) @ each, 0, 1) for each in (shares, MASSES))
    gaps = rel_entr(observed, expected) + rel_entr(1 - observed, 1 - expected)
    if check == "level" and not sheet.response.is_censored:
        gaps *= np.where(expected < 0.51, 1, 1e-6)  # an excess is easier to picture than a shortfall
    if check in ("level", "spread"):
        gaps *= (observed > expected) == (size > 0 or check == "level")
    best = int(gaps.argmax())
    return list(regions)[best], observed[best], expected[best]


def _check_name(sheet: _Sheet, score: str) -> str:
    if sheet.atom is not None:
        return "category" if sheet.response.scale else "zeros" if sheet.atom == 0 else "spike"
    return "dispersion" if score == "spread" and sheet.response.law.discrete else score


def _findings(fitted: Fitted, sheet: _Sheet, logs: np.ndarray, grouping: Grouping, share: float) -> Iterator[Finding]:
    """Each failed check; and for a kind of check that every group passes, the group that comes nearest to failing."""
    tilts, placed, groups = _tilts(sheet.atom is not None), sheet.placed, grouping.groups
    seen = (placed.high - placed.low < len(MASSES)).mean(axis=0)
    counts = np.bincount(groups + 1, seen)[1:].round().astype(int)
    applies = counts[:, None] >= [_LEAST_ROWS[name] for name in tilts.names]
    peaks, sizes = tilts.best(tilts.summed(placed, logs, groups, grouping.count))
    deviates, sizes = abs(pooled_root(peaks, sizes)), sizes.mean(axis=0)
    chances = np.minimum(2 * ndtr(-deviates) * applies.sum() / share, 1)
    fails = applies & (chances < FALSE_ALARM) & (abs(sizes) >= _MATTERS)
    shares_in = cache(lambda group: _shares(sheet, groups == group))
    for k, score in enumerate(tilts.names):
        ranked = np.argsort(-deviates[:, k], kind="stable")
        for group in ranked[fails[ranked, k]] if fails[:, k].any() else ranked[applies[ranked, k]][:1]:
            size = float(sizes[group, k])
            measure, observed, expected = _figures(sheet, shares_in(group), groups == group, score, size)
            found = Finding(
                check=_check_name(sheet, score),
                response=header_of(fitted, sheet.response.name),
                where=", ".join(
                    filter(None, [grouping.words(group), sheet.unit and f"between levels of `{sheet.unit}`"])
                ),
                rows=int(counts[group]),
                measure=measure,
                observed=float(observed),
                expected=float(expected),
                size=size,
                p_value=float(chances[group, k]),
                passed=not fails[group, k],
            )
            message = "" if found.passed else misfit_sentence(found, sheet.response, grouping.headers, sheet.unit)
            yield replace(found, message=message)


def misfits(fitted: Fitted, responses: Sequence[Recorded], rows: np.ndarray) -> list[Finding]:
    """The chance of a false alarm is shared equally among the groupings, and then among the checks of each."""
    sheets = list(_sheets(fitted, responses, rows)) if responses else []
    weight, found = sum(sheet.weight * sheet.response.stands_for for sheet in sheets), []
    for sheet in sheets:
        logs = _tilts(sheet.atom is not None).logs(sheet.placed)
        for groupings, part in ((sheet.singles, 1), (sheet.pairs, len(sheet.pairs))):
            found += [
                each for grouping in groupings for each in _findings(fitted, sheet, logs, grouping, 1 / weight / part)
            ]
    return found
