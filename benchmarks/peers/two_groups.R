# The distance, then each group's density at 0.
quantities <- function(d) c(d$w %*% d$on, d$w %*% matrix(dnorm(0, d$mu, 1 / sqrt(d$tau)), ncol = 2))
fresh <- function(n) {
  list(start = rnorm(n, 0, 2), on = rbinom(n, 1, 0.208), size = abs(rnorm(n)), tau = rgamma(n, 2, 1))
}

# dCRP needs each location to be a stochastic node indexed by z, so it cannot use the tree's means.
flat <- list(
  atom = quote({
    start[h] ~ dnorm(0, sd = 2)
    on[h] ~ dbern(0.208)
    size[h] ~ T(dnorm(0, 1), 0, Inf)
    tau[h] ~ dgamma(2, 1)
  }),
  row = quote(y[i] ~ dnorm(start[z[i]] + upper[i] * on[z[i]] * size[z[i]], tau[z[i]])),
  constants = list(n = nrow(rows)), data = list(y = rows$y, upper = rows$group - 1),
  inits = fresh(K), monitors = c("start", "on", "size", "tau"), fresh = fresh,
  quantities = function(d) quantities(c(d, list(mu = c(d$start, d$start + d$on * d$size)))))

c(nimble_crp = crp_peer(flat, K, three_groups(rows$y)$z),
  include("ordered")(rows$y, rows$group, from = 1, way = 1, m0 = 0, a0 = 2, b0 = 1, quantities))
