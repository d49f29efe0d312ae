"""Every whole model in the docs is valid."""

import re
from pathlib import Path

import pytest
from front_models import errors

DOCS = Path(__file__).parents[2] / "docs"
MODELS = {
    f"{path.name}-{number}": block
    for path in sorted(DOCS.glob("*.md"))
    for number, block in enumerate(re.findall(r"^```ddp\n(.*?)^```", path.read_text(encoding="utf-8"), re.M | re.S), 1)
    if re.search(r"^kernel ", block, re.M)
}


@pytest.mark.parametrize("name", MODELS)
def test_model_in_the_docs(name):
    assert errors(MODELS[name]) == []
