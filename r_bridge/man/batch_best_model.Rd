\name{batch_best_model}
\alias{batch_best_model}
\alias{batch_best_subsets}
\alias{batch_ridge}
\alias{get_model.gpusel_batch}
\alias{predict.gpusel_batch}
\title{Many Regressions at Once}
\description{
One problem for each response, in each group of rows. Each drops its own incomplete rows, and one that
cannot be fitted spoils no other. What a formula learns, such as a median or a spline's knots, each
group learns from its own rows.
}
\usage{
batch_best_model(x, y = NULL, data = NULL, by = NULL, subset = NULL,
  weights = NULL, offset = NULL, criterion = NULL, nbest = 1,
  min_size = 0, max_size = NULL, include = NULL, exclude = NULL,
  groups = NULL, hierarchy = TRUE, intercept = TRUE, contrasts = NULL,
  sigma2 = NULL, tolerance = 0, time_limit = NULL, progress = NULL,
  backend = NULL, threads = NULL, formula = NULL,
  missing = NULL, factors = NULL,
  conflicts = NULL, max_vif = NULL, within = NULL,
  family = NULL, dispersion = NULL)

batch_best_subsets(x, y = NULL, data = NULL, by = NULL, subset = NULL,
  weights = NULL, offset = NULL, criterion = NULL, nbest = 1,
  min_size = 0, max_size = NULL, include = NULL, exclude = NULL,
  groups = NULL, hierarchy = TRUE, intercept = TRUE, contrasts = NULL,
  sigma2 = NULL, k = 0, tolerance = 0, time_limit = NULL, progress = NULL,
  backend = NULL, threads = NULL, formula = NULL,
  missing = NULL, factors = NULL,
  conflicts = NULL, max_vif = NULL,
  family = NULL, dispersion = NULL)

batch_ridge(x, y = NULL, data = NULL, by = NULL, subset = NULL,
  weights = NULL, offset = NULL, k = "auto", scale = TRUE, grid = NULL,
  exclude = NULL, intercept = TRUE, vif_limit = 10, A = NULL, h1 = NULL,
  h2 = 1, folds = 10, seed = NULL, backend = NULL, threads = NULL,
  formula = NULL, missing = NULL, factors = NULL, include = NULL,
  family = NULL)

\method{get_model}{gpusel_batch}(x, key = NULL, ...)

\method{predict}{gpusel_batch}(object, newdata = NULL, by = NULL, offset = NULL,
  unseen = "raise", type = NULL, ...)
}
\arguments{
\item{x, y, formula, data}{as in \code{\link{best_subsets}}. Several responses are the columns of
  \code{y}, or \code{cbind(a, b)} in the formula. With a binomial family, a \code{cbind} of two
  columns holds the successes and the failures instead. In \code{get_model}, \code{x} is a batch.}
\item{by}{a column, the names of several, a label for each row, or a list of such labels.
  By default, the groups of a tibble from \pkg{dplyr}'s \code{group_by}. In \code{predict}, the new
  rows' groups, if \code{newdata} lacks their columns.}
\item{object, newdata}{a batch, and new rows with all its candidates' variables.}
\item{unseen}{as in \code{\link{predict.gpusel_fit}}.}
\item{type}{with a \code{family}, \code{"link"}, which is the default, or \code{"response"}.}
\item{criterion}{what chooses each problem's model in the table.}
\item{time_limit}{seconds for the whole batch.}
\item{subset, weights, offset, nbest, min_size, max_size, include, exclude, groups, conflicts, max_vif,
  within, hierarchy, intercept, contrasts, sigma2, tolerance, progress, backend, threads}{as in \code{\link{best_subsets}}.
  In \code{batch_ridge}, \code{include} names the terms that are not penalised.}
\item{k}{as in \code{\link{best_subsets}} or \code{\link{ridge}}.}
\item{scale, grid, vif_limit, A, h1, h2, folds, seed}{as in \code{\link{ridge}}.}
\item{key}{a row name of the table. A number is a position, unless the groups are numbers.}
\item{...}{after \code{batch_best_subsets}, a \code{size} or \code{criterion} that picks one model.}
\item{missing, factors, family, dispersion}{as in \code{\link{best_subsets}}. \code{batch_ridge} takes only
  \code{gaussian}.}
}
\value{
A list whose \code{table} has a row for each problem, with its \code{status} and, if it failed, the
\code{reason}. \code{coef()} gives a matrix with the same rows, \code{$models} every model that the
searches kept, and \code{get_model} one problem's whole result. \code{fitted}, \code{residuals} and
\code{predict} answer for each row from its own group's model, with a column for each response if
there are several. \code{summary} adds the coefficients and how often each term is chosen, and
\pkg{broom}'s \code{glance} gives the table.
}
\examples{
by_month <- batch_best_model(Ozone ~ ., airquality, by = Month)
by_month
coef(by_month)
summary(get_model(by_month, 7))

batch_ridge(cbind(mpg, qsec) ~ wt + hp + disp, mtcars)
}
