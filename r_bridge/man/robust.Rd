\name{robust}
\alias{robust}
\title{Robust Standard Errors}
\description{
The same model, with sandwich estimates of its standard errors. They allow for unequal variances, for
clusters, or for serial correlation.
}
\usage{
robust(x, type = NULL, cluster = NULL, lags = NULL)
}
\arguments{
\item{x}{a \link[=gpusel_fit]{fit}; or a selection or a cross-validation, for the model that it chooses.}
\item{type}{\code{"HC0"}, \code{"HC1"}, \code{"HC2"} or \code{"HC3"}. By default \code{"HC3"}, or
  \code{"HC1"} with \code{cluster}, or \code{"HC0"} with \code{lags}.}
\item{cluster}{a column of the data, as in \code{~firm} or \code{"firm"}; or a label for each row of the
  data, dropped ones included.}
\item{lags}{for Newey and West's errors: over how many rows the errors may be correlated. Incomplete
  rows count in that distance.}
}
\value{
A fit, whose \code{summary}, \code{vcov}, \code{confint}, \code{tidy} and intervals use the new errors.
With clusters, t has one degree of freedom less than there are clusters. \code{as_lm}, \code{anova} and
\code{drop1} still assume independent, equal errors.
}
\examples{
fit <- best_model(mpg ~ wt + hp + qsec, mtcars)
summary(robust(fit))
confint(robust(fit, cluster = ~carb))
}
