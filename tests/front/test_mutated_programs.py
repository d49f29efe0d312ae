"""Whatever is typed, the answer is a list of complete diagnostics."""

import re
from pathlib import Path

from front_models import ORDER, ORDERED, model
from hypothesis import given, settings
from hypothesis import strategies as st

import ddplang

VALID = [
    *(path.read_text() for path in sorted((Path(__file__).parents[2] / "benchmarks" / "models").glob("*.ddp"))),
    model(f"{ORDER}\ntest mu within 0.05 by cdf", ORDERED, kernel="w ~ Weibull(2, exp(mu(g))) censored right if not f"),
    model("const c = 3", masses="U ~ Beta(1, h); V = if h == c then 1 else U * Phi(x) ^ 2", rest="components c; null"),
    model("d ~ Beta(1, 4)", masses="u ~ Normal(0, 1); V = exp(-abs(x - u) / sd(x)) / h ^ d", per="per site"),
    model("S ~ InvWishart(3, diag([1, var(y)]))", kernel="(y, x) ~ MvNormal([mu, 0], S / 2 + [[1, 0], [0, 1]])"),
    model(
        "link(_) ~ Monotone(increasing, [0, 1], 1, Normal(0, 1), Gamma(1, 1)); p ~ Dirichlet(1, 2)",
        "mu(x) ~ Spline(knots = 4, coef = Truncated(Cauchy(0, 1), lower = -2))",
        kernel="z ~ Spike(0, p[1], Poisson(exp(link(mu(x))))) censored between k and n",
    ),
    f"""data y: real from "Y"; data g, label: group; {ORDER}
    def base(s, g, o) {{ mu(g) ~ Truncated(Normal(0, s), order = o) }}
    mixture G {{
      head labelled by label {{ A {{ mu ~ Normal(0, 1) }}; B {{ mu = A.mu + 1 }}; masses ~ Dirichlet(1, 1, 1) }}
      tail {{ locations base(2, g, o); masses pitman_yor(0.5, 1) }}
    }}
    kernel y ~ Normal(G.mu(g), 1) rounded to 0.5""",
]
TOKEN = re.compile(r'"[^"\n]*"|\d+\.?\d*|\w+|[<>=!]=|\s+|.')
PROGRAMS = [TOKEN.findall(re.sub("#.*", "", source)) for source in VALID]
WORDS = sorted({token for tokens in PROGRAMS for token in tokens} | set("\\'$\0\r é"))
VALUES = [
    *("0", "-1", "0.5", "1e308", "1e-320", "inf", "(0 / 0)", "h", "x", "g", "k", "y", "mu", "G", "o", "_", '"a"'),
    *("[1, 2]", "[[1]]", "sd(y)", "(x > 0)", "(h ^ h)", "log(x)", "Normal(0, 1)", "(if x > 1 then 0 else inf)"),
]


@st.composite
def mutated(draw):
    tokens = list(draw(st.sampled_from(PROGRAMS)))
    for _ in range(draw(st.integers(1, 3))):
        kind = draw(st.sampled_from(["word", "drop", "name", "number", "number"]))
        fits = {"name": str.isidentifier, "number": lambda token: token[:1].isdigit()}.get(kind, str.strip)
        position = draw(st.sampled_from([i for i, token in enumerate(tokens) if fits(token)]))
        options = {"word": WORDS, "drop": [""], "name": list(filter(str.isidentifier, tokens)), "number": VALUES}
        tokens[position] = draw(st.sampled_from(options[kind]))
    return "".join(tokens)


def assert_complete(source):
    for finding in ddplang.check(source):
        assert finding.code and finding.message and finding.note and finding.help
        assert finding.message in str(finding)
        assert not finding.span or 0 <= finding.span.start <= finding.span.stop <= len(finding.span.source.text)


def test_the_originals_are_valid():
    assert [finding for source in VALID for finding in ddplang.check(source) if finding.severity == "error"] == []


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(mutated())
def test_mutated_programs(source):
    assert_complete(source)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join) | st.text(sorted(set("".join(WORDS))), max_size=30))
def test_any_text(source):
    assert_complete(source)
