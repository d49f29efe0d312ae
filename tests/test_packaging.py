"""What is stated in more than one place."""

import tomllib
from pathlib import Path

import ddplang

ROOT = Path(__file__).parents[1]


def test_the_python_and_r_packages_have_one_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert project["version"] == ddplang.__version__
    assert f"Version: {ddplang.__version__}" in (ROOT / "r" / "DESCRIPTION").read_text("utf-8").splitlines()
