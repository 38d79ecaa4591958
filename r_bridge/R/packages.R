# Methods for other packages' generics, where inheriting from lm is not enough: the lm's method would
# pass over robust errors, or it asks that all its models be of one class.

Anova.gpusel_fit <- function(mod, ...) {
  check_same_coefficients(mod, "Anova")
  model <- as_lm(mod)
  if (!is_robust(mod) || any(c("vcov.", "white.adjust") %in% ...names())) {
    return(car::Anova(model, ...))
  }
  wald <- utils::getS3method("Anova", "default", envir = asNamespace("car"))
  options <- utils::modifyList(list(test.statistic = if (inherits(model, "glm")) "Chisq" else "F"), list(...))
  if (options$test.statistic == "Wald") options$test.statistic <- "Chisq"
  do.call(wald, c(list(model, vcov. = robust_covariance(mod), error.df = stats::df.residual(mod)), options))
}

linearHypothesis.gpusel_fit <- function(model, ...) {
  if (!is_robust(model) || any(c("vcov.", "white.adjust") %in% ...names())) {
    return(NextMethod())
  }
  NextMethod(vcov. = stats::vcov(model, complete = FALSE))
}

vif.gpusel_fit <- function(mod, ...) car::vif(as_lm(mod), ...)

# For a term such as log(x), emmeans evaluates the lm's call again and then drops the rows of its
# na.action. Here the call's subset has left those out already, so other rows would go in their place.
recover_data.gpusel_fit <- function(object, ...) {
  if (!inherits(object, "lm")) {
    return("This fit is no ordinary lm or glm. Use its own predict().") # emmeans raises a string as its error
  }
  model <- as_lm(object)
  model$na.action <- NULL
  emmeans::recover_data(model, ...)
}

# ggeffects and modelsummary ask insight for a model's rows. It takes all the rows of the data
# unless the call's subset is logical, so the subset is applied here.
get_data.gpusel_fit <- function(x, ...) {
  if (!inherits(x, "lm")) {
    return(NextMethod())
  }
  model <- as_lm(x)
  home <- environment(stats::terms(model))
  data <- tryCatch(eval(model$call$data, home), error = function(error) NULL) # a saved fit outlives its data
  if (is.data.frame(data) && !is.null(model$call$subset)) {
    rows <- eval(model$call$subset, data, home)
    model$call$data <- as.data.frame(data)[rows, , drop = FALSE]
    model$call$subset <- NULL
  }
  insight::get_data(model, ...)
}

# For a glm, ggeffects calls predict.glm() itself.
get_predictions.gpusel_glm <- function(model, ..., vcov = NULL) {
  if (is.null(vcov) && is_robust(model)) vcov <- robust_covariance(model)
  if (!inherits(model, "glm")) refuse("This fit is no ordinary glm. Use its own predict().")
  ggeffects::get_predictions(as_lm(model), ..., vcov = vcov)
}

# The fit's covariance, under the names that its lm gives the coefficients.
robust_covariance <- function(fit) {
  structure(stats::vcov(fit, complete = FALSE), dimnames = dimnames(stats::vcov(as_lm(fit), complete = FALSE)))
}

bread.gpusel_fit <- function(x, ...) sandwich::bread(as_lm(x), ...)

lrtest.gpusel_fit <- function(object, ...) {
  do.call(lmtest::lrtest, as_lms(list(object, ...)), envir = parent.frame())
}

waldtest.gpusel_fit <- function(object, ...) {
  arguments <- list(object, ...)
  for (fit in Filter(function(value) inherits(value, "gpusel_fit"), arguments)) {
    check_same_coefficients(fit, "waldtest")
  }
  if (is.null(arguments[["vcov"]]) && any(vapply(arguments, is_robust, NA))) {
    return(robust_waldtest(arguments, parent.frame()))
  }
  do.call(lmtest::waldtest, as_lms(arguments), envir = parent.frame())
}

# waldtest() asks for the covariance of the larger model of each pair, which must be a robust fit.
robust_waldtest <- function(arguments, caller) {
  fits <- Filter(is_robust, arguments)
  covariance_of_lm <- function(model) {
    fit <- Find(function(fit) identical(stats::coef(as_lm(fit)), stats::coef(model)), fits)
    if (is.null(fit)) refuse("The larger model's errors are used for the test, so apply robust() to that one.")
    robust_covariance(fit)
  }
  table <- do.call(lmtest::waldtest, c(as_lms(arguments), vcov = covariance_of_lm), envir = caller)
  if (!is.null(table[["F"]])) { # clusters leave fewer degrees of freedom than the lm has
    larger_df <- pmin(table$Res.Df, c(NA, utils::head(table$Res.Df, -1)))
    df <- pmin(larger_df, min(vapply(fits, stats::df.residual, 0)))
    table[["Pr(>F)"]] <- stats::pf(table[["F"]], abs(table$Df), df, lower.tail = FALSE)
  }
  table
}

# For a function that would test the coefficients of as_lm() in place of the fit's own.
check_same_coefficients <- function(fit, name) {
  if (length(fit$origins)) refuse(name, "() would pass over the origins. Give it the fit from before centred().")
  if (isTRUE(.subset2(fit, "separated"))) {
    refuse(name, "() would take this model's infinite coefficients for finite. drop1() has likelihood-ratio tests.")
  }
}

as_lms <- function(arguments) {
  lapply(arguments, function(value) if (inherits(value, "gpusel_fit")) as_lm(value) else value)
}
