# Tests of a logistic or Poisson fit's terms: by the deviance, or Wald's if its errors are robust.

anova.gpusel_glm <- function(object, ...) {
  arguments <- lapply(list(object, ...), chosen_model)
  if (is_robust(object) && length(arguments) == 1) {
    return(chi_squared_in_turn(object))
  }
  if (any(vapply(arguments, is_robust, NA))) {
    refuse("With robust errors, anova() takes one fit and nothing else. lmtest's waldtest() compares several.")
  }
  do.call(check_unused, c(Filter(Negate(is.list), arguments), list(.but = c("dispersion", "test"))))
  test <- if (is_quasi(object$design$family)) "F" else "Chisq"
  test <- arguments[["test"]] %||% test
  is_alone <- length(arguments) == 1 + ("test" %in% names(arguments))
  if (is_alone && has_own_test(object, test)) {
    return(deviances_in_turn(object, test))
  }
  do.call(stats::anova, as_lms(arguments))
}

drop1.gpusel_glm <- function(object, ...) {
  if (is_robust(object)) {
    return(chi_squared_of_each(object, ...))
  }
  test <- list(...)[["test"]]
  has_other_options <- ...length() > length(test)
  if (!has_other_options && has_own_test(object, test %||% "Chisq")) {
    return(deviances_of_each(object, test))
  }
  of_lm("drop1", object, ...)
}

# The usual tests come from gpusel's fits, which are several times faster than glm's. The rest are
# left to glm, with its warnings.
has_own_test <- function(fit, test) {
  is_usual <- isTRUE(test %in% c("Chisq", "LRT", if (is_quasi(fit$design$family)) "F"))
  # Python tests a group as a whole, and without an intercept it keeps a factor's constant.
  has_terms_of_glm <- fit$design$intercept && !has_groups(fit$design) && length(fit$chosen) > 0
  is_usual && has_terms_of_glm && fit$df_residual > 0 && !fit$has_given_dispersion
}

# The table of anova() for one glm: each term after those before it.
deviances_in_turn <- function(fit, test) {
  drops <- ask(fit, "anova", sequential = TRUE)
  table <- data.frame(
    Df = c(NA, drops$df), Deviance = c(NA, drops$deviance),
    `Resid. Df` = fit$n - 1 - cumsum(c(0, drops$df)), `Resid. Dev` = fit$null_deviance - cumsum(c(0, drops$deviance)),
    row.names = c("NULL", labels(stats::terms(fit$formula))), check.names = FALSE
  )
  table <- stats::stat.anova(table, test, fit$dispersion, fit$df_residual, fit$n)
  as_anova(table, "Analysis of deviance\n", deparse1(fit$formula), "Terms are added in turn, first to last.")
}

# The table of drop1() for a glm. Without a `test` it has only the deviances and the AIC.
deviances_of_each <- function(fit, test) {
  drops <- ask(fit, "anova")[terms_in_scope(fit, NULL), ]
  df <- c(NA, drops$df)
  rise <- c(0, drops$deviance)
  table <- data.frame(Df = df, Deviance = fit$deviance + rise, row.names = c("<none>", stats::drop.scope(fit$formula)))
  if (!is_quasi(fit$design$family)) table$AIC <- stats::AIC(stats::logLik(fit)) + rise - 2 * c(0, drops$df)
  if (identical(test, "F")) {
    # Unlike anova(), drop1() estimates the dispersion from the deviance for this test.
    table$`F value` <- replace(rise / df, df == 0, NA) / (fit$deviance / fit$df_residual)
    table$`Pr(>F)` <- stats::pf(table$`F value`, df, fit$df_residual, lower.tail = FALSE)
  } else if (!is.null(test)) {
    table[[if (is_quasi(fit$design$family)) "scaled dev." else "LRT"]] <- c(NA, drops$deviance) / fit$dispersion
    table$`Pr(>Chi)` <- c(NA, replace(drops$p, is.nan(drops$p), NA))
  }
  as_anova(table, "Analysis of deviance\n", deparse1(fit$formula), "Terms are dropped one at a time.")
}

# Wald's test of each term, after those before it.
chi_squared_in_turn <- function(fit) {
  tests <- ask(fit, "anova", sequential = TRUE)
  chi_squared_table(tests$df, tests$chi2, rownames(tests), "Terms are added in turn, first to last.")
}

chi_squared_table <- function(df, statistics, terms, heading) {
  p <- stats::pchisq(statistics, df, lower.tail = FALSE)
  table <- data.frame(Df = df, Chisq = statistics, `Pr(>Chi)` = p, row.names = terms, check.names = FALSE)
  as_anova(table, "Wald tests with robust errors\n", heading)
}

# Wald's test of each term of the `scope`, after all the others.
chi_squared_of_each <- function(fit, scope = NULL, test = "Chisq", ...) {
  check_unused(...)
  if (!identical(test, "Chisq")) refuse("With robust errors the test is Wald's, so leave out test.")
  dropped <- terms_in_scope(fit, scope)
  model <- as_lm(fit)
  is_estimated <- !is.na(fit$coefficients)
  term_of <- attr(stats::model.matrix(model), "assign")[is_estimated]
  estimates <- fit$coefficients[is_estimated]
  covariance <- stats::vcov(fit, complete = FALSE)
  statistic <- function(term) {
    own <- term_of == term
    # Too few clusters leave a singular covariance, and so NA.
    sum(estimates[own] * qr.coef(qr(covariance[own, own, drop = FALSE]), estimates[own]))
  }
  df <- tabulate(term_of, length(fit$chosen))[dropped]
  terms <- fit$design$labels[fit$chosen[dropped]]
  chi_squared_table(df, vapply(dropped, statistic, 0), terms, "Terms are dropped one at a time.")
}
