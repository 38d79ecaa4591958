# A fit: one model of a search.

new_fit <- function(value, design) {
  value$terms <- as.character(value$terms)
  value$chosen <- which(seq_along(design$labels) %in% design$assign[value$columns])
  value$columns <- NULL
  value$formula <- chosen_formula(design, value$chosen)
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
  check_unused(...)
  headers <- c(estimate = "Estimate", std_error = "Std. Error", t = "t value", p = "Pr(>|t|)")
  headers <- headers[names(headers) %in% names(object$table)]
  coefficients <- as.matrix(object$table[names(headers)])
  dimnames(coefficients) <- list(names(object$coefficients), unname(headers))
  structure(
    list(
      coefficients = coefficients, sigma = object$sigma, r.squared = object$r2,
      adj.r.squared = object$adj_r2, fstatistic = f_statistic(object), fit = object
    ),
    class = "summary.gpusel_fit"
  )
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
  if (fit$k == 0) {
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
  check_unused(...)
  if (!identical(type, "response")) {
    refuse("type must be \"response\". as_lm() gives a model that takes lm's other types.")
  }
  interval <- match.arg(interval)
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

with_limits <- function(object, chosen, newdata, offset, unseen, interval, level, weights) {
  weights <- if (interval == "prediction") new_weights(object$design, newdata, weights)
  values <- predictions(object, chosen, newdata, offset, unseen,
    interval = if (interval != "none") interval, level = level, weights = weights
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
  limits <- r_names(ask(object, "confint", level = level), object$design)
  colnames(limits) <- paste(format(50 * (1 + c(-level, level)), trim = TRUE, digits = 3), "%")
  limits[parm, , drop = FALSE]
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

coef.gpusel_fit <- function(object, ...) coef_of_result(object, ...)

vcov.gpusel_fit <- function(object, ...) vcov_of_result(object, ...)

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

model.frame.gpusel_fit <- accessor(function(x) chosen_frame(x$design, x$chosen))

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

as_lm.gpusel_fit <- function(x, ...) {
  check_unused(...)
  if (x$k > 0) refuse("A model with k > 0 is not a least-squares fit, so it is no lm.")
  if (is_correlated(x)) refuse("A fit with covariance or ar1 is no lm, and this needs one.")
  frame <- chosen_frame(x$design, x$chosen)
  contrasts <- contrasts_in(x$design$contrasts, frame)
  model <- stats::lm(frame, contrasts = contrasts)
  tolerance <- if (model$rank < x$q) 1e-12 # gpusel's; lm's is 1e-7
  if (!is.null(tolerance)) model <- stats::lm(frame, contrasts = contrasts, tol = tolerance)
  if (model$rank < x$q) {
    refuse(
      "lm() loses some of this model's columns to rounding, so it would be another model. ",
      "Centre the variables that lie far from zero, and search again."
    )
  }
  is_usual <- function(name) {
    identical(contrasts[[name]], if (is.ordered(frame[[name]])) "contr.poly" else "contr.treatment")
  }
  unusual <- contrasts[Filter(Negate(is_usual), names(contrasts))]
  arguments <- c(formula = x$formula, lm_rows(x), list(contrasts = unusual, tol = tolerance))
  model$call <- as.call(c(quote(lm), Filter(length, arguments)))
  model
}

# The arguments of lm() with which update() and step() fit the same rows.
lm_rows <- function(fit) {
  design <- fit$design
  call <- design$lm_call %||% fit$call
  arguments <- lapply(c(subset = "subset", weights = "weights", offset = "offset"), function(name) {
    given <- design$hidden[[name]] %||% call[[name]]
    if (name != "subset" && is.character(given)) {
      as.name(given)
    } else if (name %in% names(design$hidden)) {
      held(name, given)
    } else {
      given
    }
  })
  data <- if (is.null(design$lm_call)) design$data_name else call$data
  if (length(design$changed)) {
    columns <- held("columns", design$changed)
    data <- if (is.null(data)) columns else call("replace", data, names(design$changed), columns)
  }
  rows <- (design$rows %||% seq_len(nrow(design$x)))[design$kept %||% TRUE]
  if (!is.null(design$lm_call)) {
    if (length(design$na.action) || length(design$rows)) arguments$subset <- held("rows", row_names(design))
  } else if (length(design$group_rows)) {
    # The formula must learn from this group's rows alone.
    data <- bquote(.(data)[.(held("rows", design$group_rows)), ])
    arguments$subset <- match(rows, design$group_rows)
  } else if (length(design$in_batch) || length(design$kept)) {
    arguments$subset <- rows
  } else if (length(design$na.action)) {
    variables <- as.list(attr(design$terms, "variables"))[-1]
    lacking <- variables[which(design$missing[seq_along(variables)] > 0)]
    by_name <- is.null(arguments$subset) && length(lacking)
    arguments$subset <- if (by_name) as.call(c(quote(complete.cases), lacking)) else rows
  }
  c(list(data = data), arguments)
}
