import math

import pytest
from front_models import codes, errors, lowered, model

import ddplang

PLAIN = "data y: real\nmu ~ Normal(0, 1)\nkernel y ~ Normal(mu, 1)\n"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2 * 3", 7),
        ("8 - 3 - 2", 3),
        ("8 / 4 / 2", 1),
        ("-2^2", -4),
        ("(-2)^2", 4),
        ("2^3^2", 512),
        ("2^-1", 0.5),
        ("2 * -3", -6),
        ("- - 2 + +1", 3),
        ("1 + 1 < 3", 1),
        ("2 >= 3", 0),
        ("2 != 3", 1),
        ("not 1 < 2", 0),
        ("1 or 1 and 0", 1),
        ("not 0 and 0", 0),
        ("if 1 > 2 then 1 else 2 + 3", 5),
        ("if 0 then 1 else if 0 then 2 else 3", 3),
        ("[4, 5, 6][2]", 5),
        ("[[1, 2], [3, 4]][2, 1]", 3),
        ("[[1, 2], [3, 4]][1][2]", 2),
        ("(2 * [1, 2] + 1)[2]", 5),
        ("-[1, 2][2]^2", -4),
        ("diag([2, 3])[2, 2] + diag([2, 3])[1, 2]", 3),
        ("1e3 + 1E-1 + .5 + 2.", 1002.6),
        ("min(3, 1, 2) + max(1, 5)", 6),
        ("logit(logistic(0.3))", 0.3),
        ("sqrt(abs(-9)) * exp(log(2)) + log1p(0)", 6),
        ("Phi(0) + cos(pi) + sin(0)", -0.5),
        ("min(inf, 2)", 2),
        ("1 +\n 2", 3),
        ("1 + # why\n\n 2", 3),
        ("(1\n + 2\n)", 3),
        ("[1,\n 2,\n][2]", 2),
        ("if 0 then 1\n else 2", 2),
        ("if 1\n # why\n then 1\n\n else 2", 1),
        ("1 and\n 0", 0),
    ],
)
def test_value_of_an_expression(text, value):
    [constant] = lowered(f"const c = {text}\n{PLAIN}").constants
    assert math.isclose(constant.default.value, value)


def test_even_odds_matches_its_definition():
    from scipy.stats import beta

    one, three = lowered(f"const a = even_odds(0.05, 2); const b = even_odds(0.05, 2, steps = 3)\n{PLAIN}").constants
    p = one.default.value
    assert beta(2 * (1 - p), 2 * p).median() == pytest.approx(0.05)
    assert three.default.value**3 == pytest.approx(p)


@pytest.mark.parametrize(
    "source",
    [
        PLAIN.replace("\n", ";"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", " # note\n\n;\n"),
        PLAIN.replace(" ", "\t"),
        PLAIN.replace(" ", "\u00a0"),
        PLAIN.strip(),
        PLAIN + "# no newline at the end",
        "\ufeff" + PLAIN,
        "\n\n# first\n" + PLAIN,
        "\n".join(reversed(PLAIN.split("\n"))),
        *(PLAIN.replace("mu", name) for name in ("σ", "x̄", "größe", "平均", "_a1", "iffy", "notes", "kernels")),
        PLAIN.replace("~ ", "~\n  "),
        PLAIN.replace("(0, 1)", "(\n  sd = 1,\n  mean = 0,\n)"),
        'data y: real from "Body # Mass (g)"\nkernel y ~ Normal(0, 1)',
        "data y,\n  x: real\nkernel y ~ Normal(x, 1)",
        "data y: real; data f: flag\nkernel y ~ Normal(0, 1)\n  censored right if f",
        "data y: real\nkernel y ~ Normal(0, 1)\n  # why\n  rounded to 1",
        "data a, b: real\nkernel y ~ Normal(0, 1)\n  censored between a and b",
        "data y: real\nmixture G\n{\n locations\n {\n mu ~ Normal(0, 1)\n }\n masses dirichlet(1)\n}\n"
        "kernel y ~ Normal(mu, 1)",
    ],
)
def test_layouts_that_are_valid(source):
    assert codes(source) == ""


WORDS = (
    "and between by censored components const data def else from group head import labelled left locations masses "
    "mixture null on or order per real right rounded tail test then to within count increasing"
)


@pytest.mark.parametrize("word", WORDS.split())
def test_a_keyword_is_also_a_name(word):
    column = f"data y, {word}: real\nkernel y ~ Normal({word} * 2 + {word}, 1) censored left if {word} > 0"
    parameter = f"data y: real\n{word} ~ Normal(0, 1)\nkernel y ~ Normal({word}, 1)"
    process = f"data y, x: real\n{word}(x) ~ Normal(0, 1)\nkernel y ~ Normal({word}(x), 1)"
    response = f"data {word}: real\nkernel {word} ~ Normal(0, 1)"
    location = model(locations=f"a = 1\n{word} ~ Normal(0, 1)", kernel=f"y ~ Normal({word}, 1)")
    unit = model(f"data {word}: group\norder o on {word} {{ a <= {word} }}", per=f"per {word}")
    assert [codes(source) for source in (column, parameter, process, response, location, unit)] == [""] * 6


def test_a_file_may_have_a_byte_order_mark_and_crlf(tmp_path):
    path = tmp_path / "model.ddp"
    path.write_bytes(b"\xef\xbb\xbf" + PLAIN.replace("(mu", "(nu").replace("\n", "\r\n").encode())
    [error] = ddplang.check(path)
    assert (error.line, error.span.column, error.span.text) == (3, 19, "nu")


@pytest.mark.parametrize(
    ("line", "marked", "mend"),
    [
        ("a <- 1", "<", "define with `=`"),
        ("a = 2 ** 3", "*", "`^`"),
        ("a = 1 & 0", "&", "`and`"),
        ("a = 1 < 2 < 3", "<", "do not chain"),
        ("a = 'x'", "'", "double quotes"),
        ('a = "x', '"', "close the string"),
        ("a = 2 − 1", "−", "plain minus"),
        ("a = 2x", "2", "`2 * x`"),
        ("order o on y { 10mg <= 20mg }", "1", "quotes"),
        ("a = if y = 1 then 1 else 0", "=", "`==`"),
        ("a = if 1 then 2", "\n", "`else`"),
        ("a = 1\n  + 2", "+", "end the one before"),
        ("a = (1 + 2", "(", "`)`"),
        ("a ~ Normal(0\n 1)", "(", "missing comma"),
        ("data if: real", "if", "reserved"),
        ("data body.mass: real", ".", "from"),
        ("data z real", "real", "`:`"),
        ("// remark", "/", "`#`"),
        ("order o on y { 1 < 2 }", "1 < 2", "`<=`"),
    ],
)
def test_a_slip_is_marked_and_mended(line, marked, mend):
    [error] = errors(f"{line}\n{PLAIN}")
    assert (error.code, error.span.text) == ("syntax", marked)
    assert mend in error.help
