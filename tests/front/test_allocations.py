"""What `allocations` proves, and what it refuses."""

import pytest

import ddplang

MODEL = """
data y, east, north: real
data day, site: group
{top}
mixture G {per} {{
  locations {{ mu ~ Normal(0, 1); r ~ Gamma(2, 2) }}
  {masses}
  {line}
}}
kernel y ~ Normal({mean}, 1)
"""
PARTS = {
    "top": "",
    "per": "per day",
    "masses": "masses dirichlet(1)",
    "line": "allocations(east, north) ~ GP(Matern32(1, 2))",
    "mean": "mu",
}
TABLE = {"y": [1, 2, 3, 4], "east": [0, 1, 0, 0], "north": [0, 0, 1, 1], "day": [1, 1, 2, 2], "site": list("abcc")}


def source(**changes):
    return MODEL.format(**PARTS | changes)


def errors(text, *data, **options):
    return [each for each in ddplang.check(text, *data, **options) if each.severity == "error"]


@pytest.mark.parametrize("sd", ["1", "var = 1", "sd = 3 - 2", "one"])
def test_a_unit_sd_is_proved(sd):
    model = ddplang.compile(source(top="const one = 1", line=f"allocations(east) ~ GP(Matern12({sd}, range = 2))"))
    assert any("leaves the masses of G unchanged" in proof for proof in model.proofs)


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"line": "allocations(east) ~ GP(Matern12(2, 1))"}, "support", "must be 1, not 2"),
        ({"top": "s ~ Gamma(9, 9)", "line": "allocations(east) ~ GP(Matern12(s, 1))"}, "support", "cannot be proved"),
        ({"line": "allocations(east) ~ GP(Matern12(1, -1))"}, "support", "range"),
        ({"per": ""}, "type", "no `per`"),
        ({"line": "allocations(east) ~ Normal(0, 1)"}, "type", "drawn from a `GP`"),
        ({"line": "allocations(site) ~ GP(Matern12(1, 1))"}, "type", "numeric columns"),
        ({"line": "allocations(east) ~ GP(Matern12(1, r))"}, "type", "a column or a location"),
        ({"line": "allocations(east) ~ GP(Matern12(1, exp(north)))"}, "type", "a column or a location"),
        ({"line": "allocations(y) ~ GP(Matern12(1, 1))"}, "circular", "the response `y`"),
        ({"line": f"{PARTS['line']}; {PARTS['line']}"}, "type", "twice"),
        ({"top": "latent u per day ~ Normal(mu, 1)", "mean": "u"}, "type", "a component for each place"),
        ({"masses": "masses dirichlet(1); masses by site ~ DP(1)"}, "type", "not built for `masses by`"),
        (
            {"top": "mixture K per day { masses dirichlet(1) }", "masses": "masses { V(K) ~ Beta(1, 1) }"},
            "type",
            "is a group column",
        ),
    ],
)
def test_what_is_no_model_or_is_not_built_is_refused_by_name(changes, code, words):
    assert [each for each in errors(source(**changes)) if each.code == code and words in each.message]


def test_a_run_cannot_change_the_sd():
    text = source(top="const one = 1", line="allocations(east) ~ GP(Matern12(one, 2))")
    with pytest.raises(ddplang.ModelError, match="must be 1, not 2"):
        ddplang.compile(text).explain(TABLE, constants={"one": 2})


def test_the_word_is_not_reserved():
    assert not errors(source(top="allocations ~ Normal(0, 1)", mean="mu + allocations"))


def test_sticks_may_vary_within_a_unit_only_under_it():
    assert not errors(source(masses="masses logit_sticks(east, 1)"), TABLE)
    assert errors(source(masses="masses logit_sticks(east, 1)", line=""), TABLE)


def test_a_place_must_be_given_and_finite():
    [blank] = errors(source(), TABLE | {"east": [0, None, 0, 0]})
    assert "`east` is blank" in blank.message


def test_rows_at_one_place_cannot_have_different_labels():
    text = """
    data y, east: real; data day, known: group
    mixture G per day {
      head labelled by known { A { mu ~ Normal(0, 1) }; B { mu ~ Normal(1, 1) }; masses ~ Dirichlet(1, 1) }
      allocations(east) ~ GP(Matern12(1, 1))
    }
    kernel y ~ Normal(mu, 1)"""
    assert not errors(text, TABLE | {"known": ["A", "B", "A", None]})
    [clash] = errors(text, TABLE | {"known": ["A", "B", "A", "B"]})
    assert "labels must agree" in clash.message


def test_degrees_on_a_plane_are_noticed():
    text = source().replace("east", "lon").replace("north", "lat")
    found = ddplang.check(text, TABLE | {"lon": TABLE["east"], "lat": TABLE["north"]})
    assert "planar-degrees" in [each.code for each in found]
