import warnings
from functools import cache
from types import SimpleNamespace

import pytest
from workbench_tables import SHORT, headers, table

import ddplang
from ddplang.shell.cli import main
from ddplang.shell.templates import starter


@pytest.fixture(autouse=True)
def _short_runs_may_warn():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(prior probability outside|has not converged|Pareto k)")
        yield


@pytest.fixture(scope="session")
def model_of():
    return cache(lambda template: ddplang.compile(starter(template, {})))


@pytest.fixture(scope="session")
def sample(model_of):
    def run(template, **settings):
        return model_of(template).sample(table(template), columns=headers(template), **SHORT | settings)

    return run


@pytest.fixture(scope="session")
def fit_of(sample):
    return cache(sample)


@pytest.fixture
def ddp(tmp_path, monkeypatch, capsys):
    """Runs the command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        try:
            status = main(list(map(str, words)))
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
