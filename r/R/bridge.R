# Carries calls to Python and results back. ddplang/shell/r_bridge.py is the other half.

state <- new.env()

fail <- function(message, kind) {
  stop(errorCondition(message, class = c(paste0("ddp_", kind, "_error"), "ddp_error")))
}

bridge <- function() {
  if (is.null(state$bridge)) {
    is_free <- !reticulate::py_available() && !nzchar(Sys.getenv("RETICULATE_PYTHON"))
    if (is_free && reticulate::virtualenv_exists("r-ddplang")) reticulate::use_virtualenv("r-ddplang", required = TRUE)
    state$bridge <- tryCatch(reticulate::import("ddplang.shell.r_bridge"), error = function(error) {
      advice <- "In a clone of ddplang, run `Rscript r/install.R`, and then restart R."
      fail(paste("cannot load the Python side of ddplang.", advice, conditionMessage(error), sep = "\n"), "setup")
    })
  }
  state$bridge
}

# The dots in these names keep them apart from the arguments that users pass on.
invoke <- function(.target, .name, ...) {
  arguments <- list(...)
  labels <- if (is.null(names(arguments))) character(length(arguments)) else names(arguments)
  values <- unname(lapply(arguments, to_python))
  outcome <- bridge()$call(to_python(.target), .name, values, as.list(labels), interactive())
  for (message in outcome$warnings) warning(warningCondition(message, class = "ddp_warning"))
  if (!is.null(outcome$error)) fail(outcome$error$message, outcome$error$kind)
  from_python(outcome$value)
}

handle <- function(x) {
  found <- .subset2(x, "handle")
  if (reticulate::py_is_null_xptr(found)) {
    fail(paste(
      "this object lives in Python, so saveRDS(), save() and a saved workspace do not keep it;",
      'save a fit with ddp_save(fit, "fit.nc"), and open it with ddp_load("fit.nc")'
    ), "usage")
  }
  found
}

# Draws of levels are text, and only Python's own copy knows which levels there are.
is_draws <- function(x) {
  has_layout <- inherits(x, "ddp_draws") && identical(names(dimnames(x))[1:2], c("chain", "draw"))
  has_layout && (is.numeric(x) || is_as_returned(x))
}

# Arithmetic keeps an array's attributes, but what Python said of the original no longer holds.
is_as_returned <- function(x) {
  origin <- attr(x, "python")
  identical(origin$values, array(x, dim(x))) && !reticulate::py_is_null_xptr(.subset2(origin$object, "handle"))
}

bare <- function(x) structure(unclass(x), axes = NULL, by_row = NULL, python = NULL)

to_python <- function(x) {
  if (inherits(x, "ddp_object")) return(handle(x))
  if (inherits(x, "ddp_path")) return(list(kind = "path", path = unclass(x)))
  if (is_draws(x)) return(if (is_as_returned(x)) handle(attr(x, "python")$object) else draws_to_python(x))
  if (is.data.frame(x)) {
    return(list(kind = "frame", headers = as.list(names(x)), columns = unname(lapply(x, vector_to_python))))
  }
  if (is.atomic(x) || inherits(x, "POSIXlt")) return(vector_to_python(x))
  if (is.list(x)) list(kind = "list", values = unname(lapply(x, to_python)), names = as.list(names(x))) else x
}

vector_to_python <- function(x) {
  if (inherits(x, "POSIXlt")) x <- as.POSIXct(x)
  if (is.list(x) || is.complex(x)) x <- if (is.data.frame(x)) as.matrix(x) else as.character(x)
  about <- lapply(attributes(x)[intersect(names(attributes(x)), c("levels", "units", "na_values", "na_range"))], cells)
  about$class <- as.list(c(class(x), typeof(x)))
  about$labels <- if (inherits(x, "haven_labelled") && length(attr(x, "labels"))) as.list(attr(x, "labels"))
  flat <- as.vector(unclass(x))
  values <- if (is.character(flat)) cells(flat) else array(as.double(flat), if (is.array(x)) dim(x) else length(x))
  if (is.character(flat) && is.matrix(x)) values <- lapply(seq_len(nrow(x)), function(row) cells(x[row, ]))
  inner <- if (is.matrix(x)) colnames(x)
  list(kind = "vector", values = values, about = about, names = as.list(names(x)), inner = as.list(inner))
}

# reticulate would turn a missing string into the text "NA".
cells <- function(x) as.list(if (is.character(x)) enc2utf8(replace(unname(x), is.na(x), "")) else unname(x))

draws_to_python <- function(x) {
  labelled <- function(name, labels) {
    axis <- attr(x, "axes")[[name]]
    lapply(axis[match(labels, axis_labels(axis)), , drop = FALSE], as.list)
  }
  axes <- unname(Map(labelled, names(dimnames(x))[-(1:2)], dimnames(x)[-(1:2)]))
  by_row <- isTRUE(names(dimnames(x))[3] == attr(x, "by_row"))
  list(kind = "draws", values = array(as.double(x), dim(x)), axes = axes, by_row = by_row)
}

axis_labels <- function(axis) {
  texts <- lapply(axis, function(x) if (is.numeric(x)) sprintf("%.15g", x) else x)
  do.call(paste, c(unname(texts), sep = ", "))
}

from_python <- function(x) {
  switch(x$kind,
    plain = x$values,
    list = lapply(x$values, from_python),
    column = column_from_python(x),
    table = table_from_python(x),
    draws = draws_from_python(x),
    method = structure(list(), class = "ddp_method"),
    object = structure(list(handle = x$handle), class = c(paste0("ddp_", x$class), "ddp_object"))
  )
}

column_from_python <- function(x) as.vector(unlist(x$values))[replace(cumsum(!x$blank), x$blank, NA)]

table_from_python <- function(x) {
  structure(list2DF(lapply(x$columns, column_from_python)), python = if (length(x$object)) from_python(x$object))
}

draws_from_python <- function(x) {
  axes <- lapply(x$axes, from_python)
  names(axes) <- make.unique(c("chain", "draw", vapply(axes, function(axis) toString(names(axis)), "")))[-(1:2)]
  values <- array(x$values, x$shape)
  labels <- c(list(chain = seq_len(nrow(values)), draw = seq_len(ncol(values))), lapply(axes, axis_labels))
  origin <- if (length(x$object)) list(object = from_python(x$object), values = values)
  by_row <- if (x$by_row) names(axes)[1]
  structure(values, dimnames = labels, axes = axes, by_row = by_row, python = origin, class = "ddp_draws")
}
