\name{leaps}
\alias{leaps}
\title{The Older Interface of leaps}
\description{
Takes the arguments of \code{leaps::leaps} and gives its numbers, through \code{\link{regsubsets}}.
}
\usage{
leaps(x, y, wt = rep(1, NROW(x)), int = TRUE, method = c("Cp", "adjr2", "r2"),
  nbest = 10, names = NULL, df = NROW(x), strictly.compatible = TRUE)
}
\arguments{
\item{x, y, wt}{a matrix of predictors, the response and the weights.}
\item{int}{whether the models have an intercept.}
\item{method}{the statistic to report.}
\item{nbest}{how many models to keep of each size.}
\item{names}{the columns' names.}
\item{df}{the number of rows to assume in Cp and the adjusted \eqn{R^2}.}
\item{strictly.compatible}{if \code{FALSE}, the names default to those of \code{x} and not to
  1, 2, \dots{}, 9, A, B and so on.}
}
\value{
A list of \code{which} (models by columns), \code{label}, \code{size} (with the intercept) and the
statistic.
}
\examples{
found <- leaps(swiss[-1], swiss$Fertility, nbest = 2)
found$which[which.min(found$Cp), ]
}
