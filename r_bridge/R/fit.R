# A fit: one model of a search.

new_fit <- function(value, design) {
  value$terms <- as.character(value$terms)
  value$chosen <- setdiff(sort(design$assign[value$columns]), 0)
  value$columns <- NULL
  value$formula <- chosen_formula(design, value$chosen)
  with_coefficients(value, design)
}

print.gpusel_fit <- function(x, digits = 5, ...) {
  print(x$formula, showEnv = FALSE)
  cat("\nCoefficients:\n")
  print(x$coefficients, digits = digits)
  cat("\n")
  say(x$notes)
  invisible(x)
}

summary.gpusel_fit <- function(object, ...) {
  headers <- c(estimate = "Estimate", std_error = "Std. Error", t = "t value", p = "Pr(>|t|)")
  headers <- headers[names(headers) %in% names(object$table)]
  coefficients <- as.matrix(object$table[names(headers)])
  dimnames(coefficients) <- list(names(object$coefficients), unname(headers))
  structure(
    list(
      coefficients = coefficients, sigma = object$sigma, r.squared = object$r2,
      adj.r.squared = object$adj_r2, fit = object
    ),
    class = "summary.gpusel_fit"
  )
}

print.summary.gpusel_fit <- function(x, digits = 4, ...) {
  fit <- x$fit
  print(fit$formula, showEnv = FALSE)
  cat("\nCoefficients:\n")
  if (fit$k > 0) {
    print(x$coefficients, digits = digits)
  } else {
    stats::printCoefmat(x$coefficients, digits = digits, ...)
    cat("\n")
    shown <- c("sigma", "r2", "adj_r2", "cp", "aic", "aicc", "bic", "bicc", "ebic")
    print(data_frame(unclass(fit)[shown]), digits = digits, row.names = FALSE)
  }
  cat("\n")
  say(fit$notes)
  if (fit$k == 0) {
    say("Standard errors and p-values treat this model as fixed in advance, so are optimistic.")
  }
  invisible(x)
}

predict.gpusel_fit <- function(object, newdata = NULL,
                               interval = c("none", "confidence", "prediction"), level = 0.95,
                               weights = NULL, offset = NULL, type = "response", ...) {
  if (...length() || !identical(type, "response")) {
    unused <- quoted(...names() %||% "type")
    refuse("Unused argument: ", unused, ". as_lm() gives a model that takes all of lm's.")
  }
  interval <- match.arg(interval)
  values <- predictions(object, object$chosen, newdata, offset,
    interval = if (interval != "none") interval, level = level,
    weights = if (length(weights) > 1) as.array(as.double(weights)) else weights
  )
  if (is.matrix(values)) colnames(values) <- c("fit", "lwr", "upr")
  values
}

confint.gpusel_fit <- function(object, parm = TRUE, level = 0.95, ...) {
  limits <- r_names(ask(object, "confint", level = level), object$design)
  colnames(limits) <- paste(format(50 * (1 + c(-level, level)), trim = TRUE, digits = 3), "%")
  limits[parm, , drop = FALSE]
}

formula.gpusel_fit <- function(x, ...) x$formula

terms.gpusel_fit <- function(x, ...) stats::terms(stats::model.frame(x))

model.frame.gpusel_fit <- function(formula, ...) chosen_frame(formula$design, formula$chosen)

model.matrix.gpusel_fit <- function(object, ...) stats::model.matrix(as_lm(object), ...)

anova.gpusel_fit <- function(object, ...) {
  models <- lapply(list(object, ...), function(x) if (inherits(x, "gpusel_fit")) as_lm(x) else x)
  do.call(stats::anova, models)
}

sigma.gpusel_fit <- function(object, ...) object$sigma

deviance.gpusel_fit <- function(object, ...) object$rss

df.residual.gpusel_fit <- function(object, ...) object$df_residual

# So that AIC() and BIC() work. They give back `aic` and `bic`.
logLik.gpusel_fit <- function(object, ...) {
  parameters <- object$q + 1
  structure(parameters - object$aic / 2, df = parameters, nobs = object$n, class = "logLik")
}

as_lm.gpusel_fit <- function(x, ...) {
  check_unused(...)
  if (x$k > 0) refuse("A model with k > 0 is not a least-squares fit, so it is no lm.")
  design <- x$design
  frame <- chosen_frame(design, x$chosen)
  contrasts <- design$contrasts[intersect(names(design$contrasts), names(frame))]
  refit <- function(...) stats::lm(frame, contrasts = if (length(contrasts)) contrasts, ...)
  model <- refit()
  if (model$rank < x$q) model <- refit(tol = 1e-12) # gpusel's tolerance; lm's is 1e-7
  if (model$rank < x$q) {
    refuse(
      "lm() loses some of this model's columns to rounding, so it would be another model. ",
      "Centre the variables that lie far from zero, and search again."
    )
  }
  model$call <- lm_call(x)
  model
}

# A call with which update() and step() fit the same rows.
lm_call <- function(fit) {
  design <- fit$design
  per_row <- lapply(c(weights = "weights", offset = "offset"), function(name) {
    given <- fit$call[[name]]
    if (is.character(given)) as.name(given) else given
  })
  subset <- fit$call[["subset"]]
  if (length(design$in_batch) || length(design$kept)) {
    subset <- (design$rows %||% seq_len(nrow(design$x)))[design$kept %||% TRUE]
  } else if (length(design$na.action)) {
    variables <- as.list(attr(design$terms, "variables"))[-1]
    lacking <- variables[which(design$missing[seq_along(variables)] > 0)]
    by_name <- is.null(subset) && length(lacking)
    subset <- if (by_name) as.call(c(quote(complete.cases), lacking)) else design$rows
  }
  arguments <- c(list(formula = fit$formula, data = design$data_name, subset = subset), per_row)
  as.call(c(quote(lm), Filter(Negate(is.null), arguments)))
}
