include("gestation")

knots <- c(0, 15, 25, 35, 50, 80, 180)
J <- length(knots) - 1
ramps <- function(x) sapply(1:J, function(j) approx(knots[j + 0:1], 0:1, x, rule = 2)$y)
B <- ramps(rows$dde)
smoker <- as.double(rows$smoker == "yes")
means <- function(d, basis) d$start - matrix(d$fall, K) %*% basis

mixture <- list(
  shared = quote(smoking ~ dnorm(0, sd = 5)),
  atom = quote({
    start[h] ~ dnorm(275, sd = 20)
    tau[h] ~ dgamma(2, 100)
    for (j in 1:J) {
      on[h, j] ~ dbern(0.208)
      size[h, j] ~ T(dnorm(0, sd = 8), 0, Inf)
      fall[h, j] <- on[h, j] * size[h, j]
    }
  }),
  column = quote({
    # A node of its own, so that moves of the other variables do not repeat the product.
    decline[1:n, h] <- B[1:n, 1:J] %*% fall[h, 1:J]
    e[1:n, h] <- y[1:n] - smoking * smoker[1:n] - start[h] + decline[1:n, h]
    f[1:n, h] <- sqrt(tau[h]) * exp(-0.5 * tau[h] * e[1:n, h] * e[1:n, h])
  }),
  constants = list(n = length(y), J = J), data = list(y = y, smoker = smoker, B = B),
  inits = list(smoking = 0, start = first_means, tau = rep(1 / 150, K), on = matrix(1, K, J),
               size = matrix(1, K, J)),
  monitors = c("smoking", "start", "fall", "tau"),
  quantities = function(d) c(d$smoking, preterm(function(x) d$w, function(x) means(d, ramps(x)), 1 / d$tau)),
  shares = function(d) normal_shares(d$w, means(d, t(B)) - rep(y - d$smoking * smoker, each = K), 1 / d$tau))

list(nimble_marginal = marginal_peer(mixture, dirichlet_masses(), c("V", "start", "smoking"), "tau",
                                     keep = 2000, jump = 4))
