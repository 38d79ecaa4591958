\name{centred}
\alias{centred}
\title{Coefficients about a Round Origin}
\description{
Far from zero, as with map coordinates or years, the terms of a polynomial nearly cancel, so its coefficients
are of use only with all their digits. This gives the same model about an origin within the data.
}
\usage{
centred(x, origins = NULL)
}
\arguments{
\item{x}{a \link[=gpusel_fit]{fit}, an average or a ridge regression.}
\item{origins}{those of some variables, by name. Any other gets the roundest number that lies within a
  standard deviation of its mean.}
}
\value{
The same kind of result, whose \code{$origins} say what is taken off each variable. Its coefficients, their errors
and their limits are about those, and it predicts from the variables as they are.
}
\examples{
fit <- best_model(Employed ~ Year + I(Year^2), longley, min_size = 2)
coef(centred(fit, c(Year = 1947)))
}
