\name{selective}
\alias{selective}
\title{Inference That Allows for the Search}
\description{
P-values and confidence limits of the winner's coefficients, given that it won. They are exact for normal
errors of a known variance. Each coefficient takes one more search, under the same rules.
}
\usage{
selective(x, level = 0.95, sigma2 = NULL, time_limit = NULL, threads = NULL,
  progress = NULL)
}
\arguments{
\item{x}{a \link[=gpusel_fit]{fit} that is proved to be the winner, by a criterion or of its size; or a
  selection, for the model that it chooses.}
\item{level}{the confidence level.}
\item{sigma2}{the error variance, if it is known. By default it is the search's \code{sigma2}, or else
  that of the model of all terms, with Student's t for the normal distribution.}
\item{time_limit}{seconds after which to warn, and leave the remaining coefficients \code{NA}.}
\item{threads, progress}{as in \code{\link{best_subsets}}.}
}
\value{
A data frame of \code{estimate}, \code{p}, \code{lower} and \code{upper}, with a row for each coefficient.
\pkg{broom}'s \code{tidy} takes it.
}
\examples{
selective(best_model(Fertility ~ ., swiss, criterion = "bic"))
}
