# The argument `family`, and the forms of a binomial response.

family_links <- c(
  gaussian = "identity", binomial = "logit", quasibinomial = "logit", poisson = "log", quasipoisson = "log"
)

# The name of a family that is given as for glm(): as a function, a call of one, or a name. Without
# one, it is that of the `model`, if that is a glm. NULL stands for least squares.
family_name <- function(family, model) {
  if (is.null(family) && inherits(model, "glm")) family <- model$family
  if (is.null(family)) {
    return(NULL)
  }
  if (is.function(family)) family <- family()
  name <- if (inherits(family, "family")) family$family else family
  if (!is.character(name) || length(name) != 1 || !name %in% names(family_links)) {
    given <- if (is.character(name)) paste0(", not ", quoted(name))
    refuse("family must be one of ", quoted(names(family_links)), given, ".")
  }
  if (inherits(family, "family") && family$link != family_links[[name]]) {
    refuse("The family ", quoted(name), " takes only the ", family_links[[name]], " link, not ", quoted(family$link), ".")
  }
  if (name != "gaussian") name
}

# `given` names the arguments of the call whose frame is `own`.
check_takes_family <- function(family, least_squares_only, given, own) {
  if (least_squares_only) {
    refuse("This function fits by least squares, so it cannot take the family ", quoted(family), ".")
  }
  for (name in intersect(c("covariance", "ar1", "time", "series"), given)) {
    # `time` and `series` may be written with the data's columns, and so cannot be evaluated here.
    if (is.null(written(name, own)) || name %in% c("covariance", "ar1") && is.null(own[[name]])) next
    refuse(
      name, " is for least squares, not for the family ", quoted(family), ". For rows that are ",
      "correlated, use robust() of the fit, with cluster or lags."
    )
  }
}

# R's family object of a design.
family_of <- function(design) getExportedValue("stats", design$family %||% "gaussian")()

is_quasi <- function(family) isTRUE(family %in% c("quasibinomial", "quasipoisson"))

is_binomial <- function(family) isTRUE(family %in% c("binomial", "quasibinomial"))

# A binomial response as numbers. If it had two levels, they are the attribute `classes`, and as in
# glm() the second is the event.
binomial_response <- function(y, name, batch) {
  if (is.data.frame(y) && ncol(y) == 1) y <- y[[1]]
  if (NCOL(y) > 2 && !batch) {
    refuse("A binomial response has ", NCOL(y), " columns here. Give one, or cbind(successes, failures).")
  }
  if (NCOL(y) > 1 || !(is.factor(y) || is.character(y) || is.logical(y))) {
    return(y)
  }
  classes <- levels(factor(y))
  if (length(classes) > 2) {
    refuse(
      "A binomial response has two levels, but ", quoted(name), " has ", length(classes), ": ", quoted(classes),
      ". Name the event by a test, as in I(y == ", encodeString(classes[length(classes)], quote = "\""), ") ~ ."
    )
  }
  if (length(classes) == 1) {
    refuse("The response ", quoted(name), " is ", quoted(classes), " in every row used, so there is nothing to explain.")
  }
  structure(match(as.character(y), classes) - 1, classes = classes)
}

# In a batch each column of `y` is a problem of its own. So a formula's cbind(successes, failures)
# becomes one column of shares, with the trials as its weights.
with_pair_as_shares <- function(design) {
  if (is.null(design$terms) || ncol(design$y) != 2 || is.null(responses_as_written(design$terms, 2))) {
    return(design)
  }
  if (!is.null(design$weights)) refuse("In a batch, cbind(successes, failures) cannot have weights too.")
  if (any(design$y < 0, na.rm = TRUE)) refuse("Neither the successes nor the failures can be negative.")
  design$weights <- rowSums(design$y)
  design$y <- as_shares(design$y)
  design
}

# (rows, 1), from the successes and the failures. A row without trials has the share 0.
as_shares <- function(pair) {
  trials <- rowSums(pair)
  pair[, 1, drop = FALSE] / ifelse(trials > 0, trials, 1)
}

# The `scale` that Python's predict takes for this `type`. As for a glm, the default is the link.
scale_of <- function(type, design) {
  types <- if (is.null(design$family)) "response" else c("link", "response")
  type <- type %||% types[1]
  if (!is.character(type) || length(type) != 1 || is.na(pmatch(type, types))) {
    refuse("type must be ", paste0("\"", types, "\"", collapse = " or "), " for this result.")
  }
  if (!is.null(design$family)) types[pmatch(type, types)]
}
