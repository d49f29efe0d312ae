\name{ddp_sample}
\alias{ddp_sample}
\alias{ddp_sample_each}
\alias{ddp_data}
\alias{ddp_save}
\alias{ddp_load}
\alias{ddp_report}
\alias{ddp_compare}
\title{Fit a model, and keep the fit}
\description{
\code{ddp_sample} runs chains until they have converged, and checks the fit against its data. An interrupt returns the draws
so far. \code{ddp_sample_each} makes a fit for each level of \code{by}, or each of \code{responses}.
\code{ddp_data} says how to read a table, \code{ddp_report} writes an HTML report, and \code{ddp_compare} ranks fits by
leave-one-out prediction.

A fit lives in Python, so \code{saveRDS} and a saved workspace do not keep it. Use \code{ddp_save} and \code{ddp_load}.
Python and the command line open the same file.
}
\usage{
ddp_sample(model, data, ...)
ddp_sample_each(model, data, ...)
ddp_data(data, ...)
ddp_save(fit, path)
ddp_load(path)
ddp_report(fit, path)
ddp_compare(...)
}
\arguments{
  \item{model}{A model from \code{\link{ddp_compile}}.}
  \item{data}{A data frame, a named list of columns, the path of a file, or the result of \code{ddp_data}.
    Factors keep the order of their levels, and that of an ordered factor is a ranking. \code{NA} is a blank, logicals are
    flags, and dates and durations are numbers of days.}
  \item{fit}{A fit.}
  \item{path}{The path of a file.}
  \item{...}{For sampling, options such as \code{chains}, \code{draws}, \code{seed}, \code{cores}, \code{constants},
    \code{columns}, \code{progress} and \code{output}; \code{set.seed} has no effect, so give \code{seed}.
    For \code{ddp_data}, \code{missing}, \code{encoding}, \code{sheet}, \code{decimal} and \code{as_is}.
    For \code{ddp_compare}, the fits, with names.}
}
\value{
\code{ddp_sample} and \code{ddp_load} give a fit. \code{ddp_sample_each} and \code{ddp_compare} give a data frame.
}
\seealso{\code{\link{ddp_tests}}, \link{ddp_methods}}
\examples{
\dontrun{
fit <- ddp_sample(model, faithful, seed = 1)
ddp_save(fit, "faithful.nc")
}
}
