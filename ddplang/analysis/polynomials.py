"""Exact polynomials with whole coefficients, in numbered unknowns.

A monomial is one integer with a field of bits for each unknown's degree, so that adding two multiplies them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache

# Monomials, from the highest down, with their coefficients.
Polynomial = tuple[tuple[int, int], ...]

UNIT: Polynomial = ((0, 1),)
_BITS = 24
_MAX_PRODUCT = 4_000


class TooHard(Exception):
    """The proof would take too long."""


def monomial(unknown: int, degree: int = 1) -> int:
    return degree << _BITS * unknown


def degrees(term: int) -> Iterator[tuple[int, int]]:
    """Each unknown of a monomial, from the last, with its degree."""
    while term:
        unknown = (term.bit_length() - 1) // _BITS
        degree = term >> _BITS * unknown
        term -= monomial(unknown, degree)
        yield unknown, degree


def _degree_in(term: int, unknown: int) -> int:
    return (term >> _BITS * unknown) % (1 << _BITS)


@lru_cache(maxsize=4096)
def unknowns(polynomial: Polynomial) -> frozenset[int]:
    used = 0
    for term, _ in polynomial:
        used |= term
    return frozenset(unknown for unknown, _ in degrees(used))


def collected(terms: Iterable[tuple[int, int]]) -> Polynomial:
    sums: dict[int, int] = {}
    for term, coefficient in terms:
        sums[term] = sums.get(term, 0) + coefficient
    return tuple(sorted((pair for pair in sums.items() if pair[1]), reverse=True))


def combined(weighted: Iterable[tuple[int, Polynomial]]) -> Polynomial:
    return collected((term, weight * each) for weight, polynomial in weighted for term, each in polynomial)


def product(left: Polynomial, right: Polynomial) -> Polynomial:
    if len(left) * len(right) > _MAX_PRODUCT:
        raise TooHard
    return collected((a + b, x * y) for a, x in left for b, y in right)


def in_powers_of(unknown: int, polynomial: Polynomial) -> dict[int, Polynomial]:
    """The coefficient of each power."""
    parts: dict[int, list[tuple[int, int]]] = {}
    for term, coefficient in polynomial:
        degree = _degree_in(term, unknown)
        parts.setdefault(degree, []).append((term - monomial(unknown, degree), coefficient))
    return {degree: tuple(part) for degree, part in parts.items()}


def primitive(polynomial: Polynomial) -> tuple[int, int, Polynomial]:
    """The number and the monomial that all terms share, and what is left, which leads with a positive term."""
    content = math.gcd(*(coefficient for _, coefficient in polynomial)) * (1 if polynomial[0][1] > 0 else -1)
    shared = sum(
        monomial(unknown, min(_degree_in(term, unknown) for term, _ in polynomial))
        for unknown, _ in degrees(polynomial[-1][0])
    )
    return content, shared, tuple((term - shared, coefficient // content) for term, coefficient in polynomial)


@lru_cache(maxsize=4096)
def fingerprint(polynomial: Polynomial) -> int:
    """The value at one far point. That of a divisor divides it, which rules most others out at once."""
    return sum(
        coefficient * math.prod((1009 + 30 * unknown * (unknown + 7)) ** degree for unknown, degree in degrees(term))
        for term, coefficient in polynomial
    )


def quotient(dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
    """None where there is a remainder."""
    (lead, scale), found = divisor[0], []
    left = dict(dividend)
    while left:
        top = max(left)
        if left[top] % scale or any(_degree_in(top, unknown) < degree for unknown, degree in degrees(lead)):
            return None
        found.append(step := (top - lead, left[top] // scale))
        for term, coefficient in divisor:
            if remaining := left.pop(term + step[0], 0) - coefficient * step[1]:
                left[term + step[0]] = remaining
    return tuple(found)
