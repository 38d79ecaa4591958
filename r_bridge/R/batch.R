# Batches: one problem for each response, in each group of rows.

batch_best_model <- function(x, y = NULL, data = NULL, by = NULL, subset = NULL, weights = NULL,
                             offset = NULL, criterion = "bicc", nbest = 1, min_size = 0,
                             max_size = NULL, include = NULL, exclude = NULL, groups = NULL,
                             hierarchy = TRUE, intercept = TRUE, contrasts = NULL, sigma2 = NULL,
                             tolerance = 0, time_limit = NULL, progress = NULL, backend = NULL,
                             threads = NULL, formula = NULL) {
  design <- design_of_call(contrasts = contrasts, many = TRUE, batch = TRUE)
  compute("batch.best_model", design, match.call(),
    criterion = criterion, nbest = nbest, min_size = min_size, max_size = max_size,
    sigma2 = sigma2, tolerance = tolerance, time_limit = time_limit,
    progress = show_progress(progress)
  )
}

batch_best_subsets <- function(x, y = NULL, data = NULL, by = NULL, subset = NULL, weights = NULL,
                               offset = NULL, criterion = "bicc", nbest = 1, min_size = 0,
                               max_size = NULL, include = NULL, exclude = NULL, groups = NULL,
                               hierarchy = TRUE, intercept = TRUE, contrasts = NULL, sigma2 = NULL,
                               k = 0, tolerance = 0, time_limit = NULL, progress = NULL,
                               backend = NULL, threads = NULL, formula = NULL) {
  design <- design_of_call(
    contrasts = contrasts, all_levels = is.numeric(k) && isTRUE(k > 0), many = TRUE, batch = TRUE
  )
  compute("batch.best_subsets", design, match.call(),
    criterion = criterion, nbest = nbest, min_size = min_size, max_size = max_size,
    sigma2 = sigma2, k = k, tolerance = tolerance, time_limit = time_limit,
    progress = show_progress(progress)
  )
}

batch_ridge <- function(x, y = NULL, data = NULL, by = NULL, subset = NULL, weights = NULL,
                        offset = NULL, k = "auto", scale = TRUE, grid = NULL, exclude = NULL,
                        intercept = TRUE, vif_limit = 10, A = NULL, h1 = NULL, h2 = 1, folds = 10,
                        seed = 0, backend = NULL, threads = NULL, formula = NULL) {
  design <- design_of_call(all_levels = TRUE, many = TRUE, batch = TRUE)
  compute("batch.ridge", design, match.call(),
    k = k, scale = scale, grid = as_array(grid), vif_limit = vif_limit, A = as_array(A), h1 = h1,
    h2 = h2, folds = folds, seed = seed
  )
}

new_batch <- function(value, design) {
  keys <- problem_keys(design)
  value$keys <- make.unique(do.call(paste, c(unname(keys), sep = ".")))
  value$shown <- c(names(keys), value$shown)
  value$table <- data_frame(c(keys, value$table), value$keys)
  value
}

# The columns that tell the problems apart, in Python's order: by group, and then by response.
problem_keys <- function(design) {
  responses <- colnames(design$y)
  keys <- lapply(design$by$keys, rep, each = length(responses))
  if (!length(keys) || length(responses) > 1) {
    keys <- c(keys, list(response = rep(responses, max(length(design$by$names), 1))))
  }
  # A column named `size` or `n` must not hide the table's own.
  taken <- c("size", "rank", "terms", "n", "k", "df", "rule", "status", "reason", names(statistic_labels))
  names(keys) <- utils::tail(make.unique(c(taken, names(keys))), length(keys))
  keys
}

batch_models <- function(x) {
  found <- ask(x, "batch_models")
  data_frame(c(lapply(problem_keys(x$design), `[`, found$problem), found$table))
}

coef.gpusel_batch <- function(object, ...) {
  check_unused(...)
  values <- t(r_names(t(ask(object, "batch_coef")), object$design))
  rownames(values) <- object$keys
  values
}

get_model.gpusel_batch <- function(x, key, ...) {
  # Where the groups are numbers, such as years, a number is no position.
  if (is.numeric(key) && is.numeric(x$table[[1]]) && !anyDuplicated(x$table[[1]])) {
    key <- c(x$keys[x$table[[1]] %in% key], as.character(key))[1]
  }
  position <- find_key(key, x$keys)
  design <- problem_design(x$design, position)
  result <- python("problem",
    design = for_python(x$design), state = x$state, position = position - 1L,
    present = function(value) {
      if (length(value$kept)) value$kept <- match(value$kept, design$in_batch)
      as_result(value, design, x$call)
    }
  )
  if (...length() && inherits(result, "gpusel_selection")) {
    return(get_model(result, ...))
  }
  check_unused(...)
  result
}

# The design of one problem alone, in the batch's coding.
problem_design <- function(design, position) {
  count <- ncol(design$y)
  response <- (position - 1) %% count + 1
  rows <- seq_len(nrow(design$x))
  if (!is.null(design$by)) rows <- which(design$by$codes == (position - 1) %/% count + 1)
  own <- list(
    x = design$x[rows, , drop = FALSE], y = design$y[rows, response, drop = FALSE],
    weights = design$weights[rows], offset = design$offset[rows], row_names = design$row_names[rows],
    rows = if (is.null(design$rows)) rows else design$rows[rows], frame = design$frame[rows, , drop = FALSE],
    in_batch = rows, by = NULL, kept = NULL, batch = FALSE
  )
  design[names(own)] <- own
  if (count > 1 && !is.null(design$terms)) with_one_response(design, response, count) else design
}

with_one_response <- function(design, response, count) {
  terms <- design$terms
  left <- terms[[2]]
  listed <- is.call(left) && identical(left[[1]], quote(cbind)) && length(left) == count + 1
  left <- if (listed) left[[response + 1]] else bquote(.(left)[, .(response)])
  terms[[2]] <- attr(terms, "variables")[[2]] <- attr(terms, "predvars")[[2]] <- left
  name <- names(design$frame)[1] <- deparse1(left)
  attr(terms, "dataClasses")[1] <- "numeric"
  names(attr(terms, "dataClasses"))[1] <- name
  if (length(attr(terms, "factors"))) rownames(attr(terms, "factors"))[1] <- name
  design$frame[[1]] <- as.vector(design$y)
  design$terms <- terms
  design
}

print.gpusel_batch <- function(x, digits = 5, ...) {
  say(x$title)
  print_models(utils::head(x$table[x$shown], 40), digits)
  if (length(x$keys) > 40) say("$table has all ", length(x$keys), " problems.")
  say(x$notes)
  invisible(x)
}
