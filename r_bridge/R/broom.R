# Methods for broom's generics, which are registered once that is loaded. They use its names.

broom_names <- c(
  std_error = "std.error", t = "statistic", p = "p.value", r2 = "r.squared",
  adj_r2 = "adj.r.squared", aic = "AIC", bic = "BIC", df_residual = "df.residual", n = "nobs"
)

as_tidy <- function(table, renamed = broom_names) {
  known <- names(table) %in% names(renamed)
  names(table)[known] <- as.character(renamed[names(table)[known]])
  table <- data_frame(as.list(table))
  if (requireNamespace("tibble", quietly = TRUE)) tibble::as_tibble(table) else table
}

tidy.gpusel_result <- accessor(function(x) as_tidy(flat_table(x)))

tidy.gpusel_fit <- function(x, conf.int = FALSE, conf.level = 0.95, ...) {
  check_unused(...)
  table <- flat_table(x)
  if (conf.int) table[c("conf.low", "conf.high")] <- unname(stats::confint(x, level = conf.level))
  as_tidy(table)
}

glance.gpusel_fit <- accessor(function(x) {
  as_tidy(unclass(x)[c(
    "r2", "adj_r2", "sigma", "size", "rss", "cp", "aic", "aicc", "bic", "bicc", "ebic",
    "df_residual", "n", "status"
  )])
})

glance.gpusel_ridge <- accessor(function(x) {
  as_tidy(unclass(x)[c("k", "rule", "df", "rss", "r2", "gcv", "n")])
})

glance.gpusel_ridges <- tidy.gpusel_result

glance.gpusel_batch <- tidy.gpusel_result

augment.gpusel_fit <- function(x, ..., newdata = NULL) {
  if (!requireNamespace("broom", quietly = TRUE)) refuse("augment() needs the package broom.")
  # The lm knows nothing of fills, or of text that was read as numbers.
  if (!is.null(newdata)) newdata <- read_like_fitted(newdata, x$design, all.vars(x$formula[[3]]))
  of_lm("augment", x, ..., newdata = newdata)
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
