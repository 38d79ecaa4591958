# A fit inherits from lm or glm, so that other packages take it as it is.
#
# It does not hold an lm's components, because R's QR decomposition can cost more than the search.
# They are read from as_lm() when they are wanted.
#
# A fit and an lm disagree on a few things: `$terms` has the terms' names, `$call` is the search,
# update() searches again, and an unknown component or argument is an error. So code that was written
# for an lm gets the lm's answer, and the user's code gets the fit's. is_lm_code() tells them apart.

# A fit that lm() or glm() would not reproduce lacks their classes, so that no package can take it for
# an ordinary model. glm() shows an infinite coefficient as finite, and estimates its own dispersion.
fit_classes <- function(fit, design) {
  # Without an intercept, groups may change which factor comes first, and so has all its levels.
  may_be_recoded <- !design$intercept && has_groups(design) && length(design$variables$factors) > 1
  has_other_coefficients <- may_be_recoded || length(fit[["origins"]]) > 0
  if (is.null(design$family)) {
    is_ordinary <- !has_other_coefficients && fit$k == 0 && is.null(design$covariance %||% design$ar1)
    return(c("gpusel_fit", if (is_ordinary) "lm"))
  }
  is_ordinary <- !has_other_coefficients && !fit$separated && !fit$has_given_dispersion
  c("gpusel_glm", "gpusel_fit", if (is_ordinary) c("glm", "lm"))
}

lm_components <- c("assign", "contrasts", "effects", "model", "offset", "qr", "rank", "xlevels")

# Whether the code that runs in this frame belongs to a package that knows nothing of gpusel.
is_lm_code <- function(frame) {
  home <- topenv(frame)
  if (!isNamespace(home)) {
    return(FALSE)
  }
  package <- getNamespaceName(home)
  # lapply(), mclapply() and map() only pass on what the user wrote.
  !package %in% c("gpusel", "base", "parallel", "purrr") && !uses_gpusel(package)
}

uses_gpusel <- function(package) {
  if (is.null(session$uses_gpusel[[package]])) {
    needs <- utils::packageDescription(package, fields = c("Depends", "Imports", "Suggests"))
    session$uses_gpusel <- as.list(session$uses_gpusel)
    session$uses_gpusel[[package]] <- any(grepl("\\bgpusel\\b", needs))
  }
  session$uses_gpusel[[package]]
}

# The frame from which the running function of gpusel was called, directly or through others of ours.
outside_caller <- function() {
  parents <- sys.parents()
  is_ours <- function(number) identical(topenv(environment(sys.function(number))), topenv())
  number <- sys.nframe()
  # A frame whose caller has returned, or is no function's, is listed as its own parent.
  while (number > 0 && is_ours(number) && parents[number] < number) number <- parents[number]
  sys.frame(number)
}

# Whether the code in this frame should get the answer of the fit's lm. Fits that were saved by the
# first releases lack the class, and functions of stats such as dffits() take them too.
wants_lm <- function(fit, frame) {
  if (inherits(fit, "lm")) is_lm_code(frame) else identical(topenv(frame), asNamespace("stats"))
}

lm_component <- function(fit, name, frame, exact) {
  if (is_robust(fit)) {
    if (name == "df.residual") {
      return(stats::df.residual(fit))
    }
    # From these, anova.lm(), summary.lm() and predict.lm() would compute the usual errors.
    if (name == "residuals" && identical(topenv(frame), asNamespace("stats"))) {
      refuse("This function of an lm would ignore the robust errors. In anova(), put the robust fit first.")
    }
  }
  as_lm(fit)[[name, exact = exact]]
}

`$.gpusel_fit` <- function(x, name) {
  if (wants_lm(x, parent.frame())) lm_component(x, name, parent.frame(), exact = FALSE) else component(x, name)
}

`[[.gpusel_fit` <- function(x, i, ..., exact = TRUE) {
  if (!is.character(i) || length(i) != 1) {
    return(.subset2(x, i, ...))
  }
  if (wants_lm(x, parent.frame())) lm_component(x, i, parent.frame(), exact) else component(x, i)
}

`[.gpusel_fit` <- function(x, i, ...) {
  if (!missing(i) && is.character(i) && wants_lm(x, parent.frame())) as_lm(x)[i] else NextMethod()
}

# step() and its like change their copy of the model, which from then on is a plain lm.
`$<-.gpusel_fit` <- function(x, name, value) {
  if (wants_lm(x, parent.frame())) x <- as_lm(x)
  x[[name]] <- value
  x
}

# Values by coefficient, with the backticks in their names that code for an lm expects.
named_for <- function(frame, fit, values) {
  if (!inherits(fit, "lm") || is.null(fit$design$terms) || !is_lm_code(frame)) {
    return(values)
  }
  as_in_lm <- function(names) {
    column <- match(names, fit$design$names)
    ifelse(is.na(column), names, colnames(fit$design$x)[column])
  }
  if (is.matrix(values)) {
    dimnames(values) <- lapply(dimnames(values), as_in_lm)
  } else {
    names(values) <- as_in_lm(names(values))
  }
  values
}

getCall.gpusel_fit <- function(x, ...) if (wants_lm(x, parent.frame())) as_lm(x)$call else x$call

# What summary() of the lm gives, with the fit's own errors and tests if they are robust.
lm_summary <- function(fit, ...) {
  result <- summary(as_lm(fit), ...)
  if (is_robust(fit)) {
    result$coefficients[] <- coefficient_matrix(fit)[!result$aliased, ]
    if (inherits(fit, "glm")) {
      colnames(result$coefficients) <- colnames(coefficient_matrix(fit))
      result$cov.scaled[] <- stats::vcov(fit, complete = FALSE)
    } else {
      result$fstatistic <- f_statistic(fit)
      result$df[2] <- stats::df.residual(fit)
    }
  }
  result
}
