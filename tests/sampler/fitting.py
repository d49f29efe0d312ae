"""What the tests of this folder share."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np

import ddplang

compiled = cache(ddplang.compile)

# Constants never recompile, so many tests share this one.
NORMALS = """
data y: real
const M = 1; const d = 0
const m = 0; const k = 0.2; const a = 2; const b = 1
mixture G {
  locations normal_inverse_gamma(m, k, a, b)
  masses pitman_yor(d, M)
}
kernel y ~ Normal(mu, var = s2)
"""

ORDERED = """
data y, z: real
data arm: group
const M = 1; const tie = 0.7
order rising on arm { low <= mid <= high }
slope ~ Normal(0, 3)
mixture G {
  locations {
    mu(arm) ~ Ordered(rising, start = Normal(0, 20), step = Spike(0, tie, HalfNormal(2)))
    s2 ~ InvGamma(3, 2)
  }
  masses dirichlet(M)
}
kernel y ~ Normal(mu(arm) + slope * z, var = s2)
test mu within 0.1
"""


def sample(source, data, **settings):
    return compiled(source).sample(data, **{"chains": 2, "draws": 200, "warmup": 300, "seed": 1} | settings)


def prior(source, data, draws=4000, **settings):
    return sample(source, data, chains=1, draws=draws, prior_only=True, **settings)


def assert_mean(draws, expected, slack=0.0):
    """Within 6 standard errors, found from 50 batches so that they allow for autocorrelation."""
    draws = np.asarray(draws, float)
    flat = draws.reshape(-1, *draws.shape[2:])
    batches = np.array([each.mean(axis=0) for each in np.array_split(flat, 50)])
    error = batches.std(axis=0, ddof=1) / np.sqrt(50)
    assert np.all(abs(flat.mean(axis=0) - expected) <= 6 * error + slack), (flat.mean(axis=0), expected, error)


def python(code, *arguments, **environment):
    """Starts another interpreter, which can import from this folder."""
    paths = [str(Path(__file__).parent), str(Path(ddplang.__file__).parents[1])]
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finished(process):
    output, errors = process.communicate()
    assert process.returncode == 0 and "Exception ignored" not in errors, output + errors
    return output, errors
