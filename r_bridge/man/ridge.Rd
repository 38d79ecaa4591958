\name{ridge}
\alias{ridge}
\alias{predict.gpusel_ridge}
\alias{plot.gpusel_ridge}
\title{Ridge Regression}
\description{
Ridge regression, with its parameter \code{k} given or chosen by a rule.
}
\usage{
ridge(x, y = NULL, data = NULL, subset = NULL, weights = NULL,
  offset = NULL, na.action = NULL, k = "auto", scale = TRUE, grid = NULL,
  exclude = NULL, intercept = TRUE, vif_limit = 10, A = NULL, h1 = NULL,
  h2 = 1, folds = 10, seed = NULL, backend = NULL, threads = NULL,
  formula = NULL,
  missing = NULL, factors = NULL,
  include = NULL, covariance = NULL, ar1 = NULL, time = NULL, series = NULL,
  family = NULL)

\method{predict}{gpusel_ridge}(object, newdata = NULL, offset = NULL, k = NULL,
  interval = c("none", "confidence", "prediction"), level = 0.95,
  weights = NULL, type = "response", unseen = "raise", ...)

\method{plot}{gpusel_ridge}(x, kind = "trace", ...)
}
\arguments{
\item{x, y, formula, data, subset, weights, offset, na.action, exclude, intercept, backend, threads,
  covariance, ar1, time, series}{
  as in \code{\link{best_subsets}}. Several responses each get their own \code{k}.}
\item{family}{only \code{gaussian}. Any other is refused.}
\item{k}{a number, or one of \code{"hoerl_kennard"}, \code{"hoerl_kennard_improved"}, \code{"hkb"},
  \code{"lawless_wang"}, \code{"double_h"}, \code{"mcdonald_galarneau"}, \code{"vif"}, \code{"trace"},
  \code{"l_curve"}, \code{"gcv"}, \code{"loocv"}, \code{"reml"}, \code{"reml_smooth"} and \code{"kfold"}.
  \code{"auto"} is \code{"reml_smooth"} for an ill-posed problem, \code{"reml"} with fewer than 10
  residual degrees of freedom, and else \code{"gcv"}. It counts no degree of freedom for a copy of a row.}
\item{include}{names of terms that are not penalised.}
\item{object, newdata, interval, level, type, unseen}{as in \code{\link{predict.gpusel_fit}}. Intervals take \code{k} as
  fixed, and the penalised coefficients as Gaussian with the variance \eqn{\sigma^2 / k}{sigma^2 / k}.}
\item{scale}{whether to penalise the columns scaled to unit length, or as they are.}
\item{grid}{the values of \code{k} in \code{$path} and the plots.}
\item{vif_limit}{the largest variance inflation factor that the rule \code{"vif"} allows.}
\item{A, h1, h2}{\code{"double_h"} is \eqn{h_1 s^2 / (b'Ab + h_2 s^2)}{h1 s^2 / (b'Ab + h2 s^2)}. By
  default \code{A} is the identity, and \code{h1} the rank.}
\item{folds, seed}{for \code{"kfold"}. \code{folds} is their number, a column, or a label for each row.
  By default \code{\link{set.seed}} decides how the rows are dealt.}
\item{kind}{\code{"trace"}, \code{"vif"}, \code{"gcv"}, \code{"loocv"}, \code{"l_curve"} or \code{"mse"} for a curve
  over \code{k}; \code{"residuals"} or \code{"observed"} for the rows at this \code{k}.}
\item{...}{graphical parameters.}
\item{missing, factors}{as in \code{\link{best_subsets}}.}
}
\details{
\code{k} is added to the diagonal of the correlation matrix, so \code{\link{lm.ridge}}'s
\code{lambda} is \eqn{n k}. A factor gets a column for each level, so that its reference level changes
nothing. \code{lm.ridge} leaves that level out, so then no \code{lambda} gives the same fit.
}
\value{
A list of \code{k}, \code{rule}, \code{coefficients}, \code{df}, \code{rss}, \code{r2} and \code{gcv}.
\code{$rules} (every rule's \code{k}), \code{$path}, \code{$table}, \code{$vif}, \code{$press} and
\code{$equivalents} (the same penalty in other packages) are computed when they are read. It answers
to \code{summary}, \code{predict}, \code{fitted}, \code{residuals}, \code{vcov}, and \pkg{broom}'s
\code{tidy}, \code{augment} and \code{glance}. \code{coef}, \code{predict} and their like take another \code{k}, and
\code{get_model(x, k)} gives the whole result there. Of several responses, \code{get_model(x, "name")} gives one.
}
\examples{
shrunk <- ridge(Employed ~ ., longley, k = "hoerl_kennard_improved")
summary(shrunk)
predict(shrunk, longley[1:3, ])
plot(shrunk)
}
