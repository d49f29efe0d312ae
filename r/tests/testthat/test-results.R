test_that("a fit finds the truth, and prints", {
  expect_true(fit$converged)
  expect_equal(summary(ddp_mean(fit, at = list(arm = arms)))$mean, c(10, 10, 13), tolerance = 0.02)
  expect_equal(summary(fit)$mean[summary(fit)$name == "sigma"], mean(fit[["sigma"]]))
  expect_output(print(fit), "Converged.*ddp_save")
  expect_equal(dimnames(ddp_imputed(fit))[[3]], c("15, y", "46, y"))
})

test_that("tables are data frames", {
  tests <- ddp_tests(fit)
  expect_s3_class(tests, "data.frame")
  expect_equal(tests$a[1:2], c("placebo", "low"))
  expect_true(tests$bayes_factor[1] < 1 && tests$bayes_factor[2] > 10)
  expect_equal(ddp_tests(fit, pairs = list(c("placebo", "high")))$b[1], "high")
  expect_type(ddp_checks(fit)$passed, "logical")
  expect_equal(nrow(ddp_clusters(fit)), 88)
})

test_that("draws are arrays with names, which survive indexing and arithmetic", {
  above <- ddp_survival(fit, c(low = 11, high = 12), at = data.frame(arm = c("placebo", "high")))
  expect_equal(dimnames(above)[-2], list(chain = c("1", "2", "3", "4"), arm = c("placebo", "high"), y = c("11", "12")))
  added <- summary(above[, , "high", ] - above[, , "placebo", ], level = 0.9)
  expect_equal(added$y, c(11, 12))
  expect_equal(added$mean[2], mean(above[, , 2, 2] - above[, , 1, 2]))
  expect_equal(summary(above[, , 2:1, "12"])$arm, c("high", "placebo"))
  expect_equal(summary(above[, , "high", "12"] - above[, , "placebo", "12"])$mean, added$mean[2])
  expect_false(inherits(above[1, , 1, 1], "ddp_draws"))
  expect_output(print(above), "chain x .* draw x 2 arm x 2 y")
  limit <- ddp_quantile(fit, 0.9, at = c(arm = "low"))
  expect_equal(range(ddp_cdf(fit, limit, at = list(arm = "low"))), c(0.9, 0.9), tolerance = 1e-4)
})

test_that("a benchmark dose has its figures until it is changed", {
  doses <- transform(trial, arm = c(0, 1, 2)[arm])
  found <- suppressWarnings(ddp_benchmark(ddp_sample(model, doses, draws = 100, warmup = 100, seed = 1)))
  expect_equal(found$bmd, median(found))
  expect_output(print(found), "BMDL")
  expect_error((2 * found)$bmd, class = "ddp_usage_error")
  expect_equal(summary(2 * found)$median, 2 * found$bmd)
})

test_that("effects, curves, clusters and completed tables come back as R objects", {
  effect <- ddp_effect(fit, "arm", "placebo", "high")
  expect_equal(summary(effect)$mean, 3, tolerance = 0.05)
  curve <- ddp_roc(fit, "arm", "placebo", "low", fpr = c(0.1, 0.5))
  expect_equal(dimnames(curve)$fpr, c("0.1", "0.5"))
  expect_equal(mean(curve$auc), mean(ddp_auc(fit, "arm", "placebo", "low")))
  expect_s3_class(ddp_profiles(fit), "data.frame")
  expect_equal(nrow(ddp_assign(fit, trial[c(1, 90), ])), 2)
  filled <- ddp_completed(fit, 2)
  expect_equal(filled[[2]]$y[-c(15, 46)], trial$y[-c(15, 46)])
  expect_false(anyNA(filled[[2]]$y))
})

test_that("predict, simulate and plot work as generics", {
  expect_equal(summary(predict(fit, data.frame(arm = c("high", "low"))))$mean, c(13, 10), tolerance = 0.03)
  expect_equal(dim(simulate(model, seed = 1, design = data.frame(arm = c(0, 0, 5)))$data), c(3, 2))
  grDevices::pdf(NULL)
  on.exit(grDevices::dev.off())
  plot(fit, "cdf", draws = 20, path = path <- tempfile(fileext = ".svg"))
  expect_match(paste(readLines(path), collapse = ""), "<svg")
})

test_that("posterior and loo take a fit", {
  skip_if_not_installed("posterior")
  skip_if_not_installed("loo")
  drawn <- posterior::as_draws_df(fit)
  expect_equal(drawn$sigma[drawn$.chain == 2], unname(fit[["sigma"]][2, ]))
  expect_equal(posterior::rhat(posterior::extract_variable_matrix(drawn, "sigma")), summary(fit)$r_hat[1], tolerance = 1e-3)
  ours <- loo::loo(fit)
  theirs <- suppressWarnings(loo::loo(aperm(unclass(ddp_log_likelihood(fit)), c(2, 1, 3))))
  expect_equal(ours$estimates, theirs$estimates, tolerance = 0.02)
  expect_lt(max(abs(loo::loo_compare(ours, ours)[, "elpd_diff"])), 1e-9)
})

test_that("every method of a fit has a function", {
  owner <- reticulate::import("ddplang")$Fit
  is_method <- function(name) reticulate::import("inspect")$isfunction(reticulate::py_get_attr(owner, name))
  methods <- Filter(is_method, grep("^(_|plot|warn_)", reticulate::py_list_attributes(owner), value = TRUE, invert = TRUE))
  wrapped <- sub("^ddp_", "", getNamespaceExports("ddplang"))
  expect_setequal(setdiff(methods, wrapped), c("keys", "predict", "summary", "to_arviz"))
  for (name in wrapped) expect_output(ddp_help(name), name)
})

test_that("draws of levels are text, in the right places", {
  reticulate::py_run_string("import numpy; from ddplang.shell import r_bridge; from ddplang import Draws")
  crossing <- "r_bridge._for_r(Draws.of(numpy.array([[['a', 'b'], ['c', 'd']]]), [{'row': [1, 2]}]))"
  expect_equal(unname(from_python(reticulate::py_eval(crossing))[1, , ]), rbind(c("a", "b"), c("c", "d")))
})
