import errno
import json
import os
import re
import shutil
import unicodedata
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy.special import expit
from workbench_tables import SHORT, TABLES, same_draws, table

import ddplang
from ddplang.api import sampling
from ddplang.design import design
from ddplang.diagnostics import Source
from ddplang.fitting import chains
from ddplang.ir import library


@pytest.fixture
def saved(fit_of, tmp_path):
    return fit_of("ordered-groups").save(tmp_path / "fit.nc")


def rewritten(path, change):
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        groups = tree.load().to_dict()
    change(groups)
    xr.DataTree.from_dict(groups).to_netcdf(path, engine="h5netcdf")
    return path


@pytest.mark.parametrize("template", TABLES)
def test_a_loaded_fit_is_the_same_and_extends_to_one_longer_run(template, fit_of, sample, tmp_path):
    fit = fit_of(template)
    loaded = ddplang.load(fit.save(tmp_path / "fit.nc"))
    assert same_draws(fit, loaded)
    assert np.array_equal(fit.predict(), loaded.predict())
    assert (loaded.seed, loaded.data_hash, loaded.timings) == (fit.seed, fit.data_hash, fit.timings)
    assert same_draws(loaded.extend(15), sample(template, draws=SHORT["draws"] + 15))
    assert loaded.draws == SHORT["draws"]


@pytest.fixture
def changed_library(monkeypatch):
    def change():
        text = "def dirichlet(M) { V ~ Beta(1, 50 * M) }\ndef normal_inverse_gamma(m) { mu ~ Normal(m, 1) }"
        monkeypatch.setattr(library, "standard_defs", lambda: library._defs_in(Source("stdlib", text)))

    return change


@pytest.fixture
def importing(tmp_path):
    """A fit of a model that imports two files of one name, by an absolute and by a relative path."""
    folder = tmp_path / "jane-doe"
    (folder / "secret").mkdir(parents=True)
    (folder / "blocks.ddp").write_text('import "secret/blocks.ddp"; import "model.ddp"')
    (folder / "secret" / "blocks.ddp").write_text("def atoms(m) { mu ~ Normal(m, 3) }")
    (folder / "model.ddp").write_text(
        f'import "{folder.as_posix()}/blocks.ddp"\ndata row: real\nconst M = 1\ndraw ~ HalfNormal(1)\n'
        "mixture G { locations atoms(0); masses dirichlet(M) }\nkernel row ~ Normal(mu, draw)"
    )
    model = ddplang.compile(folder / "model.ddp")
    return partial(model.sample, {"row": [1, None, 2.5, 4]}, constants={"M": np.float32(2)}, **SHORT)


def test_nothing_that_gets_shared_holds_a_path(importing, tmp_path):
    fit = importing()
    stored = fit.save(tmp_path / "fit.nc").read_bytes().decode("latin-1")
    for text in (stored, fit.report(tmp_path / "fit.html").read_text("utf-8"), fit._repr_html_(), repr(fit)):
        assert "model.ddp" in text and not re.search("jane-doe|secret", text)
    with xr.open_datatree(tmp_path / "fit.nc") as tree:
        assert list(json.loads(tree.attrs["imports"])) == ["blocks.ddp", "blocks-2.ddp", "<standard library>"]


def test_a_run_with_imports_resumes_unless_a_standard_def_has_changed(importing, tmp_path, changed_library):
    def unfinish(groups):
        groups["/"].attrs["run"] = groups["/"].attrs["run"].replace('"draws"', '"checkpoint"')

    path = rewritten(importing().save(tmp_path / "fit.nc"), unfinish)
    with pytest.warns(ddplang.DdpWarning, match="resuming"):
        importing(output=path)
    changed_library()
    model = ddplang.compile(tmp_path / "jane-doe" / "model.ddp")
    with pytest.raises(ddplang.FileError, match="differs from this one in its model;"):
        model.sample(*importing.args, **importing.keywords, output=rewritten(path, unfinish))


def test_every_name_in_a_file_is_legal_in_netcdf(tmp_path):
    accented, long = "e\u0301", "é" * 130
    source = f"""data {accented}: real from "mg/kg (dry) "; data {long}: group
        {long}_({long}) ~ Normal(0, 1); kernel {accented} ~ Normal({long}_({long}), 1)"""
    fit = ddplang.compile(source).sample({"mg/kg (dry) ": [1, 2, 3], long: ["a/b", "(c)", "-d"]}, **SHORT)
    with xr.open_datatree(fit.save(tmp_path / "fit.nc")) as tree:
        names = [name for node in tree.subtree for name in (*node.children, *node.variables, *node.dims)]
    for name in names:
        assert re.fullmatch(r"\w[^/\x00-\x1f\x7f]*(?<! )", name) and len(name.encode()) < 256
        assert unicodedata.is_normalized("NFC", name)
    loaded = ddplang.load(tmp_path / "fit.nc")
    assert np.array_equal(loaded[f"{long}_"]["a/b"], fit[f"{long}_"]["a/b"])
    assert np.array_equal(loaded.predict(), fit.predict())
    with pytest.raises(ddplang.FileError, match="not text"):
        fit.model.sample({"mg/kg (dry) ": [1, 2], long: ["a\0b", "c"]}, **SHORT).save(tmp_path / "fit.nc")


def test_a_fit_needs_neither_its_files_nor_the_standard_library_again(importing, tmp_path, changed_library):
    fit = importing()
    fit.save(tmp_path / "fit.nc")
    shutil.rmtree(tmp_path / "jane-doe")
    changed_library()
    loaded = ddplang.load(ddplang.load(tmp_path / "fit.nc").save(tmp_path / "again.nc"))
    assert np.array_equal(loaded.imputed(), fit.imputed())
    assert np.array_equal(loaded["draw"], fit["draw"])
    assert np.array_equal(loaded.density([0, 9]), fit.density([0, 9]))


def test_draws_from_the_prior_are_saved_and_extended(sample, tmp_path):
    loaded = ddplang.load(sample("density", prior_only=True).save(tmp_path / "fit.nc"))
    assert same_draws(loaded.extend(5), sample("density", prior_only=True, draws=SHORT["draws"] + 5))
    with pytest.raises(ddplang.UsageError, match="how many"):
        loaded.extend()


def test_arviz_and_xarray_open_the_file(fit_of, tmp_path):
    import arviz_stats

    fit = fit_of("survival")
    with xr.open_datatree(fit.save(tmp_path / "fit.nc")) as tree:
        assert tree.attrs["format_version"] == 2
        assert set(tree["constant_data"]["group"].values) == {"drug", "placebo"}
        assert tree["mixtures/G"]["masses.V:element"].values.tolist() == ["drug", "placebo"]
        found = arviz_stats.ess(tree)["G.clusters"]
    assert float(found) == pytest.approx(fit.summary()[0]["ess_bulk"])


def test_levels_and_scales_are_read_by_meaning(fit_of, tmp_path):
    def change(groups):
        mixture = groups["/mixtures/G"].isel({"masses.V:element": [1, 0]})
        mixture["masses.V:value"] = expit(mixture["masses.V:value"]).assign_attrs(scale="identity")
        groups["/mixtures/G"] = mixture

    fit = fit_of("survival")
    loaded = ddplang.load(rewritten(fit.save(tmp_path / "fit.nc"), change))
    np.testing.assert_allclose(*(each.survival(100, at={"group": "drug"}) for each in (fit, loaded)))


@pytest.mark.parametrize(
    "change",
    [
        lambda groups: groups.pop("/sampler"),
        lambda groups: groups["/sampler"].attrs.update(layout="another release"),
        lambda groups: groups["/sampler"]["state"].values.fill(7),
    ],
)
def test_without_a_usable_state_extending_warms_up_again(saved, fit_of, change):
    with pytest.warns(ddplang.DdpWarning, match="warm up again"):
        longer = ddplang.load(rewritten(saved, change)).extend(10)
    assert np.array_equal(longer["G.clusters"][:, : SHORT["draws"]], fit_of("ordered-groups")["G.clusters"])
    assert len(set(longer.fitted.samples.keys)) == 2 * (SHORT["draws"] + 10)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda groups: groups["/"].attrs.update(format_version=3), "upgrade"),
        (lambda groups: groups["/"].attrs.clear(), "not one that ddplang saved"),
        (lambda groups: groups.pop("/shared"), "lacks 'shared'"),
        (lambda groups: groups["/observed_data"]["y"].values.fill(1), "hash"),
        (lambda groups: groups["/mixtures/G"]["components"].values.fill(99), "do not add up"),
    ],
)
def test_a_changed_file_is_refused(saved, change, message):
    with pytest.raises(ddplang.FileError, match=message):
        ddplang.load(rewritten(saved, change))


@pytest.mark.parametrize("kept", [0, 100, 20_000])
def test_a_cut_file_is_refused(saved, kept):
    saved.write_bytes(saved.read_bytes()[:kept])
    with pytest.raises(ddplang.FileError, match="damaged"):
        ddplang.load(saved)


def test_a_runs_warnings_are_kept_with_it(model_of, tmp_path):
    falling = {"y": -table("ordered-groups")["Weight"], "group": table("ordered-groups")["Arm"]}
    with pytest.warns(ddplang.DdpWarning) as caught:
        model_of("ordered-groups").sample(falling, output=tmp_path / "fit.nc", **SHORT)
    assert ddplang.load(tmp_path / "fit.nc").cautions == [str(each.message) for each in caught]


def full_disk(_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_the_earlier_file_survives_a_full_disk(saved, fit_of, monkeypatch):
    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ddplang.FileError, match="No space"):
        fit_of("density").save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_run_that_cannot_be_saved_is_still_returned(sample, fit_of, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.warns(ddplang.DdpWarning, match="NOT saved"):
        assert same_draws(sample("density", output=tmp_path / "fit.nc"), fit_of("density"))


class Killed(BaseException):
    pass


@pytest.fixture
def killed(sample, tmp_path, monkeypatch):
    """Leaves the checkpoint that a run wrote once its position passed a test."""

    def run(is_far_enough, **settings):
        def checkpoint(saver, so_far):
            if is_far_enough(made := so_far()):
                saver.save(saver.record(made))
                raise Killed

        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(chains, "_STRETCH_SECONDS", 1e-9)
            patch.setattr(sampling._Saver, "__call__", checkpoint)
            sample("ordered-groups", output=tmp_path / "fit.nc", **settings)
        return tmp_path / "fit.nc"

    return run


@pytest.mark.parametrize("is_far_enough", [lambda run: run.position.warmed == 40, lambda run: len(run.samples) > 20])
def test_a_killed_run_resumes_to_the_same_draws(killed, sample, fit_of, is_far_enough):
    path = killed(is_far_enough)
    with pytest.warns(ddplang.DdpWarning, match="resuming"):
        resumed = sample("ordered-groups", output=path, seed=None)
    assert same_draws(resumed, fit_of("ordered-groups"))
    assert ddplang.load(path).stopped_by == "draws"


def test_extend_finishes_a_run_that_was_to_go_on_until_converged(killed, sample):
    settings = {"draws": None, "max_draws": 50}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ddplang.DdpWarning)
        finished = ddplang.load(killed(lambda run: len(run.samples) > 20, **settings)).extend()
        assert same_draws(finished, sample("ordered-groups", **settings))
    assert finished.stopped_by == "max_draws"


def test_another_run_does_not_overwrite_a_checkpoint(killed, sample):
    before = (path := killed(lambda run: len(run.samples) > 20)).read_bytes()
    with pytest.raises(ddplang.FileError, match="differs from this one in its constants"):
        sample("ordered-groups", output=path, constants={"M": 2})
    assert path.read_bytes() == before


def test_a_fit_saved_in_format_1_opens_whole(monkeypatch, changed_library):
    """Never remake this file or these numbers: they stand for every fit that users have saved."""
    for chooser in ("choose_basis", "place_knots"):  # a later release may choose other knots, so none may be asked
        monkeypatch.delattr(design, chooser)
    changed_library()
    fit = ddplang.load(Path(__file__).parent / "format-1.nc")
    at = {"arm": "high", "site": "b", "x": 0.5}
    assert (fit.chains, fit.draws, fit.seed) == (2, 5, 1)
    assert fit.keys() == ["shift", "f", "g", "Usual.mu", "Usual.mass", "G.clusters", "H.clusters"]
    assert fit.cdf(1.0, at=at | {"subject": "s3"}).mean() == pytest.approx(0.1603790557, rel=1e-6)
    assert fit.cdf(1.0, at=at).mean() == pytest.approx(0.4865248423, rel=1e-6)
    assert fit.distance("mu", "none", "high").mean() == pytest.approx(0.9528302975, rel=1e-6)
    assert fit["shift"]["b"].mean() == pytest.approx(-0.4115369258)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*warm up again")
        assert fit.extend(2).draws == 7


def test_format_2_opens_as_release_0_4_0_read_it():
    fit = ddplang.load(Path(__file__).parent / "format-2.nc")
    assert fit.keys() == ["b", "S", "G.clusters"]
    assert fit.cdf(1.0, at={"arm": "high", "x": 0.5}).mean() == pytest.approx(0.6360258651, rel=1e-6)
    assert fit["S"].mean() == pytest.approx(0.1340397772)
    assert np.asarray(fit.imputed()).mean() == pytest.approx(-0.0420545434)


def test_format_1_with_imports_from_windows_and_no_mixture(tmp_path):
    """Release 0.3.0 gave these numbers for this file."""
    fit = ddplang.load(Path(__file__).parent / "format-1-plain.nc")
    assert fit["m"].mean() == pytest.approx(0.6719842452)
    assert fit.cdf(1.0).mean() == pytest.approx(0.6225408998)
    assert b"jane" not in fit.save(tmp_path / "fit.nc").read_bytes()
