\name{gpusel-package}
\alias{gpusel-package}
\alias{gpusel}
\alias{last_interrupted}
\title{Exact Best-Subset Selection and Ridge Regression}
\description{
R builds the design and presents the results, and the Python package gpusel does the arithmetic.
Python starts at the first call that needs it; \code{\link{install_gpusel}} installs it.
\tabular{ll}{
\code{\link{best_subsets}} \tab the best models of every size \cr
\code{\link{best_model}} \tab the one best model by a criterion \cr
\code{\link{all_subsets}} \tab every model \cr
\code{\link{average}} \tab the weighted average of all models, with standard errors \cr
\code{\link{fit_model}}, \code{\link{compare_fits}}, \code{\link{model_table}} \tab a given model, and tables of models \cr
\code{\link{ridge}} \tab ridge regression, with a rule for its parameter \cr
\code{\link{cross_validate}}, \code{\link{stability}} \tab the search, repeated on resampled rows \cr
\code{\link{batch_best_model}} \tab one problem for each response or group \cr
\code{\link{regsubsets}}, \code{\link{leaps}}, \code{\link{lm.ridge}} \tab replacements for those of \pkg{leaps} and \pkg{MASS}
}
}
\usage{
last_interrupted()
}
\value{
\code{last_interrupted()} gives the \link[=gpusel_selection]{selection} that the last interrupted
search had reached, or \code{NULL}.
}
\section{Results}{
Results are lists that hold their rows, so \code{\link{saveRDS}} keeps all of them. Printing
one needs no Python. \code{head} and \code{as.data.frame} give a result's table. An argument, a
component or a method that a result does not have is an error.
}
\section{Conditions}{
Python's errors and warnings are R conditions with the same message, of class \code{gpusel_error}
or \code{gpusel_warning}. Bad input also has the class \code{gpusel_input_error}, and the warning at
a time limit \code{gpusel_time_limit}.

Ctrl-C stops a search and returns to the prompt. It signals an \code{interrupt} condition, whose
\code{selection} holds the best models found.
}
\examples{
found <- tryCatch(best_subsets(mpg ~ ., mtcars), interrupt = function(stop) stop$selection)
found$status
}
