include("gestation")

mixture <- list(
  atom = quote({
    a[h] ~ dnorm(275, sd = 20)
    b[h] ~ dnorm(0, sd = 0.2)
    s2[h] ~ dinvgamma(2, scale = 100)
  }),
  row = quote(y[i] ~ dnorm(a[z[i]] + b[z[i]] * x[i], var = s2[z[i]])),
  column = quote({
    e[1:n, h] <- y[1:n] - a[h] - b[h] * x[1:n]
    f[1:n, h] <- exp(e[1:n, h] * e[1:n, h] * (-0.5 / s2[h])) / sqrt(s2[h])
  }),
  # dCRP needs the covariate as data, not as a constant.
  constants = list(n = length(y)), data = list(y = y, x = rows$dde),
  inits = list(a = first_means, b = numeric(K), s2 = rep(150, K)), monitors = c("a", "b", "s2"),
  quantities = function(d) preterm(function(x) d$w, function(x) d$a + d$b * x, d$s2),
  fresh = function(n) list(a = rnorm(n, 275, 20), b = rnorm(n, 0, 0.2), s2 = 100 / rgamma(n, 2)),
  shares = function(d) normal_shares(d$w, d$a + outer(d$b, rows$dde) - rep(y, each = K), d$s2))

bnpmix <- function(method) bnpmix_peer(
  method,
  # It returns locations only along with densities, so the grid is a single point.
  function(mcmc) BNPmix::PYregression(
    y, rows$dde, mcmc,
    list(m0 = c(275, 0), S0 = diag(c(400, 0.04)), a0 = 2, b0 = 100, strength = 1, discount = 0),
    list(out_type = "FULL", out_param = TRUE, grid_x = 10, grid_y = 259)),
  function(result, s) list(a = result$beta[[s]][, 1], b = result$beta[[s]][, 2], s2 = result$sigma2[[s]]),
  from_partition(mixture))

list(
  bnpmix_ics = bnpmix("ICS"), bnpmix_mar = bnpmix("MAR"),
  nimble_marginal = marginal_peer(mixture, dirichlet_masses(), c("V", "a", "b"), "s2", keep = 2000))
