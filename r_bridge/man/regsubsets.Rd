\name{regsubsets}
\alias{regsubsets}
\alias{regsubsets.formula}
\alias{regsubsets.default}
\alias{summary.gpusel_regsubsets}
\alias{coef.gpusel_regsubsets}
\alias{vcov.gpusel_regsubsets}
\alias{plot.gpusel_regsubsets}
\title{Subset Selection for Scripts Written for leaps}
\description{
Takes the arguments of \code{leaps::regsubsets} and gives its numbers. Like that, it chooses among
single columns, so a factor's dummies enter one by one. \code{\link{best_subsets}} keeps them together.
}
\usage{
regsubsets(x, ...)

\method{regsubsets}{formula}(x, data = NULL, weights = NULL, nbest = 1, nvmax = 8,
  force.in = NULL, force.out = NULL, intercept = TRUE,
  method = c("exhaustive", "backward", "forward", "seqrep"),
  really.big = FALSE, nested = nbest == 1, ..., subset = NULL, na.action = NULL)

\method{regsubsets}{default}(x, y, weights = NULL, nbest = 1, nvmax = 8,
  force.in = NULL, force.out = NULL, intercept = TRUE,
  method = c("exhaustive", "backward", "forward", "seqrep"),
  really.big = FALSE, nested = nbest == 1, ...)

\method{summary}{gpusel_regsubsets}(object, all.best = TRUE, matrix = TRUE,
  matrix.logical = FALSE, df = NULL, ...)

\method{coef}{gpusel_regsubsets}(object, id, vcov = FALSE, ...)

\method{vcov}{gpusel_regsubsets}(object, id, ...)

\method{plot}{gpusel_regsubsets}(x, labels = x$xnames, main = NULL,
  scale = c("bic", "Cp", "adjr2", "r2"),
  col = grDevices::gray(seq(0, 0.9, length.out = 10)), ...)
}
\arguments{
\item{x, y, data}{a formula and its data, or a matrix and the response. In \code{plot}, \code{x} is a
  result.}
\item{weights, subset, na.action}{as in \code{\link{lm}}.}
\item{nbest, nvmax}{how many models to keep of each size, and the largest size, or \code{NULL} for all.}
\item{force.in, force.out}{columns that every model holds, and that none does: names, positions or a
  logical vector.}
\item{intercept}{whether the models have one.}
\item{method}{\code{"forward"}, \code{"backward"} and \code{"seqrep"} are heuristics, and are printed
  as such. \code{"seqrep"} searches further than that of leaps, so it may find better models.}
\item{really.big}{accepted, and without effect.}
\item{nested}{if \code{FALSE}, as it always is with \code{nbest > 1}, the heuristics also try the
  models of the first 1, 2, \dots{} columns.}
\item{object}{a result.}
\item{all.best}{whether to show the runners-up.}
\item{matrix, matrix.logical}{whether to make \code{outmat}, and of logical values rather than stars.}
\item{df}{the degrees of freedom before any column enters, if not \eqn{n - 1}.}
\item{id}{rows of the summary.}
\item{vcov}{whether to attach the covariance matrix.}
\item{labels, main, scale, col}{the columns' names, the title, the statistic that orders the models,
  and the shades from best to worst.}
\item{...}{\code{time_limit}, \code{progress}, \code{threads} and \code{backend}, as in
  \code{\link{best_subsets}}. In \code{plot}, graphical parameters.}
}
\value{
An object whose \code{summary} has \code{which}, \code{rsq}, \code{rss}, \code{adjr2}, \code{cp},
\code{bic}, \code{outmat} and \code{obj}. This \code{bic} is \eqn{n \ln(RSS/TSS) + q \ln n}{n ln(RSS/TSS) + q ln n},
which differs from \code{\link{BIC}} by a constant.

After a forward or backward search, \code{$vorder} has the columns in the order of the path, and
\code{$rss} the RSS of the first 1, 2, \dots{} of them. After another search, \code{$rss} has the best
RSS of each size, from the intercept alone to \code{nvmax}. It warns, because leaps leaves other values
there. \code{$ress} has the RSS by size and rank, and \code{$lindep} marks the dependent columns.
Reading another of leaps' work arrays is an error.
}
\section{Where the numbers differ from those of leaps}{
An offset and \code{- 1} in a formula are obeyed. Rows of weight 0 do not count. Columns in
\code{force.out} are no part of Cp's variance. Copied, constant and nearly dependent columns, a single
column, and more columns than rows all give the models that \code{lm} confirms.
}
\examples{
fit <- regsubsets(Fertility ~ ., swiss, nbest = 2)
summary(fit)
coef(fit, which.min(summary(fit)$bic))
plot(fit, scale = "Cp")
}
