# A logistic or Poisson fit. It is a gpusel_fit too, and these are the methods in which it differs.

glm_components <- c("linear.predictors", "prior.weights", "residuals", "weights", "y")

summary.gpusel_glm <- function(object, ...) {
  if (inherits(object, "lm") && is_lm_code(parent.frame())) {
    return(lm_summary(object, ...))
  }
  check_unused(...)
  structure(
    list(
      coefficients = coefficient_matrix(object), dispersion = object$dispersion, deviance = object$deviance,
      null.deviance = object$null_deviance, df.residual = object$df_residual, aic = object$aic, fit = object
    ),
    class = "summary.gpusel_glm"
  )
}

print.summary.gpusel_glm <- function(x, digits = 4, signif.stars = getOption("show.signif.stars"), ...) {
  check_printing(...)
  fit <- x$fit
  print(fit$formula, showEnv = FALSE)
  cat("\nCoefficients:\n")
  if (!print_centred(fit)) print_coefficients(x$coefficients, digits, signif.stars)
  cat("\n")
  shown <- c("deviance", "null_deviance", "aic", "aicc", "bic", "bicc", "ebic", if (!is.nan(fit$auc)) "auc")
  print(data_frame(unclass(fit)[shown]), digits = digits, row.names = FALSE)
  cat("\n")
  say(c(fit$notes, fit$caveat))
  invisible(x)
}

# printCoefmat() fails on a table without a finite estimate.
print_coefficients <- function(table, digits, signif.stars) {
  if (any(is.finite(table[, 1]))) {
    stats::printCoefmat(table, digits = digits, signif.stars = signif.stars)
  } else {
    print(table)
  }
}

predict.gpusel_glm <- function(object, newdata = NULL, type = c("link", "response", "terms"),
                               se.fit = FALSE, interval = c("none", "confidence"), level = 0.95,
                               offset = NULL, unseen = "raise", ...) {
  type <- match.arg(type)
  if (type == "terms" || "dispersion" %in% ...names()) {
    check_same_coefficients(object, "predict.glm")
    if (se.fit) check_not_robust(object)
    return(of_lm("predict", object, newdata = newdata, type = type, se.fit = se.fit, ...))
  }
  check_unused(...)
  predicted <- function(interval, level, scale) {
    with_limits(object, object$chosen, newdata, offset, unseen, interval, level, NULL, scale = scale)
  }
  if (identical(interval, "prediction")) {
    refuse("Only least squares has prediction intervals. For the limits of the mean, give interval = \"confidence\".")
  }
  interval <- match.arg(interval)
  if (!se.fit) {
    return(predicted(interval, level, type))
  }
  links <- predicted("confidence", 0.95, "link")
  values <- if (interval == "none") stats::setNames(links[, "fit"], rownames(links)) else predicted(interval, level, type)
  errors <- errors_of(links, ask(object, "df_t"))
  if (type == "response") {
    # A family's own linkinv() would keep a separated model's means just off 0 and 1.
    if (interval == "none") values <- if (is_binomial(object$design$family)) stats::plogis(values) else exp(values)
    errors <- errors * family_of(object$design)$mu.eta(links[, "fit"])
  }
  list(fit = values, se.fit = errors, residual.scale = sqrt(object$dispersion))
}

residuals.gpusel_glm <- function(object, type = c("deviance", "pearson", "working", "response", "partial"), ...) {
  type <- match.arg(type)
  questions <- c(deviance = "deviance_residuals", pearson = "pearson_residuals", response = "residuals")
  if (!type %in% names(questions)) {
    return(of_lm("residuals", object, type, ...))
  }
  check_unused(...)
  by_row(ask(object, questions[[type]]), object$design)
}

confint.gpusel_glm <- function(object, parm = TRUE, level = 0.95, method = NULL, ...) {
  check_unused(...)
  limits <- confidence_limits(object, level, method = method)
  named_for(parent.frame(), object, limits)[parm, , drop = FALSE]
}

# As in glm(), the prior weights of successes and failures are their trials.
weights.gpusel_glm <- function(object, type = c("prior", "working"), ...) {
  check_unused(...)
  if (match.arg(type) == "working") {
    return(stats::weights(as_lm(object), "working"))
  }
  design <- object$design
  trials <- if (ncol(design$y) == 2) rowSums(design$y) else rep(1, nrow(design$y))
  by_row((trials * (design$weights %||% 1))[design$kept %||% TRUE], design)
}

deviance.gpusel_glm <- accessor(function(x) x$deviance)

df.residual.gpusel_glm <- accessor(function(x) x$df_residual)

sigma.gpusel_glm <- accessor(function(x) sqrt(x$deviance / x$df_residual))

# As for a glm, a quasi family has no likelihood. Its QAIC is `$aic`.
logLik.gpusel_glm <- accessor(function(x) {
  if (is.nan(x$log_likelihood)) {
    return(structure(NA_real_, nobs = x$n, df = x$q + 1, class = "logLik"))
  }
  structure(x$log_likelihood, nobs = x$n, df = x$q, class = "logLik")
})

glance.gpusel_glm <- accessor(function(x) {
  values <- unclass(x)[c(
    "null_deviance", "deviance", "size", "aic", "aicc", "bic", "bicc", "ebic", "dispersion", "auc",
    "df_residual", "n", "status"
  )]
  as_tidy(c(values, df.null = x$n - x$design$intercept, logLik = c(stats::logLik(x))))
})

# The diagnostics are glm's. The predictions are the fit's own, as for least squares.
augment.gpusel_glm <- function(x, data = stats::model.frame(x), newdata = NULL,
                               type.predict = c("link", "response"), type.residuals = c("deviance", "pearson"),
                               se_fit = FALSE, ..., offset = NULL, unseen = "raise") {
  check_unused(...)
  if (!requireNamespace("broom", quietly = TRUE)) refuse("augment() needs the package broom.")
  predicted <- stats::predict(x, newdata, match.arg(type.predict), se_fit, offset = offset, unseen = unseen)
  added <- lapply(if (se_fit) list(.fitted = predicted$fit, .se.fit = predicted$se.fit) else list(.fitted = predicted), unname)
  if (!is.null(newdata)) {
    return(beside_new_rows(as.data.frame(newdata, optional = is.list(newdata)), added))
  }
  with_predictions(of_lm("augment", x, data = data, type.residuals = match.arg(type.residuals)), added)
}

plot.gpusel_glm <- function(x, kind = "residuals", which = NULL, ...) {
  if (is_binomial(x$design$family) && is.null(which) && is.character(kind)) {
    kind <- check_kind(kind, c(diagnostic_plots, "roc", "calibration"))
    if (kind %in% c("roc", "calibration")) {
      if (kind == "roc") plot_roc(x, ...) else plot_calibration(x, ...)
      return(invisible(x))
    }
  }
  plot.gpusel_fit(x, kind, which, ...)
}

plot_roc <- function(fit, ...) {
  curve <- ask(fit, "roc")
  canvas(0:1, 0:1, list(xlab = "False positive rate", ylab = "True positive rate"), ...)
  graphics::abline(0, 1, lty = 3)
  graphics::lines(curve$false_positive, curve$true_positive, lwd = 1.6, col = colours["main"])
  graphics::legend("bottomright", sprintf("AUC %.3f, of the fitted rows", fit$auc), bty = "n", cex = 0.8)
}

# Each group of rows of similar risk is a point, with a bar of two standard errors on either side.
plot_calibration <- function(fit, ...) {
  groups <- ask(fit, "calibration")
  reach <- 2 * sqrt(groups$observed * (1 - groups$observed) / groups$trials)
  low <- pmax(groups$observed - reach, 0)
  high <- pmin(groups$observed + reach, 1)
  limits <- c(groups$predicted, low, high)
  canvas(limits, limits, list(xlab = "Predicted probability", ylab = "Observed share"), ...)
  graphics::abline(0, 1, lty = 3)
  graphics::segments(groups$predicted, low, groups$predicted, high, col = colours["muted"])
  graphics::points(groups$predicted, groups$observed, pch = 19, col = colours["main"])
}
