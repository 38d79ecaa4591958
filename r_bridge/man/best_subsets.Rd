\name{best_subsets}
\alias{best_subsets}
\alias{best_model}
\alias{all_subsets}
\title{Exact Subset Selection}
\description{
\code{best_subsets} finds the models of each size with the smallest residual sum of squares (RSS), or
with a \code{family} the smallest deviance.
\code{best_model} finds only the winner by one criterion, which takes far less search.
\code{all_subsets} fits every model.
}
\usage{
best_subsets(x, y = NULL, data = NULL, subset = NULL, weights = NULL,
  offset = NULL, na.action = NULL, nbest = 1, min_size = 0, max_size = NULL,
  include = NULL, exclude = NULL, groups = NULL, hierarchy = TRUE,
  intercept = TRUE, contrasts = NULL, sigma2 = NULL, k = 0,
  method = "exact", tolerance = 0, time_limit = NULL, progress = NULL,
  backend = NULL, threads = NULL, formula = NULL,
  missing = NULL, factors = NULL,
  covariance = NULL, ar1 = NULL,
  conflicts = NULL, max_vif = NULL, time = NULL, series = NULL,
  family = NULL, dispersion = NULL)

best_model(x, y = NULL, data = NULL, subset = NULL, weights = NULL,
  offset = NULL, na.action = NULL, criterion = NULL, nbest = 1,
  min_size = 0, max_size = NULL, include = NULL, exclude = NULL,
  groups = NULL, hierarchy = TRUE, intercept = TRUE, contrasts = NULL,
  sigma2 = NULL, tolerance = 0, time_limit = NULL, progress = NULL,
  backend = NULL, threads = NULL, formula = NULL,
  missing = NULL, factors = NULL,
  covariance = NULL, ar1 = NULL,
  conflicts = NULL, max_vif = NULL, within = NULL, time = NULL, series = NULL,
  family = NULL, dispersion = NULL)

all_subsets(x, y = NULL, data = NULL, subset = NULL, weights = NULL,
  offset = NULL, na.action = NULL, nbest = NULL, min_size = 0,
  max_size = NULL, press = FALSE, include = NULL, exclude = NULL,
  groups = NULL, hierarchy = TRUE, intercept = TRUE, contrasts = NULL,
  sigma2 = NULL, time_limit = NULL, progress = NULL, backend = NULL,
  threads = NULL, formula = NULL,
  missing = NULL, factors = NULL,
  covariance = NULL, ar1 = NULL,
  conflicts = NULL, max_vif = NULL, time = NULL, series = NULL,
  criterion = NULL,
  family = NULL, dispersion = NULL)
}
\arguments{
\item{x, y}{a formula and its data; or a matrix or data frame of predictors, and the response or
  the name of its column. The formula may be a string. An \code{\link{lm}} or a \code{\link{glm}} brings its
  own terms, rows, weights, contrasts and family.}
\item{family}{\code{gaussian}, \code{binomial}, \code{poisson}, \code{quasibinomial} or \code{quasipoisson}, given as
  for \code{\link{glm}}, and only with its default link. A binomial response is 0 and 1, a truth value, a factor
  of two levels of which the second is the event, a share with \code{weights} as its trials, or
  \code{cbind(successes, failures)}. See \link{gpusel_glm}. \code{k}, \code{covariance}, \code{ar1}, \code{sigma2},
  \code{press} and the criteria of the RSS are only for least squares.}
\item{dispersion}{that of a quasi family. By default the criteria take Pearson's estimate from the model of all terms.}
\item{formula, data}{the same, for those who name them.}
\item{subset, weights, offset, na.action, contrasts}{as in \code{\link{lm}}. \code{weights} and
  \code{offset} also take a column's name in quotes, which leaves that column out of \code{.}.
  A row of weight 0 does not count.}
\item{covariance}{for generalised least squares, the errors' covariance up to a scale: a matrix, a sparse
  one of \pkg{Matrix}, or a file's path. It has a row for each row of the data, before \code{subset} and
  \code{na.action}. Such a fit has no \code{\link{as_lm}} and no \code{press}.}
\item{ar1}{or the correlation of neighbouring rows' errors: a number, or \code{"estimate"} for REML on the
  model of all terms. The result's \code{$ar1} has it.}
\item{time}{for \code{ar1}, the dates or numbers that order the rows: a column of the data, or a value for each row.
  A gap counts as distance. By default the rows are in order and equally spaced, incomplete ones included.}
\item{series}{for \code{ar1}, labels such as a panel's firms, whose errors are independent; given likewise.}
\item{nbest}{how many models to keep of each size or, in \code{best_model}, overall.
  \code{all_subsets} keeps them all up to \eqn{2^{20}}, and beyond that 5 of each size.}
\item{min_size, max_size}{the range of sizes. With more columns than rows, \code{max_size} is needed.}
\item{include, exclude}{names of terms that every model holds, and of terms that are not offered.}
\item{groups}{a list of vectors of terms that enter together. Its names stand for the groups.}
\item{hierarchy}{whether an interaction or power enters only with the candidates that divide it.
  \code{FALSE} frees only terms without a factor.}
\item{conflicts}{a list of vectors of terms, of which a model holds at most one each.}
\item{max_vif}{no model has a larger variance inflation factor. A term of several columns has its
  generalised VIF.}
\item{within}{keep every model whose criterion is within this much of the winner's, up to 100,000. The
  fit's \code{$selection} lists them with \code{delta} and \code{weight}, and \code{\link{average}}
  averages that.}
\item{intercept}{whether the models have one.}
\item{criterion}{\code{"rms"}, \code{"cp"}, \code{"aic"}, \code{"aicc"}, \code{"bic"}, \code{"bicc"},
  \code{"ebic"}, \code{"adj_r2"}, or a number \eqn{c} for \eqn{n \ln RSS + c q}{n ln RSS + c q}.
  \code{"bicc"} is BIC with a correction for small samples, and the default. With \eqn{p \ge n - 1}
  columns the default is \code{"ebicc"}, which also allows for the number of models of each size.}
\item{sigma2}{the error variance in Cp; by default that of the model of all terms.}
\item{k}{a ridge penalty on the standardised coefficients. Models then compete by penalised RSS.}
\item{method}{\code{"exact"}, or the heuristics \code{"forward"}, \code{"backward"} and
  \code{"seqrep"}, which goes on from forward selection by swapping terms.}
\item{press}{whether to add each model's sum of squared leave-one-out errors.}
\item{tolerance}{stop once no model can be better by more than this share of the RSS.}
\item{time_limit}{seconds after which to warn, and return the best found with lower bounds.}
\item{progress}{whether a long search shows a progress bar; by default in an interactive session
  and on a terminal. \code{FALSE} also silences the lines that it writes from 10 s on.}
\item{backend}{\code{"numpy"}, or \code{"cupy"} for a GPU.}
\item{threads}{how many cores to use; by default all that are allowed.}
\item{missing}{by default, incomplete rows are dropped, unless the candidates' gaps would cost over
  half of the rows that have a response. \code{"drop"}, like any \code{na.action}, lifts that limit.
  \code{"fill"} puts in the median, or a level \code{(missing)}, in new rows too. \code{"raise"}
  refuses any gap.}
\item{factors}{names of columns that hold codes, and are to be factors.}
}
\details{
A term (a column, a factor, a spline, an interaction) enters or leaves whole, so no choice depends on
the contrasts. A model's size counts its coefficients without the intercept, and \eqn{q} counts them
with it. A row that is incomplete in any candidate is left out of every model.

SPSS's missing codes are missing cells, and an \code{integer64} is its value. Text is a factor unless
most of it is numbers: then it is read as numbers, or refused if a word stands among them. Dates
and times in text are days, unless they could be read in two ways. \code{factors} or \code{factor()} makes categories of any column.

\code{poly(a, b, degree = 3)} enters whole. \code{surface(a, b, degree = 3)} offers each of its powers and
products as a term of its own, under the hierarchy.
}
\value{
\code{best_model} gives a \link[=gpusel_fit]{fit}, and the others a \link[=gpusel_selection]{selection}.
}
\examples{
best_subsets(mpg ~ factor(cyl) + wt * hp + qsec, mtcars)
best_model(as.matrix(swiss[-1]), swiss$Fertility, criterion = "bic")
best_model(mpg ~ ., mtcars, within = 2, max_vif = 5, conflicts = list(c("wt", "disp")))$selection
best_model(breaks ~ wool * tension, warpbreaks, family = quasipoisson)
all_subsets(Fertility ~ ., swiss, press = TRUE)
}
