# A fit as the model that lm() or glm() gives on the same rows.

as_lm <- function(x, ...) UseMethod("as_lm")

# Other packages read many components of one fit in turn, so the last model is remembered.
as_lm.gpusel_fit <- function(x, ...) {
  check_unused(...)
  if (!identical(session$refitted$fit, x)) {
    session$refitted <- list(fit = x, model = refit(x))
  }
  session$refitted$model
}

refit <- function(fit) {
  if (fit$k > 0) refuse("A model with k > 0 is not a least-squares fit, so it is no lm.")
  if (is_correlated(fit)) refuse("A fit with covariance or ar1 is no lm, and this needs one.")
  frame <- chosen_frame(fit$design, fit$chosen)
  contrasts <- contrasts_in(fit$design$contrasts, frame)
  is_linear <- is.null(fit$design$family)
  model <- if (is_linear) refit_lm(fit, frame, contrasts) else refit_glm(fit, frame, contrasts)
  if (model$rank < fit$q && !isTRUE(.subset2(fit, "separated"))) {
    refuse(
      class(model)[1], "() loses some of this model's columns to rounding, so it would be another model. ",
      "Centre the variables that lie far from zero, and search again."
    )
  }
  # The call with which update() and step() fit other models to the same rows.
  arguments <- c(
    list(formula = fit$formula, family = if (!is_linear) as.name(fit$design$family)), lm_rows(fit),
    list(contrasts = unusual_contrasts(contrasts, frame), tol = model$call$tol)
  )
  model$call <- as.call(c(as.name(class(model)[1]), Filter(length, arguments)))
  model
}

refit_lm <- function(fit, frame, contrasts) {
  model <- stats::lm(frame, contrasts = contrasts)
  # lm() takes a column for dependent at 1e-7, and gpusel at 1e-12.
  if (model$rank < fit$q) stats::lm(frame, contrasts = contrasts, tol = 1e-12) else model
}

# From the fit's own coefficients, glm() needs one step.
refit_glm <- function(fit, frame, contrasts) {
  if (fit$has_given_dispersion) refuse("glm() estimates its own dispersion, so a fit with a given one is no glm.")
  if (is.character(frame[[1]])) frame[[1]] <- factor(frame[[1]])
  start <- NULL
  if (inherits(fit, "glm")) start <- unname(replace(fit$coefficients, is.na(fit$coefficients), 0))
  model <- stats::glm(frame, family_of(fit$design), contrasts = contrasts, start = start)
  model$formula <- fit$formula
  model
}

# The contrasts that a call must name, because they are not R's defaults.
unusual_contrasts <- function(contrasts, frame) {
  is_usual <- function(name) {
    identical(contrasts[[name]], if (is.ordered(frame[[name]])) "contr.poly" else "contr.treatment")
  }
  contrasts[Filter(Negate(is_usual), names(contrasts))]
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
