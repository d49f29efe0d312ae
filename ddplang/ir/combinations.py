"""A mixture's name as a group column: `mu(Kind)` has a value for each component of `Kind`.

In the locations of `G`, that makes one value for each *combination* of a component of `Kind` and one of `G`. There are
endlessly many, so only those in use are kept. They are the components of a hidden mixture, which owns the variable.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class MixtureName:
    name: str
    index: int
    head: tuple[str, ...]


@dataclass(frozen=True)
class ByComponent:
    """What a declaration gives, apart from the mixtures among its `inputs`."""

    binding: Any
    inputs: tuple[Any, ...]
    names: tuple[str, ...]


@dataclass(frozen=True)
class Combination:
    """Of one component from each of the `members`. Its `index` follows those of the declared mixtures.

    Its variables are declared in the tail of the `home` member, or else outside all tails.
    """

    index: int
    members: frozenset[int]
    home: int | None

    def includes(self, other: Combination) -> bool:
        """Whether each of these has one of the others, whose variables it can then read."""
        return other.members < self.members or (other.members == self.members and other.home in (None, self.home))

    def links(self, combinations: Collection[Combination]) -> tuple[int, ...]:
        """The members, and the other combinations that it includes."""
        return (*sorted(self.members), *(each.index for each in combinations if each != self and self.includes(each)))


@dataclass(frozen=True)
class Nest:
    """Mixtures that combinations tie together, from the outermost to the innermost.

    A mixture's masses depend only on those before it, and each of its units lies within one of theirs. A combination
    comes after those that it includes.
    """

    mixtures: tuple[int, ...]
    combinations: tuple[Combination, ...]

    def __contains__(self, index: int) -> bool:
        return index in self.mixtures or any(each.index == index for each in self.combinations)

    def innermost(self, combination: Combination) -> int:
        return max(combination.members, key=self.mixtures.index)

    def completed_by(self, mixture: int) -> list[Combination]:
        return [each for each in self.combinations if self.innermost(each) == mixture]

    def outside(self, mixture: int) -> tuple[int, ...]:
        return self.mixtures[: self.mixtures.index(mixture)]


def plain(binding: Any) -> Any:
    return binding.binding if isinstance(binding, ByComponent) else binding
