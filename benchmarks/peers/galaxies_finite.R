# AntMAN's public wrapper spends longer on reshaping its draws than on making them, so only its sampler is timed.
velocity <- rows$velocity
points <- c(10, 20, 23, 33)

run_antman <- function(warmup, draws) {
  # It writes the prior of the variance as InvGamma(nu0 / 2, nu0 sig02 / 2).
  base <- AntMAN::AM_mix_hyperparams_uninorm(m0 = 20, k0 = 0.05, nu0 = 4, sig02 = 1)
  lengths <- AntMAN::AM_mcmc_parameters(warmup + draws, warmup, 1, verbose = 0, parallel = FALSE)
  AntMAN:::IAM_mcmc_fit(velocity, base, three_groups(velocity)$z, FALSE,
                        AntMAN::AM_mix_components_prior_pois(Lambda = 4),
                        AntMAN::AM_mix_weights_prior_gamma(gamma = 1), lengths)
}

measure_antman <- function(result, s) {
  densities <- sapply(points, function(y) sum(result$W[[s]] * dnorm(y, unlist(result$mu[[s]]), sqrt(unlist(result$sig2[[s]])))))
  c(result$K[s], result$M[s] - 1, densities)
}

list(antman = one_run_peer("AntMAN", run_antman, measure_antman))
