# Methods for broom's generics, which are registered once that is loaded. They use its names.

broom_names <- c(
  std_error = "std.error", t = "statistic", z = "statistic", p = "p.value", r2 = "r.squared",
  adj_r2 = "adj.r.squared", aic = "AIC", bic = "BIC", df_residual = "df.residual", n = "nobs",
  null_deviance = "null.deviance"
)

as_tidy <- function(table, renamed = broom_names) {
  known <- names(table) %in% names(renamed)
  names(table)[known] <- as.character(renamed[names(table)[known]])
  table <- data_frame(as.list(table))
  if (requireNamespace("tibble", quietly = TRUE)) tibble::as_tibble(table) else table
}

tidy.gpusel_result <- accessor(function(x) as_tidy(flat_table(x)))

tidy.gpusel_fit <- function(x, conf.int = FALSE, conf.level = 0.95, exponentiate = FALSE, ...) {
  check_unused(...)
  table <- flat_table(x)
  if (conf.int) table[c("conf.low", "conf.high")] <- unname(stats::confint(x, level = conf.level))
  if (exponentiate) { # as in broom, the standard error stays on the scale of the link
    ratios <- intersect(c("estimate", "conditional", "conf.low", "conf.high"), names(table))
    table[ratios] <- lapply(table[ratios], exp)
  }
  as_tidy(table)
}

tidy.gpusel_selective <- function(x, conf.int = TRUE, conf.level = attr(x, "level"), ...) {
  check_unused(...)
  if (!identical(conf.level, attr(x, "level"))) {
    refuse("These limits have another level. Give level = ", conf.level, " to selective().")
  }
  columns <- c(list(term = rownames(x)), x[if (conf.int) names(x) else without(names(x), c("lower", "upper"))])
  as_tidy(columns, c(broom_names, lower = "conf.low", upper = "conf.high"))
}

glance.gpusel_fit <- accessor(function(x) {
  values <- unclass(x)[c(
    "r2", "adj_r2", "sigma", "size", "rss", "cp", "aic", "aicc", "bic", "bicc", "ebic",
    "df_residual", "n", "status"
  )]
  values$df_residual <- stats::df.residual(x)
  test <- f_statistic(x) %||% c(value = NA_real_, numdf = NA, dendf = NA)
  as_tidy(c(values, statistic = test[["value"]], p = f_p_value(test), df = test[["numdf"]]))
})

glance.gpusel_ridge <- accessor(function(x) {
  as_tidy(unclass(x)[c("k", "rule", "df", "rss", "r2", "gcv", "n")])
})

glance.gpusel_ridges <- tidy.gpusel_result

glance.gpusel_batch <- tidy.gpusel_result

# The diagnostics are lm's. Every prediction is the fit's own, since the lm knows nothing of robust
# errors, of the new rows' weights, or of how new rows are read.
augment.gpusel_fit <- function(x, data = stats::model.frame(x), newdata = NULL, se_fit = FALSE,
                               interval = c("none", "confidence", "prediction"), conf.level = 0.95,
                               ..., weights = NULL, offset = NULL, unseen = "raise") {
  check_unused(...)
  if (!requireNamespace("broom", quietly = TRUE)) refuse("augment() needs the package broom.")
  predicted <- stats::predict(x, newdata,
    interval = match.arg(interval), level = conf.level, se.fit = se_fit, weights = weights,
    offset = offset, unseen = unseen
  )
  values <- as.matrix(if (se_fit) predicted$fit else predicted)
  added <- lapply(seq_len(ncol(values)), function(j) unname(values[, j]))
  names(added) <- c(".fitted", ".lower", ".upper")[seq_along(added)]
  if (se_fit) added$.se.fit <- unname(predicted$se.fit)

  if (is.null(newdata)) {
    return(with_predictions(of_lm("augment", x, data = data), added))
  }
  newdata <- as.data.frame(newdata, optional = is.list(newdata))
  observed <- new_response(x$design, newdata)
  if (!is.null(observed)) added$.resid <- observed - added$.fitted
  beside_new_rows(newdata, added)
}

# broom's table of the fitted rows, with the `added` columns in the place of its `.fitted`.
with_predictions <- function(table, added) {
  before <- names(table)[seq_len(match(".fitted", names(table)) - 1)]
  table[names(added)] <- added
  table[union(c(before, names(added)), names(table))]
}

beside_new_rows <- function(newdata, added) {
  has_names <- !identical(row.names(newdata), as.character(seq_len(nrow(newdata))))
  as_tidy(c(if (has_names) list(.rownames = row.names(newdata)), newdata, added), NULL)
}

augment.gpusel_ridge <- function(x, data = stats::model.frame(x), newdata = NULL, ...) {
  check_unused(...)
  if (!is.null(newdata)) {
    return(as_tidy(c(newdata, list(.fitted = unname(stats::predict(x, newdata)))), NULL))
  }
  values <- list(.fitted = stats::fitted(x), .resid = stats::residuals(x))
  if (missing(data)) values <- lapply(values, `[`, !is.na(values$.fitted)) # na.exclude pads them
  check_rows("data", data, length(values$.fitted))
  as_tidy(c(data, lapply(values, unname)), NULL)
}
