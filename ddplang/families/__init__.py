"""Every distribution, written once as expressions. A new family needs one class here and a test."""

from dataclasses import fields

from ddplang.families import bounded, discrete, lifetimes, positive, skewed, symmetric, transformed
from ddplang.families.base import Family

SCALAR_FAMILIES: dict[str, type[Family]] = {
    name: family
    for module in (symmetric, skewed, positive, lifetimes, bounded, discrete, transformed)
    for name, family in vars(module).items()
    if isinstance(family, type) and issubclass(family, Family) and fields(family)  # bases have no parameters
}
