# Model averaging.

average <- function(x, y = NULL, data = NULL, subset = NULL, weights = NULL, offset = NULL,
                    na.action = NULL, criterion = NULL, g = NULL, model_prior = NULL,
                    method = NULL, tolerance = NULL, seed = NULL, min_size = 0, max_size = NULL,
                    include = NULL, exclude = NULL, groups = NULL, hierarchy = TRUE,
                    intercept = TRUE, contrasts = NULL, time_limit = NULL, progress = NULL,
                    backend = NULL, threads = NULL, formula = NULL, missing = NULL, factors = NULL,
                    covariance = NULL, ar1 = NULL,
                    conflicts = NULL, max_vif = NULL, time = NULL, series = NULL,
                    family = NULL, dispersion = NULL, within = NULL) {
  if (!is.null(names(model_prior))) model_prior <- as.list(model_prior) # Python gets a dict
  if (!is_given("x", environment()) || !inherits(x, "gpusel_selection")) {
    check_not_chosen("average")
    design <- design_of_call()
    return(compute("average", design, match.call(), seed = seed %||% drawn_seed()))
  }
  own <- c("x", "y", "data", "criterion", "g", "model_prior", "progress", "threads")
  if (length(others <- setdiff(names(match.call())[-1], own))) {
    refuse("The search has settled the models, so ", quoted(others), " has no use here.")
  }
  if (is.null(x$n_models)) { # the models that `within` listed
    return(ask(x, "average", criterion = criterion %||% y, g = g, model_prior = model_prior))
  }
  ask(x, "average",
    criterion = criterion %||% y, g = g, model_prior = model_prior, threads = threads,
    progress = show_progress(progress %||% data)
  )
}

# Standard errors take another pass over the models, so `table` is made when it is read.
new_average <- function(value, design) {
  value <- with_coefficients(replace(value, "table", list(value$estimates)), design)
  value$estimates <- value$table
  value$table <- NULL
  value
}

average_table <- function(x, question = "table") {
  with_coefficients(list(table = ask(x, question)), x$design)$table
}

average_models <- function(x) models_table(ask(x, "average_models"), names(x$inclusion))

coef.gpusel_average <- function(object, ...) coef_of_result(object, ...)

vcov.gpusel_average <- function(object, ...) vcov_of_result(object, ...)

confint.gpusel_average <- function(object, ...) confint.gpusel_fit(object, ...)

fitted.gpusel_average <- function(object, ...) fitted_of_result(object, ...)

residuals.gpusel_average <- function(object, ...) residuals_of_result(object, ...)

# MuMIn's two tables. In the full average, a model without a coefficient counts as 0.
summary.gpusel_average <- function(object, level = 0.95, ...) {
  check_unused(...)
  tests <- function(conditional) {
    table <- ask(object, "tests", conditional = conditional, level = level)
    as.data.frame(r_names(table, object$design), make.names = TRUE)
  }
  structure(
    list(full = tests(FALSE), conditional = tests(TRUE), inclusion = object$inclusion, average = object),
    class = "summary.gpusel_average"
  )
}

print.summary.gpusel_average <- function(x, digits = 4, ...) {
  check_printing(...)
  say(x$average$title)
  cat("\nFull average, in which a model without a coefficient counts as 0:\n")
  print(x$full, digits = digits)
  cat("\nConditional average, over the models that hold each coefficient:\n")
  print(x$conditional, digits = digits)
  cat("\n")
  say(x$average$notes)
  invisible(x)
}

tidy.gpusel_average <- function(x, ...) tidy.gpusel_fit(x, ...)

predict.gpusel_average <- function(object, newdata = NULL, offset = NULL, type = NULL,
                                   unseen = "raise",
                                   interval = c("none", "confidence", "prediction"), level = 0.95,
                                   weights = NULL, se.fit = FALSE, ...) {
  check_unused(...)
  scale <- scale_of(type, object$design)
  predicted <- function(interval, level) {
    terms <- seq_along(object$design$labels)
    with_limits(object, terms, newdata, offset, unseen, interval, level, weights, scale = scale)
  }
  values <- predicted(match.arg(interval), level)
  if (!se.fit) {
    return(values)
  }
  df <- ask(object, "df")
  limits <- predicted("confidence", 0.95)
  if (identical(scale, "response")) { # a family's limits are symmetric on the scale of its link
    family <- family_of(object$design)
    limits[] <- family$linkfun(limits)
    errors <- errors_of(limits, df) * family$mu.eta(limits[, "fit"])
  } else {
    # Under Zellner's g the limits are those of a t distribution, whose scale is less than its deviation.
    t_scale <- if (is.null(.subset2(object, "g"))) 1 else sqrt(1 - 2 / df)
    errors <- errors_of(limits, df) / t_scale
  }
  list(fit = values, se.fit = errors, df = df)
}

# Printing never starts Python, so a result that has just been read may show no standard errors.
print.gpusel_average <- function(x, digits = 5, ...) {
  check_printing(...)
  table <- .subset2(x, "table") %||% if (has_python()) average_table(x, "shown") else x$estimates
  say(x$title)
  cat("\n")
  if (!print_centred(x)) print(table, digits = digits)
  cat("\n")
  say(x$notes)
  if (is.null(.subset2(x, "table")) && is.null(table$std_error)) say("$table adds standard errors.")
  invisible(x)
}
