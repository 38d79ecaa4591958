# Batches: one problem for each response, in each group of rows.

batch_best_model <- function(x, y = NULL, data = NULL, by = NULL, subset = NULL, weights = NULL,
                             offset = NULL, criterion = NULL, nbest = 1, min_size = 0,
                             max_size = NULL, include = NULL, exclude = NULL, groups = NULL,
                             hierarchy = TRUE, intercept = TRUE, contrasts = NULL, sigma2 = NULL,
                             tolerance = 0, time_limit = NULL, progress = NULL, backend = NULL,
                             threads = NULL, formula = NULL, missing = NULL, factors = NULL,
                             conflicts = NULL, max_vif = NULL, within = NULL,
                             family = NULL, dispersion = NULL) {
  design <- design_of_call(batch = TRUE)
  compute("batch.best_model", design, match.call())
}

batch_best_subsets <- function(x, y = NULL, data = NULL, by = NULL, subset = NULL, weights = NULL,
                               offset = NULL, criterion = NULL, nbest = 1, min_size = 0,
                               max_size = NULL, include = NULL, exclude = NULL, groups = NULL,
                               hierarchy = TRUE, intercept = TRUE, contrasts = NULL, sigma2 = NULL,
                               k = 0, tolerance = 0, time_limit = NULL, progress = NULL,
                               backend = NULL, threads = NULL, formula = NULL,
                               missing = NULL, factors = NULL,
                               conflicts = NULL, max_vif = NULL,
                               family = NULL, dispersion = NULL) {
  design <- design_of_call(all_levels = is.numeric(k) && isTRUE(k > 0), batch = TRUE)
  compute("batch.best_subsets", design, match.call())
}

batch_ridge <- function(x, y = NULL, data = NULL, by = NULL, subset = NULL, weights = NULL,
                        offset = NULL, k = "auto", scale = TRUE, grid = NULL, exclude = NULL,
                        intercept = TRUE, vif_limit = 10, A = NULL, h1 = NULL, h2 = 1, folds = 10,
                        seed = NULL, backend = NULL, threads = NULL, formula = NULL,
                        missing = NULL, factors = NULL, include = NULL, family = NULL) {
  design <- design_of_call(all_levels = TRUE, batch = TRUE, least_squares_only = TRUE)
  compute("batch.ridge", design, match.call(), grid = as_array(grid), A = as_array(A),
    seed = seed %||% fold_seed(k)
  )
}

new_batch <- function(value, design) {
  keys <- problem_keys(design)
  value$keys <- make.unique(do.call(paste, c(unname(keys), sep = ".")))
  value$shown <- c(names(keys), value$shown)
  value$table <- terms_table(data_frame(c(keys, value$table), value$keys))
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
  taken <- c("size", "rank", "terms", "n", "k", "df", "gcv", "rule", "status", "reason", "dispersion", "separated")
  taken <- c(taken, names(statistic_labels))
  names(keys) <- utils::tail(make.unique(c(taken, names(keys))), length(keys))
  keys
}

batch_models <- function(x) {
  found <- ask(x, "batch_models")
  terms_table(data_frame(c(lapply(problem_keys(x$design), `[`, found$problem), found$table)))
}

coef.gpusel_batch <- function(object, ...) {
  check_unused(...)
  values <- t(r_names(t(ask(object, "batch_coef")), object$design))
  rownames(values) <- object$keys
  values
}

get_model.gpusel_batch <- function(x, key = NULL, ...) {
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
  if (...length() && !inherits(result, "gpusel_fit")) {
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
  group <- (position - 1) %/% count + 1
  if (!is.null(design$by)) rows <- which(design$by$codes == group)
  design <- as_group_learnt(design, rows[1])
  own <- list(
    x = design$x[rows, , drop = FALSE], y = design$y[rows, response, drop = FALSE],
    weights = design$weights[rows], offset = design$offset[rows], row_names = design$row_names[rows],
    rows = if (is.null(design$rows)) rows else design$rows[rows],
    frame = design$frame[rows, , drop = FALSE], in_batch = rows, by = NULL, kept = NULL, batch = FALSE,
    count = design$count %||% nrow(design$x), fill_group = group, filled = NULL
  )
  design[names(own)] <- own
  if (count > 1 && !is.null(design$terms)) with_one_response(design, response, count) else design
}

with_one_response <- function(design, response, count) {
  terms <- design$terms
  left <- responses_as_written(terms, count)[[response]] %||% bquote(.(terms[[2]])[, .(response)])
  terms[[2]] <- attr(terms, "variables")[[2]] <- attr(terms, "predvars")[[2]] <- left
  name <- names(design$frame)[1] <- deparse1(left)
  attr(terms, "dataClasses")[1] <- "numeric"
  names(attr(terms, "dataClasses"))[1] <- name
  if (length(attr(terms, "factors"))) rownames(attr(terms, "factors"))[1] <- name
  # What the responses learnt is known only for all of them together.
  if (!calls_only(left, c(elementwise, "["), environment(terms))) design$untested <- name
  design$frame[[1]] <- as.vector(design$y)
  design$terms <- terms
  design
}

# One column for each response, or a vector if there is only one.
by_response <- function(values, design, row_names) {
  dimnames(values) <- list(row_names, colnames(design$y))
  values <- replace(values, is.nan(values), NA)
  if (ncol(values) == 1) stats::setNames(values[, 1], row_names) else values
}

# Each problem of a batch drops its own rows, so values for the whole batch cover all of them.
all_rows <- function(design) replace(design, "kept", list(NULL))

# NA for a row that its problem did not use.
fitted.gpusel_batch <- accessor(function(x) {
  by_response(ask(x, "batch_fitted", shape = dim(x$design$y)), x$design, row_names(all_rows(x$design)))
})

residuals.gpusel_batch <- accessor(function(x) {
  fitted <- stats::fitted(x)
  fitted[] <- as.vector(x$design$y) - fitted
  fitted
})

predict.gpusel_batch <- function(object, newdata = NULL, by = NULL, offset = NULL, unseen = "raise",
                                 type = NULL, ...) {
  check_unused(...)
  scale <- scale_of(type, object$design)
  if (is.null(newdata)) {
    if (!is.null(by) || !is.null(offset)) refuse("by and offset belong to new rows: give newdata too.")
    fitted <- stats::fitted(object)
    if (identical(scale, "link")) fitted[] <- family_of(object$design)$linkfun(fitted)
    return(fitted)
  }
  design <- object$design
  chosen <- seq_along(design$labels)
  groups <- new_groups(design, newdata, by)
  if (is.null(design$learnt)) {
    design$fill_group <- groups
    new <- encode(design, chosen, newdata, offset, unseen)
  } else {
    newdata <- as.data.frame(newdata)
    columns <- list(row.names(newdata), NULL)
    new <- list(x = matrix(NA_real_, nrow(newdata), ncol(design$x), dimnames = columns))
    new$columns <- as.array(seq_len(ncol(design$x)))
    if (!is.null(design$offset)) new$offset <- array(0, nrow(newdata))
    for (rows in split(seq_along(groups), groups)) {
      own <- as_group_learnt(design, match(groups[rows[1]], design$by$codes))
      own$fill_group <- groups[rows]
      part <- encode(own, chosen, newdata[rows, , drop = FALSE], offset[rows], unseen)
      new$x[rows, ] <- part$x
      if (!is.null(part$unseen)) {
        new$unseen <- new$unseen %||% array(0, dim(new$x))
        new$unseen[rows, ] <- part$unseen
      }
      if (!is.null(new$offset)) new$offset[rows] <- part$offset
    }
  }
  groups <- as.array(replace(rep_len(groups, nrow(new$x)), is.na(groups), 0L))
  values <- ask(object, "batch_predict",
    new = new, groups = groups, responses = ncol(design$y), unseen = unseen, scale = scale
  )
  by_response(values, design, rownames(new$x))
}

# Each new row's group in the batch, or NA if it has no label.
new_groups <- function(design, newdata, by) {
  keys <- design$by$keys
  if (is.null(keys)) {
    if (!is.null(by)) refuse("This batch has no groups, so leave out by.")
    return(1L)
  }
  if (is.null(by) && !all(names(keys) %in% colnames(newdata))) {
    refuse("newdata lacks ", quoted(names(keys)), ". Add it, or give each row's group with by =.")
  }
  labels <- label_columns(by %||% names(keys), "by", newdata)
  check_rows("by", labels, NROW(newdata))
  if (length(labels) != length(keys)) refuse("by must have ", length(keys), " columns, as in the batch.")
  for (j in which(vapply(labels, is_measure, NA) & vapply(keys, is_measure, NA))) {
    labels[[j]] <- in_units_of(labels[[j]], keys[[j]], names(keys)[j])
  }
  code <- function(columns) do.call(paste, unname(Map(match, columns, keys)))
  groups <- match(code(labels), code(keys))
  unseen <- which(is.na(groups) & stats::complete.cases(labels))
  if (length(unseen)) refuse("Row ", unseen[1], " of newdata is in a group that the batch does not have.")
  groups
}

summary.gpusel_batch <- accessor(function(x) {
  terms <- x$table[["terms"]]
  counts <- sort(table(unlist(terms)), decreasing = TRUE)
  inclusion <- if (length(counts)) c(counts) / sum(x$table$status != "failed")
  structure(
    list(table = x$table, coefficients = stats::coef(x), inclusion = inclusion, batch = x),
    class = "summary.gpusel_batch"
  )
})

print.summary.gpusel_batch <- function(x, digits = 4, ...) {
  print(x$batch, digits = digits, ...)
  cat("\nCoefficients:\n")
  print(x$coefficients, digits = digits, max = 400)
  if (length(x$inclusion)) {
    cat("\nShare of the problems whose model holds each term:\n")
    print(x$inclusion, digits = digits, max = 40)
  }
  invisible(x)
}

print.gpusel_batch <- function(x, digits = 5, ...) {
  check_printing(...)
  say(x$title)
  print_models(utils::head(x$table[x$shown], 40), digits)
  if (length(x$keys) > 40) say("$table has all ", length(x$keys), " problems.")
  say(x$notes)
  invisible(x)
}
