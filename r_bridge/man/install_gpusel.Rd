\name{install_gpusel}
\alias{install_gpusel}
\title{Install the Python Half of gpusel}
\description{
Installs the Python package into a virtual environment, in which \pkg{reticulate} then finds it.
The package is not on PyPI, so pip is given its place and never its bare name.
}
\usage{
install_gpusel(source, extras = NULL, envname = "r-gpusel", python = NULL)
}
\arguments{
\item{source}{the folder of a checkout, or an address that starts with \code{git+https://}.}
\item{extras}{extras of the Python package, such as \code{"cuda12"}.}
\item{envname}{the environment's name or path. Only the default is found without being asked for.}
\item{python}{the Python, 3.11 or later, from which to make a new environment.}
}
\details{
\env{RETICULATE_PYTHON}, \code{reticulate::use_python()}, an active virtual environment and a
\file{.venv} in the working directory all come before \code{r-gpusel}.
\code{reticulate::py_config()} shows which Python is in use. If Python was started before \pkg{gpusel} was
loaded, and lacks it, then it borrows the packages of \code{r-gpusel}. That needs both to be of one version.
}
\value{The path of the environment's Python, invisibly.}
\examples{
\dontrun{install_gpusel("~/src/gpusel")}
}
