\name{cross_validate}
\alias{cross_validate}
\alias{stability}
\title{The Search, Repeated on Resampled Rows}
\description{
\code{cross_validate} repeats the whole search without each fold, and predicts that fold with the best
model of at most each size. \code{stability} counts how often each term is in the best model of a
subsample.
}
\usage{
cross_validate(x, y = NULL, data = NULL, subset = NULL, weights = NULL,
  offset = NULL, na.action = NULL, folds = 10, seed = NULL, min_size = 0,
  max_size = NULL, include = NULL, exclude = NULL, groups = NULL,
  hierarchy = TRUE, intercept = TRUE, contrasts = NULL, tolerance = 0,
  time_limit = NULL, progress = NULL, backend = NULL, threads = NULL,
  formula = NULL,
  missing = NULL, factors = NULL,
  conflicts = NULL, max_vif = NULL,
  family = NULL, dispersion = NULL, forward = FALSE)

stability(x, y = NULL, data = NULL, subset = NULL, weights = NULL,
  offset = NULL, na.action = NULL, resamples = 500, seed = NULL,
  fraction = NULL, bootstrap = FALSE, criterion = NULL, min_size = 0,
  max_size = NULL, include = NULL, exclude = NULL, groups = NULL,
  hierarchy = TRUE, intercept = TRUE, contrasts = NULL, sigma2 = NULL,
  tolerance = 0, time_limit = NULL, progress = NULL, backend = NULL,
  threads = NULL, formula = NULL,
  missing = NULL, factors = NULL,
  conflicts = NULL, max_vif = NULL,
  family = NULL, dispersion = NULL)
}
\arguments{
\item{folds}{how many folds to deal the rows into; or a column, or a label for each row; or a list of
  splits, each as \code{list(train = rows, test = rows)} with row numbers of the data.}
\item{forward}{for rows in the order of time: cut them into \code{folds + 1} runs, and predict each run from
  those before it.}
\item{seed}{decides the draws. By default R's own generator does, and so \code{\link{set.seed}}.}
\item{resamples}{how many to draw.}
\item{fraction}{the share of the rows in each: by default 0.63, or 1 with \code{bootstrap}.}
\item{bootstrap}{whether to draw with replacement, which inflates the frequencies of noise.}
\item{time_limit}{seconds for all the searches together.}
\item{x, y, formula, data, subset, weights, offset, na.action, criterion, min_size, max_size, include,
  exclude, groups, conflicts, max_vif, hierarchy, intercept, contrasts, sigma2, tolerance, progress, backend, threads}{
  as in \code{\link{best_subsets}}.}
\item{missing, factors, family, dispersion}{as in \code{\link{best_subsets}}.}
}
\value{
\code{cross_validate} gives a list of \code{table} (\code{size}, \code{mse}, \code{se}, and the
\code{terms} chosen on all the rows), \code{size_min}, \code{size_1se}, each fold's \code{errors} and
each row's fold in \code{$folds}. \code{$predictions} has the held-out predictions at each size, and
\code{plot(x, "observed", size)} draws the response against them. \code{$criteria} has the error of letting each criterion choose in
every fold. \code{get_model}, \code{summary}, \code{coef}, \code{predict} and \code{as_lm} take a
\code{size}, by default \code{size_1se}.

With a \code{family} the table has the mean \code{deviance} in place of \code{mse}, and for a binomial one the \code{auc}.

\code{stability} gives each term's \code{inclusion}, and the \code{models} that won with their
frequencies. Both answer to \code{plot}.
}
\examples{
set.seed(1)
validated <- cross_validate(mpg ~ ., mtcars)
plot(validated)
coef(validated)

stability(mpg ~ ., mtcars, resamples = 100)
}
