test_that("errors and warnings are conditions with ddplang's message", {
  expect_error(ddp_compile("x ~ Nromal(0, 1)"), "did you mean `Normal`", class = "ddp_model_error")
  expect_error(ddp_compile(file = tempfile()), "cannot read", class = "ddp_model_error")
  expect_error(ddp_compile(), "either", class = "ddp_usage_error")
  expect_error(ddp_sample(model, faithful), "no column", class = "ddp_data_error")
  expect_error(ddp_sample(model, trial, iter = 10), "the arguments are data, chains = 4", class = "ddp_usage_error")
  expect_error(fit[["sigam"]], "did you mean `sigma`", class = "ddp_error")
  expect_error(ddp_sample(trial, model), class = "ddp_usage_error")
  expect_warning(ddp_sample(model, trial, chains = 1, max_draws = 20, seed = 1), "NOT converged", class = "ddp_warning")
})

test_that("a fit is kept by ddp_save, and says so after saveRDS", {
  ddp_save(fit, path <- tempfile(fileext = ".nc"))
  expect_identical(ddp_load(path)[["sigma"]], fit[["sigma"]])
  expect_error(print(unserialize(serialize(fit, NULL))), "ddp_save", class = "ddp_usage_error")
  expect_equal(summary(unserialize(serialize(fit[["sigma"]], NULL)))$mean, mean(fit[["sigma"]]))
})

test_that("progress shows", {
  shown <- reticulate::py_capture_output(ddp_extend(fit, draws = 10, progress = TRUE), "stderr")
  expect_match(shown, "chain [0-9], sample")
})

test_that("an interrupt keeps the draws", {
  skip_on_os("windows")
  sent <- FALSE
  interrupt_once <- function(chain, phase, done, total) {
    if (phase == "sample" && done > 20 && !sent) {
      sent <<- TRUE
      reticulate::py_run_string("import os, signal, threading; threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()")
    }
  }
  cut <- suppressWarnings(ddp_sample(model, trial, chains = 1, draws = 200000, seed = 1, progress = interrupt_once))
  expect_equal(cut$stopped_by, "interrupt")
  expect_gt(cut$draws, 20)
})

test_that("many fits give a data frame", {
  both <- rbind(cbind(trial, sex = "f"), cbind(trial, sex = "m"))
  table <- suppressWarnings(ddp_sample_each(model, both, by = "sex", draws = 50, warmup = 50, seed = 1, cores = 1))
  expect_equal(table$sex, rep(c("f", "m"), each = 3))
  expect_equal(table$a[1], "placebo")
})
