# leaps, MASS and lm on plain numbers. No name from the user's data gets here.
#
# `rows` holds x, y, weights and intercept. A model is a logical vector over the columns of x.

has_peers <- function() requireNamespace("leaps", quietly = TRUE) && requireNamespace("MASS", quietly = TRUE)

# A peer's answer and time, or its error. Whatever it prints is dropped.
attempt <- function(code) {
  tryCatch(
    {
      utils::capture.output({
        start <- Sys.time()
        value <- suppressWarnings(code)
        seconds <- as.double(Sys.time() - start, units = "secs")
      })
      c(value, seconds = seconds)
    },
    error = function(error) list(error = trimws(conditionMessage(error)))
  )
}

subsets <- function(rows, forced, nbest, nvmax) {
  x <- rows$x
  colnames(x) <- paste0("x", seq_len(ncol(x)))
  loadNamespace("leaps")
  attempt({
    found <- summary(leaps::regsubsets(x, as.vector(rows$y), as.vector(rows$weights),
      nbest = nbest, nvmax = nvmax, force.in = if (any(forced)) which(forced),
      intercept = rows$intercept, really.big = TRUE
    ))
    list(members = found$which[, colnames(x), drop = FALSE], rss = as.array(found$rss))
  })
}

# The rows centred and weighted, with columns of length 1, and the way back.
standardised <- function(rows) {
  root <- sqrt(as.vector(rows$weights))
  mean_of <- function(values) drop(crossprod(root^2, values)) / sum(root^2) * rows$intercept
  centred <- function(values) values - rep(mean_of(values), each = length(root))
  z <- centred(centred(rows$x)) * root # twice, for what rounding leaves of a large mean
  length <- apply(z, 2, norm, type = "2")
  length[length == 0] <- Inf
  y <- centred(centred(as.vector(rows$y))) * root
  list(
    z = z / rep(length, each = nrow(z)), y = y, length = length, x_mean = mean_of(rows$x),
    y_mean = mean_of(rows$y)
  )
}

# The RSS, rank and condition number of each row of `models`, by lm's own routine.
refits <- function(rows, models) {
  data <- standardised(rows)
  t(apply(models, 1, function(model) {
    if (!any(model)) {
      return(c(sum(data$y^2), 0, 1))
    }
    fit <- stats::lm.fit(data$z[, model, drop = FALSE], data$y, tol = 1e-12)
    kept <- seq_len(fit$rank)
    condition <- if (fit$rank) kappa(qr.R(fit$qr)[kept, kept, drop = FALSE]) else 1
    c(sum(fit$residuals^2), fit$rank, condition)
  }))
}

# The intercept (0 if there is none) and the slopes in the data's units, and their RSS.
in_units <- function(rows, data, standard) {
  slopes <- standard / data$length
  list(
    coef = as.array(c(data$y_mean - sum(data$x_mean * slopes), slopes)),
    rss = sum((data$y - data$z %*% standard)^2)
  )
}

# lm.ridge() scales to a mean square of 1, so its lambda is n k. It takes no weights and no
# constant column: with those, it gets the other columns already centred and weighted.
ridge <- function(rows, k) {
  data <- standardised(rows)
  varies <- is.finite(data$length)
  as_given <- all(rows$weights == 1) && all(varies)
  x <- if (as_given) rows$x else data$z[, varies, drop = FALSE]
  y <- if (as_given) as.vector(rows$y) else data$y
  formula <- if (as_given && rows$intercept) y ~ x else y ~ x - 1
  loadNamespace("MASS")
  fit <- attempt(list(coef = stats::coef(MASS::lm.ridge(formula, lambda = nrow(x) * k))))
  if (!is.null(fit$error)) {
    return(fit)
  }
  slopes <- utils::tail(fit$coef, ncol(x))
  standard <- if (as_given) slopes * data$length else replace(0 * varies, varies, slopes)
  answer <- in_units(rows, data, standard)
  if (as_given && rows$intercept) answer$coef[1] <- fit$coef[1]
  c(answer, seconds = fit$seconds)
}

# Ridge regression is least squares with the rows sqrt(k) I added.
ridge_by_lm <- function(rows, k) {
  data <- standardised(rows)
  p <- ncol(data$z)
  fit <- stats::lm.fit(rbind(data$z, diag(sqrt(k), p)), c(data$y, numeric(p)), tol = 1e-12)
  in_units(rows, data, replace(fit$coefficients, is.na(fit$coefficients), 0))
}

# The deviance, the size and whether glm's own routine converged, for each row of `models`.
# The quasi families have the same deviances, and take counts that are not whole.
glm_fits <- function(rows, models, is_binomial) {
  family <- if (is_binomial) stats::quasibinomial() else stats::quasipoisson()
  columns <- scale(rows$x, center = rows$intercept, scale = FALSE)
  constant <- matrix(1, nrow(columns), as.integer(rows$intercept))
  fit_one <- function(model) {
    x <- cbind(constant, columns[, model, drop = FALSE])
    # glm.fit ties its rank tolerance to epsilon, so aliased columns are left out beforehand.
    decomposed <- qr(x, tol = 1e-10)
    x <- x[, decomposed$pivot[seq_len(decomposed$rank)], drop = FALSE]
    fit <- stats::glm.fit(x, as.vector(rows$y), as.vector(rows$weights),
      offset = as.vector(rows$offset), family = family, control = list(epsilon = 1e-11, maxit = 100)
    )
    c(fit$deviance, decomposed$rank - rows$intercept, fit$converged)
  }
  or_failure <- function(model) tryCatch(fit_one(model), error = function(error) c(NaN, NaN, 0))
  attempt(list(fits = t(apply(models, 1, or_failure))))
}
