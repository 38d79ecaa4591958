\name{lm.ridge}
\alias{lm.ridge}
\alias{select}
\title{Ridge Regression for Scripts Written for MASS}
\description{
Takes the arguments of \code{MASS::lm.ridge} and gives its numbers. Unlike that, it obeys
\code{weights} and takes a single predictor. \code{\link{ridge}} chooses the penalty, and predicts.
}
\usage{
lm.ridge(formula, data = NULL, subset = NULL, na.action = NULL, lambda = 0,
  model = FALSE, x = FALSE, y = FALSE, contrasts = NULL, ..., weights = NULL)

select(obj, ...)
}
\arguments{
\item{formula, data, subset, na.action, contrasts, weights}{as in \code{\link{lm}}.}
\item{lambda}{one or more penalties, on columns scaled to a mean square of 1.}
\item{model, x, y}{accepted, and without effect.}
\item{obj}{a result of \code{lm.ridge}. Anything else goes on to the \code{select} that this one
  masks, such as \pkg{dplyr}'s.}
\item{...}{ignored by \code{lm.ridge}, with a warning.}
}
\value{
A list of \code{coef} (on the scaled columns), \code{scales}, \code{Inter}, \code{lambda}, \code{ym},
\code{xm}, \code{GCV}, \code{kHKB} and \code{kLW}. \code{coef()} gives the coefficients in the data's
units, \code{plot} draws the trace, and \code{select} prints three choices of \code{lambda}.
}
\examples{
path <- lm.ridge(Employed ~ ., longley, lambda = seq(0, 0.1, 0.001))
select(path)
plot(path)
}
