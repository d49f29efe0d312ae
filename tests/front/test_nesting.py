"""A mixture's name as a group column: what the checker proves, and what it refuses."""

import pytest

import ddplang
from ddplang.diagnostics import DataError, ModelError

KIND, STICKS = "mixture Kind per centre { masses dirichlet(1) }", "masses { V(Kind) ~ Beta(1, 1) }"
HIDDEN = "masses dirichlet(1); masses by Kind ~ DP(1)"
ORDER, ORDERED = "\norder o on {} {{ a <= b }}", "mu({}) ~ Ordered(o, start = Normal(0, 1), step = HalfNormal(1))"


def program(outer=KIND, locations="mu ~ Normal(0, 2)", masses=STICKS, per="", mean="mu"):
    inner = f"mixture G {per} {{\n locations {{ {locations} }}\n {masses}\n}}"
    return f"data y: real\ndata centre, region, arm, id: group\n{inner}\n{outer}\nkernel y ~ Normal({mean}, 1)"


def errors_of(text):
    with pytest.raises(ModelError) as caught:
        ddplang.compile(text)
    return [(each.code, each.message) for each in caught.value.diagnostics if each.severity == "error"]


@pytest.mark.parametrize(
    ("masses", "words"), [(STICKS, "the sticks are i.i.d."), (HIDDEN, "a Dirichlet process around")]
)
def test_each_mixture_is_proved_to_use_up_its_masses(masses, words):
    inner, outer = ddplang.compile(program(masses=masses)).proofs
    assert inner.startswith("the masses of G sum to 1 at each component of Kind") and words in inner
    assert outer.startswith("the masses of Kind sum to 1")


@pytest.mark.parametrize(
    "text",
    [
        program(masses="masses { V(Kind) ~ Beta(1, h ^ 2) }"),
        program("mixture Kind per centre { masses { V ~ Beta(1, h ^ 2) } }"),
        program(KIND + "\na(Kind) ~ Gamma(1, 1)", masses="masses { V(Kind) ~ Beta(1, h ^ a) }"),
    ],
)
def test_masses_that_are_left_over_in_either_mixture_are_found(text):
    assert [code for code, _ in errors_of(text)] == ["mass-not-exhausted"]


@pytest.mark.parametrize(
    "text",
    [
        program("", masses="masses { V(G) ~ Beta(1, 1) }"),
        program("", masses="masses dirichlet(1); masses by G ~ DP(1)"),
        program("mixture Kind { masses { V(G) ~ Beta(1, 1) } }"),
        program("mixture Kind { masses dirichlet(1); masses by G ~ DP(1) }", masses=HIDDEN),
        program("mixture Kind { locations { k(G) ~ Normal(0, 1) }; masses dirichlet(1) }", mean="mu + k"),
        program("mixture Top { masses { V(G) ~ Beta(1, 1) } }\nmixture Kind { masses { V(Top) ~ Beta(1, 1) } }"),
    ],
)
def test_circles_are_refused(text):
    assert [code for code, _ in errors_of(text)] == ["circular"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (program(mean="mu + Kind"), "`Kind` is not a value"),
        (program("mixture Kind { masses dirichlet(1) }", per="per id"), "which picks one for each row"),
        (program(KIND + "\nM(Kind) ~ Gamma(2, 2)", masses="masses dirichlet(M)"), "uses the location `M`"),
        (program(masses=HIDDEN + "; masses by centre ~ DP(1)"), "not built beside another `masses by`"),
        (program(masses="masses { V ~ Beta(2, 1) }; masses by Kind ~ DP(1)"), "around these sticks is not built"),
        (program(masses=STICKS + "; components 4; null"), "`null` in these masses"),
        (program(KIND.replace("}", "; masses by region ~ DP(1) }")), "`masses by region` in a mixture that names"),
    ],
)
def test_what_is_wrong_or_not_built_is_refused_by_name(text, words):
    [(code, message)] = errors_of(text)
    assert code == "type" and words in message


@pytest.mark.parametrize("columns", ["arm", "Kind, arm", "arm, Kind"])
def test_an_order_within_the_centres_keeps_its_proof(columns):
    proofs = ddplang.compile(program(KIND + ORDER.format("arm"), ORDERED.format(columns))).proofs
    assert any("obeys the order o" in proof for proof in proofs)


@pytest.mark.parametrize(
    ("outer", "column"), [(KIND, "centre"), ("mixture Kind per centre { masses { V(arm) ~ Beta(1, 1) } }", "arm")]
)
def test_an_order_that_the_outer_mixture_can_break_is_refused(outer, column):
    assert [code for code, _ in errors_of(program(outer + ORDER.format(column), ORDERED.format(column)))] == [
        "order-masses"
    ]


def test_an_inner_unit_must_lie_in_one_outer_unit():
    with pytest.raises(DataError, match="`centre` decides the component of `Kind`.* within `id`"):
        ddplang.compile(program(per="per id")).sample({"y": [0, 1, 2], "centre": list("aab"), "id": list("122")})
