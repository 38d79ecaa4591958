# F tests of a fit: lm's, or Wald's if its errors are robust.

# As in summary.lm(): the test of all the terms at once, or NULL if there is none.
f_statistic <- function(fit) {
  if (fit$k > 0 || fit$size == 0) {
    return(NULL)
  }
  value <- if (is_robust(fit)) {
    wald_tests(fit, list(integer()), list(fit$chosen))$F
  } else {
    (fit$r2 / fit$size) / ((1 - fit$r2) / fit$df_residual)
  }
  c(value = value, numdf = fit$size, dendf = stats::df.residual(fit))
}

f_p_value <- function(test) {
  stats::pf(test[["value"]], test[["numdf"]], test[["dendf"]], lower.tail = FALSE)
}

anova.gpusel_fit <- function(object, ...) {
  arguments <- lapply(list(object, ...), chosen_model)
  is_model <- vapply(arguments, is.list, NA)
  models <- arguments[is_model]
  if (any(vapply(models, is_robust, NA))) {
    do.call(check_wald_options, arguments[!is_model])
    return(if (length(models) == 1) wald_in_turn(object) else wald_between(models))
  }
  do.call(check_unused, c(arguments[!is_model], list(.but = if (length(models) > 1) c("scale", "test"))))
  do.call(stats::anova, as_lms(arguments))
}

drop1.gpusel_fit <- function(object, ...) {
  if (is_robust(object)) wald_of_each(object, ...) else of_lm("drop1", object, ...)
}

add1.gpusel_fit <- function(object, ...) {
  if (is_robust(object)) refuse("add1() would ignore the robust errors. Fit the larger model, and use anova().")
  of_lm("add1", object, ...)
}

check_wald_options <- function(..., test = "F") {
  check_unused(...)
  if (!identical(test, "F")) refuse("With robust errors the test is Wald's F, so leave out test.")
}

# Each term, after those before it.
wald_in_turn <- function(fit) {
  first <- function(count) fit$chosen[seq_len(count)]
  counts <- seq_along(fit$chosen)
  tests <- wald_tests(fit, lapply(counts - 1, first), lapply(counts, first))
  wald_table(fit, tests, fit$design$labels[fit$chosen], "Terms are added in turn, first to last.")
}

# Each term of the `scope`, after all the others.
wald_of_each <- function(fit, scope = NULL, ...) {
  check_wald_options(...)
  dropped <- terms_in_scope(fit, scope)
  smaller <- lapply(dropped, function(term) fit$chosen[-term])
  tests <- wald_tests(fit, smaller, rep(list(fit$chosen), length(dropped)))
  wald_table(fit, tests, fit$design$labels[fit$chosen[dropped]], "Terms are dropped one at a time.")
}

# The positions, among a fit's terms, of those that drop1() is to test.
terms_in_scope <- function(fit, scope) {
  if (inherits(scope, "formula")) scope <- labels(stats::terms(stats::update(fit$formula, scope)))
  find_terms(scope %||% stats::drop.scope(fit$formula), fit$design$labels[fit$chosen], "scope")
}

# Each model against the one before it. As in anova(), the errors are those of the largest.
wald_between <- function(models) {
  largest <- models[[which.max(vapply(models, function(model) sum(!is.na(stats::coef(model))), 0))]]
  if (!is_robust(largest)) {
    refuse("The largest model's errors are used for the test, so apply robust() to that one.")
  }
  terms <- lapply(models, terms_within, largest)
  before <- terms[-length(terms)]
  after <- terms[-1]
  smaller <- Map(intersect, before, after)
  larger <- Map(union, before, after)
  if (any(lengths(larger) > pmax(lengths(before), lengths(after)))) {
    refuse("Wald's test needs nested models. Put each beside one that has all its terms.")
  }
  tests <- rbind(NA, wald_tests(largest, smaller, larger))
  formulas <- vapply(models, function(model) deparse1(stats::formula(model)), "")
  wald_table(largest, tests, seq_along(models), paste0("Model ", seq_along(models), ": ", formulas))
}

# A smaller model's terms, as positions among the candidates of the `largest`.
terms_within <- function(model, largest) {
  frame <- stats::model.frame(model)
  whole <- stats::model.frame(largest)
  parts <- function(frame) {
    lapply(list(frame[[1]], stats::model.weights(frame), stats::model.offset(frame)), as.vector)
  }
  if (!isTRUE(all.equal(parts(frame), parts(whole)))) {
    refuse("The models must have the same rows, response, weights and offset.")
  }
  terms <- stats::terms(frame)
  found <- match(canonical(labels(terms)), canonical(largest$design$labels))
  if (!all(found %in% largest$chosen) || attr(terms, "intercept") != largest$design$intercept) {
    refuse("Wald's test needs nested models: the largest must have the terms and the intercept of each other.")
  }
  found
}

# `smaller` and `larger` are lists of models, each as positions among the fit's candidates.
wald_tests <- function(fit, smaller, larger) {
  pair <- function(smaller, larger) {
    list(smaller = model_columns(fit$design, smaller), larger = model_columns(fit$design, larger))
  }
  tests <- ask(fit, "wald_tests", pairs = unname(Map(pair, smaller, larger)))
  data.frame(df = tests$df, F = replace(tests$F, is.nan(tests$F), NA))
}

# Without an intercept, the column of ones belongs to the models that have a factor.
model_columns <- function(design, terms) {
  is_factor <- function(variables) length(variables) == 1 && variables %in% design$variables$factors
  has_factor <- any(vapply(design$variables$of_term[terms], is_factor, NA))
  as.array(which(design$assign %in% c(terms, if (has_factor) 0)))
}

wald_table <- function(fit, tests, names, heading) {
  df <- stats::df.residual(fit)
  p <- stats::pf(tests$F, tests$df, df, lower.tail = FALSE)
  table <- data.frame(Df = tests$df, `F value` = tests$F, `Pr(>F)` = p, row.names = names, check.names = FALSE)
  title <- paste0("Wald tests with robust errors, on ", df, " degrees of freedom\n")
  untested <- if (any(is.na(tests$F) & tests$df > 0, na.rm = TRUE)) too_few_for_f
  as_anova(table, title, heading, untested)
}

# A table that prints as those of anova() do, below these lines.
as_anova <- function(table, ...) structure(table, heading = c(...), class = c("anova", "data.frame"))

too_few_for_f <- "An F is NA where the clusters or rows are too few to test so many coefficients at once."
