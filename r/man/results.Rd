\name{ddp_results}
\alias{ddp_density}
\alias{ddp_cdf}
\alias{ddp_survival}
\alias{ddp_hazard}
\alias{ddp_quantile}
\alias{ddp_mean}
\alias{ddp_variance}
\alias{ddp_covariance}
\alias{ddp_evaluate}
\alias{ddp_coefficients}
\alias{ddp_imputed}
\alias{ddp_completed}
\alias{ddp_distance}
\alias{ddp_tests}
\alias{ddp_benchmark}
\alias{ddp_effect}
\alias{ddp_auc}
\alias{ddp_roc}
\alias{ddp_incidence}
\alias{ddp_classes}
\alias{ddp_clusters}
\alias{ddp_profiles}
\alias{ddp_centres}
\alias{ddp_assign}
\alias{ddp_allocations}
\alias{ddp_similarity}
\alias{ddp_checks}
\alias{ddp_sensitivity}
\alias{ddp_log_likelihood}
\alias{ddp_loo}
\alias{ddp_extend}
\title{Results of a fit}
\description{
Each function calls the method of that name in the Python package, and takes the same arguments.
\code{ddp_help("effect")} prints the arguments of one.
}
\usage{
ddp_density(fit, ...)
ddp_cdf(fit, ...)
ddp_survival(fit, ...)
ddp_hazard(fit, ...)
ddp_quantile(fit, ...)
ddp_mean(fit, ...)
ddp_variance(fit, ...)
ddp_covariance(fit, ...)
ddp_evaluate(fit, ...)
ddp_coefficients(fit, ...)
ddp_imputed(fit, ...)
ddp_completed(fit, ...)
ddp_distance(fit, ...)
ddp_tests(fit, ...)
ddp_benchmark(fit, ...)
ddp_effect(fit, ...)
ddp_auc(fit, ...)
ddp_roc(fit, ...)
ddp_incidence(fit, ...)
ddp_classes(fit, ...)
ddp_clusters(fit, ...)
ddp_profiles(fit, ...)
ddp_centres(fit, ...)
ddp_assign(fit, ...)
ddp_allocations(fit, ...)
ddp_similarity(fit, ...)
ddp_checks(fit, ...)
ddp_sensitivity(fit, ...)
ddp_log_likelihood(fit, ...)
ddp_loo(fit, ...)
ddp_extend(fit, ...)
}
\arguments{
  \item{fit}{A fit from \code{\link{ddp_sample}} or \code{\link{ddp_load}}.}
  \item{...}{The method's arguments. Most take \code{at}, a named list or a data frame of the covariates' values,
    and \code{response}, which picks one of several.}
}
\details{
\describe{
  \item{\code{ddp_density}}{The density at \code{y}, or for counts the probability.}
  \item{\code{ddp_cdf}}{The probability of at most \code{y}.}
  \item{\code{ddp_survival}}{The probability of more than \code{y}.}
  \item{\code{ddp_hazard}}{The hazard at \code{y}.}
  \item{\code{ddp_quantile}}{The quantile \code{q}.}
  \item{\code{ddp_mean}}{The mean, or the restricted mean up to \code{upper}.}
  \item{\code{ddp_variance}}{The variance.}
  \item{\code{ddp_covariance}}{The covariance between the responses of one unit at the points of \code{at}.}
  \item{\code{ddp_evaluate}}{A shared curve or definition.}
  \item{\code{ddp_coefficients}}{The coefficients of a \code{Linear}.}
  \item{\code{ddp_imputed}}{Draws of the missing responses.}
  \item{\code{ddp_completed}}{A list of tables with their blanks drawn, for multiple imputation.}
  \item{\code{ddp_distance}}{The distance between two cells of an order.}
  \item{\code{ddp_tests}}{The table of the model's tests, with Bayes factors.}
  \item{\code{ddp_benchmark}}{The benchmark dose. \code{$bmd}, \code{$bmdl} and \code{$bmdu} give its figures.}
  \item{\code{ddp_effect}}{The effect of setting \code{column} to \code{b} rather than \code{a}.}
  \item{\code{ddp_auc}}{The area under the ROC curve.}
  \item{\code{ddp_roc}}{The ROC curve.}
  \item{\code{ddp_incidence}}{The cumulative incidence among competing risks.}
  \item{\code{ddp_classes}}{Each row's probability of each head component.}
  \item{\code{ddp_clusters}}{Each row's cluster.}
  \item{\code{ddp_profiles}}{Each cluster's size and locations.}
  \item{\code{ddp_centres}}{Each centre's masses.}
  \item{\code{ddp_assign}}{Clusters for new rows.}
  \item{\code{ddp_allocations}}{Under \code{allocations}, the probability that each cluster holds at the places in \code{at}.}
  \item{\code{ddp_similarity}}{The matrix of probabilities that two rows share a component.}
  \item{\code{ddp_checks}}{The table of checks of the model against its data.}
  \item{\code{ddp_sensitivity}}{How far each reported number moves with each prior.}
  \item{\code{ddp_log_likelihood}}{Draws of each row's log likelihood.}
  \item{\code{ddp_loo}}{Leave-one-out cross-validation.}
  \item{\code{ddp_extend}}{A new fit with more draws.}
}
}
\value{
A table is a data frame. Draws are an array by chain, draw and any further dimensions, which have names;
see \link{ddp_methods}. Draw \emph{s} is the same distribution in every call, so differences and ratios of
results have correct intervals.
}
\examples{
\dontrun{
ddp_tests(fit)
above <- ddp_survival(fit, 12, at = list(dose = c(0, 30)))
summary(above[, , "30"] - above[, , "0"])
}
}
