\name{ddp_compile}
\alias{ddp_compile}
\alias{ddp_check}
\alias{ddp_starter}
\alias{ddp_explain}
\alias{ddp_help}
\alias{simulate.ddp_model}
\title{Write, check and compile a model}
\description{
\code{ddp_compile} proves that a model is valid, or stops with what is wrong. \code{ddp_check} lists every finding, about
the data too if they are given. \code{ddp_starter} gives the text of a ready model for a common study.
\code{ddp_explain} says how a model is sampled, and \code{simulate} draws a table from its prior.
\code{ddp_help} prints the arguments that any function of this package passes on.
}
\usage{
ddp_compile(text = NULL, file = NULL)
ddp_check(text = NULL, data = NULL, ..., file = NULL)
ddp_starter(template, ...)
ddp_explain(model, data, ...)
\method{simulate}{ddp_model}(object, nsim = 1, seed = NULL, design, ...)
ddp_help(name)
}
\arguments{
  \item{text}{The model, as one string or as its lines.}
  \item{file}{The path of a \code{.ddp} file, in place of \code{text}.}
  \item{data}{A table, as for \code{\link{ddp_sample}}.}
  \item{template}{A starter's name, such as \code{"density"}, \code{"dose-response"} or \code{"survival"}.}
  \item{model, object}{A compiled model.}
  \item{nsim}{Must be 1.}
  \item{seed}{One seed gives one table.}
  \item{design}{A table of covariates, or a number of rows.}
  \item{name}{A function's name, such as \code{"sample"} or \code{"ddp_effect"}.}
  \item{...}{Further arguments, which \code{ddp_help} lists. A starter takes \code{columns}, \code{levels} and \code{decreasing}.}
}
\value{
\code{ddp_compile} gives a model, \code{ddp_check} a data frame with a row for each finding, and \code{simulate} a list
of \code{data} and \code{parameters}.
}
\section{Conditions}{
Every error has the class \code{ddp_error}, and one of \code{ddp_model_error}, \code{ddp_data_error},
\code{ddp_usage_error}, \code{ddp_file_error}, \code{ddp_sampling_error} and \code{ddp_setup_error}.
Warnings have the class \code{ddp_warning}.
}
\examples{
\dontrun{
model <- ddp_compile(ddp_starter("density", columns = c(y = "waiting")))
}
}
