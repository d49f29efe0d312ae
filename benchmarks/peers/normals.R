# Peers for a Dirichlet process mixture of normals with a normal-inverse-gamma base.
# The quantities are the density at `points`.
function(y, m0, k0, a0, b0, points) {
  start <- three_groups(y)
  base <- list(m0 = m0, k0 = k0, a0 = a0, b0 = b0)
  mixture <- list(
    atom = quote({
      s2[h] ~ dinvgamma(a0, scale = b0)
      mu[h] ~ dnorm(m0, var = s2[h] / k0)
    }),
    row = quote(y[i] ~ dnorm(mu[z[i]], var = s2[z[i]])),
    column = normal_column,
    constants = c(base, n = length(y)), data = list(y = y),
    inits = list(mu = start$centres, s2 = rep(b0, K)), monitors = c("mu", "s2"),
    quantities = function(d) {
      d$w %*% matrix(dnorm(rep(points, each = length(d$w)), d$mu, sqrt(d$s2)), length(d$w))
    },
    fresh = function(n) {
      s2 <- b0 / rgamma(n, a0)
      list(mu = m0 + sqrt(s2 / k0) * rnorm(n), s2 = s2)
    },
    shares = function(d) normal_shares(d$w, outer(d$mu, y, "-"), d$s2))
  bnpmix <- function(method) bnpmix_peer(
    method,
    function(mcmc) BNPmix::PYdensity(y, mcmc, c(base, strength = 1, discount = 0),
                                     list(out_type = "CLUST", out_param = TRUE)),
    function(result, s) list(mu = result$mean[[s]], s2 = result$sigma2[[s]]),
    from_partition(mixture))
  list(
    bnpmix_mar = bnpmix("MAR"), bnpmix_ics = bnpmix("ICS"), bnpmix_sli = bnpmix("SLI"),
    nimble_crp = crp_peer(mixture, 25, start$z),
    nimble_marginal = marginal_peer(mixture, dirichlet_masses(0.7), c("V", "mu"), "s2", 2e7 / length(y)),
    jags = blocked_peer(
      "tau[h] ~ dgamma(a0, b0); mu[h] ~ dnorm(m0, k0 * tau[h])", "y[i] ~ dnorm(mu[z[i]], tau[z[i]])",
      c(mixture$constants, mixture$data), list(z = start$z), c("mu", "tau"),
      function(d) mixture$quantities(c(d, list(s2 = 1 / d$tau)))))
}
