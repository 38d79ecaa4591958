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

select(...)
}
\arguments{
\item{formula, data, subset, na.action, contrasts, weights}{as in \code{\link{lm}}. \code{formula} may
  also be an \code{lm}, or a data frame whose first column is the response.}
\item{lambda}{one or more penalties, on columns scaled to a mean square of 1. They may be negative.}
\item{model, x, y}{accepted, and without effect.}
\item{...}{ignored by \code{lm.ridge}, with a warning. In \code{select}, a result of
  \code{lm.ridge}; anything else goes on to the \code{select} that this one masks, such as
  \pkg{dplyr}'s.}
}
\value{
A list of \code{coef} (on the scaled columns), \code{scales}, \code{Inter}, \code{lambda}, \code{ym},
\code{xm}, \code{GCV}, \code{kHKB} and \code{kLW}. \code{coef()} gives the coefficients in the data's
units, \code{plot} draws the trace, and \code{select} prints three choices of \code{lambda}.

On dependent columns, \code{kHKB} and \code{kLW} use the rank and the shortest least-squares solution,
and are \code{NaN} if that fits exactly. Those of \pkg{MASS} then change with the order of the rows.
}
\examples{
path <- lm.ridge(Employed ~ ., longley, lambda = seq(0, 0.1, 0.001))
select(path)
plot(path)
}
