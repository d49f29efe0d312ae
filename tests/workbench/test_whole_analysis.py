"""One pass through every library that ddplang relies on. CI repeats it on the newest Python."""

import numpy as np
import pytest

import ddplang


def test_fit_save_load_compare_plot_and_report(sample, fit_of, tmp_path):
    import arviz_stats

    fit = ddplang.load(fit_of("density").save(tmp_path / "fit.nc"))
    assert np.array_equal(fit.predict(), fit_of("density").predict())

    tree = fit.to_arviz()
    assert float(arviz_stats.ess(tree)["G.clusters"]) == pytest.approx(fit.summary()[0]["ess_bulk"], rel=0.01)
    assert arviz_stats.loo(tree).elpd == pytest.approx(fit.loo().elpd, abs=2)

    ranked = ddplang.compare(scattered=sample("density", constants={"M": 100}), usual=fit)
    assert ranked["model"].tolist() == ["usual", "scattered"]

    fit.plot(path=tmp_path / "density.png")
    assert (tmp_path / "density.png").read_bytes().startswith(b"\x89PNG")
    page = fit.report(tmp_path / "fit.html").read_text("utf-8")
    assert "data:image/png" in page and "could not be made" not in page
