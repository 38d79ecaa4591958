\name{robust}
\alias{robust}
\title{Robust Standard Errors}
\description{
The same model, with sandwich estimates of its standard errors. They allow for unequal variances, for
clusters, or for serial correlation.
}
\usage{
robust(x, type = NULL, cluster = NULL, lags = NULL, time = NULL, series = NULL)
}
\arguments{
\item{x}{a \link[=gpusel_fit]{fit}; or a selection or a cross-validation, for the model that it chooses.}
\item{type}{\code{"HC0"}, \code{"HC1"}, \code{"HC2"} or \code{"HC3"}. By default \code{"HC3"}, or
  \code{"HC0"} with \code{lags}.}
\item{cluster}{a column of the data, as in \code{~firm} or \code{"firm"}; or a label for each row of the
  data, dropped ones included. Two columns, as in \code{~firm + year}, give two-way clusters.}
\item{lags}{for Newey and West's errors: over how many steps the errors may be correlated.}
\item{time, series}{for \code{lags}: what orders the rows, and what tells independent series apart, each given as
  \code{cluster} is. By default they are those of the search, or else the rows are one series in order.}
}
\value{
A fit, whose standard errors, intervals and tests use the new errors, in \pkg{broom}, \pkg{car}, \pkg{emmeans},
\pkg{ggeffects}, \pkg{lmtest} and \pkg{modelsummary} too. \code{df.residual} gives the degrees of freedom of its tests, which with clusters is
their number less one. The F of \code{summary}, \code{anova} and \code{drop1} is Wald's. It is \code{NA} if it
would test more coefficients than there are such degrees of freedom. \code{anova} of several models
takes the errors of the largest. A logistic or Poisson fit has z tests, Wald's limits, and Wald's chi-squared in
\code{drop1} and in \code{anova}, which takes no second model. \code{as_lm} gives a plain \code{lm}, which has no place for robust errors.
}
\examples{
fit <- best_model(mpg ~ wt + hp + qsec, mtcars)
summary(robust(fit))
confint(robust(fit, cluster = ~carb))
}
