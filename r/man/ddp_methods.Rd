\name{ddp_methods}
\alias{ddp_methods}
\alias{summary.ddp_object}
\alias{summary.ddp_draws}
\alias{predict.ddp_fit}
\alias{plot.ddp_fit}
\title{Methods for fits and draws}
\description{
A fit has the methods \code{print}, \code{summary}, \code{plot}, \code{predict}, \code{posterior::as_draws_df} and
\code{loo::loo}. \code{fit[["sigma"]]} gives a parameter's draws, and \code{$} gives anything that the fit has in Python,
such as \code{fit$converged} or \code{fit$status}.

Draws are arrays by chain, draw and any further dimensions. They can be indexed by name and used in arithmetic, and have the methods
\code{summary} and \code{posterior::as_draws_df}.
}
\usage{
\method{summary}{ddp_object}(object, ...)
\method{summary}{ddp_draws}(object, ...)
\method{predict}{ddp_fit}(object, newdata = NULL, ...)
\method{plot}{ddp_fit}(x, ...)
}
\arguments{
  \item{object, x}{A fit, or draws.}
  \item{newdata}{A table of covariates. By default, the fitted rows.}
  \item{...}{For \code{summary}, the \code{level} of the intervals. For \code{predict}, \code{noise}, \code{response} and
    \code{seed}. For \code{plot}, its kind and that kind's options; \code{path} also writes a PNG, PDF or SVG file.}
}
\value{
\code{summary} gives a data frame, and \code{predict} gives draws for each row. \code{plot} draws a picture on the current device.
}
\examples{
\dontrun{
plot(fit, "density", by = "dose", path = "density.pdf")
summary(predict(fit, data.frame(dose = c(0, 30))))
}
}
