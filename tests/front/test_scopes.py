import pytest
from front_models import ORDER, ORDERED, codes, errors, lowered, model

import ddplang

SECOND = "mixture H { locations { mu ~ Normal(0, 2) }; masses dirichlet(1) }"


def with_blocks(locations, masses="dirichlet(1)", extra="", kernel="Normal(mu, 1)"):
    return (
        f"data y, x: real; data g: group\n{extra}\n"
        f"mixture G {{ locations {locations}; masses {masses} }}\nkernel y ~ {kernel}"
    )


@pytest.mark.parametrize(
    ("code", "parts"),
    [
        ("", {"extra": "m = mu + x", "kernel": "y ~ Normal(m, 1)"}),
        ("", {"extra": "sd ~ HalfNormal(sd(y))", "kernel": "y ~ Normal(mu, sd = sd)"}),
        ("", {"extra": "pi ~ Beta(1, 1)", "kernel": "f ~ Bernoulli(pi)"}),
        ("", {"extra": "mean = mean(y); exp = exp(1)", "kernel": "y ~ Normal(mean + mu, exp)"}),
        ("", {"extra": "data h: real", "kernel": "y ~ Normal(mu + h, 1)"}),
        ("", {"masses": "mu ~ Normal(0, 1); V = logistic(mu)"}),
        ("", {"locations": "mu ~ Normal(0, s); s ~ HalfNormal(1)"}),
        ("", {"extra": SECOND, "kernel": "y ~ Normal(G.mu + H.mu, 1)"}),
        ("", {"extra": "z = log(w)", "locations": "mu(z) ~ Normal(0, 1)", "kernel": "y ~ Normal(mu(z), 1)"}),
        ("", {"extra": "a(g) ~ Normal(0, 1); b(g, site) ~ Normal(a(g), 1)"}),
        ("", {"extra": "m(x) = mu * x", "kernel": "y ~ Normal(m(x), 1)"}),
        ("", {"extra": 'level = "a"', "kernel": "y ~ Normal(mu * (g == level) + (site != 2), 1)"}),
        ("", {"extra": "a ~ Uniform(min(x), max(x)); b = max(x, 0) + median(log(w)) + mean(g == 1)"}),
        ("type", {"extra": SECOND}),
        ("type", {"extra": "s ~ Normal(mu, 1)"}),
        ("type", {"extra": "m = 2 * mu; s ~ Normal(m, 1)"}),
        ("type", {"masses": "V = logistic(mu)"}),
        ("type", {"masses": "V ~ Beta(1, exp(mu))"}),
        ("type", {"extra": "a(g) ~ Normal(x, 1)"}),
        ("type", {"extra": "a(g) ~ Normal(0, 1)", "kernel": "y ~ Normal(a(site), 1)"}),
        ("", {"extra": "a(g) ~ Normal(0, 1)", "kernel": "y ~ Normal(a, 1)"}),
        ("type", {"extra": "a = g > 2"}),
        ("type", {"extra": "a = g == site"}),
        ("type", {"extra": 'a = x == "a"'}),
        ("type", {"extra": "a = if x then 1 else 0"}),
        ("type", {"extra": "a = mean(mu)"}),
        ("type", {"extra": "a = max([1, 2])"}),
        ("type", {"extra": "a = [1, 2] + [1, 2, 3]"}),
        ("type", {"extra": "a = diag([1, 2]) * [1, 2]"}),
        ("type", {"extra": "a = Normal(0, 1)"}),
        ("type", {"extra": "a = G"}),
        ("type", {"extra": "const c = x"}),
        ("type", {"extra": "a ~ Normal(0, 1, var = 1)"}),
        ("type", {"extra": "a ~ Normal(sd = 1, 0)"}),
        ("type", {"kernel": "(y, x) ~ Normal(mu, 1)"}),
        ("type", {"kernel": "y ~ Normal(mu, 1) censored left if mu > 0"}),
        ("type", {"kernel": "y ~ Spike(mu, 0.5, Normal(0, 1))"}),
        ("unknown-name", {"kernel": "y ~ Normal(mu, V)"}),
        ("unknown-name", {"kernel": "y ~ Normal(mu, G.V)"}),
        ("unknown-name", {"locations": "mu ~ Normal(0, h)"}),
        ("unknown-name", {"kernel": "y ~ Normal(K.mu, 1)"}),
        ("duplicate-name", {"extra": "mu = 1"}),
        ("duplicate-name", {"extra": "V = 1"}),
        ("duplicate-name", {"extra": "G = 1"}),
        ("duplicate-name", {"extra": "data h: positive", "masses": "V ~ Beta(1, h)"}),
        ("duplicate-name", {"masses": "h = 2; V ~ Beta(1, h)"}),
        ("duplicate-name", {"extra": "kernel y ~ Normal(0, 1)"}),
        ("duplicate-name", {"extra": "z = y; kernel z ~ Normal(0, 1)"}),
        ("duplicate-name", {"kernel": "y ~ Normal(mu, 1) censored between w and t"}),
        ("circular", {"extra": "a = a + 1"}),
        ("circular", {"extra": "m = mu", "locations": "mu ~ Normal(m, 1)"}),
        ("circular", {"kernel": "y ~ Normal(mu * y, 1)"}),
        ("circular", {"masses": "a ~ Normal(0, 1); V = logistic(a + y)"}),
    ],
    ids=str,
)
def test_names_and_types(code, parts):
    assert codes(model(**parts)) == code


@pytest.mark.parametrize(
    ("line", "mend"),
    [
        ("a = inv_logit(x)", "`logistic`"),
        ("a = tanh(x)", "choose from"),
        ("a ~ dnorm(0, 4)", "precision"),
        ("a = h", "only inside `masses`"),
        ("x ~ Normal(0, 1)", "`kernel x ~ ...`"),
    ],
)
def test_a_habit_from_another_language(line, mend):
    [error] = errors(model(line))
    assert mend in error.help


def test_each_mixture_keeps_its_own_location():
    [kernel] = lowered(model(SECOND, kernel="y ~ Normal(G.mu, exp(H.mu))")).kernels
    owners = [{variable.mixture for variable in each.sources("variable")} for each in kernel.law.arguments]
    assert owners == [{1}, {0}]


def test_an_ambiguous_location_is_marked_where_it_is_used():
    source = model(SECOND)
    [error] = errors(source)
    assert error.span.start == source.rindex("mu")
    assert error.help == "write `H.mu` or `G.mu`"


def test_independent_faults_are_all_reported_and_their_echoes_are_not():
    found = errors(model("a = nope; b = a + 1; c ~ Gama(1, 1)", kernel="y ~ Normal(b + c, 1)"))
    assert [error.span.text for error in found] == ["nope", "Gama"]
    assert found[1].help == "did you mean `Gamma`?"


@pytest.mark.parametrize(
    ("code", "arguments"),
    [
        ("", ("base(0, 2)", "dirichlet(1)", "def base(mean, sd) { mu ~ Normal(mean, sd) }")),
        ("", ("base(y)", "dirichlet(1)", "def base(sd) { mu ~ Normal(0, sd(sd)) }")),
        ("", ("base(2)", "dirichlet(1)", "def base(x) { mu ~ Normal(0, x) }")),
        ("", ("base()", "dirichlet(M = h)", "def base() { mu ~ Normal(0, 1) }")),
        ("", ("normal_inverse_gamma(0, 1, 2, 2)", "pitman_yor(0.5, 1)", "V = 1; data h: real")),
        ("", ("normal_inverse_gamma(0, 1, 2, 2)", "finite(0.2, 1)")),
        ("", ("normal_inverse_gamma(0, 1, 2, 2)", "logit_sticks(x, 1)", "slope = 1")),
        ("", ("normal_inverse_gamma(0, 1, 2, 2)", "probit_sticks(x, 0.5)")),
        ("", ("normal_inverse_gamma(0, 1, 2, 2)", "dependent_dirichlet(x, 0.5 + x, 1)")),
        ("", ("normal_inverse_gamma(0, 1, 2, 2)", "kernel_sticks(x, 0.5)")),
        ("", ("normal_inverse_wishart([0, 0], 1, 4, diag([1, 1]))", "dirichlet(1)", "", "Normal(mu[1], Sigma[2, 2])")),
        ("", ("rising(o, g)", "dirichlet(1)", f"{ORDER}\ndef rising(o, g) {{ {ORDERED} }}", "Normal(mu(g), 1)")),
        ("", ("near(a, g)", "dirichlet(1)", "a(g) ~ Normal(0, 1)\ndef near(e, u) { b ~ Normal(0, 1); mu = b + e(u) }")),
        ("unknown-name", ("base()", "dirichlet(1)", "s = 1; def base() { mu ~ Normal(0, s) }")),
        ("unknown-name", ("base()",)),
        ("duplicate-name", ("base(1)", "dirichlet(1)", "def base(mu) { mu ~ Normal(0, 1) }")),
        ("duplicate-name", ("base(1, 1)", "dirichlet(1)", "def base(a, a) { mu ~ Normal(0, a) }")),
        ("duplicate-name", ("normal_inverse_gamma(0, 1, 2, 2)", "dirichlet(1)", "s2 = 1")),
        ("type", ("normal_inverse_gamma(0, 1)",)),
        ("type", ("{ mu ~ Normal(0, 1) }", "normal_inverse_gamma(0, 1, 2, 2)")),
        ("support", ("{ mu ~ Normal(0, 1) }", "dirichlet(-1)")),
    ],
    ids=str,
)
def test_defs(code, arguments):
    assert codes(with_blocks(*arguments)) == code


def test_a_fault_inside_the_library_is_marked_at_the_call():
    [error] = errors(with_blocks("{ mu ~ Normal(0, 1) }", "dirichlet(-1)"))
    assert error.span.text == "dirichlet(-1)"


def test_a_models_def_replaces_the_librarys():
    source = with_blocks("{ mu ~ Normal(0, 1) }", extra="def dirichlet(M) { V ~ Uniform(0, M) }")
    assert [variable.law.name for variable in lowered(source).variables] == ["Normal", "Uniform"]


@pytest.fixture
def check_files(tmp_path):
    def check(main, **others):
        (tmp_path / "lib").mkdir()
        for name, text in others.items():
            (tmp_path / "lib" / f"{name}.ddp").write_text(text)
        (tmp_path / "main.ddp").write_text(with_blocks("base(1)", extra=main))
        return ddplang.check(tmp_path / "main.ddp")

    return check


BASE = "def base(s) { mu ~ Normal(0, s) }"


def test_imports_are_relative_and_may_repeat_or_loop(check_files):
    main = 'import "lib/a.ddp"; import "lib/../lib/b.ddp"'
    assert check_files(main, a='import "b.ddp"; import "../main.ddp"', b=f'import "a.ddp"\n{BASE}') == []


def test_an_import_brings_only_defs(check_files):
    [error] = check_files('import "lib/a.ddp"; b = a', a=f"a = 1\n{BASE}")
    assert (error.code, error.span.text) == ("unknown-name", "a")


def test_a_clash_names_both_files(check_files):
    [error] = check_files(f'import "lib/a.ddp"\n{BASE}', a=BASE)
    assert error.code == "duplicate-name"
    assert error.span.source.name.endswith("a.ddp") and error.note.endswith("main.ddp")


@pytest.mark.parametrize("path", ["lib/none.ddp", "lib", "nul\0.ddp", "x" * 5000])
def test_an_import_that_cannot_be_read(check_files, path):
    [error] = check_files(f'import "{path}"')
    assert (error.code, error.line) == ("file", 2)
