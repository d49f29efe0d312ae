"""What the joint test leaves out: starting, warming up, and reading the draws."""

import warnings

import numpy as np
from joint import joint_test
from programs import TABLE

from ddplang import Data, DdpWarning
from ddplang.posterior.conditions import read_by
from ddplang.posterior.functionals import names_of
from ddplang.sampler.samples import LOG_REST


def run_from_scratch(model, design, warmup, draws, chains=4, table=TABLE):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DdpWarning)
        fit = model.sample(
            Data(design.columns.values | table, as_is=True), chains, draws, warmup, thin=1, seed=1, cores=1
        )
    trace, layout = fit.fitted.samples.trace.copy(), fit.fitted.samples.layout
    rests = np.add(layout.summaries, LOG_REST)
    trace[:, rests] = np.exp(trace[:, rests])  # finitely many components may leave none
    assert np.isfinite(trace).all()
    return fit


def run_and_read(model):
    """Small enough to be interpreted."""
    _, sampler = joint_test(model, TABLE, replicates=2, sweeps=1)
    fit = run_from_scratch(model, sampler.design, warmup=2, draws=1, chains=1)
    y = names_of(fit.fitted.program, "y")[-1]
    at = {
        name: TABLE[name][1] for name in {each.name for each in read_by(fit.fitted.program, [y])} & TABLE.keys() - {"u"}
    }
    median = fit.quantile(0.5, at, response=y).item()
    below, reached = fit.cdf([median - 1e-4, median + 1e-4], at, response=y)[0, 0]
    assert below < 0.5 <= reached
    assert np.isclose(reached + fit.survival(median + 1e-4, at, response=y).item(), 1)
    assert fit.density(median, at, response=y).item() > 0
    assert np.isfinite(fit.predict()).all() and np.isfinite(fit.imputed()).all()
    assert np.isfinite(model.simulate(TABLE, seed=1).data[y]).all()
