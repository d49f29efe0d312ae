"""Every number that a fit can give. Plots and pages are made from these, and `Fit` adds them."""

from __future__ import annotations

from ddplang.api.methods.clustering import Clustering
from ddplang.api.methods.distributions import Distributions
from ddplang.api.methods.estimating import Estimating
from ddplang.api.methods.predicting import Predicting
from ddplang.api.methods.priors import Priors
from ddplang.api.methods.regression import Regression
from ddplang.api.methods.scoring import Scoring
from ddplang.api.methods.testing import Testing


class Results(Clustering, Distributions, Estimating, Predicting, Priors, Regression, Scoring, Testing):
    pass
