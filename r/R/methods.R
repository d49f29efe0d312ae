`$.ddp_object` <- `$.ddp_draws` <- function(x, name) {
  found <- invoke(NULL, "member", x, name)
  if (inherits(found, "ddp_method")) function(...) invoke(x, name, ...) else found
}

`[[.ddp_fit` <- function(x, i) if (is.character(i)) invoke(NULL, "parameter", x, i) else NextMethod()

.DollarNames.ddp_object <- function(x, pattern = "") grep(pattern, invoke(NULL, "members", x), value = TRUE)

print.ddp_object <- function(x, ...) {
  writeLines(invoke(NULL, "text", x))
  if (inherits(x, "ddp_fit")) writeLines("Keep it with ddp_save(); saveRDS() cannot.")
  invisible(x)
}

summary.ddp_object <- function(object, ...) invoke(object, "summary", ...)

predict.ddp_fit <- function(object, newdata = NULL, ...) invoke(object, "predict", newdata, ...)

plot.ddp_fit <- function(x, ...) {
  picture <- png::readPNG(as.raw(invoke(NULL, "picture", invoke(x, "plot", ...))))
  usual <- graphics::par(mar = rep(0, 4))
  on.exit(graphics::par(usual))
  graphics::plot.new()
  graphics::plot.window(c(0, ncol(picture)), c(0, nrow(picture)), xaxs = "i", yaxs = "i", asp = 1)
  graphics::rasterImage(picture, 0, 0, ncol(picture), nrow(picture), interpolate = TRUE)
  invisible(x)
}

`[.ddp_draws` <- function(x, ...) {
  part <- structure(NextMethod(), axes = attr(x, "axes"), by_row = attr(x, "by_row"), class = class(x))
  if (is_draws(part)) part else bare(part)
}

summary.ddp_draws <- function(object, ...) if (is_draws(object)) invoke(object, "summary", ...) else NextMethod()

print.ddp_draws <- function(x, ...) {
  if (!is_draws(x)) return(print(bare(x), ...))
  writeLines(paste("An array of draws:", paste(dim(x), names(dimnames(x)), collapse = " x ")))
  if (is_as_returned(x)) writeLines(invoke(NULL, "text", x)) else print(summary(x), ...)
  invisible(x)
}

as_draws_df.ddp_fit <- function(x, ...) {
  drawn <- invoke(NULL, "variables", x)
  posterior::as_draws_df(posterior::as_draws_array(aperm(bare(drawn), c(2, 1, 3))))
}

as_draws.ddp_fit <- as_draws.ddp_draws <- as_draws_df.ddp_draws <- as_draws_df.ddp_fit

# Where importance sampling fails, ddplang integrates or refits, so its terms are used as they are.
loo.ddp_fit <- function(x, ...) {
  found <- ddp_loo(x, ...)
  terms <- found$pointwise
  if (!is.null(terms$copies)) terms <- terms[rep(seq_len(nrow(terms)), terms$copies), ]
  pointwise <- cbind(elpd_loo = terms$elpd, p_loo = terms$p_loo, looic = -2 * terms$elpd)
  estimates <- cbind(Estimate = colSums(pointwise), SE = sqrt(nrow(pointwise) * apply(pointwise, 2, stats::var)))
  structure(
    list(estimates = estimates, pointwise = pointwise, diagnostics = list(pareto_k = terms$pareto_k)),
    text = invoke(NULL, "text", found), dims = c(x$chains * x$draws, nrow(pointwise)), class = c("ddp_loo_terms", "loo")
  )
}

print.ddp_loo_terms <- function(x, ...) {
  writeLines(attr(x, "text"))
  invisible(x)
}
