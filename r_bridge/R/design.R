# From a formula and data, or from x and y, to a design: the columns and terms that Python sees.
#
# A design is a list. `x` is the matrix, `labels` names the terms, and `assign` gives each
# column's term (0 for a column of ones). A design from a formula also has its `terms` and `frame`.

# `as_written` keeps R's own reading of a formula, which the drop-ins need. Otherwise the columns
# are coded so that every subset of terms means the same whatever the reference levels are.
make_design <- function(x, y, data, per_row, by, na.action, intercept, exclude, contrasts, batch,
                        rule, factors, as_written = FALSE, all_levels = FALSE, many = batch, level_numbers = FALSE,
                        reserved = NULL, family = NULL) {
  if (!isTRUE(intercept) && !isFALSE(intercept)) refuse("intercept must be TRUE or FALSE.")
  if (is.matrix(data)) data <- as.data.frame(data)
  formula <- if (inherits(x, "formula")) x
  if (is.null(formula) && is.data.frame(x)) data <- x
  named <- named_columns(c(per_row[-1], y = list(y)), data)
  values <- c(per_row, y = list(y))
  values[names(named)] <- lapply(named, function(name) data[[name]])
  values$by <- by
  reserved <- c(reserved, unlist(named), attr(by, "reserved"))
  na.action <- match.fun(na.action %||% getOption("na.action", "na.omit"))
  recodes <- rule == "fill" || length(factors)
  if (recodes && inherits(x, "lm")) refuse("An lm has its own rows and factors. Give its data too.")

  classes <- NULL
  many <- many || is_binomial(family) # the successes and the failures
  if (is.null(formula) && !inherits(x, "lm")) {
    if (is_binomial(family)) {
      values$y <- binomial_response(values$y, named$y %||% "y", batch)
      classes <- attr(values$y, "classes")
    }
    if (level_numbers && is.factor(values$y)) values$y <- as.integer(values$y)
    response <- response_matrix(values$y, named$y %||% "y", many)
    if (is.data.frame(x)) { # a grouped tibble's `[` would keep its groups
      x <- data_frame(.subset(check_names(x), without(names(x), reserved)), .row_names_info(x, 0))
    }
    if (!recodes && (!is.data.frame(x) || all(vapply(x, is_plain_number, NA)))) {
      return(c(matrix_design(x, response, values, na.action, intercept, exclude), list(rule = rule, classes = classes)))
    }
    if (!is.data.frame(x)) x <- stats::setNames(as.data.frame(numeric_matrix(x, "x")), column_names(x))
    check_rows("y", response, nrow(x))
    name <- make.unique(c(names(x), named$y %||% "y"))[ncol(x) + 1]
    data <- x
    data[[name]] <- drop(response)
    formula <- stats::reformulate(".", as.name(name), env = baseenv())
  }
  read <- if (is.null(formula)) {
    read_lm(x, exclude, as_written)
  } else {
    read_formula(formula, data, reserved, exclude, as_written, values, if (batch) by, factors, rule == "fill")
  }
  if (level_numbers && is.factor(read$frame[[1]])) read$frame[[1]] <- as.integer(read$frame[[1]])
  if (!as_written) {
    named <- all.vars(formula %||% stats::formula(x))
    check_columns(read$frame, values, read$faults, rule, named, exclude, factors)
  }
  frame <- choose_rows(read$frame, values, if (rule == "raise") refuse_gaps else na.action)
  y <- if (is_binomial(family)) binomial_response(frame[[1]], names(frame)[1], batch) else frame[[1]]
  design <- frame_design(frame, y, intercept, as_written, all_levels, contrasts %||% read$contrasts,
    many = many, inputs = read$inputs
  )
  design$classes <- classes %||% attr(y, "classes")
  if (batch && is_binomial(family)) design <- with_pair_as_shares(design)
  c(design, read[without(names(read), c("frame", "contrasts", "faults"))])
}

# The arguments that are a column's name.
named_columns <- function(values, data) {
  named <- Filter(function(value) is.character(value) && length(value) == 1, values)
  for (argument in names(named)) {
    if (!named[[argument]] %in% names(data)) {
      refuse(argument, " names ", quoted(named[[argument]]), ", which is not a column of the data.")
    }
  }
  named
}

matrix_design <- function(x, y, values, na.action, intercept, exclude) {
  x <- numeric_matrix(x, "x")
  labels <- column_names(x)
  check_rows("y", y, nrow(x))
  if (length(exclude)) {
    kept <- -find_terms(exclude, labels, "exclude")
    x <- x[, kept, drop = FALSE]
  }
  frame <- structure(list(y = y, x = x), class = "data.frame", row.names = .set_row_names(nrow(x)))
  # Python finds incomplete rows in a pass that it makes anyway.
  omits <- identical(na.action, stats::na.omit)
  frame <- choose_rows(frame, values, if (!omits) na.action)
  kept <- if (length(exclude)) seq_along(labels)[kept] else seq_along(labels)
  c(row_parts(frame), list(
    x = frame$x, y = frame$y, names = labels[kept], labels = labels[kept],
    assign = seq_along(kept), intercept = intercept, inputs = labels,
    row_names = rownames(frame$x), excluded = labels[-kept]
  ))
}

frame_design <- function(frame, y, intercept, as_written, all_levels, contrasts, many, inputs) {
  terms <- attr(frame, "terms")
  if (length(parts <- responses_as_written(terms, NCOL(y)))) {
    blank <- !nzchar(colnames(y) %||% character(ncol(y)))
    colnames(y)[blank] <- vapply(parts[blank], deparse1, "")
  }
  y <- response_matrix(y, names(frame)[1], many)
  intercept <- intercept && attr(terms, "intercept") == 1
  frame <- with_factors(frame, drop = !as_written)
  if (!as_written) terms <- recoded(terms, all_levels)
  x <- model_matrix(terms, frame, contrasts)
  labels <- attr(terms, "term.labels")
  c(row_parts(frame), list(
    x = x, y = y, names = unquoted(colnames(x), as_written), labels = unquoted(labels, as_written),
    assign = attr(x, "assign"), intercept = intercept,
    row_names = attr(frame, "row.names"), terms = terms, frame = frame,
    contrasts = attr(x, "contrasts"), all_levels = all_levels,
    variables = if (!as_written) term_variables(terms, frame, attr(x, "contrasts"), inputs)
  ))
}

# Terms that are columns of numbers need none of model.matrix()'s slow preparations.
model_matrix <- function(terms, frame, contrasts) {
  labels <- attr(terms, "term.labels")
  columns <- .subset(frame, -1)[labels]
  if (length(contrasts) || !attr(terms, "intercept") || any(attr(terms, "order") > 1) || !are_bare_numbers(columns)) {
    return(stats::model.matrix(terms, frame, contrasts.arg = contrasts))
  }
  x <- unlist(c(list(rep(1, nrow(frame))), columns), use.names = FALSE)
  attributes(x) <- list(
    dim = c(nrow(frame), length(labels) + 1L), dimnames = list(NULL, c("(Intercept)", labels)),
    assign = 0:length(labels)
  )
  x
}

# The arguments of cbind(a, log(b)) on the left, if each is one of the responses.
responses_as_written <- function(terms, count) {
  left <- terms[[2]]
  if (is.call(left) && identical(left[[1]], quote(cbind)) && length(left) == count + 1) as.list(left)[-1]
}

# cbind() would turn a factor into the numbers of its levels.
check_bound_responses <- function(terms, data) {
  left <- terms[[2]]
  if (is.call(left) && function_name(left) == "cbind") {
    for (part in as.list(left)[-1]) {
      # An lm's data may be gone.
      value <- tryCatch(suppressWarnings(eval(part, data, environment(terms))), error = function(error) NULL)
      if (is.factor(value)) refuse_categories(deparse1(part))
    }
  }
}

refuse_categories <- function(name) {
  refuse(
    "The response ", quoted(name), " is a factor or text, but this model needs numbers. For the chance of one of ",
    "two levels, search with family = binomial. If its levels are numbers, convert it with ",
    "as.numeric(as.character())."
  )
}

response_matrix <- function(y, name, many) {
  if (is.factor(y) || is.character(y) && length(unique(y[!is.na(y)])) == 2) refuse_categories(name)
  if (is.data.frame(y)) for (column in names(Filter(is.factor, y))) refuse_categories(column)
  y <- numeric_matrix(y, paste0("The response ", quoted(name)))
  if (ncol(y) > 1 && !many) {
    refuse("There are ", ncol(y), " responses. Give one, or use batch_best_model() and its like.")
  }
  # A copy of a large matrix only for the sake of its names would cost more than many a fit.
  if (ncol(y) > 1 && identical(colnames(y), column_names(y, "y"))) {
    return(y)
  }
  colnames(y) <- if (ncol(y) == 1) name else column_names(y, "y")
  y
}

# A matrix of doubles, in which NA is a NaN. One that is that already is not copied.
numeric_matrix <- function(values, name) {
  if (is.data.frame(values)) {
    special <- vapply(values, is.object, NA)
    if (any(special)) values[special] <- lapply(unclass(values)[special], as_numbers)
    values <- as.matrix(values)
  }
  values <- as_numbers(values)
  if (!is.numeric(values) && !is.logical(values) || length(dim(values)) > 2) {
    kind <- if (is.matrix(values)) typeof(values) else class(values)[1]
    refuse(name, " must be a vector or matrix of numbers, not ", kind, ".")
  }
  if (is.object(values) || !is.matrix(values) || !is.double(values)) {
    names <- if (is.matrix(values)) dimnames(values)
    shape <- c(NROW(values), NCOL(values))
    values <- as.double(values)
    attributes(values) <- list(dim = shape, dimnames = names)
  }
  values
}

is_plain_number <- function(column) is.numeric(column) && is.null(dim(column))

column_names <- function(x, stem = "x") {
  names <- colnames(x) %||% character(ncol(x))
  blank <- which(is.na(names) | !nzchar(names))
  names[blank] <- paste0(stem, blank)
  names(check_names(stats::setNames(nm = names)))
}

check_names <- function(x) {
  if (twice <- anyDuplicated(names(x))) {
    refuse("Two columns are named ", quoted(names(x)[twice]), ". Give each its own name.")
  }
  x
}

check_rows <- function(name, values, count) {
  if (NROW(values) != count) {
    refuse(name, " has ", NROW(values), " rows, but the data has ", count, ". Give one for each.")
  }
}

# Adds which subsets count as models.
with_choices <- function(design, include, groups, hierarchy, exclude, conflicts = NULL, max_vif = NULL) {
  spelt <- function(names, argument) {
    design$labels[find_terms(names, design$labels, argument)]
  }
  if (!is.null(groups) && !is.list(groups)) {
    refuse("groups must be a list of vectors of names, such as list(size = c(\"a\", \"b\")).")
  }
  titles <- names(groups)[nzchar(names(groups))]
  if (length(titles) && length(titles) < length(groups)) refuse("Name all the groups, or none.")
  with_titles <- function(names, argument) {
    strings(if (length(names)) c(intersect(names, titles), spelt(setdiff(names, titles), argument)))
  }
  if (length(conflicts) && !is.list(conflicts)) conflicts <- list(conflicts)
  if (any(lengths(conflicts) < 2)) {
    refuse("conflicts must be a list of vectors of two or more names, such as list(c(\"a\", \"b\")).")
  }
  offered <- Filter(function(names) length(names) > 1, lapply(unname(conflicts), setdiff, exclude))
  design$choices <- list(
    include = with_titles(include, "include"),
    conflicts = if (length(offered)) lapply(offered, with_titles, "conflicts"), max_vif = max_vif,
    groups = if (length(groups)) {
      lapply(groups, function(members) strings(spelt(setdiff(members, exclude), "groups")))
    },
    hierarchy = hierarchy
  )
  design
}

# What gpusel.r.designs reads.
for_python <- function(design) {
  singles <- is.null(design$variables) && identical(design$labels, design$names)
  by <- design[["by"]]
  list(
    batch = design$batch,
    by = if (length(by)) {
      list(codes = as.array(replace(by$codes, is.na(by$codes), 0L)), names = strings(by$names))
    },
    x = design$x, y = design$y, weights = as_array(design$weights),
    offset = as_array(design$offset), names = strings(design$names),
    labels = if (!singles) strings(design$labels), responses = strings(colnames(design$y)),
    assign = as_array(design$assign), variables = design$variables,
    intercept = design$intercept, all_levels = isTRUE(design$all_levels),
    rows = as_array(design$rows), n_dropped = length(design$na.action),
    include = design$choices$include, groups = design$choices$groups,
    conflicts = design$choices$conflicts, max_vif = design$choices$max_vif,
    hierarchy = design$choices$hierarchy %||% TRUE,
    covariance = design$covariance, ar1 = design$ar1, order = design[["order"]],
    omitted = as_array(as.vector(design$na.action)),
    family = design$family, classes = if (length(design$classes)) strings(design$classes),
    backend = design$backend, threads = design$threads
  )
}

as_array <- function(values) if (!is.null(values)) as.array(values)

# The names of the rows that were fitted.
row_names <- function(design) {
  names <- as.character(design$row_names %||% design$rows %||% seq_len(nrow(design$x)))
  if (is.null(design$kept)) names else names[design$kept]
}

# Names a value or matrix with one row for each fitted row, and pads it as na.exclude asks.
by_row <- function(values, design) {
  if (is.matrix(values)) rownames(values) <- row_names(design) else names(values) <- row_names(design)
  stats::naresid(design$na.action, values)
}
