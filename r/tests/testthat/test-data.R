# What ddplang reads from a column, as its own table reader types it.
read_as <- function(x, how, ...) {
  table <- reticulate::import("ddplang.data.table")$read_table(bridge()$`_from_r`(to_python(list2DF(list(x = x)))))
  table[[how]]("x", ...)
}

test_that("NA is blank in a column of any type", {
  for (x in list(c(1, NA, 0), c(1L, NA, 0L), c(TRUE, NA, FALSE), c("1", NA, "0"), factor(c("1", NA, "0")))) {
    expect_identical(is.na(as.vector(read_as(x, "numbers", "flag"))), c(FALSE, TRUE, FALSE))
    expect_equal(as.vector(read_as(x, "numbers", "real"))[-2], c(1, 0))
  }
  expect_equal(as.vector(read_as(c("EU", NA, "NA"), "levels", listed = c("EU", "NA"))[[1]]), c(0, -1, 1))
})

test_that("factors keep their order, and only an ordered one is a ranking", {
  expect_equal(read_as(factor(c("high", "placebo"), arms), "levels")[[2]], c("placebo", "high"))
  expect_equal(read_as(ordered(c("high", "placebo"), arms), "levels", ranked = TRUE)[[2]], arms)
  expect_error(ddp_sample(model, transform(trial, arm = factor(arm, ordered = FALSE))), "ranked", class = "ddp_data_error")
})

test_that("dates and durations are days, and text keeps its letters", {
  expect_equal(c(read_as(as.Date("2020-03-01"), "numbers", "real")), as.numeric(as.Date("2020-03-01")))
  expect_equal(c(read_as(as.POSIXct("1970-01-02 12:00", tz = "UTC"), "numbers", "real")), 1.5)
  expect_equal(c(read_as(as.difftime(36, units = "hours"), "numbers", "real")), 1.5)
  expect_equal(read_as(iconv("Z\u00fcrich", "UTF-8", "latin1"), "levels")[[2]], "Z\u00fcrich")
})

test_that("value labels are levels", {
  x <- structure(c(2, 9, 0), labels = c(none = 0, bad = 2, lost = 9), na_values = 9, class = "haven_labelled")
  expect_equal(read_as(x, "levels"), list(array(c(1, -1, 0)), c("none", "bad")))
})

test_that("matrices and lists in a data frame do no harm", {
  odd <- trial
  odd$y <- scale(odd$y)
  odd$pair <- cbind(a = 1:90, b = 0)
  odd$notes <- as.list(1:90)
  expect_equal(nrow(ddp_check(model$source, odd)), nrow(ddp_check(model$source, trial)))
  expect_false("error" %in% ddp_check(model$source, odd)$severity)
  expect_error(ddp_sample(model, cbind(trial, y = 0)), "more than one column", class = "ddp_data_error")
})

test_that("a file, a list and a data frame give one fit", {
  short <- function(data) ddp_sample(model, data, chains = 1, draws = 10, warmup = 10, seed = 1)[["sigma"]]
  saveRDS(trial, path <- tempfile(fileext = ".rds"))
  coded <- ddp_data(transform(trial, y = replace(y, is.na(y), -999)), missing = c(y = -999))
  suppressWarnings(for (data in list(path, as.list(trial), coded)) expect_identical(short(data), short(trial)))
})
