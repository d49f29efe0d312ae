source_of <- function(text, file) {
  if (is.null(text) == is.null(file)) fail("give either the model's `text` or its `file`", "usage")
  if (is.null(file)) paste(text, collapse = "\n") else structure(as.character(file), class = "ddp_path")
}

ddp_compile <- function(text = NULL, file = NULL) invoke(NULL, "compile", source_of(text, file))

ddp_check <- function(text = NULL, data = NULL, ..., file = NULL) invoke(NULL, "check", source_of(text, file), data, ...)

ddp_starter <- function(template, ...) invoke(NULL, "starter", template, ...)

ddp_data <- function(data, ...) invoke(NULL, "data", data, ...)

ddp_sample <- function(model, data, ...) invoke(model, "sample", data, ...)

ddp_sample_each <- function(model, data, ...) invoke(model, "sample_each", data, ...)

ddp_explain <- function(model, data, ...) invoke(model, "explain", data, ...)

simulate.ddp_model <- function(object, nsim = 1, seed = NULL, design, ...) {
  if (nsim != 1) fail("one call simulates one table; call it again with another `seed`", "usage")
  invoke(object, "simulate", design, seed = seed, ...)
}

ddp_save <- function(fit, path) invisible(invoke(fit, "save", path))

ddp_load <- function(path) invoke(NULL, "load", path)

ddp_report <- function(fit, path) invisible(invoke(fit, "report", path))

ddp_compare <- function(...) invoke(NULL, "compare", ...)

ddp_help <- function(name) writeLines(strwrap(strsplit(invoke(NULL, "help", sub("^ddp_", "", name)), "\n\n")[[1]], exdent = 2))
