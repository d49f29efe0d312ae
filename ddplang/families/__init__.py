"""Every distribution, written once as expressions. A new family needs one class here and a test."""

from ddplang.families import continuous, discrete
from ddplang.families.base import Family

SCALAR_FAMILIES: dict[str, type[Family]] = {
    name: family
    for module in (continuous, discrete)
    for name, family in vars(module).items()
    if isinstance(family, type) and family.__module__ == module.__name__ and not name.startswith("_")
}
