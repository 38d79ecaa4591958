# The model frame of a formula or an lm, and which of its rows are used.

# The model frame of all the rows, and what is needed to read new rows in the same way.
read_formula <- function(formula, data, reserved, exclude, as_written, values, by, factors, fill) {
  terms <- candidate_terms(formula, data, reserved, exclude, as_written)
  inputs <- names(data)
  if (!fill && !length(factors) && is_all_numbers(terms, data)) {
    return(list(frame = numbers_frame(terms, data), inputs = inputs))
  }
  if (!is.null(by)) check_rows("by", by, NROW(eval(terms[[2]], data, environment(terms))))
  special <- special_variables(terms, data)
  changed <- converted_variables(special, terms)
  changed[factors] <- declared_factors(factors, data)
  filling <- if (fill) filled_variables(terms, with_variables(data, changed), values, by)
  changed[names(filling$changed)] <- filling$changed
  data <- with_variables(data, changed)
  frame <- stats::model.frame(terms, data, na.action = stats::na.pass)
  check_bound_responses(terms, data)
  numbers <- faults <- learnt <- by_group <- NULL
  if (!as_written) {
    learnt <- learn(frame, data)
    attr(attr(frame, "terms"), "predvars") <- learnt$predvars
    numbers <- text_as_numbers(frame, if (!is.null(values$subset)) subset_rows(values$subset, frame))
    faults <- Filter(is.list, numbers)
    if (names(frame)[1] %in% names(faults)) refuse("Column ", quoted(names(frame)[1]), " ", faults[[1]]$reason)
    numbers <- Filter(is.numeric, numbers)
    for (name in names(numbers)) {
      frame[[name]] <- changed[[name]] <- as.vector(numbers[[name]])
      attr(attr(frame, "terms"), "dataClasses")[name] <- "numeric"
    }
    if (!is.null(by)) {
      by_group <- learn_by_group(frame, data, numbered_labels(by), learnt$summaries)
      frame <- by_group$frame %||% frame
    }
  }
  list(
    frame = frame, inputs = inputs, changed = changed, learnt = by_group$groups, dependent = learnt$dependent,
    measures = measures_among(special), input_levels = levels_within_calls(terms, data),
    from_text = c(names(filling$text_kinds), names(numbers)),
    text_kinds = c(filling$text_kinds, text_kinds(numbers)), faults = faults, fills = filling$fills,
    filled = filling$filled
  )
}

# The levels of the factors that a call such as as.numeric(f) reads, which new rows must share.
levels_within_calls <- function(terms, data) {
  calls <- Filter(is.call, as.list(attr(terms, "variables"))[-1])
  if (length(calls)) {
    inputs <- inputs_of(as.expression(calls), data, environment(terms) %||% baseenv())
    lapply(Filter(is.factor, inputs), `[`, 0)
  }
}

# Whether every variable is a column of plain numbers, so that there is nothing to convert or learn.
is_all_numbers <- function(terms, data) {
  variables <- attr(terms, "variables")
  names <- all.names(variables)[-1]
  is.data.frame(data) && length(names) == length(variables) - 1 && are_bare_numbers(.subset(data, names))
}

are_bare_numbers <- function(columns) {
  all(vapply(columns, function(column) is.numeric(column) && !is.object(column) && is.null(dim(column)), NA))
}

# What model.frame() makes of such columns, which it would take longer to deparse than to fit.
numbers_frame <- function(terms, data) {
  names <- all.names(attr(terms, "predvars") <- attr(terms, "variables"))[-1]
  attr(terms, "dataClasses") <- stats::setNames(rep("numeric", length(names)), names)
  `attr<-`(data_frame(.subset(data, names), .row_names_info(data, 0)), "terms", terms)
}

# An lm's own model frame, so that the search has its rows even if the data has changed since.
read_lm <- function(model, exclude, as_written) {
  whole <- stats::model.frame(model)
  terms <- candidate_terms(stats::terms(model), NULL, NULL, exclude, as_written)
  frame <- structure(frame_of_terms(whole, terms), terms = terms, na.action = model$na.action)
  data <- tryCatch(eval(model$call$data, environment(terms)), error = function(error) NULL)
  check_bound_responses(terms, data)
  learnt <- if (!as_written) learn_from_lm(frame, data)
  if (!is.null(learnt$predvars)) attr(attr(frame, "terms"), "predvars") <- learnt$predvars
  list(
    frame = frame, contrasts = contrasts_in(model$contrasts, frame), lm_call = model$call,
    inputs = names(data) %||% names(whole), dependent = learnt$dependent, untested = learnt$untested,
    measures = measures_among(special_variables(terms, data)), input_levels = levels_within_calls(terms, data)
  )
}

# What learn() gives if the data still makes the lm's frame, and else the variables left `untested`.
learn_from_lm <- function(frame, data) {
  terms <- attr(frame, "terms")
  variables <- as.list(attr(terms, "variables"))[-1]
  predvars <- as.list(attr(terms, "predvars"))[-1]
  doubtful <- which(as.logical(Map(needs_test, variables, predvars, list(environment(terms)))))
  if (!length(doubtful)) {
    return(NULL)
  }
  tryCatch(
    {
      again <- suppressWarnings(stats::model.frame(`attr<-`(terms, "predvars", NULL), data, na.action = stats::na.pass))
      rows <- match(row.names(frame), row.names(again))
      for (i in doubtful) stopifnot(same_values(rows_of(again[[i]], rows), frame[[i]]))
      learnt <- learn(again, data)
      predvars[doubtful] <- as.list(learnt$predvars)[doubtful + 1] # the others keep what the lm learnt
      list(predvars = as.call(c(quote(list), predvars)), dependent = learnt$dependent)
    },
    error = function(error) list(untested = names(frame)[doubtful])
  )
}

# Adds the per-row arguments to a model frame, and applies `subset` and `na.action`.
choose_rows <- function(frame, values, na.action) {
  count <- nrow(frame)
  if (!is.null(values$by)) check_rows(attr(values$by, "argument"), values$by, count)
  for (name in c("weights", "offset")) {
    if (is.null(values[[name]])) next
    check_rows(name, values[[name]], count)
    frame[[paste0("(", name, ")")]] <- per_row_numbers(values, name)
  }
  rows <- seq_len(count)
  if (!is.null(values$subset)) {
    rows <- subset_rows(values$subset, frame)
    frame <- structure(frame[rows, , drop = FALSE], na.action = NULL)
  }
  missing <- NULL
  if (!is.null(na.action) && !identical(na.action, stats::na.pass) && anyNA(frame)) {
    missing <- count_gaps(frame)
    frame <- structure(na.action(structure(frame, na.action = NULL)), terms = attr(frame, "terms"))
    if (length(attr(frame, "na.action"))) rows <- rows[-attr(frame, "na.action")]
  }
  if (!nrow(frame)) {
    refuse("There are no rows to fit: none is complete, and within the subset. ", missing_note(missing))
  }
  # Each of structure() and identical() would spell out the row numbers.
  attr(frame, "rows") <- if (!is.null(values$subset) || length(rows) < count) rows
  attr(frame, "count") <- if (!is.null(attr(frame, "rows"))) count
  attr(frame, "missing") <- missing
  frame
}

subset_rows <- function(subset, frame) {
  subset <- plain_column(subset)
  if (is.logical(subset)) {
    check_rows("subset", subset, nrow(frame))
    return(which(subset))
  }
  rows <- if (is.character(subset)) match(subset, row.names(frame)) else seq_len(nrow(frame))[subset]
  if (anyNA(rows)) refuse("subset asks for rows that the data does not have.")
  rows
}

row_parts <- function(frame) {
  list(
    weights = frame[["(weights)"]], offset = stats::model.offset(frame),
    na.action = attr(frame, "na.action"), rows = attr(frame, "rows"), missing = attr(frame, "missing"),
    count = attr(frame, "count")
  )
}

per_row_numbers <- function(values, name) {
  value <- numeric_matrix(values[[name]], name)
  if (ncol(value) != 1) refuse(name, " must have one value for each row.")
  as.vector(value)
}
