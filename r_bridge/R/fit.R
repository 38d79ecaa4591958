# A fit: one model of a search.

new_fit <- function(value, design) {
  value$terms <- as.character(value$terms)
  value$chosen <- which(seq_along(design$labels) %in% design$assign[value$columns])
  value$columns <- NULL
  value$formula <- chosen_formula(design, value$chosen)
  # purrr's map(fits, "residuals") finds only what names() lists. component() fills these in.
  value[c("residuals", "fitted.values", "df.residual", "rank", "model")] <- list(NULL)
  with_coefficients(value, design)
}

print.gpusel_fit <- function(x, digits = 5, ...) {
  check_printing(...)
  print(x$formula, showEnv = FALSE)
  cat("\nCoefficients:\n")
  if (!print_centred(x, "estimate")) print(x$coefficients, digits = digits)
  cat("\n")
  say(x$notes)
  invisible(x)
}

summary.gpusel_fit <- function(object, ...) {
  if (inherits(object, "lm") && is_lm_code(parent.frame())) {
    return(lm_summary(object, ...))
  }
  check_unused(...)
  structure(
    list(
      coefficients = coefficient_matrix(object), sigma = object$sigma, r.squared = object$r2,
      adj.r.squared = object$adj_r2, fstatistic = f_statistic(object), fit = object
    ),
    class = "summary.gpusel_fit"
  )
}

# The fit's table, with the headers that summary() of an lm has.
coefficient_matrix <- function(fit) {
  headers <- c(estimate = "Estimate", std_error = "Std. Error", t = "t value", z = "z value", p = "Pr(>|t|)")
  if ("z" %in% names(fit$table)) headers[["p"]] <- "Pr(>|z|)"
  headers <- headers[names(headers) %in% names(fit$table)]
  coefficients <- as.matrix(fit$table[names(headers)])
  dimnames(coefficients) <- list(names(fit$coefficients), unname(headers))
  coefficients
}

print.summary.gpusel_fit <- function(x, digits = 4,
                                     signif.stars = getOption("show.signif.stars"), ...) {
  check_printing(...)
  fit <- x$fit
  print(fit$formula, showEnv = FALSE)
  cat("\nCoefficients:\n")
  is_centred <- print_centred(fit)
  if (fit$k > 0) {
    if (!is_centred) print(x$coefficients, digits = digits)
  } else {
    if (!is_centred) stats::printCoefmat(x$coefficients, digits = digits, signif.stars = signif.stars)
    cat("\n")
    shown <- c("sigma", "r2", "adj_r2", "cp", "aic", "aicc", "bic", "bicc", "ebic")
    print(data_frame(unclass(fit)[shown]), digits = digits, row.names = FALSE)
  }
  cat("\n")
  if (length(x$fstatistic)) say(f_note(x$fstatistic, is_robust(fit), digits))
  # It takes the rows, and so Python, which a saved result can be printed without.
  statistic <- tryCatch(ask(fit, "cheap_durbin_watson"), gpusel_error = function(error) NA)
  if (fit$k == 0 && !is.na(statistic)) say(sprintf("Durbin-Watson statistic: %.3f.", statistic))
  say(fit$notes)
  if (fit$k == 0 && fit$status != "given") {
    say(
      "Standard errors and p-values treat this model as fixed in advance, so are optimistic.",
      if (!is_robust(fit)) " selective() allows for the search."
    )
  }
  invisible(x)
}

f_note <- function(test, robust, digits) {
  paste0(
    if (robust) "Wald ", "F-statistic: ", format(test[["value"]], digits = digits), " on ", test[["numdf"]],
    " and ", test[["dendf"]], " DF, p-value: ", format.pval(f_p_value(test), digits = digits), ".",
    if (robust && is.na(test[["value"]])) paste("", too_few_for_f)
  )
}

predict.gpusel_fit <- function(object, newdata = NULL,
                               interval = c("none", "confidence", "prediction"), level = 0.95,
                               weights = NULL, offset = NULL, type = "response", se.fit = FALSE,
                               unseen = "raise", ...) {
  interval <- match.arg(interval)
  if (identical(type, "terms") || any(c("scale", "df", "pred.var") %in% ...names())) {
    if (se.fit || interval != "none") check_not_robust(object)
    return(of_lm("predict", object,
      newdata = newdata, se.fit = se.fit, interval = interval, level = level, type = type,
      weights = weights %||% 1, ...
    ))
  }
  check_unused(...)
  if (!identical(type, "response")) refuse("type must be \"response\" or \"terms\".")
  predicted <- function(interval, level) {
    with_limits(object, object$chosen, newdata, offset, unseen, interval, level, weights)
  }
  values <- predicted(interval, level)
  if (!se.fit) {
    return(values)
  }
  df <- ask(object, "df_t")
  errors <- errors_of(predicted("confidence", 0.95), df)
  list(fit = values, se.fit = errors, df = df, residual.scale = object$sigma)
}

with_limits <- function(object, chosen, newdata, offset, unseen, interval, level, weights, ...) {
  weights <- if (interval == "prediction") new_weights(object$design, newdata, weights)
  values <- predictions(object, chosen, newdata, offset, unseen,
    interval = if (interval != "none") interval, level = level, weights = weights, ...
  )
  if (is.matrix(values)) colnames(values) <- c("fit", "lwr", "upr")
  values
}

# The standard errors behind 95% confidence limits.
errors_of <- function(limits, df) {
  stats::setNames((limits[, 3] - limits[, 2]) / (2 * stats::qt(0.975, df)), rownames(limits))
}

confint.gpusel_fit <- function(object, parm = TRUE, level = 0.95, ...) {
  check_unused(...)
  named_for(parent.frame(), object, confidence_limits(object, level))[parm, , drop = FALSE]
}

confidence_limits <- function(object, level, ...) {
  limits <- by_coefficient(ask(object, "confint", level = level, ...), object)
  colnames(limits) <- paste(format(50 * (1 + c(-level, level)), trim = TRUE, digits = 3), "%")
  limits
}

selective <- function(x, level = 0.95, sigma2 = NULL, time_limit = NULL, threads = NULL,
                      progress = NULL) {
  if (inherits(x, "gpusel_selection")) x <- get_model(x)
  if (!inherits(x, "gpusel_fit")) refuse("selective() takes a fit, such as that of best_model().")
  table <- ask(x, "selective",
    level = level, sigma2 = sigma2, time_limit = time_limit, threads = threads,
    progress = show_progress(progress)
  )
  table <- as.data.frame(r_names(table, x$design), make.names = TRUE)
  structure(table, level = level, class = c("gpusel_selective", "data.frame"))
}

coef.gpusel_fit <- function(object, ...) named_for(parent.frame(), object, coef_of_result(object, ...))

vcov.gpusel_fit <- function(object, ...) named_for(parent.frame(), object, vcov_of_result(object, ...))

fitted.gpusel_fit <- function(object, ...) fitted_of_result(object, ...)

residuals.gpusel_fit <- function(object, type = "response", ...) {
  if (identical(type, "response")) residuals_of_result(object, ...) else of_lm("residuals", object, type, ...)
}

# as.formula() passes `env`.
formula.gpusel_fit <- function(x, env = NULL, ...) {
  check_unused(...)
  x$formula
}

terms.gpusel_fit <- accessor(function(x) stats::terms(stats::model.frame(x)))

model.frame.gpusel_fit <- function(formula, ...) {
  if (...length()) of_lm("model.frame", formula, ...) else chosen_frame(formula$design, formula$chosen)
}

family.gpusel_fit <- accessor(function(x) family_of(x$design))

sigma.gpusel_fit <- accessor(function(x) x$sigma)

deviance.gpusel_fit <- accessor(function(x) x$rss)

# lmtest, car and their like take the degrees of freedom of their tests from here.
df.residual.gpusel_fit <- accessor(function(x) if (is_robust(x)) ask(x, "df_t") else x$df_residual)

# So that AIC() and BIC() work. They give back `aic` and `bic`.
logLik.gpusel_fit <- accessor(function(x) {
  # The two criteria differ only in the price of a parameter, so they say how many Python counted.
  parameters <- round((x$bic - x$aic) / (log(x$n) - 2))
  if (!is.finite(parameters)) parameters <- x$q + 1 # an exact fit, or a penalised one
  structure(parameters - x$aic / 2, df = parameters, nobs = x$n, class = "logLik")
})
