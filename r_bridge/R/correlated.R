# Errors that are not independent and equal: generalised least squares, and robust standard errors.

robust <- function(x, type = NULL, cluster = NULL, lags = NULL) {
  if (inherits(x, c("gpusel_selection", "gpusel_cv"))) x <- get_model(x)
  if (!inherits(x, "gpusel_fit")) refuse("robust() takes a fit, such as that of best_model().")
  if (inherits(cluster, "formula")) {
    column <- cluster[[length(cluster)]]
    if (is.call(column) && length(column) == 2 && function_name(column) %in% c("factor", "as.factor")) column <- column[[2]]
    if (!is.name(column) || length(cluster) > 2) refuse("cluster must be one column, as in ~firm, or a label for each row.")
    cluster <- as.character(column)
  }
  fit <- ask(x, "robust", kind = type, lags = lags, cluster = if (!is.null(cluster)) cluster_codes(cluster, x$design))
  structure(fit, robust = list(type = type, cluster = cluster, lags = lags)) # for update()
}

# Python counts the rows that R dropped as the last ones.
cluster_codes <- function(cluster, design) {
  rows <- data_rows(design)
  if (is.character(cluster) && length(cluster) == 1) cluster <- data_column(design, cluster, rows)
  check_rows("cluster", cluster, attr(rows, "count"))
  if (NCOL(cluster) > 1) refuse("cluster must be a column's name, or one label for each row.")
  labels <- if (is.data.frame(cluster)) cluster[[1]][rows] else cluster[rows]
  if (inherits(labels, "integer64")) labels <- as.character(labels)
  codes <- replace(as.double(match(labels, labels)), is.na(labels), NaN)
  as.array(c(codes, numeric(length(design$na.action))))
}

# A result does not keep its data, so that is looked up where lm()'s would be.
data_column <- function(design, name, rows) {
  home <- environment(design$terms)
  found <- function(code) tryCatch(code, error = function(error) NULL)
  data <- found(eval(design$data_name %||% design$lm_call$data, home))
  if (!name %in% names(data)) {
    refuse("The fit's data is gone, or has no column ", quoted(name), ". Give cluster a label for each row.")
  }
  now <- found(as.double(as_numbers(eval(design$terms[[2]], data, home)))[rows])
  if (!isTRUE(all.equal(now, as.vector(design$y)))) {
    refuse("The data no longer has the fitted rows in their places. Give cluster a label for each row.")
  }
  data[[name]]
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
