slots <- 120
speeds <- matrix(xtabs(speed ~ date + station, rows), ncol = length(unique(rows$station)))
stations <- aggregate(cbind(east, north) ~ station, rows, mean)
S <- nrow(stations)
first <- kmeans(speeds, 30, nstart = 10)

model <- list(
  # With mu inside the surfaces' prior, NIMBLE sees that they are conjugate.
  code = quote({
    mu ~ dnorm(3, 1)
    nugget ~ dinvgamma(2, scale = 0.1)
    sill ~ dinvgamma(2, scale = 0.5)
    reach ~ dunif(50, 1500)
    M ~ dgamma(2, 0.2)
    level[1:S] <- mu * unit[1:S]
    field[1:S, 1:S] <- sill * exp(-km[1:S, 1:S] / reach)
    noise[1:S, 1:S] <- nugget * I[1:S, 1:S]
    for (h in 1:K) theta[h, 1:S] ~ dmnorm(level[1:S], cov = field[1:S, 1:S])
    z[1:n] ~ dCRP(M, size = n)
    for (i in 1:n) y[i, 1:S] ~ dmnorm(theta[z[i], 1:S], cov = noise[1:S, 1:S])
  }),
  constants = list(K = slots, n = nrow(speeds), S = S, unit = rep(1, S), I = diag(S),
                   km = unname(as.matrix(dist(stations[c("east", "north")])))),
  data = list(y = speeds),
  inits = list(z = first$cluster, theta = unname(first$centers)[rep_len(1:30, slots), ],
               mu = 3, nugget = 0.1, sill = 0.5, reach = 500, M = 10),
  monitors = c("z", "nugget", "sill", "reach"))

list(nimble_crp = nimble_peer(model, function(d) {
  if (n_distinct(d$z) == slots) stop("every slot is taken, so the chain is truncated")
  c(n_distinct(d$z), d$nugget, d$sill, d$reach)
}))
