# Errors that are not independent and equal: generalised least squares, and robust standard errors.

robust <- function(x, type = NULL, cluster = NULL, lags = NULL, time = NULL, series = NULL) {
  x <- chosen_model(x)
  if (!inherits(x, "gpusel_fit")) refuse("robust() takes a fit, such as that of best_model().")
  cluster <- as_column_names(cluster, "cluster")
  time <- as_column_names(time, "time")
  series <- as_column_names(series, "series")
  design <- x$design
  order <- NULL
  if (length(time) || length(series) || length(lags) && !length(design[["order"]])) {
    named <- unlist(Filter(is_column_name, list(time, series)))
    order <- row_order(design, time, series, fitted_data(design, named))
  }
  codes <- if (!is.null(cluster)) cluster_codes(cluster, design)
  fit <- ask(x, "robust", kind = type, lags = lags, cluster = codes, order = order)
  asked <- list(type = type, cluster = cluster, lags = lags, time = time, series = series)
  structure(fit, robust = asked) # for update()
}

# A column for each way of clustering. Python counts the rows that R dropped as the last ones.
cluster_codes <- function(cluster, design) {
  rows <- data_rows(design)
  if (is.character(cluster) && length(cluster) <= 3 && length(cluster) < length(rows)) {
    cluster <- as.list(fitted_data(design, cluster))[cluster]
  }
  ways <- if (is.list(cluster) || is.matrix(cluster)) as.data.frame(cluster) else list(cluster)
  codes <- lapply(ways, function(labels) {
    check_rows("cluster", labels, attr(rows, "count"))
    c(label_codes(labels[rows]), numeric(length(design$na.action)))
  })
  do.call(cbind, unname(codes))
}

# A result does not keep its data, so that is looked up where lm()'s would be. It must have the
# `wanted` columns. If none is wanted, data that is gone or has changed gives NULL.
fitted_data <- function(design, wanted) {
  home <- environment(design$terms)
  found <- function(code) tryCatch(code, error = function(error) NULL)
  data <- found(eval(design$data_name %||% design$lm_call$data, home))
  if (length(absent <- setdiff(wanted, names(data)))) {
    refuse("The fit's data is gone, or has no column ", quoted(absent), ". Give a value for each row.")
  }
  now <- found(rows_of(as_numbers(eval(design$terms[[2]], data, home)), data_rows(design)))
  if (length(design$classes) && !is.numeric(now)) now <- match(as.character(now), design$classes) - 1
  if (is_binomial(design$family) && NCOL(now) > ncol(design$y)) now <- as_shares(now) # as in a batch
  if (isTRUE(all.equal(found(as.double(now)), as.vector(design$y)))) {
    return(data)
  }
  if (length(wanted)) refuse("The data no longer has the fitted rows in their places. Give a value for each row.")
}

# Where the design's rows are in the caller's data, which has `count` rows.
data_rows <- function(design) {
  if (!is.null(design$rows)) {
    return(structure(design$rows, count = design$count %||% max(design$rows)))
  }
  count <- nrow(design$x) + length(design$na.action) # an lm may have dropped some already
  structure(setdiff(seq_len(count), design$na.action), count = count)
}

# The covariance of the design's rows: a matrix, or the cells of a sparse one.
covariance_of <- function(covariance, design) {
  if (is.character(covariance) && length(covariance) == 1) {
    covariance <- python("covariance", path = path.expand(covariance))
    if (!is.null(covariance$dense)) covariance <- `rownames<-`(covariance$dense, unlist(covariance$names))
  } else if (inherits(covariance, "sparseMatrix")) {
    general <- methods::as(methods::as(covariance, "CsparseMatrix"), "generalMatrix")
    covariance <- c(Matrix::mat2triplet(general), list(shape = dim(general)))
  } else {
    covariance <- numeric_matrix(if (isS4(covariance)) as.matrix(covariance) else covariance, "covariance")
  }
  rows <- data_rows(design)
  if (is.matrix(covariance) && ncol(covariance) == 1) { # only the diagonal
    places <- seq_along(covariance)
    covariance <- list(i = places, j = places, x = covariance, shape = rep(length(places), 2))
  }
  shape <- if (is.list(covariance)) covariance$shape else dim(covariance)
  if (any(shape != attr(rows, "count"))) {
    refuse(
      "covariance must be ", attr(rows, "count"), " x ", attr(rows, "count"), ", with a row and a column for ",
      "each row of the data, incomplete ones included. It is ", paste(shape, collapse = " x "), "."
    )
  }
  if (anyDuplicated(rows)) refuse("With covariance, subset cannot take a row twice.")
  if (!is.list(covariance)) {
    names <- rownames(covariance)[rows]
    fitted <- if (is.character(design$row_names)) design$row_names
    if (length(fitted) && all(fitted %in% rownames(covariance)) && !identical(names, fitted)) {
      refuse("covariance has the data's row names in another order. Put both its axes in their order.")
    }
    return(if (identical(as.vector(rows), seq_len(shape[1]))) covariance else covariance[rows, rows, drop = FALSE])
  }
  cells <- list(i = match(covariance$i, rows) - 1L, j = match(covariance$j, rows) - 1L, x = as.double(covariance$x))
  lapply(cells, function(part) as.array(part[!is.na(cells$i + cells$j)]))
}

is_robust <- function(fit) !is.null(attr(fit, "robust"))

check_not_robust <- function(fit) {
  if (is_robust(fit)) refuse("With these arguments the answer is that of as_lm(), which would ignore the robust errors.")
}

# Whether `covariance` gives the rows variances other than 1.
has_own_variances <- function(design) {
  covariance <- design$covariance
  if (is.null(covariance)) {
    return(FALSE)
  }
  variances <- if (is.list(covariance)) covariance$x[covariance$i == covariance$j] else diag(covariance)
  !isTRUE(all.equal(as.vector(variances), rep(1, length(variances))))
}

is_correlated <- function(fit) !is.null(fit$design$covariance %||% fit$design$ar1)

# What a fit by GLS answers itself, having no lm.
gls_diagnostics <- c(
  hatvalues = "leverage", rstandard = "standardized_residuals", cooks.distance = "cooks_distance"
)
