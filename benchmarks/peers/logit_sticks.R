include("gestation")

standard <- function(dde) (dde - 30) / 20
masses_at <- function(d, dde) {
  V <- rbind(plogis(d$a + outer(d$b, standard(dde))), 1)
  left <- 1
  for (h in 1:K) {
    V[h, ] <- left * V[h, ]
    left <- left - V[h, ]
  }
  V
}

mixture <- list(
  atom = quote({
    mu[h] ~ dnorm(275, sd = 20)
    s2[h] ~ dinvgamma(2, scale = 100)
  }),
  column = normal_column,
  constants = list(n = length(y)), data = list(y = y),
  inits = list(mu = first_means, s2 = rep(150, K)), monitors = c("mu", "s2"),
  quantities = function(d) preterm(function(x) masses_at(d, x), function(x) d$mu, d$s2),
  shares = function(d) normal_shares(masses_at(d, rows$dde), outer(d$mu, y, "-"), d$s2))

# Folding from the last stick to the first needs no masses.
define_likelihood("dfolded", 2, quote({
  last <- dim(f)[2]
  mixed <- f[, last]
  for (back in 1:(last - 1)) mixed <- mixed + w[, last - back] * (f[, last - back] - mixed)
  total <- sum(log(mixed))
}))
masses <- list(
  code = quote({
    for (h in 1:(K - 1)) {
      a[h] ~ dnorm(0, 1)
      b[h] ~ dnorm(0, 1)
      V[1:n, h] <- 1 / (1 + exp(-a[h] - b[h] * x[1:n]))
    }
    all ~ dfolded(f[1:n, 1:K], V[1:n, 1:(K - 1)])
  }),
  data = list(x = standard(rows$dde), all = 0),
  inits = list(a = numeric(K - 1), b = numeric(K - 1)), monitors = c("a", "b"))

list(nimble_marginal = marginal_peer(mixture, masses, c("a", "b", "mu"), "s2", keep = 2000))
