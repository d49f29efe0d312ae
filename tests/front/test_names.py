"""No name that a user may choose changes what is worked out."""

import builtins
import keyword
import re

import numpy as np
import pytest

import ddplang
from ddplang.codegen.naming import BORROWED
from ddplang.posterior.results import Draws

# Every kind of thing that has a name is an `@` and a number.
MODELS = [
    """data @0, @1: real; data @2: group; data @3: flag; const @4 = 2
    order @5 on @2 { A <= B }
    @6 ~ Gamma(@4, 1); @7(@1) ~ Spline(4, 3, Normal(0, 1))
    mixture @8 {
      head { @9 { @10(@2) = 0 }; masses ~ Dirichlet([1, 1]) }
      tail {
        locations { @10(@2) ~ Ordered(@5, start = Normal(0, 1), step = Spike(0, 0.5, HalfNormal(1))) }
        masses { @11 ~ Normal(0, 1); V = logistic(@11 + @1 * @6) }
      }
    }
    kernel @0 ~ StudentT(4, @10(@2) + @7(@1), @6) censored right if @3""",
    """data @0, @1, @2: real; data @3: group; @4 ~ Beta(1, 1)
    mixture @5 per @3 { locations { @6(@2) ~ GP(Matern32(1, 1)) }; masses dirichlet(1) }
    mixture @7 { locations { @8 ~ InvWishart(4, [[1, 0], [0, 1]]) }; masses dirichlet(@4) }
    kernel (@0, @1) ~ MvNormal([@6(@2), @4], @8)""",
]
# Python takes each of the first pairs for one name, and the others have no ASCII letter to tell them apart.
ALIKE = ["ﬁ", "fi", "µ", "μ", "ª", "a", "é", "e\u0301", "σ", "τ", "_", "__"]
IN_THE_MODELS = {"if", "not", "kernel", "logistic", "dirichlet", "V", "h"}


def _renamed(model, names):
    return re.sub(r"@(\d+)", lambda found: names[int(found[1])], model)


def _plain(model):
    return ddplang.compile(_renamed(model, [f"name{k}" for k in range(12)]))


@pytest.mark.parametrize("model", MODELS, ids=["sticks", "processes"])
def test_the_same_code_is_compiled_whatever_the_names(model):
    plain = _plain(model).module
    words = {*re.findall(r"\b[A-Za-z_]\w*", re.sub(r'""".*"""', "", "".join([plain.source, *plain.nameless.values()])))}
    # Names that differ only in their number are made in one way, so a few stand for them all.
    words = {word for word in words if not re.search(r"[2-9]$|\d\d$|_\w+_.*\d$", word)} | {"p", "t", "size", "size_1"}
    names = [*ALIKE, *sorted(words - IN_THE_MODELS - {*ALIKE}), *keyword.kwlist[:3], "lambda", "x" * 300]
    count = len({*re.findall(r"@\d+", model)})
    for first in range(0, len(names), count):
        chosen = (names * 2)[first : first + count]
        renamed = ddplang.compile(_renamed(model, chosen)).module
        assert list(renamed.nameless.values()) == list(plain.nameless.values()), chosen


@pytest.mark.parametrize("model", MODELS, ids=["sticks", "processes"])
def test_only_the_users_names_end_in_an_underscore_and_a_number(model):
    code = _plain(model).module.source
    assert all("name" in word for word in re.findall(r"^ +(\w+_\d+) =", code, re.MULTILINE))
    assert "name" not in BORROWED.sub("", code)
    imported = [word for line in re.findall(r"import (.*)", code) for word in line.split(", ")]
    assert not any(map(BORROWED.fullmatch, [*imported, *dir(builtins)]))


def test_a_column_named_like_an_axis_or_a_figure_keeps_its_labels():
    draws = Draws.of(np.ones((1, 2, 1, 1)), [{"q": [7], "mean": [8], "mean_": [9]}, {"q": [0.5]}])
    [row] = draws.summary()
    assert [row[name] for name in ("q_", "mean__", "mean_", "q", "mean")] == [7, 8, 9, 0.5, 1]


@pytest.mark.slow
def test_renamed_models_give_the_same_draws_and_stored_fits(tmp_path):
    model = """data @0, @1: real; data @2: group; @3 ~ Normal(0, 5); @4(@2) ~ Normal(0, 1)
    mixture @5 { locations { @6 ~ Normal(0, 2) }; masses dirichlet(1) }
    kernel @0 ~ Normal(@6 + @3 * @1 + @4(@2), 1)"""
    rng, found = np.random.default_rng(0), []
    columns = [rng.normal(size=30), rng.normal(size=30), ["a", "b"] * 15]
    for text in ("y x g slope effect G mu", "p row chain draw total_log_likelihood values1 i"):
        names = text.split()
        table = dict(zip(names, columns, strict=False))
        fit = ddplang.compile(_renamed(model, names)).sample(table, chains=2, draws=50, warmup=50, seed=1)
        fit.save(tmp_path / f"{names[0]}.nc")
        fit = ddplang.load(tmp_path / f"{names[0]}.nc")
        predicted = fit.predict(table)
        assert predicted.summary()["row"].tolist() == list(range(1, 31))
        found.append([fit[names[3]], fit[names[4]], predicted, fit.mean(at={names[1]: [0, 1], names[2]: "a"})])
    assert all(map(np.array_equal, *found))
