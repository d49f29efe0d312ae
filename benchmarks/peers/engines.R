# Drivers for NIMBLE, JAGS and BNPmix. Each returns a peer: a function from seconds to a chain.
# `measure` maps one draw (a named list of vectors, arrays flattened) to the workload's quantities.
# It is never timed.

# CPU seconds of this process and its children, among them NIMBLE's C++ compiler.
cpu_time <- function(work) sum(summary(system.time(work, gcFirst = FALSE))[c("user", "system")])

# For engines that can resume. `sweep(n, thin)` is timed; `stored()` gives what it kept, as a
# matrix for each variable with a column for each draw. Batches bound the memory.
resumable_chain <- function(seconds, setup, sweep, stored, measure, keep = Inf,
                            warm = function(n) sweep(n, 1)) {
  warmed <- spent <- 0
  while (spent < seconds / 4) {
    n <- ceiling((warmed + 1) / 8)
    spent <- spent + cpu_time(warm(n))
    warmed <- warmed + n
  }
  expected <- seconds * warmed / spent
  thin <- max(1, round(expected / keep))
  draws <- ceiling(expected / thin / 20)
  chain <- list(setup = setup, sampling = 0, sweeps = 0, values = NULL)
  while (chain$sampling < seconds) {
    chain$sampling <- chain$sampling + cpu_time(sweep(draws * thin, thin))
    chain$sweeps <- chain$sweeps + draws * thin
    batch <- stored()
    measured <- lapply(seq_len(draws), function(s) measure(lapply(batch, function(x) x[, s])))
    chain$values <- c(chain$values, unlist(measured, use.names = FALSE))
  }
  chain
}

# `model` holds code, constants, data, inits and monitors. `samplers` replaces NIMBLE's own choice.
nimble_peer <- function(model, measure, samplers = NULL, keep = Inf) function(seconds) {
  suppressMessages(library(nimble))
  nimbleOptions(verbose = FALSE, MCMCprogressBar = FALSE)
  force(model)
  setup <- cpu_time({
    graph <- nimbleModel(model$code, model$constants, model$data, model$inits,
                         check = FALSE, calculate = FALSE, userEnv = globalenv())
    plan <- if (is.null(samplers)) configureMCMC(graph) else samplers(graph)
    plan$setMonitors(model$monitors, print = FALSE)
    mcmc <- compileNimble(graph, buildMCMC(plan))[[2]]
    mcmc$run(1)
  })
  stored <- function() {
    all <- t(as.matrix(mcmc$mvSamples))
    owners <- split(seq_len(nrow(all)), sub("[[].*", "", rownames(all)))
    lapply(owners, function(nodes) unname(all[nodes, , drop = FALSE]))
  }
  sweep <- function(n, thin) mcmc$run(n, thin = thin, reset = FALSE, resetMV = TRUE)
  resumable_chain(seconds, setup, sweep, stored, measure, keep)
}

jags_peer <- function(model, measure) function(seconds) {
  loadNamespace("rjags")
  inits <- c(model$inits, .RNG.name = "base::Mersenne-Twister", .RNG.seed = sample.int(1e9, 1))
  setup <- cpu_time(
    graph <- rjags::jags.model(textConnection(model$code), model$data, inits, n.adapt = 0, quiet = TRUE)
  )
  latest <- NULL
  # Setting a monitor ends JAGS's adaptation, so the warm-up runs without any.
  warm <- function(n) update(graph, n, progress.bar = "none")
  sweep <- function(n, thin) {
    latest <<- rjags::jags.samples(graph, model$monitors, n, thin, progress.bar = "none")
  }
  stored <- function() lapply(latest, function(x) matrix(x, ncol = dim(x)[["iteration"]]))
  resumable_chain(seconds, setup, sweep, stored, measure, warm = warm)
}

# For engines that cannot resume. A pilot sizes one `run(warmup, draws)`, and the warm-up's share of the time
# is deducted. `measure(result, s)` gives the quantities of draw s.
one_run_peer <- function(package, run, measure) function(seconds) {
  loadNamespace(package)
  pilot <- 4
  while ((spent <- cpu_time(run(1, pilot - 1))) < seconds / 30) pilot <- 2 * pilot
  draws <- ceiling(seconds * pilot / spent)
  warmup <- ceiling(draws / 4)
  spent <- cpu_time(result <- unclass(run(warmup, draws)))
  list(setup = 0, sampling = spent * draws / (warmup + draws), sweeps = draws,
       values = unlist(lapply(seq_len(draws), measure, result = result), use.names = FALSE))
}

# `fit(mcmc)` calls BNPmix, and `atoms(result, s)` picks out the locations of draw s.
bnpmix_peer <- function(method, fit, atoms, measure) {
  run <- function(warmup, draws) {
    fit(list(niter = warmup + draws, nburn = warmup, nupd = warmup + draws, method = method,
             model = "LS", hyper = FALSE, print_message = FALSE))
  }
  one_run_peer("BNPmix", run, function(result, s) measure(c(atoms(result, s), list(z = result$clust[s, ] + 1))))
}
