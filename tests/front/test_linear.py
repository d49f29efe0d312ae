"""What `Linear` makes of its terms, what it refuses, and which updates it gets. Nothing here is compiled."""

import numpy as np
import pytest

import ddplang
from ddplang.design.bind import bind, read_columns
from ddplang.ir.regressors import coefficients_of
from ddplang.shell.templates import starter

TABLE = {
    "y": [0.3, 1.2, None, 2.0, 0.7, 1.1, 0.2, 3.0],
    "age": [30, 41, 52, 35, 70, 45, 66, 58],
    "ill": [1, 0, 0, 1, 1, 0, 0, 0],
    "sex": list("fmfmfmmf"),
    "stage": [1, 1, 2, 2, 3, 3, 2, 10],
    "CD4": [5, 7, 2, 9, 4, 4, 1, 3],
    "CD8": [1, 2, 2, 3, 8, 5, 4, 4],
    "site": list("aabbaabb"),
    "copies": [1, 3, 1, 1, 2, 1, 1, 5],
}
_COLUMNS = (
    'data y, age: real; data ill: flag; data sex, site: group; data stage: ordinal; data cd[]: positive from "CD*"\n'
)


def source(terms, coef="Normal(0, 1)", more="", kernel="Normal(eta, 1)"):
    return f"{_COLUMNS}eta ~ Linear({terms}, coef = {coef})\nkernel y ~ {kernel}\n{more}"


def designed(text, **changes):
    design = bind(ddplang.compile(text).program, TABLE | changes)
    return design, coefficients_of(design.program)[0].regressors


def standardised(values, copies=1):
    expanded = np.repeat(values, copies)
    return (values - expanded.mean()) / expanded.std(ddof=1)


def test_each_kind_of_term_gives_its_regressors():
    design, axis = designed(source("age, ill, sex, stage, log(cd), sex:age, ill : site:cd"))
    age, ill, sex, stage, cd4, cd8, site = (np.array(each) for each in list(TABLE.values())[1:-1])
    expected = {
        **{"age": age, "ill": ill, "sex=m": sex == "m"},
        **{f"stage={level}": stage == level for level in (2, 3, 10)},
        **{"log(CD4)": np.log(cd4), "log(CD8)": np.log(cd8), "sex=m:age": (sex == "m") * age},
        **{"ill:site=b:CD4": ill * (site == "b") * cd4, "ill:site=b:CD8": ill * (site == "b") * cd8},
    }
    assert design.entries(axis) == list(expected)
    assert design.by_row(axis.standardised) == pytest.approx(
        np.array([standardised(1.0 * x) for x in expected.values()])
    )


def test_a_frequency_counts_in_the_mean_and_the_sd():
    design, axis = designed(source("age", more="data copies: count; frequency copies"))
    assert design.by_row(axis.standardised)[0] == pytest.approx(standardised(np.array(TABLE["age"]), TABLE["copies"]))


def test_a_response_is_standardised_over_the_rows_that_have_it():
    ages = [None, *TABLE["age"][1:]]
    design, axis = designed(source("ill, age:sex", more="kernel age ~ Normal(50, 20)"), age=ages)
    product = (np.array(TABLE["age"]) * (np.array(TABLE["sex"]) == "m"))[1:]
    assert design.by_row(axis.standardised)[1, 1:] == pytest.approx(standardised(product))


def test_new_rows_keep_the_fitted_means_and_levels():
    design, axis = designed(source("age, sex", more="u(sex) ~ Normal(0, 1)", kernel="Normal(eta + u(sex), 1)"))

    def at(**table):
        return design.at(read_columns(design.program, table, (), design.program.columns)).by_row(axis.standardised)

    assert at(age=[41], sex=["m"])[:, 0] == pytest.approx(design.by_row(axis.standardised)[:, 1])
    with pytest.raises(ddplang.DataError, match="`sex` was never `x`.*no coefficient"):
        at(age=[41, 41], sex=["m", "x"])


def test_a_mixed_set_has_numbers_and_groups():
    design, axis = designed(
        source("others", more='data others[]: mixed from "site", "copies"').replace("sex, site", "sex")
    )
    assert design.entries(axis) == ["site=b", "copies"]
    assert [each.type for each in design.program.columns if each.owner and each.owner.name == "others"] == [
        "group",
        "real",
    ]


@pytest.mark.parametrize(
    ("terms", "changes", "problem"),
    [
        ("age", {"age": [0.1] * 8}, "the regressor `age` is 0.1 in every row"),
        ("sex", {"sex": ["f"] * 8}, "`sex` has only one level"),
        ("sex:stage", {}, "no row has `sex=m:stage=10`"),
        ("age", {"age": [1e200, *range(7)]}, "`age` is too large"),
        ("log(age - 30)", {}, "the argument of `log` must be"),
        ("age", {"age": [None, *range(7)]}, "a covariate cannot be missing"),
        ("cd:cd:cd:cd:cd:cd:cd:cd:cd:cd:cd:cd:cd:cd", {}, "16,384 regressors"),
    ],
)
def test_a_regressor_that_cannot_be_used_is_named(terms, changes, problem):
    with pytest.raises(ddplang.DataError, match=problem):
        designed(source(terms), **changes)


def test_a_group_of_very_many_levels_is_sent_to_a_process():
    model = ddplang.compile(
        "data y: real; data id: group; eta ~ Linear(id, coef = Normal(0, 1)); kernel y ~ Normal(eta, 1)"
    )
    with pytest.raises(ddplang.DataError, match="501 levels.*u\\(id\\)"):
        bind(model.program, {"y": np.zeros(501), "id": np.arange(501)})


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (source("age, 1"), "`1` is the same in every row"),
        (source("age:sex, sex:age"), "the term `sex:age` is given twice"),
        (source("age * b", more="b ~ Normal(0, 1)"), "`age * b` is not data"),
        (source("u", more="latent u ~ Normal(0, 1)"), "`u` is not data"),
        (source("[age, ill]"), "cannot be a term"),
        (source("age", "Normal(age, 1)"), "uses the column `age`"),
        (source("age", "Dirichlet(1, 1)"), "does not draw a single number"),
        (source("age").replace(", coef = ", ", "), "`Linear` needs `coef =`"),
        (source("age").replace("age, coef", "coef"), "`Linear` needs a term"),
        (source("age").replace("eta ~", "eta(sex) ~"), "declared by a plain name"),
        (source("age", kernel="Normal(age:ill, 1)"), "`:` can stand only in `Linear`"),
        (source("age", kernel="Linear(age, coef = Normal(0, 1))"), "`Linear` is not a distribution"),
        (source("age", more="data z[]: mixed", kernel="Normal(sum(z), 1)"), "only `Linear` can read it"),
        (source("age", more="data z: mixed"), "only a set can be `mixed`"),
    ],
)
def test_a_slip_is_explained(text, problem):
    assert problem in next(each.message for each in ddplang.check(text) if each.severity == "error")


def test_its_words_are_not_reserved():
    assert not ddplang.check("data Linear, coef, mixed: real; kernel Linear ~ Normal(coef + mixed, 1)")


def test_it_cannot_undo_an_order():
    ordered = "order o on stage { increasing }; mu(stage) ~ Ordered(o, start = Normal(0, 1), step = HalfNormal(1))"
    codes = [
        [each.code for each in ddplang.check(source(terms, more=ordered, kernel="Normal(mu + eta, 1)"))]
        for terms in ("age", "age:stage")
    ]
    assert "order-leak" not in codes[0] and "order-leak" in codes[1]


@pytest.mark.parametrize(
    ("coef", "kernel", "title"),
    [
        ("Normal(0, 1)", "Normal(a + eta, 1)", "normal block"),
        ("Laplace(0, 1)", "Normal(a + eta, 1)", "normal block"),
        ("Spike(0, 0.5, Cauchy(0, 1))", "Normal(a + eta, 1)", "normal block with selection"),
        ("HalfNormal(1)", "Normal(a + eta, 1)", "normal block with spikes or bounds"),
        ("Logistic(0, 1)", "Normal(a + eta, 1)", "Newton"),
        ("Gamma(2, 1)", "Poisson(exp(a + eta))", "Newton"),
        ("StudentT(3, 0, 1)", "Bernoulli(Phi(a + eta))", "Newton"),
        ("Normal(0, 1)", "Normal(a + eta, 1) censored right if ill", "Newton"),
        ("Normal(0, 1)", "Gamma(2, exp(a + eta)) censored left if ill", "Newton"),
    ],
)
def test_the_coefficients_are_one_block(coef, kernel, title):
    text = source("age, sex", coef, "a ~ Normal(0, 1)", kernel)
    is_whole = kernel.startswith(("Poisson", "Bernoulli"))
    plan = ddplang.compile(text.replace("kernel y", "kernel ill") if is_whole else text).sampler_plan
    [update] = [each for each in plan.updates if "eta" in map(str, each.variables)]
    assert update.title == title or update.title.split()[0] == title


def test_they_are_under_an_ordinal_kernel_too():
    text = source("age, sex", more="cuts[stage] ~ Sorted(Normal(0, 2))").replace(
        "y ~ Normal(eta, 1)", "stage ~ OrderedLogistic(eta, cuts)"
    )
    assert ddplang.compile(text).sampler_plan.updates[0].kernel == "newton_block"


@pytest.mark.parametrize("name", ["regression", "survival"])
def test_a_starter_takes_further_covariates(name):
    plain, adjusted = starter(name, {}), starter(name, {}, adjust="age, body mass")
    assert "others" not in plain and "#+" not in plain + adjusted and "#=" not in plain + adjusted
    assert 'mixed from "age", "body mass"' in adjusted and "+ eta" in adjusted
    assert {each.code for each in ddplang.check(adjusted)} <= {"not-full-support"}


def test_other_starters_say_that_they_do_not():
    with pytest.raises(ddplang.UsageError, match="`regression` and `survival` do"):
        starter("density", {}, adjust="age")
