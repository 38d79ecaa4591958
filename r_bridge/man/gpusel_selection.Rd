\name{gpusel_selection}
\alias{gpusel_selection}
\alias{get_model}
\alias{get_model.gpusel_selection}
\alias{predict.gpusel_selection}
\alias{plot.gpusel_selection}
\title{The Models that a Search Kept}
\description{
A selection has a table of models, and \code{get_model} takes one out as a
\link[=gpusel_fit]{fit}. \code{coef}, \code{vcov}, \code{fitted}, \code{residuals}, \code{formula},
\code{\link{as_lm}} and the other methods of a fit take the same arguments, and answer for that model.
\code{summary} shows what each criterion chooses. It also has the \code{$which}, \code{$rss}, \code{$rsq},
\code{$adjr2}, \code{$cp} and \code{$bic} of \code{\link{regsubsets}}, with an entry for each model but the
empty one, so that \code{coef(x, which.min(summary(x)$bic))} works as in \pkg{leaps}. With a \code{family} it has
\code{$which}, \code{$deviance}, \code{$aic} and \code{$bic}. \code{\link{model_table}} gives every model's coefficients.
\code{as.data.frame} and \pkg{broom}'s \code{tidy}
give the table with its terms as text.
}
\usage{
get_model(x, ...)

\method{get_model}{gpusel_selection}(x, size = NULL, rank = NULL, criterion = NULL, ...)

\method{predict}{gpusel_selection}(object, newdata = NULL, size = NULL, rank = NULL,
  criterion = NULL, ...)

\method{plot}{gpusel_selection}(x, kind = NULL, criterion = NULL, ...)
}
\arguments{
\item{x, object}{a result of \code{\link{best_subsets}} or \code{\link{all_subsets}}.}
\item{size, rank}{the model's size, and its rank as the table shows it; by default the best of that size. A criterion's name may
  stand in place of \code{size}.}
\item{criterion}{what chooses the model; by default that of the search, or else that of
  \code{\link{best_model}}.}
\item{newdata}{new rows.}
\item{kind}{a criterion, \code{"rss"}, \code{"r2"} or \code{"deviance"} to draw against size (\code{"cp"} against
  \eqn{q}); \code{"terms"} for the map of which model holds which; or, after \code{all_subsets},
  \code{"inclusion"}.}
\item{...}{arguments of \code{\link{predict.gpusel_fit}}, or graphical parameters.}
}
\value{
A selection is a list with these components, among others.
\item{table}{a data frame of \code{size}, \code{rank}, \code{terms} (a list), \code{q}, \code{rss},
  \code{r2}, each criterion and \code{rss_lower_bound}. After a search that was stopped it also has
  \code{gap} and \code{proved}. With a \code{family} it has \code{deviance}, \code{explained} and \code{separated} in
  place of the columns of the RSS.}
\item{status}{\code{"optimal"} only if every model is proved to hold its place; else
  \code{"tolerance"}, \code{"time_limit"}, \code{"interrupted"} or \code{"heuristic"}.}
\item{n, n_dropped}{the numbers of rows used, and left out as incomplete.}
\item{candidates, aliased}{the terms offered, and those that add nothing to the ones before them.}
}
\examples{
found <- best_subsets(Fertility ~ ., swiss, nbest = 2)
summary(found)
get_model(found, "cp")
coef(found, size = 2, rank = 2)
predict(found, swiss[1:3, ], size = 3)
plot(found, "cp")
plot(found, "terms")
}
