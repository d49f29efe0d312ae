"""The rank-normalised R-hat and effective sample sizes of Vehtari and others (2021), for draws by chain.

ArviZ gives the same figures, but importing it takes longer than a short run, which judges dozens of quantities.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ddplang.symbolic.tails import special


def halves(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


@lru_cache(maxsize=2)
def _scores(count: int) -> np.ndarray:
    """Blom's, at each whole and half rank from 1."""
    return special("ndtri")((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def normal_scores(draws: np.ndarray) -> np.ndarray:
    """Ties share their mean rank."""
    _, places, counts = np.unique(draws.ravel(), return_inverse=True, return_counts=True)
    return _scores(draws.size)[2 * np.cumsum(counts) - counts - 1][places].reshape(draws.shape)


def r_hat(chains: np.ndarray) -> float:
    """Infinite where each chain keeps to a constant of its own."""
    chains = halves(chains) if len(chains) < 4 else chains  # a lone chain is judged by its quarters
    if not np.ptp(chains, axis=1).any():
        return np.inf if np.ptp(chains) else 0.0
    between, within = chains.mean(axis=1).var(ddof=1), chains.var(axis=1, ddof=1).mean()
    return float(np.sqrt(between / within + 1 - 1 / chains.shape[1]))


def effective_size(chains: np.ndarray) -> float:
    """By Geyer's initial monotone sequence."""
    if not np.ptp(chains):
        return float(chains.size)
    length, means = chains.shape[1], chains.mean(axis=1)
    padded = 1 << (2 * length - 1).bit_length()
    spectra = np.fft.rfft(chains - means[:, None], padded)
    covariances = np.fft.irfft((spectra.real**2 + spectra.imag**2).mean(axis=0))[:length] / length
    within, whole = covariances[0] * length / (length - 1), covariances[0] + means.var(ddof=1)
    correlations = np.append(1, 1 - (within - covariances[1:]) / whole)
    pairs = correlations[: (length - 1) // 2 * 2].reshape(-1, 2).sum(axis=1)
    last = int(np.argmax(np.append(pairs[:-1] <= 0, True)))
    even = correlations[2 * last]
    time = 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + (even if even > 0 or pairs[last] >= 0 else 0)
    return float(chains.size / max(time, 1 / np.log10(chains.size)))
