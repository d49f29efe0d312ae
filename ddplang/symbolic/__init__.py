"""One graph of scalar expressions, and what can be done with it without knowing any model."""

from ddplang.symbolic import arithmetic, functions, loops, structure  # noqa: F401  (they fill the table of operators)
