"""What the checker and the planner make of vectors and matrices whose size is data."""

import pytest

import ddplang
from ddplang import ModelError
from ddplang.data.options import Data
from ddplang.design.bind import bind

SET = "data v[]: real; data x: real; data id: group; S ~ InvWishart(size(v) + 2, diag(var(v))); s ~ HalfNormal(1)\n"


@pytest.mark.parametrize("cov", ["S / s", "S + diag(var(v))", "s + S", "exp(x) * S", "diag(size(v))", "cov(v)"])
def test_a_covariance_is_proved_by_its_parts(cov):
    assert not [
        each
        for each in ddplang.compile(f"{SET}kernel v ~ MvNormal(0, {cov})").diagnostics
        if "definite" in each.message
    ]


@pytest.mark.parametrize("cov", ["S - diag(var(v))", "S * log(s)", "abs(S)", "diag(0 * mean(v) - s)"])
def test_a_doubtful_covariance_is_refused(cov):
    with pytest.raises(ModelError):
        ddplang.compile(f"{SET}kernel v ~ MvNormal(0, {cov})")


def test_a_singular_covariance_of_the_data_is_refused():
    model = ddplang.compile("data v[]: real; S ~ InvWishart(size(v) + 2, cov(v)); kernel v ~ MvNormal(0, S)")
    with pytest.raises(ModelError, match="least eigenvalue"):
        bind(model.program, Data({"v1": [1, 2, 4.0], "v2": [2, 4, 8.0]}))


@pytest.mark.parametrize(
    ("text", "kernels"),
    [
        ("mu[v] ~ MvNormal(mean(v), S); kernel v ~ MvStudentT(4, mu, S)", {"normal_vectors", "inverse_wishart"}),
        ("u(id) ~ MvNormal(0, S); kernel x ~ Normal(dot(u(id), v), 1)", {"normal_vectors", "inverse_wishart"}),
        ("P ~ Wishart(size(v) + 1, S); kernel v ~ MvNormal(0, precision = P)", {"wishart", "inverse_wishart"}),
    ],
)
def test_conjugate_vectors_and_matrices_are_drawn_exactly(text, kernels):
    updates = ddplang.compile(SET + text).sampler_plan.updates
    assert {each.kernel for each in updates if each.variables[0].name != "s"} == kernels


def test_the_code_for_a_written_vector_does_not_grow_with_its_length():
    def lines(size):
        names = ", ".join(f"y{k}" for k in range(size))
        priors = f"S ~ InvWishart({size + 2}, diag({size})); mu ~ MvNormal({list(range(size))}, S)"
        return ddplang.compile(f"data {names}: real; {priors}; kernel ({names}) ~ MvNormal(mu, S)").module.source.count(
            "\n"
        )

    assert lines(60) == lines(25)
