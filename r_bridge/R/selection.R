# A selection: the models that a search kept.

new_selection <- function(value) {
  value$candidates <- as.character(value$candidates)
  value$aliased <- as.character(value$aliased)
  for (name in c("table", "leaders")) {
    if (length(value[[name]])) value[[name]] <- models_table(value[[name]], value$candidates)
  }
  value
}

# Python gives the terms as a matrix of models by candidates.
models_table <- function(columns, candidates) {
  cells <- which(t(columns$terms)) - 1L
  model <- structure(
    cells %/% length(candidates) + 1L,
    levels = as.character(seq_along(columns$size)), class = "factor"
  )
  columns$terms <- unname(split(candidates[cells %% length(candidates) + 1L], model))
  terms_table(data_frame(columns))
}

# Up to a million rows, which an expression such as x$table$bic[x$table$size == 3] reads twice.
whole_table <- function(x) {
  if (!identical(session$tabled$state, x$state)) {
    table <- models_table(ask(x, "selection_table"), x$candidates)
    session$tabled <- list(state = x$state, table = table)
  }
  session$tabled$table
}

get_model.gpusel_selection <- function(x, size = NULL, rank = NULL, criterion = NULL, ...) {
  check_unused(...)
  if (is.character(size) && is.null(criterion)) {
    return(get_model(x, rank = rank, criterion = size))
  }
  if (!is.null(size) && is.null(criterion)) {
    named <- named_model(size)
    return(ask(x, "model", size = named$size %||% size, rank = rank %||% named$rank))
  }
  if (!is.null(size) || !identical(as.double(rank %||% 1), 1)) {
    refuse("Choose a model by size and rank, or else by criterion.")
  }
  ask(x, "best", criterion = criterion)
}

predict.gpusel_selection <- function(object, newdata = NULL, size = NULL, rank = NULL,
                                     criterion = NULL, ...) {
  stats::predict(get_model(object, size, rank, criterion), newdata, ...)
}

# The criterion of the search or, if it had none, the one that get_model() uses.
own_criterion <- function(x) x$criterion %||% .subset2(x, "default_criterion") %||% "bicc"

criterion_column <- function(x) if (is.numeric(x$criterion)) "criterion" else own_criterion(x)

print.gpusel_selection <- function(x, digits = 5, ...) {
  check_printing(...)
  table <- x$leaders %||% x$table
  count <- nrow(table)
  if (count > 60) table <- table[!duplicated(table$size), ]
  ranks <- if (any(table$rank > 1)) "rank"
  cp <- if (!anyNA(table$cp)) "cp"
  near <- if (is.null(x$n_models)) c("delta", "weight")
  separated <- if (any(table$separated)) "separated"
  measures <- c("rss", "adj_r2", "deviance", "explained")
  shown <- c("size", ranks, measures, cp, criterion_column(x), near, "press", "gap", "proved", separated, "terms")
  say(x$title)
  print_models(table[intersect(shown, names(table))], digits)
  if (nrow(table) < count || !is.null(x$leaders)) say("The best of each size; $table has the rest.")
  say(x$notes)
  invisible(x)
}

summary.gpusel_selection <- function(object, ...) {
  check_unused(...)
  table <- object$table
  measures <- c("rss", "r2", "press", "criterion", "deviance", "explained")
  criteria <- setdiff(intersect(names(statistic_labels), names(table)), measures)
  rows <- unlist(ask(object, "winners", criteria = strings(criteria)))
  chosen <- data_frame(c(
    list(criterion = names(rows)), table[rows, intersect(c("size", "rss", "deviance"), names(table))],
    list(value = as.double(Map(function(name, row) table[[name]][row], names(rows), rows))),
    list(terms = table$terms[rows])
  ))
  structure(
    c(list(table = table), leaps_components(object), list(chosen = chosen, selection = object)),
    class = "summary.gpusel_selection"
  )
}

# What the summary of a regsubsets() has: an entry for each model but the empty one.
#
# Scripts pass which.min() of these on as a size. Where positions are not sizes, as with factors or
# nbest > 1, the entries have names, which which.min() keeps and get_model() reads.
leaps_components <- function(x) {
  table <- x$table
  rows <- which(table$size > 0)
  sizes <- table$size[rows]
  names <- if (any(sizes != seq_along(rows))) paste0("size ", sizes, ", rank ", table$rank[rows])
  statistics <- if (!is.null(x$design$family)) {
    unclass(table)[c("deviance", "aic", "bic")]
  } else if (x$k == 0) {
    ask(x, "leaps_statistics")[c("rsq", "rss", "adjr2", "cp", "bic")]
  }
  which <- which_terms(x, rows)
  rownames(which) <- sizes
  c(list(which = which), lapply(statistics, function(values) stats::setNames(values[rows], names)))
}

# The `size` and `rank` in the name of a position that came from such an entry, or NULL.
named_model <- function(position) {
  name <- names(position)
  if (length(name) == 1 && grepl("^size [0-9]+, rank [0-9]+$", name)) {
    numbers <- as.integer(regmatches(name, gregexpr("[0-9]+", name))[[1]])
    list(size = numbers[1], rank = numbers[2])
  }
}

print.summary.gpusel_selection <- function(x, digits = 5, ...) {
  check_printing(...)
  print(x$selection, digits = digits)
  if (NROW(x$chosen)) {
    cat("\nWhat each criterion chooses:\n")
    print_models(x$chosen, digits)
  }
  invisible(x)
}

# A logical matrix of some of the table's models by the candidates.
which_terms <- function(x, rows = TRUE) {
  terms <- x$table$terms[rows]
  which <- matrix(FALSE, length(terms), length(x$candidates), dimnames = list(NULL, x$candidates))
  which[cbind(rep(seq_along(terms), lengths(terms)), match(unlist(terms), x$candidates))] <- TRUE
  which
}
