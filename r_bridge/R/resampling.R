# The search, repeated on resampled rows.

cross_validate <- function(x, y = NULL, data = NULL, subset = NULL, weights = NULL, offset = NULL,
                           na.action = NULL, folds = 10, seed = NULL, min_size = 0,
                           max_size = NULL, include = NULL, exclude = NULL, groups = NULL,
                           hierarchy = TRUE, intercept = TRUE, contrasts = NULL, tolerance = 0,
                           time_limit = NULL, progress = NULL, backend = NULL, threads = NULL,
                           formula = NULL) {
  design <- design_of_call(contrasts = contrasts, labelled_by = "folds")
  if (anyNA(design$by$codes)) refuse("folds has a missing label. Give each row one.")
  dealt <- is.null(design$by)
  compute("cross_validate", design, match.call(),
    folds = if (dealt) folds, seed = if (dealt) seed %||% drawn_seed(), min_size = min_size,
    max_size = max_size, tolerance = tolerance, time_limit = time_limit,
    progress = show_progress(progress)
  )
}

stability <- function(x, y = NULL, data = NULL, subset = NULL, weights = NULL, offset = NULL,
                      na.action = NULL, resamples = 500, seed = NULL, fraction = NULL,
                      bootstrap = FALSE, criterion = "bicc", min_size = 0, max_size = NULL,
                      include = NULL, exclude = NULL, groups = NULL, hierarchy = TRUE,
                      intercept = TRUE, contrasts = NULL, sigma2 = NULL, tolerance = 0,
                      time_limit = NULL, progress = NULL, backend = NULL, threads = NULL,
                      formula = NULL) {
  design <- design_of_call(contrasts = contrasts)
  compute("stability", design, match.call(),
    resamples = resamples, seed = seed %||% drawn_seed(), fraction = fraction,
    bootstrap = bootstrap, criterion = criterion, min_size = min_size, max_size = max_size,
    sigma2 = sigma2, tolerance = tolerance, time_limit = time_limit,
    progress = show_progress(progress)
  )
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

# A row of weight 0 has none.
fold_of_rows <- function(x) {
  fold <- ask(x, "fold_of") + 1L
  fold[fold == 0] <- NA
  by_row(if (is.null(x$design$by)) fold else rownames(x$errors)[fold], x$design)
}

print.gpusel_cv <- function(x, digits = 5, ...) {
  say(x$title)
  print_models(x$table, digits)
  say(sub("model()", "get_model()", x$notes, fixed = TRUE))
  invisible(x)
}

as.data.frame.gpusel_stability <- function(x, ...) {
  data_frame(c(list(term = rownames(x$table)), as.data.frame(x$table)))
}

print.gpusel_stability <- function(x, digits = 3, ...) {
  say(x$title)
  cat("\n")
  print(round(x$table, digits), max = 120)
  cat("\n")
  say(x$notes[1])
  print_models(utils::head(x$models, 5), digits)
  say(x$notes[-1])
  invisible(x)
}
