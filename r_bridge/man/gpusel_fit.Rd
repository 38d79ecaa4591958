\name{gpusel_fit}
\alias{gpusel_fit}
\alias{as_lm}
\alias{predict.gpusel_fit}
\alias{plot.gpusel_fit}
\title{One Model of a Search}
\description{
A fit uses exactly the rows of its search. It inherits from \code{\link{lm}}, so the functions of \pkg{stats} and
packages such as \pkg{broom}, \pkg{car}, \pkg{emmeans}, \pkg{ggeffects}, \pkg{lmtest}, \pkg{modelsummary} and
\pkg{sandwich} take it as it is. \code{as_lm} gives a plain \code{lm} of the same model. \link{gpusel_glm} has what
differs for a logistic or Poisson fit.
}
\usage{
as_lm(x, ...)

\method{predict}{gpusel_fit}(object, newdata = NULL,
  interval = c("none", "confidence", "prediction"), level = 0.95,
  weights = NULL, offset = NULL, type = "response", se.fit = FALSE,
  unseen = "raise", ...)

\method{plot}{gpusel_fit}(x, kind = "residuals", which = NULL, ...)
}
\arguments{
\item{x, object}{a result of \code{\link{best_model}} or \code{\link{get_model}}. \code{as_lm} also
  takes a selection.}
\item{newdata}{new rows, which need only the model's own variables. They are refused if one of its terms
  depends on the other rows, as \code{rank(x)} does.}
\item{interval, level}{the kind of interval, and its coverage.}
\item{weights}{the new rows' weights, or their column's name, for a prediction interval. A weighted fit needs
  them, unless its own were written with columns that \code{newdata} has.}
\item{offset}{the new rows' offset, if the fit's was an argument that the columns of \code{newdata}
  cannot give.}
\item{type}{\code{"response"}, or \code{"terms"} for that of \code{\link{predict.lm}}.}
\item{se.fit}{whether to return a list with the standard errors, as \code{\link{predict.lm}} does.}
\item{unseen}{what a level that the fit has not seen gives: an error, \code{NA} with \code{"nan"}, or the
  mean effect of the fitted rows with \code{"average"}. Ridge fits and averages take it too.}
\item{which}{numbers of the plots of \code{\link{plot.lm}}, to draw those instead.}
\item{kind}{\code{"residuals"}, \code{"qq"}, \code{"scale_location"}, \code{"leverage"} or
  \code{"observed"}.}
\item{...}{arguments of \code{get_model} in \code{as_lm}, and graphical parameters in \code{plot}.}
}
\details{
In your own code a fit differs from an \code{lm} in three ways. \code{$terms} has the names of its terms, and
\code{terms(fit)} the object. \code{update} runs the search again, and in its formula \code{.} stands for all
the candidates. An unknown component or argument is an error. Code in a package that does not declare
\pkg{gpusel} as a dependency gets the answers of the \code{lm}.

A fit with \code{covariance}, \code{ar1} or \code{k}, and one from \code{\link{centred}}, does not inherit from
\code{lm}, since \code{lm} would give other coefficients.
}
\value{
A fit is a list of \code{terms}, \code{coefficients}, \code{table} (estimate, standard error, t, p and
VIF), \code{size}, \code{rss}, each criterion and \code{status}. \code{$press}, \code{$durbin_watson},
\code{$ar1}, \code{$selection} and an \code{lm}'s components, such as \code{$qr}, are computed when they are read.
}
\note{
Standard errors, p-values and intervals treat the model as fixed in advance. After selection they are
optimistic. \code{\link{selective}} allows for the search, and
\code{\link{robust}} gives errors that allow for unequal or correlated errors.
}
\examples{
fit <- best_model(mpg ~ ., mtcars)
summary(fit)
predict(fit, mtcars[1:3, ], interval = "prediction")
drop1(fit)
plot(fit, "qq")
}
