"""Small programs for the tests of the front end."""

import ddplang
from ddplang.diagnostics import Source
from ddplang.ir.lower import lower_source

ORDER = "order o on g { a <= b <= c }"
ORDERED = "mu(g) ~ Ordered(o, start = Normal(0, 1), step = Spike(0, 0.5, HalfNormal(1)))"


def model(
    extra="", locations="mu ~ Normal(0, 1)", masses="V ~ Beta(1, 1)", rest="", kernel="y ~ Normal(mu, 1)", per=""
):
    """One mixture, with a column of each type to hand."""
    return f"""
data y, x: real
data w, t: positive
data k, n: count
data f: flag
data g, site: group
{extra}
mixture G {per} {{
  locations {{ {locations} }}
  masses {{ {masses} }}
  {rest}
}}
kernel {kernel}
"""


def errors(source, data=None):
    return [finding for finding in ddplang.check(source, data) if finding.severity == "error"]


def codes(source, data=None):
    """The codes of the errors, each once, as one string; empty for a valid model."""
    return " ".join(sorted({finding.code for finding in errors(source, data)}))


def lowered(source):
    return lower_source(Source("<model>", source))
