\name{average}
\alias{average}
\alias{predict.gpusel_average}
\title{Model Averaging}
\description{
Averages all the valid models, each weighted by an information criterion or by Zellner's g-prior. The
models are enumerated if that takes a few seconds. Otherwise independent Markov chains sample them, and
the result gives its Monte Carlo error.
}
\usage{
average(x, y = NULL, data = NULL, subset = NULL, weights = NULL,
  offset = NULL, na.action = NULL, criterion = NULL, g = NULL,
  model_prior = NULL, method = NULL, tolerance = NULL, seed = NULL,
  min_size = 0, max_size = NULL, include = NULL, exclude = NULL,
  groups = NULL, hierarchy = TRUE, intercept = TRUE, contrasts = NULL,
  time_limit = NULL, progress = NULL, backend = NULL, threads = NULL,
  formula = NULL, missing = NULL, factors = NULL,
  covariance = NULL, ar1 = NULL,
  conflicts = NULL, max_vif = NULL, time = NULL, series = NULL,
  family = NULL, dispersion = NULL, within = NULL)

\method{predict}{gpusel_average}(object, newdata = NULL, offset = NULL,
  type = NULL, unseen = "raise",
  interval = c("none", "confidence", "prediction"), level = 0.95,
  weights = NULL, se.fit = FALSE, ...)
}
\arguments{
\item{x}{a formula or the predictors, as in \code{\link{best_subsets}}; or a result of
  \code{\link{all_subsets}} or the \code{$selection} of \code{best_model(within = )}, which may be
  followed by the criterion.}
\item{criterion}{\code{"aic"}, \code{"aicc"}, \code{"bic"}, \code{"bicc"}, \code{"ebic"}, \code{"ebicc"}
  or a number, for weights in proportion to \eqn{\exp(-criterion / 2)}{exp(-criterion / 2)}; or
  \code{"g"}. By default that of \code{\link{best_model}}.}
\item{within}{average only the models whose criterion is within this much of the winner's. With a
  \code{family} nothing is sampled, so more than \eqn{2^{17}} models need it.}
\item{g}{Zellner's g; by default \eqn{\max(n, p^2)}{max(n, p^2)}. Giving it is enough to choose
  \code{criterion = "g"}.}
\item{model_prior}{\code{"uniform"}, which is the default; \code{"beta-binomial"}; or prior inclusion
  probabilities: one for all terms, one for each, or a named vector for some.}
\item{method}{\code{"auto"}, which is the default; \code{"exact"} or \code{"sample"}.}
\item{tolerance}{sampling ends when no inclusion probability has a larger Monte Carlo standard error;
  by default 0.0015.}
\item{seed}{decides the draws. By default R's own generator does, and so \code{\link{set.seed}}.}
\item{time_limit}{seconds after which sampling stops with a warning; by default 60.}
\item{y, formula, data, subset, weights, offset, na.action, min_size, max_size, include, exclude,
  groups, conflicts, max_vif, hierarchy, intercept, contrasts, progress, backend, threads, missing, factors, covariance,
  ar1, time, series, family, dispersion}{as in
  \code{\link{best_subsets}}.}
\item{object}{a result of \code{average}.}
\item{type}{with a \code{family}, \code{"link"} for the mean of the models' linear predictors, which is the
  default, or \code{"response"} for the mean of their probabilities or counts.}
\item{newdata, unseen, interval, level, se.fit, ...}{as in \code{\link{predict.gpusel_fit}}, as are
  \code{predict}'s \code{weights} and \code{offset}.}
}
\value{
A list of the averaged \code{coefficients}, each term's \code{inclusion} probability and its
\code{mc_error}, and the \code{status}, which is \code{"exact"} or \code{"sampled"}. \code{$table} has each
coefficient's \code{estimate}, unconditional \code{std_error}, \code{inclusion} and \code{conditional}
average over the models that hold it. \code{$models} lists models with their \code{delta} and
\code{weight}. \code{summary(x, level = 0.95)} has the tests and limits of the \code{$full} and of the
\code{$conditional} average, as \pkg{MuMIn} gives them. \code{coef}, \code{vcov} and \code{confint} are those of the full average, in which a
model without a term counts as 0. That is unlike \pkg{MuMIn}, whose default is the conditional one. It also answers to \code{predict}, \code{fitted}, \code{residuals}
and \code{plot}.
}
\examples{
averaged <- average(Fertility ~ ., swiss, criterion = "g", model_prior = "beta-binomial")
averaged
confint(averaged)
predict(averaged, swiss[1:3, ], interval = "prediction")
plot(averaged)

average(all_subsets(Fertility ~ ., swiss), "bic")$inclusion
}
