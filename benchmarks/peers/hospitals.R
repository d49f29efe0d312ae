# Each hospital's rows are one run, so a change in its masses touches only its own likelihood.
rows <- rows[order(rows$hospital), ]
y <- as.double(rows$dde)
sizes <- as.vector(table(rows$hospital))
J <- length(sizes)
by_hospital <- function(d) matrix(d$own, J)

mixture <- list(
  atom = quote({
    s2[h] ~ dinvgamma(2, scale = 50)
    mu[h] ~ dnorm(30, var = s2[h] / 0.1)
  }),
  column = normal_column,
  constants = list(n = length(y), J = J, first = cumsum(sizes) - sizes + 1, last = cumsum(sizes)),
  data = list(y = y),
  inits = list(mu = rep_len(c(20, 35, 12, 55, 95), K), s2 = rep_len(c(35, 90, 15, 250, 800), K)),
  monitors = c("mu", "s2"),
  quantities = function(d) by_hospital(d)[c(1, J), ] %*% pnorm(30, d$mu, sqrt(d$s2)),
  shares = function(d) normal_shares(t(by_hospital(d))[, rep(1:J, sizes)], outer(d$mu, y, "-"), d$s2))

# Dirichlet masses are normalised gammas. Each is a Gamma(a + 1) times U^(1 / a), on which walks work for a tiny a too.
masses <- dirichlet_masses(0.4, parts = J, likelihood = quote(for (j in 1:J) {
  for (h in 1:K) {
    large[j, h] ~ dgamma(1 + 5 * w[h], 1)
    decay[j, h] ~ dexp(1)
    gammas[j, h] <- large[j, h] * exp(-decay[j, h] / (5 * w[h]))
  }
  own[j, 1:K] <- gammas[j, 1:K] / sum(gammas[j, 1:K])
  all[j] ~ dsummed(f[first[j]:last[j], 1:K], own[j, 1:K])
}))
masses$inits <- c(masses$inits, list(large = matrix(1, J, K), decay = matrix(0.5, J, K)))
masses$monitors <- "own"

list(nimble_marginal = marginal_peer(mixture, masses, c("V", "mu"), c("s2", "large", "decay"), keep = 4000))
