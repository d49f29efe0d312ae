"""`masses by centre ~ DP(M)`: what the checker proves, and what it refuses."""

import pytest

import ddplang
from ddplang.diagnostics import DataError, ModelError

COLUMNS = "data y, x: real\ndata region, centre, id: group\n"


def program(levels, masses="dirichlet(1)", locations="mu ~ Normal(0, 2)", before="", per="", mean="mu"):
    mixture = f"mixture G {per} {{\n locations {{ {locations} }}\n masses {masses}\n {levels}\n}}\n"
    return f"{COLUMNS}{before}\n{mixture}kernel y ~ Normal({mean}, 1)"


def test_each_level_is_proved_to_use_up_its_masses():
    text = program("masses by region ~ DP(3); masses by centre ~ DP(2 * M)", before="M ~ Gamma(2, 1)")
    proofs = "\n".join(ddplang.compile(text).proofs)
    assert "each region sum to 1: they are a Dirichlet process around those of G" in proofs
    assert "each centre sum to 1: they are a Dirichlet process around those of its region" in proofs


ORDER = "order o on {} {{ a <= b }}"
ORDERED = "mu({}) ~ Ordered(o, start = Normal(0, 1), step = HalfNormal(1))"


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (program("masses by centre ~ DP(1); masses by centre ~ DP(2)"), "circular", "twice"),
        (program("masses by centre ~ DP(exp(mu))"), "type", "column or a location"),
        (program("masses by centre ~ DP(exp(x))"), "type", "column or a location"),
        (program("masses by centre ~ DP(M)", before="M ~ Normal(0, 1)"), "support", "concentration"),
        (program("masses by centre ~ Dirichlet(1)"), "type", "only from `DP`"),
        (program("masses by x ~ DP(1)"), "type", "needs a group"),
        (program("masses by centre ~ DP(1)", "{ V = 0.5 ^ (h + 1) }"), "mass-not-exhausted", "leave mass over"),
        (
            program("masses by centre ~ DP(1)", before="p[centre] ~ Dirichlet(1)\nkernel centre ~ Categorical(p)"),
            "circular",
            "names the response",
        ),
        (
            program("masses by centre ~ DP(1)", locations=ORDERED.format("centre"), before=ORDER.format("centre")),
            "order-masses",
            "`centre`",
        ),
    ],
)
def test_what_is_not_a_model_is_refused(text, code, words):
    with pytest.raises(ModelError) as caught:
        ddplang.compile(text)
    assert any(each.code == code and words in each.message for each in caught.value.diagnostics)


def test_an_order_within_the_centres_keeps_its_proof():
    text = program("masses by centre ~ DP(1)", locations=ORDERED.format("id"), before=ORDER.format("id"))
    assert any("obeys the order o" in proof for proof in ddplang.compile(text).proofs)


def test_a_def_may_be_called_by():
    assert ddplang.compile(program("", "by(1)", before="def by(M) { V ~ Beta(1, M) }")).proofs


ROWS = {"y": [0, 1, 2], "x": [0, 1, 1], "region": list("nns"), "centre": list("aab"), "id": list("122")}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (program("masses by centre ~ DP(1); masses by id ~ DP(1)"), "`centre` decides .* within `id`"),
        (program("masses by centre ~ DP(1)", per="per id"), "`centre` decides .* within `id`"),
        (
            program("masses by centre ~ DP(1)", "{ a ~ Normal(0, 1); V = logistic(a + x) }"),
            "`x` decides .* within `centre`",
        ),
    ],
)
def test_levels_must_be_nested(text, words):
    with pytest.raises(DataError, match=words):
        ddplang.compile(text).sample(ROWS)
