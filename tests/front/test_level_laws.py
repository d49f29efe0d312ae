"""What the checker says of responses with levels."""

import pytest
from front_models import codes, errors

COLUMNS = """
data grade: ordinal ["none", "mild", "severe"]
data colour, arm: group
data items[]: group
data scores[]: ordinal
data reads[]: count
data x, y: real
"""
CUTS = "cuts[grade] ~ Sorted(Normal(0, 2))\n"
RISING = "f(x) ~ Monotone(increasing, knots = 3, start = Normal(0, 1), step = HalfNormal(1))\n"


@pytest.mark.parametrize(
    "rest",
    [
        CUTS + "kernel grade ~ OrderedProbit(x, cuts)",
        CUTS + "s ~ HalfNormal(1); kernel grade ~ OrderedLogistic(x, s * cuts + 1)",
        "kernel grade ~ OrderedLogistic(x, [-1, 1])",
        "cuts[scores] ~ Sorted(Normal(0, 2)); kernel scores ~ OrderedLogistic(x, cuts)",
        "p[colour] ~ Dirichlet(0.5); kernel colour ~ Categorical(p)",
        "p[grade] ~ Dirichlet(0.5); kernel grade ~ Categorical(p)",
        "p[items] ~ Dirichlet(0.5); kernel items ~ Categorical(p)",
        "b[colour] ~ Normal(0, 1); kernel colour ~ Categorical(softmax(b * x))",
        "p[reads] ~ Dirichlet(0.5); kernel reads ~ Multinomial(p)",
        CUTS + RISING + "kernel grade ~ OrderedLogistic(f(x), cuts); test f within 0.1 by cdf",
        'b ~ Normal(0, 1); kernel y ~ Normal(b * (grade >= "mild"), 1)',
    ],
)
def test_valid(rest):
    assert codes(COLUMNS + rest) == ""


@pytest.mark.parametrize(
    "rest",
    [
        "cuts[grade] ~ Normal(0, 2); kernel grade ~ OrderedProbit(x, cuts)",
        CUTS + "kernel grade ~ OrderedProbit(x, -cuts)",
        "kernel grade ~ OrderedLogistic(x, [1, -1])",
        "cuts[colour] ~ Sorted(Normal(0, 2)); kernel colour ~ OrderedProbit(x, cuts)",
        "cuts[grade] ~ Sorted(Poisson(2)); kernel grade ~ OrderedProbit(x, cuts)",
        "p[colour] ~ Beta(1, 1); kernel colour ~ Categorical(p)",
        "p[colour] ~ Dirichlet(1); kernel y ~ Categorical(p)",
        "p[items] ~ Dirichlet(1); kernel items ~ Multinomial(p)",
        "kernel grade ~ Normal(0, 1)",
        CUTS + RISING + "kernel grade ~ OrderedLogistic(-f(x), cuts)",
        RISING + "b[colour] ~ Normal(0, 1); kernel colour ~ Categorical(softmax(b * f(x)))",
        'b ~ Normal(0, 1); kernel y ~ Normal(b * (colour >= "red"), 1)',
    ],
)
def test_refused(rest):
    assert codes(COLUMNS + rest) not in ("", "syntax")


def test_an_unlisted_level_is_named():
    source = 'data grade: ordinal ["none", "mild"]\n' + CUTS + "kernel grade ~ OrderedProbit(0, cuts)"
    [error] = errors(source, {"grade": ["none", "mild", "grave"]})
    assert "grave" in error.message


def test_words_have_no_ranks_unless_they_are_listed():
    source = "data grade: ordinal\n" + CUTS + "kernel grade ~ OrderedProbit(0, cuts)"
    assert errors(source, {"grade": ["none", "mild"]})
    assert not errors(source, {"grade": [10, 2, 2]})


def test_a_vector_over_another_group_needs_as_many_levels():
    source = "data colour, arm: group\np[arm] ~ Dirichlet(1)\nkernel colour ~ Categorical(p)"
    assert codes(source, {"colour": list("abc"), "arm": list("xyy")}) == "support"
