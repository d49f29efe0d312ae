"""How often an urn's optional moves are made. Rates follow counts, never the clock, so one seed gives one result."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ddplang.plan.sites import TILE
from ddplang.sampler.state import Mixture, Move

SHORT_TABLE = 500
_FACTORING_A_SWEEP = 2 * 500**3
_SPLIT_UPDATES, _TRANSFER_UPDATES, _CROSSOVER_UPDATES = 10, 4, 12


@dataclass(frozen=True)
class UrnMoves:
    """A mixture lacks some of the last four, which are then blank moves."""

    mix: Mixture
    allocation: Move
    split: Move
    reshape: Move
    transfer: Move
    regroup: Move
    crossover: Move

    def _affordable(self, updates: int, wanted: float) -> float:
        """A move updates this many components, and each may take a large factorisation."""
        factoring = sum(update.size**3 for update in self.mix.updates if update.size > 1)
        return min(wanted, _FACTORING_A_SWEEP / (1 + updates * factoring))

    def _set(self, splits: float, transfers: float) -> None:
        if self.regroup.successes > self.regroup.attempts / 2:  # it moves single units for far less
            splits, transfers, self.allocation.rate = min(splits, 2), 0, 1 / 3
        self.split.rate = self._affordable(_SPLIT_UPDATES, splits)
        self.transfer.rate = self._affordable(_TRANSFER_UPDATES, transfers)
        for move in (self.split, self.reshape, self.transfer):
            move.attempts = move.successes = 0

    def _cross(self, refits: float) -> None:
        """So many of its attempts are to get as far as refitting the locations."""
        share = (self.crossover.screened + 1) / (self.crossover.attempts + 30)
        self.crossover.rate = self._affordable(_CROSSOVER_UPDATES, refits) / max(share, 0.03)

    def search(self) -> None:
        """For the first half of warm-up, when clusters are still being found."""
        self._set(3 if self.mix.grouped else 1, 3)
        self.split.rate = max(self.split.rate, 0.5)
        self.reshape.rate = 0.5
        self._cross(0.12)

    def measure(self) -> None:
        """For its second half. Each attempt costs a cluster or two, so many clusters afford many."""
        clusters = self.mix.used - self.mix.heads
        self._set(0.7 * clusters if self.mix.grouped else 0.2, 0.4 * clusters)
        self._cross(0.12)

    def settle(self) -> None:
        mix, space = self.mix, self.mix.workspace
        singletons = np.count_nonzero(mix.count[mix.order[mix.heads : mix.used]] == 1)
        mix.tile = int(np.clip(4 * mix.units // (singletons + 1), 32, TILE))
        clusters = mix.used - mix.heads
        self._cross(0.02)
        splits, transfers = (
            min(1, 0.05 + each.successes / (each.attempts + 1) / 0.01) for each in (self.split, self.transfer)
        )
        if self.reshape.successes <= 0.03 * self.reshape.attempts:
            self.reshape.rate = 0.05
            self._set(splits * (0.7 * clusters if mix.grouped else 1), transfers * 0.4 * clusters)
            return
        # These moves end by allocating too.
        short = mix.units < SHORT_TABLE
        self.allocation.rate, self.reshape.rate = (1 / 3, 1.0) if short else (0.5, 0.5)
        self._set(0.02 if short else 0.03, transfers * 0.2 * clusters)
        useful = np.minimum(1, 0.05 + (space.successes + 1) / (space.attempts + 10) / 0.08)
        space.shares = space.shares * useful / (space.shares @ useful)
