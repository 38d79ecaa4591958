\name{average}
\alias{average}
\title{Model Averaging}
\description{
Averages all the models, each weighted in proportion to \eqn{\exp(-criterion / 2)}{exp(-criterion / 2)}.
}
\usage{
average(x, criterion = NULL, progress = NULL)
}
\arguments{
\item{x}{a result of \code{\link{all_subsets}}.}
\item{criterion}{\code{"aic"}, \code{"aicc"}, \code{"bic"}, \code{"bicc"}, \code{"ebic"} or a number;
  by default that of \code{\link{best_model}}.}
\item{progress}{whether long work shows a progress bar.}
}
\value{
A list of the averaged \code{coefficients}, each term's \code{inclusion} probability and a
\code{table} of both. It answers to \code{predict}, \code{fitted}, \code{residuals} and \code{plot}.
}
\examples{
averaged <- average(all_subsets(Fertility ~ ., swiss), "bic")
averaged$inclusion
plot(averaged)
}
