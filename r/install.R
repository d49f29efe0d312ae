# Installs the R package and its Python side. In a clone of the project, run `Rscript r/install.R`.
# The Python side gets a virtual environment of its own, r-ddplang, where the package looks for it.
local({
  if (!file.exists("r/DESCRIPTION")) stop("run this in the top folder of the clone")
  library <- Sys.getenv("R_LIBS_USER")
  if (file.access(.libPaths()[1], 2) != 0 && dir.create(library, recursive = TRUE)) .libPaths(library)
  if (!requireNamespace("reticulate", quietly = TRUE) || packageVersion("reticulate") < "1.46") {
    install.packages("reticulate", repos = sub("@CRAN@", "https://cloud.r-project.org", getOption("repos")))
  }
  versions <- ">=3.11,<3.15"
  python <- reticulate::virtualenv_starter(versions)
  if (is.null(python)) python <- reticulate::install_python("3.13:latest")
  reticulate::virtualenv_create("r-ddplang", python, packages = normalizePath("."), force = TRUE)
  withCallingHandlers(install.packages("r", repos = NULL, type = "source"), warning = stop)
})
