# The searches. design_of_call() reads the arguments that describe the data and the candidates.

best_subsets <- function(x, y = NULL, data = NULL, subset = NULL, weights = NULL, offset = NULL,
                         na.action = NULL, nbest = 1, min_size = 0, max_size = NULL,
                         include = NULL, exclude = NULL, groups = NULL, hierarchy = TRUE,
                         intercept = TRUE, contrasts = NULL, sigma2 = NULL, k = 0,
                         method = "exact", tolerance = 0, time_limit = NULL, progress = NULL,
                         backend = NULL, threads = NULL, formula = NULL,
                         missing = NULL, factors = NULL,
                         covariance = NULL, ar1 = NULL,
                         conflicts = NULL, max_vif = NULL, time = NULL, series = NULL,
                         family = NULL, dispersion = NULL) {
  design <- design_of_call(all_levels = is.numeric(k) && isTRUE(k > 0))
  compute("best_subsets", design, match.call())
}

best_model <- function(x, y = NULL, data = NULL, subset = NULL, weights = NULL, offset = NULL,
                       na.action = NULL, criterion = NULL, nbest = 1, min_size = 0,
                       max_size = NULL, include = NULL, exclude = NULL, groups = NULL,
                       hierarchy = TRUE, intercept = TRUE, contrasts = NULL, sigma2 = NULL,
                       tolerance = 0, time_limit = NULL, progress = NULL, backend = NULL,
                       threads = NULL, formula = NULL, missing = NULL, factors = NULL,
                       covariance = NULL, ar1 = NULL,
                       conflicts = NULL, max_vif = NULL, within = NULL, time = NULL, series = NULL,
                       family = NULL, dispersion = NULL) {
  design <- design_of_call()
  compute("best_model", design, match.call())
}

# No search: the model of all the terms.
fit_model <- function(x, y = NULL, data = NULL, subset = NULL, weights = NULL, offset = NULL,
                      na.action = NULL, family = NULL, dispersion = NULL, exclude = NULL,
                      intercept = TRUE, contrasts = NULL, missing = NULL, factors = NULL,
                      covariance = NULL, ar1 = NULL, time = NULL, series = NULL, backend = NULL,
                      threads = NULL, formula = NULL) {
  design <- design_of_call()
  compute("fit", design, match.call())
}

all_subsets <- function(x, y = NULL, data = NULL, subset = NULL, weights = NULL, offset = NULL,
                        na.action = NULL, nbest = NULL, min_size = 0, max_size = NULL,
                        press = FALSE, include = NULL, exclude = NULL, groups = NULL,
                        hierarchy = TRUE, intercept = TRUE, contrasts = NULL, sigma2 = NULL,
                        time_limit = NULL, progress = NULL, backend = NULL, threads = NULL,
                        formula = NULL, missing = NULL, factors = NULL,
                        covariance = NULL, ar1 = NULL,
                        conflicts = NULL, max_vif = NULL, time = NULL, series = NULL,
                        criterion = NULL,
                        family = NULL, dispersion = NULL) {
  design <- design_of_call()
  compute("all_subsets", design, match.call())
}
