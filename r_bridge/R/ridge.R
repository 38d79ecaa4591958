# Ridge regression.

ridge <- function(x, y = NULL, data = NULL, subset = NULL, weights = NULL, offset = NULL,
                  na.action = NULL, k = "auto", scale = TRUE, grid = NULL, exclude = NULL,
                  intercept = TRUE, vif_limit = 10, A = NULL, h1 = NULL, h2 = 1, folds = 10,
                  seed = 0, backend = NULL, threads = NULL, formula = NULL) {
  design <- design_of_call(all_levels = TRUE, many = TRUE)
  compute("ridge", design, match.call(),
    k = k, scale = scale, grid = as_array(grid), vif_limit = vif_limit, A = as_array(A), h1 = h1,
    h2 = h2, folds = folds, seed = seed
  )
}

new_ridge <- function(value, design) {
  value$coefficients <- r_names(value$coefficients, design)
  if (!is.null(value$table)) value$table <- as.data.frame(value$table)
  value
}

ridge_table <- function(x) as.data.frame(r_names(ask(x, "table"), x$design))

ridge_rules <- function(x) ask(x, "rules")

ridge_path <- function(x) {
  path <- ask(x, "path_table")
  first <- ncol(path) - length(x$coefficients) + 1
  if (x$design$intercept) colnames(path)[first] <- "(Intercept)"
  as.data.frame(path)
}

print.gpusel_ridge <- function(x, digits = 5, ...) {
  say(c(x$title, x$notes[1]))
  cat("\nCoefficients:\n")
  print(x$coefficients, digits = digits, max = 200)
  cat("\n")
  say(x$notes[-1])
  invisible(x)
}

summary.gpusel_ridge <- function(object, ...) {
  structure(
    list(coefficients = as.matrix(object$table), rules = object$rules, fit = object),
    class = "summary.gpusel_ridge"
  )
}

print.summary.gpusel_ridge <- function(x, digits = 4, ...) {
  say(c(x$fit$title, x$fit$notes[1]))
  cat("\nCoefficients (the standard errors treat k as fixed, and leave out the bias):\n")
  print(x$coefficients, digits = digits, na.print = "")
  cat("\nRules for k:\n")
  exists <- !is.na(x$rules$k)
  print(x$rules[exists, names(x$rules) != "note"], digits = digits)
  cat("\n")
  for (note in unique(x$rules$note[!exists])) {
    say("No k by ", toString(rownames(x$rules)[x$rules$note == note]), ": ", note)
  }
  say(x$fit$notes[-1])
  invisible(x)
}

print.gpusel_ridges <- function(x, digits = 5, ...) {
  say(x$title)
  cat("\n")
  print(x$table, digits = digits, max = 300)
  invisible(x)
}

get_model.gpusel_ridges <- function(x, key, ...) {
  check_unused(...)
  ask(x, "item", key = names(x$k)[find_key(key, names(x$k))])
}

as.data.frame.gpusel_ridges <- function(x, ...) {
  data_frame(c(list(response = names(x$k)), x$table))
}

find_key <- function(key, keys) {
  position <- if (length(key) == 1) match(key, if (is.numeric(key)) seq_along(keys) else keys)
  if (is.null(position) || is.na(position)) {
    refuse("key must be one of ", quoted(keys), ".")
  }
  position
}
