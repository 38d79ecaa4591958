# The search, repeated on resampled rows.

cross_validate <- function(x, y = NULL, data = NULL, subset = NULL, weights = NULL, offset = NULL,
                           na.action = NULL, folds = 10, seed = NULL, min_size = 0,
                           max_size = NULL, include = NULL, exclude = NULL, groups = NULL,
                           hierarchy = TRUE, intercept = TRUE, contrasts = NULL, tolerance = 0,
                           time_limit = NULL, progress = NULL, backend = NULL, threads = NULL,
                           formula = NULL, missing = NULL, factors = NULL,
                           conflicts = NULL, max_vif = NULL,
                           family = NULL, dispersion = NULL, forward = FALSE) {
  check_not_chosen("cross_validate")
  design <- design_of_call(labelled_by = "folds")
  if (anyNA(design$by$codes)) refuse("folds has a missing label. Give each row one.")
  check_no_leak(design)
  if (!isTRUE(forward) && !isFALSE(forward)) refuse("forward must be TRUE or FALSE.")
  if (length(design$by)) {
    folds <- NULL # the design has the labels
  }
  if (forward) {
    folds <- forward_splits(design, folds)
  } else if (are_splits(folds)) {
    rows <- data_rows(design)
    folds <- own_splits(folds, rows, attr(rows, "count"))
  }
  is_dealt <- is.numeric(folds)
  compute("cross_validate", design, match.call(),
    folds = folds, seed = if (is_dealt) seed %||% drawn_seed(), forward = NULL
  )
}

stability <- function(x, y = NULL, data = NULL, subset = NULL, weights = NULL, offset = NULL,
                      na.action = NULL, resamples = 500, seed = NULL, fraction = NULL,
                      bootstrap = FALSE, criterion = NULL, min_size = 0, max_size = NULL,
                      include = NULL, exclude = NULL, groups = NULL, hierarchy = TRUE,
                      intercept = TRUE, contrasts = NULL, sigma2 = NULL, tolerance = 0,
                      time_limit = NULL, progress = NULL, backend = NULL, threads = NULL,
                      formula = NULL, missing = NULL, factors = NULL,
                      conflicts = NULL, max_vif = NULL,
                      family = NULL, dispersion = NULL) {
  check_not_chosen("stability")
  design <- design_of_call()
  compute("stability", design, match.call(), seed = seed %||% drawn_seed())
}

# So that set.seed() decides the draws.
drawn_seed <- function() sample.int(.Machine$integer.max, 1)

get_model.gpusel_cv <- function(x, size = NULL, ...) {
  check_unused(...)
  ask(x, "model", size = size)
}

predict.gpusel_cv <- function(object, newdata = NULL, size = NULL, ...) {
  stats::predict(get_model(object, size), newdata, ...)
}

summary.gpusel_cv <- function(object, ...) summary(get_model(object, ...))

cv_criteria <- function(x) as.data.frame(ask(x, "criteria"))

# A row for each time that a row is held out, with its response and its prediction at each size.
cv_predictions <- function(x) {
  held_out <- ask(x, "held_out")
  predicted <- as.data.frame(held_out$predicted)
  names(predicted) <- paste0("size_", x$table$size)
  row <- row_names(all_rows(x$design))[held_out$rows]
  data_frame(c(list(row = row, observed = held_out$observed), predicted))
}

# A row of weight 0 has none.
fold_of_rows <- function(x) {
  fold <- ask(x, "fold_of") + 1L
  fold[fold == 0] <- NA
  by_row(if (is.null(x$design$by)) fold else rownames(x$errors)[fold], x$design)
}

print.gpusel_cv <- function(x, digits = 5, ...) {
  check_printing(...)
  say(x$title)
  print_models(x$table, digits)
  say(
    "The error is least at size ", x$size_min, ". The smallest size within one standard error of ",
    "that is ", x$size_1se, ", which get_model() fits. The error of choosing by a criterion is in $criteria."
  )
  say(x$notes)
  invisible(x)
}

print.gpusel_stability <- function(x, digits = 3, ...) {
  check_printing(...)
  say(x$title)
  cat("\n")
  print(round(x$table, digits), max = 120)
  cat("\n")
  say(x$notes[1])
  print_models(utils::head(x$models, 5), digits)
  say(x$notes[-1])
  invisible(x)
}
