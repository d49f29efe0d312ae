"""Slopes that are written out become loops, whose code does not grow with their number."""

import pytest

import ddplang
from ddplang.codegen.layout import place

SHARED = "{priors}\nmixture G {{ locations {{ a ~ Normal(0, 1) }}; masses dirichlet(1) }}\nkernel y ~ {kernel}"
OWN = "mixture G {{ locations {{ a ~ Normal(0, 1); {priors} }}; masses dirichlet(1) }}\nkernel y ~ {kernel}"
HEADED = """mixture G {{
  head {{ Plain {{ a ~ Normal(0, 1); {priors}; V ~ Beta(1, 1) }} }}
  tail {{ locations {{ a ~ Normal(0, 1); {priors} }}; masses dirichlet(1) }}
}}
kernel y ~ {kernel}"""


def model(count, form=OWN, prior="b@ ~ Normal(0, 1)", term="b@ * x@", kernel="Normal(a + #, 1)", more="", y="real"):
    def each(text):
        return [text.replace("@", str(k + 2)) for k in range(count)]

    body = form.format(priors="; ".join(each(prior)), kernel=kernel.replace("#", " + ".join(each(term))))
    return ddplang.compile(f"data y: {y}; data z, {', '.join(each('x@'))}: real; data g: group\n{body}\n{more}")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"form": SHARED, "kernel": "Bernoulli(logistic(a - (#)))", "y": "flag"},
        {"form": SHARED.replace("{priors}", "u(g) ~ Normal(0, 1); {priors}"), "kernel": "Normal(a + u(g) + #, 1)"},
        {"form": HEADED},
        {"form": SHARED, "kernel": "Normal(u + #, 1)", "more": "latent u ~ Normal(a, 1)"},
        {"prior": "b@ ~ Spike(0, 0.5, Normal(0, @ / sd(x@)))", "kernel": "Weibull(2, exp(-(a + #)))", "y": "positive"},
        {"prior": "l@ ~ HalfCauchy(1); b@ ~ Normal(0, 1)", "term": "(x@ - mean(x@)) * b@ * l@"},
    ],
    ids=["locations", "shared", "beside levels", "head", "latent", "spikes", "own scales"],
)
def test_the_code_is_as_long_for_many_slopes_as_for_few(options):
    few, many = (len(model(count, **options).module.source.splitlines()) for count in (6, 60))
    assert few == many


def test_a_sum_may_have_hundreds_of_terms():
    [members] = model(400).sampler_plan.rolling.members.values()
    assert len(members) == 400


def test_the_variables_are_those_that_were_written_and_each_has_a_place_of_its_own():
    plan = model(6, prior="b@ ~ Spike(0, 0.5, Normal(0, 1))").sampler_plan
    places = place(plan.placed, 1, lambda _: 0, plan.rolling, plan.links)
    assert [each.name for each in plan.variables][:4] == ["a", "b2.on", "b2", "b3.on"]
    assert sorted(places.offset[each] for each in plan.variables) == list(range(2, places.width[0]))
    for vector, members in plan.rolling.members.items():
        assert list(places.of(vector)) == [places.offset[each] for each in members]


@pytest.mark.parametrize("more", ["kernel z ~ Normal(b3, 1)", "c ~ Normal(b3, 1)"], ids=["kernel", "prior"])
def test_a_slope_that_is_tied_to_something_else_stays_apart(more):
    [members] = model(7, SHARED, more=more).sampler_plan.rolling.members.values()
    assert [each.name for each in members] == ["b2", "b4", "b5", "b6", "b7", "b8"]
