\name{gpusel_glm}
\alias{gpusel_glm}
\alias{predict.gpusel_glm}
\alias{confint.gpusel_glm}
\title{A Logistic or Poisson Fit}
\description{
A search with a \code{family} gives a \link[=gpusel_fit]{fit} that inherits from \code{\link{glm}}, and answers
as one does. So \code{predict} is on the scale of the link unless it is told otherwise, \code{residuals} are
deviance residuals, and \code{confint} comes from the profile likelihood. \pkg{broom}'s
\code{tidy(fit, exponentiate = TRUE)} gives odds ratios or rate ratios. A binomial fit also has the plots
\code{"roc"} and \code{"calibration"}.
}
\usage{
\method{predict}{gpusel_glm}(object, newdata = NULL,
  type = c("link", "response", "terms"), se.fit = FALSE,
  interval = c("none", "confidence"), level = 0.95, offset = NULL,
  unseen = "raise", ...)

\method{confint}{gpusel_glm}(object, parm = TRUE, level = 0.95, method = NULL, ...)
}
\arguments{
\item{object}{a fit with a family.}
\item{newdata, offset, unseen}{as in \code{\link{predict.gpusel_fit}}.}
\item{type, se.fit}{as in \code{\link{predict.glm}}.}
\item{interval, level}{\code{"confidence"} adds Wald's limits of this coverage, which are made on the scale
  of the link.}
\item{parm}{the coefficients, by name or position.}
\item{method}{\code{"profile"} or \code{"wald"}. The default is \code{"profile"}, unless the errors are
  \code{\link{robust}}.}
\item{...}{not used.}
}
\details{
A model is separated if it fits some rows exactly as coefficients go to infinity. Those coefficients are
shown as infinite, with a confidence limit on one side. Such a fit does not inherit from \code{glm}, which
would show them as finite. Nor does a fit whose \code{dispersion} was given.

With a quasi family the criteria are QAIC and its kin, and are in \code{$aic} and the like. \code{AIC()} is
\code{NA}, as it is for a \code{glm}.
}
\value{
Besides the components of any fit, it has \code{deviance}, \code{null_deviance}, \code{dispersion},
\code{auc} and \code{separated}. \code{\link{as_lm}} gives a plain \code{glm}.
}
\examples{
fit <- best_model(case ~ age + parity + induced + spontaneous, infert, family = binomial)
summary(fit)
exp(confint(fit))
predict(fit, infert[1:3, ], type = "response", interval = "confidence")
plot(fit, "calibration")
}
