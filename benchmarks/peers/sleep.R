times <- unclass(xtabs(reaction ~ subject + day, rows))
n <- nrow(times)
days <- cbind(1, sort(unique(rows$day)))

model <- list(
  # With a subject's readings as one vector, NIMBLE sees that its line is conjugate.
  code = quote({
    noise ~ dinvgamma(2, scale = 500)
    within[1:2, 1:2] ~ dinvwish(scale[1:2, 1:2], 3)
    errors[1:D, 1:D] <- noise * I[1:D, 1:D]
    z[1:n] ~ dCRP(1, size = n)
    for (i in 1:n) {
      centre[i, 1:2] ~ dmnorm(middle[1:2], cov = reach[1:2, 1:2])
      line[i, 1:2] ~ dmnorm(centre[z[i], 1:2], cov = within[1:2, 1:2])
      expected[i, 1:D] <- days[1:D, 1:2] %*% line[i, 1:2]
      y[i, 1:D] ~ dmnorm(expected[i, 1:D], cov = errors[1:D, 1:D])
    }
  }),
  constants = list(n = n, D = nrow(days), days = days, I = diag(nrow(days)), scale = diag(c(400, 25)),
                   middle = c(250, 10), reach = diag(c(2500, 100))),
  data = list(y = unname(times)),
  inits = list(z = rep(1, n), noise = 600, within = diag(c(400, 25)), centre = cbind(rep(250, n), 10),
               line = cbind(rep(250, n), 10)),
  monitors = c("z", "noise", "centre", "within"))

measure <- from_partition(list(
  fresh = function(count) list(level = rnorm(count, 250, 50), slope = rnorm(count, 10, 10)),
  quantities = function(d) c(d$noise, sum(d$w * d$level), sum(d$w * (d$level + 9 * d$slope)))))

list(nimble_crp = nimble_peer(model, function(d) measure(c(d, list(level = d$centre[1:n], slope = d$centre[n + 1:n])))))
