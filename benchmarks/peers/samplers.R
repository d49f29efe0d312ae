# Three ways to sample a mixture, built from one description of it: a list with
#   atom             NIMBLE code for the prior of component h
#   row              NIMBLE code for row i, given its component z[i]
#   column           NIMBLE code for f[, h], the kernel's density at every row up to a constant
#   shared           NIMBLE code for the priors of shared parameters, if any
#   constants, data  as NIMBLE takes them
#   inits, monitors  starting values of the K components, and the variables that a draw holds
#   quantities(d)    the workload's quantities but the cluster count; d$w holds the masses
#   fresh(n)         n components from the prior, for the samplers that keep only a partition
#   shares(d)        mass times density, components by rows, for those that keep no partition

K <- 20  # where the sticks are truncated

# Joins pieces of NIMBLE code into one flat block.
block <- function(...) {
  lines <- lapply(list(...), function(x) if (is.call(x) && x[[1]] == "{") as.list(x)[-1] else x)
  as.call(c(as.name("{"), unlist(lines)))
}

n_distinct <- function(z) sum(tabulate(z) > 0)
stick_masses <- function(V) c(V, 1) * cumprod(c(1, 1 - V))
normal_shares <- function(w, residual, s2) w / sqrt(s2) * exp(-residual^2 / (2 * s2))
normal_column <- quote(f[1:n, h] <- exp((y[1:n] - mu[h]) * (y[1:n] - mu[h]) * (-0.5 / s2[h])) / sqrt(s2[h]))

# A partition becomes a draw of the whole Dirichlet process (M = 1), as ddplang's functionals are:
# Dirichlet masses for the clusters, and the remainder broken over ten new components.
from_partition <- function(mixture) function(d) {
  new <- mixture$fresh(10)
  sizes <- tabulate(d$z, length(d[[names(new)[1]]]))
  w <- c(rgamma(length(sizes), sizes), rexp(1) * stick_masses(runif(9)))
  for (name in names(new)) d[[name]] <- c(d[[name]], new[[name]])
  d$w <- w / sum(w)
  c(sum(sizes > 0), mixture$quantities(d))
}

# The cluster count needs allocations, so they are drawn from their conditional.
from_marginal <- function(mixture) function(d) {
  p <- mixture$shares(d)
  left <- runif(ncol(p)) * colSums(p)
  z <- 1
  for (h in seq_len(K - 1)) {
    left <- left - p[h, ]
    z <- z + (left > 0)
  }
  c(n_distinct(z), mixture$quantities(d))
}

# NIMBLE's Chinese restaurant process, with room for `slots` clusters and starting from z.
crp_peer <- function(mixture, slots, z) {
  nimble_peer(
    list(code = block(quote(z[1:n] ~ dCRP(1, size = n)),
                      bquote(for (h in 1:K) .(block(mixture$atom))),
                      bquote(for (i in 1:n) .(block(mixture$row)))),
         constants = c(mixture$constants, K = slots), data = mixture$data,
         inits = c(lapply(mixture$inits, rep_len, slots), list(z = z)),
         monitors = c("z", mixture$monitors)),
    from_partition(mixture))
}

# Defines the NIMBLE distribution `name`, whose value is ignored and whose log density is `total`,
# an expression in the densities f and the masses or sticks w.
define_likelihood <- function(name, w_rank, total) {
  density <- eval(bquote(function(x, f, w, log) {
    returnType(double())
    ..(as.list(block(total))[-1])
    if (log) return(total)
    return(exp(total))
  }, splice = TRUE))
  formals(density) <- as.pairlist(list(x = quote(double()), f = quote(double(2)),
                                       w = call("double", w_rank), log = quote(integer(default = 0))))
  assign(name, nimble::nimbleFunction(run = density), globalenv())
}

# Dirichlet process masses, and a likelihood with the allocations summed out.
dirichlet_masses <- function(first_stick = 0.5, likelihood = quote(all ~ dsummed(f[1:n, 1:K], w[1:K])),
                             parts = 1) {
  define_likelihood("dsummed", 1, quote(total <- sum(log(f %*% w))))
  list(code = block(quote(for (h in 1:(K - 1)) V[h] ~ dbeta(1, 1)),
                    quote(w[1:K] <- stick_breaking(V[1:(K - 1)])), likelihood),
       data = list(all = numeric(parts)), inits = list(V = rep(first_stick, K - 1)), monitors = "w")
}

# NIMBLE on the marginal likelihood: adaptive random walks for the variables in `walk`, and on the log
# scale for those in `log_walk`. With `jump`, spike-and-slab steps on * size move by reversible jumps.
# About `keep` draws are kept, because drawing their allocations is slow.
marginal_peer <- function(mixture, masses, walk, log_walk, keep, jump = NULL) {
  samplers <- function(graph) {
    plan <- configureMCMC(graph, nodes = NULL)
    add <- function(variables, type, ...) {
      for (node in graph$expandNodeNames(variables)) plan$addSampler(node, type, control = list(...))
    }
    add(walk, "RW", adaptInterval = 50)
    add(log_walk, "RW", adaptInterval = 50, log = TRUE)
    if (!is.null(jump)) {
      add("on", "binary")
      add("size", "RW", adaptInterval = 50, scale = jump)
      configureRJ(plan, "size", indicatorNodes = "on", control = list(mean = jump, scale = jump))
    }
    plan
  }
  nimble_peer(
    list(code = block(bquote(for (h in 1:K) .(block(mixture$atom, mixture$column))), masses$code,
                      mixture$shared),
         constants = c(mixture$constants, K = K), data = c(mixture$data, masses$data),
         inits = c(masses$inits, mixture$inits), monitors = c(masses$monitors, mixture$monitors)),
    from_marginal(mixture), samplers, keep)
}

# JAGS on the truncated sticks with explicit allocations. `atom` and `row` are JAGS code.
blocked_peer <- function(atom, row, data, inits, monitors, quantities) {
  code <- sprintf("model {
    for (h in 1:(K - 1)) { V[h] ~ dbeta(1, 1) }
    rest[1] <- 1
    for (h in 2:K) {
      w[h - 1] <- rest[h - 1] * V[h - 1]
      rest[h] <- rest[h - 1] * (1 - V[h - 1])
    }
    w[K] <- rest[K]
    for (h in 1:K) { %s }
    for (i in 1:n) {
      z[i] ~ dcat(w)
      %s
    }
  }", atom, row)
  jags_peer(list(code = code, data = c(data, K = K), inits = inits, monitors = c("z", "w", monitors)),
            function(d) c(n_distinct(d$z), quantities(d)))
}

# A starting partition by k-means, with the largest group first, as the sticks expect.
three_groups <- function(y) {
  found <- kmeans(y, 3, nstart = 10)
  by_size <- order(found$size, decreasing = TRUE)
  list(z = match(found$cluster, by_size), centres = rep_len(found$centers[by_size], K))
}
