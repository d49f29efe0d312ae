import errno
import os
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from workbench_tables import SHORT, TABLES, same_draws, table

import ddplang
from ddplang.api import sampling
from ddplang.design import design
from ddplang.run import chains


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


def test_a_fit_needs_neither_its_model_nor_its_imports_again(tmp_path):
    (tmp_path / "blocks.ddp").write_text("def atoms(m) { mu ~ Normal(m, 3) }")
    path = tmp_path / "model.ddp"
    path.write_text(
        'import "blocks.ddp"\ndata row: real\nconst M = 1\ndraw ~ HalfNormal(1)\n'
        "mixture G { locations atoms(0); masses dirichlet(M) }\nkernel row ~ Normal(mu, draw)"
    )
    fit = ddplang.compile(path).sample({"row": [1, None, 2.5, 4]}, constants={"M": np.float32(2)}, **SHORT)
    fit.save(tmp_path / "fit.nc")
    for each in tmp_path.glob("*.ddp"):
        each.unlink()
    loaded = ddplang.load(tmp_path / "fit.nc")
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
        assert tree.attrs["format_version"] == 1
        assert set(tree["constant_data"]["group"].values) == {"drug", "placebo"}
        assert tree["mixtures/G"]["shift:element"].values.tolist() == ["drug", "placebo"]
        found = arviz_stats.ess(tree)["G.clusters"]
    assert float(found) == pytest.approx(fit.summary()[0]["ess_bulk"])


def test_levels_and_scales_are_read_by_meaning(fit_of, tmp_path):
    def change(groups):
        mixture = groups["/mixtures/G"].isel({"shift:element": [1, 0]})
        mixture["s2:value"] = np.exp(mixture["s2:value"]).assign_attrs(scale="identity")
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
        (lambda groups: groups["/"].attrs.update(format_version=2), "upgrade"),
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


def test_a_fit_saved_in_format_1_opens_whole(monkeypatch):
    """Never remake this file or these numbers: they stand for every fit that users have saved."""
    for chooser in ("choose_basis", "place_knots"):  # a later release may choose other knots, so none may be asked
        monkeypatch.delattr(design, chooser)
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
