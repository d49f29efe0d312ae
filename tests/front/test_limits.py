"""Each limit, and programs whose naive analysis would never end."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from front_models import codes, errors, model

import ddplang

STEPS = "start = Normal(0, 1), step = HalfNormal(1)"


def listed(count, text="{}"):
    return ", ".join(text.format(i) for i in range(count))


def chained(first, link, count):
    """Definitions d0 to d<count>, each written in terms of the one before, `D`."""
    return "\n".join(
        [f"d0 = {first}", *(f"d{i + 1} = " + link.format(i=i).replace("D", f"d{i}") for i in range(count))]
    )


BEYOND = {
    "200,000 characters": "#" * 200_000,
    "150 operations deep": "a = " + "(" * 5000 + "1" + ")" * 5000,
    "2,000 names": "\n".join(f"a{i} = 1" for i in range(2001)),
    "50,000 operations": chained(f"[{listed(400)}]", "D + 1", 200),
    "2,000 rows": f"a ~ InvWishart(3000, diag([{listed(2001)}]))",
    "300 cells": f"order o on (g, site, k) {{ (_, _, _) <= (0, 0, 0); {listed(90, '({0}, {0}, {0})')} }}".replace(
        "), (", "); ("
    ),
    "50,000 relations": f"order o on g {{ {listed(290).replace(',', ';')}; {'_ <= _; ' * 100} }}",
    "200 knots": f"a(x) ~ Monotone(increasing, [{listed(201)}], {STEPS})",
    "nested too deeply": "\n".join(reversed(chained("1", "D + 1", 1000).split("\n"))),
}


WIDE = "def wide() {\n" + "\n".join(f"a{i} = 1" for i in range(500)) + "\n}\n"
USES = "\n".join(f"mixture H{i} {{ locations wide(); masses dirichlet(1) }}" for i in range(500))
CAPPED = """
import json, resource, sys
from pathlib import Path
import ddplang, psutil, scipy.special
room = psutil.Process().memory_info().vms + 3 * 2**28  # BLAS reserves addresses for each core as it loads
resource.setrlimit(resource.RLIMIT_AS, (room, room))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
print(json.dumps([[str(each)[:300] for each in ddplang.check(Path(name))] for name in sys.argv[1:]]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not cap a process's memory")
def test_beyond_each_limit_under_a_cap_on_memory_and_time(tmp_path):
    """Each use of a def counts. The last file is far larger than the cap, though it takes no room on disk."""
    cases = [(limit, model(extra)) for limit, extra in BEYOND.items()]
    cases += [
        ("2,000 names", model(WIDE + USES)),
        ("from 2 to 200", model("a(x) ~ Spline(1e15, coef = Normal(0, 1))")),
        ("in [1, 20000]", model(rest="components 1e15; null")),
        ("50", model('import "1.part"')),
        ("200,000 characters", ""),
    ]
    for i in range(1, 60):
        (tmp_path / f"{i}.part").write_text(f'import "{i + 1}.part"\n' * 2)
    paths = [tmp_path / f"{k}.ddp" for k in range(len(cases))]
    for path, (_, source) in zip(paths, cases, strict=True):
        path.write_text(source)
    os.truncate(paths[-1], 2**32)
    environment = os.environ | {"PYTHONPATH": str(Path(ddplang.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", CAPPED, *paths], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for (limit, _), findings in zip(cases, json.loads(done.stdout), strict=True):
        [error] = [each for each in findings if each.startswith("error")]
        assert limit in error and error.startswith("error[limit]") != limit.startswith(("from", "in"))


def test_components():
    assert [codes(model(rest=f"components {count}; null")) for count in (20_000, 20_001)] == ["", "support"]


@pytest.mark.parametrize(("depth", "found"), [(50, []), (51, ["limit"])])
def test_imports(tmp_path, depth, found):
    for i in range(1, depth + 1):
        (tmp_path / f"{i}.ddp").write_text(f'import "{min(i + 1, depth)}.ddp"')
    (tmp_path / "main.ddp").write_text(model('import "1.ddp"'))
    assert [finding.code for finding in ddplang.check(tmp_path / "main.ddp")] == found


def test_a_flood_of_errors_is_cut_short():
    assert len(errors(model("\n".join(f"a{i} = b{i}" for i in range(500))))) == 50


@pytest.mark.parametrize("level", ["1e999999999", "1e-999999999"])
def test_a_level_with_a_vast_exponent_is_not_spelt_out(level):
    [order] = ddplang.compile(model(f"order o on g {{ {level} <= 2 }}")).program.orders
    assert len(order.cells[0][0]) < 2000


def test_a_long_run_of_digits():
    assert codes(model("a = " + "1" * 100_000 + "x")) == "syntax"


@pytest.mark.parametrize(
    "link",
    [
        "D + D",
        "D * D + D",
        "(D + x) * (D - w) / (1 + D ^ 2)",
        "if x > {i} then D + 1 else D * 2",
        "if D > {i} then D - 1 else D + 1",
    ],
)
def test_chains_of_definitions_that_double(link):
    source = model(chained("mu", link, 60), kernel="y ~ Normal(0, d60)")
    assert codes(source, {"y": [0], "x": [1], "w": [1]}) in ("support", "data")


@pytest.mark.parametrize("link", ["D * D", "if x > {i} then D / 2 else D / h", "if U > 0.5 then D / h else D * U"])
def test_chains_of_sticks_that_double(link):
    masses = "U ~ Beta(1, 1)\n" + chained("U / h ^ 2", link, 40) + "\nV = d40"
    assert codes(model(masses=masses)) in ("mass-not-exhausted", "mass-unproven")


def test_a_chain_of_conditions_that_doubles():
    assert codes(model(chained("mu > 0", "D and D", 60), kernel="y ~ Normal(0, if d60 then mu else 1)")) == ""


def test_nested_comparisons_and_calls():
    link = f"link(_) ~ Monotone(increasing, [0, 1], {STEPS})"
    assert codes(model(f"{link}\na = {'(' * 40}mu{' < 1)' * 40}\nb = {'link(' * 40}mu{')' * 40}")) == ""


def test_a_long_vector_indexed_by_a_column():
    assert codes(model(kernel=f"y ~ Normal(mu, exp(mu) * [{listed(400, '{}.5')}][k])")) == ""
