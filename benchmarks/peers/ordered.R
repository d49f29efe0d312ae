# Peers for normal components whose means are ordered on a tree of cells, with root 1. Edge j leads
# from cell from[j] to cell j + 1, upwards if way[j] is 1 and downwards if it is -1. In a draw, mu is
# components by cells, and `on`, components by edges, says where there is no tie.
function(y, cell, from, way, m0, a0, b0, quantities) {
  y <- y[order(cell)]
  cell <- sort(cell)
  J <- length(from)
  # The padding keeps a single edge a vector.
  tree <- list(J = J, from = c(from, 0), way = c(way, 0), m0 = m0, a0 = a0, b0 = b0)

  # The chain starts from the steps between the cells' means.
  level <- vapply(split(y, cell), mean, 0, USE.NAMES = FALSE)
  steps <- rep(1, K) %o% (way * (level[-1] - level[from]))
  first <- three_groups(y - (level - level[1])[cell])
  inits <- list(start = first$centres, tau = rep(a0 / b0, K), on = (steps > 0.15) + 0)

  mixture <- list(
    atom = quote({
      tau[h] ~ dgamma(a0, b0)
      start[h] ~ dnorm(m0, sd = 2)
      mu[h, 1] <- start[h]
      for (j in 1:J) {
        on[h, j] ~ dbern(0.208)
        size[h, j] ~ T(dnorm(0, 1), 0, Inf)
        mu[h, j + 1] <- mu[h, from[j]] + way[j] * on[h, j] * size[h, j]
      }
    }),
    # One node for each cell, so that a step recomputes only the cells that it moves.
    column = quote(for (g in 1:(J + 1)) {
      f[top[g]:end[g], h] <- sqrt(tau[h]) *
        exp(-0.5 * tau[h] * (y[top[g]:end[g]] - mu[h, g]) * (y[top[g]:end[g]] - mu[h, g]))
    }),
    constants = c(tree, list(top = which(!duplicated(cell)), end = cumsum(tabulate(cell)))),
    data = list(y = y), inits = c(inits, list(size = inits$on * steps)),
    monitors = c("mu", "tau", "on"), quantities = quantities,
    shares = function(d) normal_shares(d$w, matrix(d$mu, K)[, cell] - rep(y, each = K), 1 / d$tau))
  by_cell <- quote(for (g in 1:(J + 1)) all[g] ~ dsummed(f[top[g]:end[g], 1:K], w[1:K]))

  list(
    nimble_marginal = marginal_peer(mixture, dirichlet_masses(likelihood = by_cell, parts = J + 1),
                                    c("V", "start"), "tau", keep = 4e6 / length(y), jump = 0.4),
    jags = blocked_peer(
      "tau[h] ~ dgamma(a0, b0)
       start[h] ~ dnorm(m0, 0.25)
       mu[h, 1] <- start[h]
       for (j in 1:J) {
         on[h, j] ~ dbern(0.208)
         size[h, j] ~ dnorm(0, 1) T(0, )
         mu[h, j + 1] <- mu[h, from[j]] + way[j] * on[h, j] * size[h, j]
       }",
      "y[i] ~ dnorm(mu[z[i], cell[i]], tau[z[i]])",
      c(tree, list(n = length(y), y = y, cell = cell)),
      c(inits, list(V = rep(0.5, K - 1), z = first$z, size = pmax(steps, 0.1))),
      mixture$monitors, quantities))
}
