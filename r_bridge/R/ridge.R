# Ridge regression.

ridge <- function(x, y = NULL, data = NULL, subset = NULL, weights = NULL, offset = NULL,
                  na.action = NULL, k = "auto", scale = TRUE, grid = NULL, exclude = NULL,
                  intercept = TRUE, vif_limit = 10, A = NULL, h1 = NULL, h2 = 1, folds = 10,
                  seed = NULL, backend = NULL, threads = NULL, formula = NULL,
                  missing = NULL, factors = NULL,
                  include = NULL, covariance = NULL, ar1 = NULL, time = NULL, series = NULL, family = NULL) {
  design <- design_of_call(all_levels = TRUE, many = TRUE, labelled_by = "folds", least_squares_only = TRUE)
  compute("ridge", design, match.call(), grid = as_array(grid), A = as_array(A),
    folds = if (is.null(design$by)) folds, seed = seed %||% fold_seed(k)
  )
}

# Any ridge may be asked for "kfold" later, so each needs a seed that follows set.seed(). Only one
# that deals its folds now uses up a random number.
fold_seed <- function(k) {
  before <- get0(".Random.seed", globalenv(), inherits = FALSE)
  seed <- drawn_seed()
  if (!identical(k, "kfold") && !is.null(before)) assign(".Random.seed", before, envir = globalenv())
  seed
}

new_ridge <- function(value, design) {
  value$coefficients <- r_names(value$coefficients, design)
  if (!is.null(value$table)) value$table <- as.data.frame(value$table)
  value
}

ridge_table <- function(x) as.data.frame(r_names(ask(x, "table"), x$design))

# lm.ridge() leaves out each factor's reference level, and then no lambda gives the same fit.
ridge_equivalents <- function(x) {
  penalties <- ask(x, "equivalents")
  design <- x$design
  if (length(design$contrasts)) {
    terms <- stats::terms(stats::formula(x))
    first_row <- structure(design$frame[1, , drop = FALSE], terms = terms)
    theirs <- attr(stats::model.matrix(terms, first_row), "assign")
    if (sum(theirs > 0) != sum(design$assign > 0)) penalties[["MASS"]] <- NaN
  }
  penalties
}

get_model.gpusel_ridge <- function(x, k = NULL, ...) {
  check_unused(...)
  ridge_at(x, k)
}

# The same regression, or those of several responses, at another k: a number or a rule.
ridge_at <- function(x, k) {
  if (is.null(k)) {
    return(x)
  }
  other <- ask(x, "at_k", k = k)
  other$call$k <- k
  other
}

coef.gpusel_ridge <- function(object, k = NULL, ...) coef_of_result(ridge_at(object, k), ...)

vcov.gpusel_ridge <- function(object, k = NULL, ...) vcov_of_result(ridge_at(object, k), ...)

fitted.gpusel_ridge <- function(object, k = NULL, ...) fitted_of_result(ridge_at(object, k), ...)

residuals.gpusel_ridge <- function(object, k = NULL, ...) {
  residuals_of_result(ridge_at(object, k), ...)
}

predict.gpusel_ridge <- function(object, newdata = NULL, offset = NULL, k = NULL,
                                 interval = c("none", "confidence", "prediction"), level = 0.95,
                                 weights = NULL, type = "response", unseen = "raise", ...) {
  check_unused(...)
  check_type(type)
  terms <- seq_along(object$design$labels)
  with_limits(ridge_at(object, k), terms, newdata, offset, unseen, match.arg(interval), level, weights)
}

coef.gpusel_ridges <- coef.gpusel_ridge

fitted.gpusel_ridges <- fitted.gpusel_ridge

residuals.gpusel_ridges <- residuals.gpusel_ridge

predict.gpusel_ridges <- function(object, newdata = NULL, offset = NULL, k = NULL, ...) {
  predict_from_all_terms(ridge_at(object, k), newdata, offset, ...)
}

deviance.gpusel_ridge <- accessor(function(x) x$rss)

# With the effective degrees of freedom in place of the number of slopes.
df.residual.gpusel_ridge <- accessor(function(x) x$n - x$design$intercept - x$df)

sigma.gpusel_ridge <- accessor(function(x) sqrt(x$rss / stats::df.residual(x)))

model.frame.gpusel_ridge <- accessor(function(x) chosen_frame(x$design, seq_along(x$design$labels)))

terms.gpusel_ridge <- terms.gpusel_fit

formula.gpusel_ridge <- function(x, env = NULL, ...) {
  check_unused(...)
  chosen_formula(x$design, seq_along(x$design$labels))
}

ridge_path <- function(x) {
  path <- ask(x, "path_table")
  first <- ncol(path) - length(x$coefficients) + 1
  if (x$design$intercept) colnames(path)[first] <- "(Intercept)"
  as.data.frame(path)
}

ridge_notes <- function(x) {
  c(sprintf("Effective df %.4g; RSS %.6g; R-squared %.4f.", x$df, x$rss, x$r2), x$notes)
}

print.gpusel_ridge <- function(x, digits = 5, ...) {
  check_printing(...)
  say(strsplit(x$title, "\n")[[1]])
  cat("\nCoefficients:\n")
  if (!print_centred(x, "estimate")) print(x$coefficients, digits = digits, max = 200)
  cat("\n")
  say(ridge_notes(x))
  invisible(x)
}

summary.gpusel_ridge <- function(object, k = NULL, ...) {
  object <- get_model(object, k, ...)
  structure(
    list(coefficients = as.matrix(object$table), rules = object$rules, fit = object),
    class = "summary.gpusel_ridge"
  )
}

print.summary.gpusel_ridge <- function(x, digits = 4, ...) {
  check_printing(...)
  say(strsplit(x$fit$title, "\n")[[1]])
  cat("\nCoefficients (the standard errors treat k as fixed, and leave out the bias):\n")
  if (!print_centred(x$fit)) print(x$coefficients, digits = digits, na.print = "")
  cat("\nRules for k:\n")
  exists <- !is.na(x$rules$k)
  print(x$rules[exists, names(x$rules) != "note"], digits = digits)
  cat("\n")
  for (note in unique(x$rules$note[!exists])) {
    say("No k by ", toString(rownames(x$rules)[x$rules$note == note]), ": ", note)
  }
  say(ridge_notes(x$fit))
  invisible(x)
}

print.gpusel_ridges <- function(x, digits = 5, ...) {
  check_printing(...)
  say(x$title)
  cat("\n")
  print(x$table, digits = digits, max = 300)
  invisible(x)
}

get_model.gpusel_ridges <- function(x, key = NULL, ...) {
  check_unused(...)
  ask(x, "item", key = names(x$k)[find_key(key, names(x$k))])
}

find_key <- function(key, keys) {
  position <- if (length(key) == 1) match(key, if (is.numeric(key)) seq_along(keys) else keys)
  if (is.null(position) || is.na(position)) {
    refuse("key must be one of ", quoted(keys), ".")
  }
  position
}
