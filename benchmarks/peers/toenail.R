fit_from <- function(state, warmup, draws) {
  capture.output(fit <- DPpackage::DPglmm(
    fixed = infected ~ treated * month, random = ~ 1 | patient, family = binomial("logit"), data = rows,
    prior = list(alpha = 1, mu = -2, sigma = diag(25, 1), beta0 = rep(0, 3), Sbeta0 = diag(100, 3)),
    mcmc = list(nburn = warmup, nsave = draws, nskip = 0, ndisplay = draws + 1), state = state, status = is.null(state)))
  fit
}

# Its search for starting values is slow, so that is made once and not timed.
start <- fit_from(NULL, 1, 3)$state

run_dppackage <- function(warmup, draws) {
  list(kept = fit_from(start, warmup, draws)$save.state$thetasave[, c("ncluster", "treated", "month", "treated:month")])
}

list(dppackage = one_run_peer("DPpackage", run_dppackage, function(result, s) result$kept[s, ]))
