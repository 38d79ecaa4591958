# The searches. design_of_call() reads the arguments that describe the data and the candidates.

best_subsets <- function(x, y = NULL, data = NULL, subset = NULL, weights = NULL, offset = NULL,
                         na.action = NULL, nbest = 1, min_size = 0, max_size = NULL,
                         include = NULL, exclude = NULL, groups = NULL, hierarchy = TRUE,
                         intercept = TRUE, contrasts = NULL, sigma2 = NULL, k = 0,
                         method = "exact", tolerance = 0, time_limit = NULL, progress = NULL,
                         backend = NULL, threads = NULL, formula = NULL) {
  design <- design_of_call(contrasts = contrasts, all_levels = is.numeric(k) && isTRUE(k > 0))
  compute("best_subsets", design, match.call(),
    nbest = nbest, min_size = min_size, max_size = max_size, sigma2 = sigma2, k = k,
    method = method, tolerance = tolerance, time_limit = time_limit,
    progress = show_progress(progress)
  )
}

best_model <- function(x, y = NULL, data = NULL, subset = NULL, weights = NULL, offset = NULL,
                       na.action = NULL, criterion = "bicc", nbest = 1, min_size = 0,
                       max_size = NULL, include = NULL, exclude = NULL, groups = NULL,
                       hierarchy = TRUE, intercept = TRUE, contrasts = NULL, sigma2 = NULL,
                       tolerance = 0, time_limit = NULL, progress = NULL, backend = NULL,
                       threads = NULL, formula = NULL) {
  design <- design_of_call(contrasts = contrasts)
  compute("best_model", design, match.call(),
    criterion = criterion, nbest = nbest, min_size = min_size, max_size = max_size,
    sigma2 = sigma2, tolerance = tolerance, time_limit = time_limit,
    progress = show_progress(progress)
  )
}

all_subsets <- function(x, y = NULL, data = NULL, subset = NULL, weights = NULL, offset = NULL,
                        na.action = NULL, nbest = NULL, min_size = 0, max_size = NULL,
                        press = FALSE, include = NULL, exclude = NULL, groups = NULL,
                        hierarchy = TRUE, intercept = TRUE, contrasts = NULL, sigma2 = NULL,
                        time_limit = NULL, progress = NULL, backend = NULL, threads = NULL,
                        formula = NULL) {
  design <- design_of_call(contrasts = contrasts)
  compute("all_subsets", design, match.call(),
    nbest = nbest, min_size = min_size, max_size = max_size, press = press, sigma2 = sigma2,
    time_limit = time_limit, progress = show_progress(progress)
  )
}
