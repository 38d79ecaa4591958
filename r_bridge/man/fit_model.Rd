\name{fit_model}
\alias{fit_model}
\alias{compare_fits}
\alias{model_table}
\title{Given Models, and Tables of Models}
\description{
\code{fit_model} fits the model of all the given terms, without a search. \code{compare_fits} puts models side
by side. \code{model_table} has a row for each model of a search and a column for each coefficient.
}
\usage{
fit_model(x, y = NULL, data = NULL, subset = NULL, weights = NULL,
  offset = NULL, na.action = NULL, family = NULL, dispersion = NULL,
  exclude = NULL, intercept = TRUE, contrasts = NULL, missing = NULL,
  factors = NULL, covariance = NULL, ar1 = NULL, time = NULL,
  series = NULL, backend = NULL, threads = NULL, formula = NULL)

compare_fits(..., criterion = NULL)

model_table(x, criterion = NULL, top = NULL)
}
\arguments{
\item{x}{in \code{fit_model}, as in \code{\link{best_subsets}}. In \code{model_table}, a
  \link[=gpusel_selection]{selection}, or a fit for the selection that it came from.}
\item{y, formula, data, subset, weights, offset, na.action, family, dispersion, exclude, intercept, contrasts,
  missing, factors, covariance, ar1, time, series, backend, threads}{as in \code{\link{best_subsets}}.}
\item{...}{fits, averages, ridge regressions, \code{lm}s or \code{glm}s, or one list of them. Their names head
  the columns.}
\item{criterion}{what gives \code{delta} and \code{weight}. In \code{compare_fits} it is \code{"aic"},
  \code{"aicc"}, \code{"bic"}, \code{"bicc"} or a number, and by default \code{"bicc"}. In \code{model_table}
  the default is that of the search.}
\item{top}{give only so many models. The weights are still shares among all that the search kept.}
}
\details{
Criteria can be compared only between models of the same response, rows and weights. For other models
\code{compare_fits} leaves them out and says why. If you gave a \code{criterion}, that is an error.
}
\value{
\code{fit_model} gives a \link[=gpusel_fit]{fit}.

\code{compare_fits} gives a list of the matrices \code{coefficients}, \code{std_errors}, \code{measures} and
\code{criteria}, each with a column for each model. \code{as.data.frame(x, digits = 4)} gives the printed table,
which \code{knitr::kable} writes as LaTeX, HTML or Markdown.

\code{model_table} gives a data frame, best model first, with \code{NA} where a model lacks a coefficient. Its
last columns are \code{df}, \code{log_likelihood}, the criterion, \code{delta} and \code{weight}.
}
\examples{
planned <- fit_model(mpg ~ wt * hp, mtcars)
compare_fits(Planned = planned, Chosen = best_model(mpg ~ ., mtcars))
model_table(all_subsets(Fertility ~ ., swiss), "aicc", top = 5)
}
