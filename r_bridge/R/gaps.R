# Missing cells, codes, and the one message for all the columns that cannot be used.

missing_level <- "(missing)"

# "auto" drops incomplete rows, but not most of them. Whoever gives na.action has chosen.
missing_rule <- function(missing, na.action, as_written) {
  rule <- missing %||% if (as_written || !is.null(na.action)) "drop" else "auto"
  if (!is.character(rule) || length(rule) != 1 || !rule %in% c("auto", "drop", "fill", "raise")) {
    refuse("missing must be \"auto\", \"drop\", \"fill\" or \"raise\".")
  }
  rule
}

# The columns that `factors` names, as factors.
declared_factors <- function(factors, data) {
  if (length(factors) && (!is.character(factors) || !all(factors %in% names(data)))) {
    refuse("factors names ", quoted(setdiff(factors, names(data))), ", which is not a column of the data.")
  }
  lapply(stats::setNames(nm = factors), function(name) as.factor(as_codes(plain_column(data[[name]]))))
}

# For missing = "fill": the variables that change, and what fills each: a level, or a median for
# each group of `by`. A factor without gaps has no fill.
filled_variables <- function(terms, data, values, by) {
  variables <- as.list(attr(terms, "variables"))[-1]
  roles <- unlist(lapply(variables[c(1, attr(terms, "offset"))], all.vars))
  home <- environment(terms) %||% baseenv()
  names <- all.vars(attr(terms, "variables"))
  found <- lapply(stats::setNames(nm = names), function(name) data[[name]] %||% get0(name, home))
  count <- NROW(eval(variables[[1]], data, home))
  found <- Filter(function(column) is.atomic(column) && NROW(column) == count, found)
  rows <- seq_len(count)
  if (!is.null(values$subset)) rows <- subset_rows(values$subset, if (is.data.frame(data)) data else cbind(rows))
  coded <- coded_names(terms)
  numbers <- read_text(found[without(names(found), coded)], rows)
  changed <- lapply(Filter(is.numeric, numbers), as.vector)
  found[names(changed)] <- changed
  response <- eval(variables[[1]], with_variables(data, changed), home)
  offsets <- found[without(intersect(roles, names(found)), all.vars(variables[[1]]))]
  counts <- answered(response, c(offsets, values[c("weights", "offset")]))
  if (!is.null(values$weights)) counts <- counts & as_numbers(values$weights) > 0
  counts <- which(counts & seq_len(count) %in% rows)
  group <- if (is.null(by)) rep(1L, count) else numbered_labels(by)$codes
  fills <- filled <- list()
  for (name in without(names(found), c(roles, names(Filter(is.list, numbers))))) {
    column <- found[[name]]
    if (!is.null(dim(column))) next
    if (name %in% coded || is.factor(column) || is.character(column) || is.logical(column)) {
      if (anyNA(column)) fills[[name]] <- missing_level
    } else {
      each <- split(as.double(column)[counts], factor(group[counts], seq_len(max(group, na.rm = TRUE))))
      medians <- vapply(each, stats::median, 0, na.rm = TRUE, USE.NAMES = FALSE)
      fills[[name]] <- replace(medians, is.na(medians), 0)
    }
    if (anyNA(column)) {
      check_not_tested(name, attr(terms, "variables"))
      filled[[name]] <- sum(is.na(column[counts]))
      changed[[name]] <- with_fill(column, fills[[name]], group)
    }
  }
  list(
    changed = changed, fills = fills, filled = unlist(filled),
    text_kinds = text_kinds(Filter(is.numeric, numbers))
  )
}

# Once a column is filled, is.na() would find no gap in it.
check_not_tested <- function(name, part) {
  if (identical(part, call("is.na", as.name(name)))) {
    refuse(
      "With missing = \"fill\", ", deparse1(part), " would find no gap. Compute it first, and add it ",
      "to the data as a column."
    )
  }
  if (is.call(part)) lapply(Filter(is.call, as.list(part)[-1]), check_not_tested, name = name)
}

with_fill <- function(column, fill, group) {
  gaps <- is.na(column)
  if (is.character(fill)) {
    column <- as.factor(as_codes(column))
    return(factor(replace(as.character(column), gaps, fill), union(levels(column), fill)))
  }
  if (is.logical(column) && all(gaps)) column <- as.double(column)
  if (!any(gaps) || is.character(column) || is.factor(column)) {
    return(column)
  }
  own <- rep_len(if (length(fill) > 1) fill[group] else fill, length(gaps))
  values <- ifelse(gaps, own, as.double(column))
  if (is_measure(column)) `attributes<-`(values, attributes(column)) else values
}

# Which rows have a response, and all of the `others`.
answered <- function(response, others) {
  present <- rowSums(!is.na(as.matrix(response))) > 0
  for (column in Filter(length, others)) present <- present & stats::complete.cases(column)
  present
}

# Python words the message. `faults` has the text columns that it could not read. A column with a
# level for most rows would fit any response, but whoever has `named` one is taken to mean it.
check_columns <- function(frame, values, faults, rule, named, exclude, factors) {
  categories <- category_columns(frame)
  if (!length(faults) && !length(categories) && !anyNA(frame)) {
    return()
  }
  terms <- attr(frame, "terms")
  variables <- as.list(attr(terms, "variables"))[-1]
  roles <- c(1, attr(terms, "offset"))
  for (name in c("weights", "offset")) {
    if (!is.null(values[[name]])) check_rows(name, values[[name]], nrow(frame))
  }
  rows <- if (is.null(values$subset)) seq_len(nrow(frame)) else subset_rows(values$subset, frame)
  used <- rows[answered(frame[[1]], c(unclass(frame)[roles[-1]], values[c("weights", "offset")]))[rows]]
  gaps <- lapply(unclass(frame)[seq_along(variables)[-roles]], function(x) !stats::complete.cases(x)[used])
  lost <- Reduce(`|`, gaps, logical(length(used)))
  costly <- rule == "auto" && 2 * sum(lost) > length(used)
  kept <- if (costly) used else used[!lost]
  counts <- list()
  for (j in categories[!names(frame)[categories] %in% c(named, factors, names(faults))]) {
    count <- length(unique(frame[[j]][kept]))
    many <- count > max(length(kept) / 2, 10) || count == max(length(kept), 3)
    if (many && is.name(variables[[j]])) counts[[names(frame)[j]]] <- count
  }
  if (length(faults) || length(counts) || costly) {
    labels <- unquoted(attr(terms, "term.labels"))
    readers <- lapply(stats::setNames(seq_along(variables), names(frame)[seq_along(variables)]), function(j) {
      strings(labels[attr(terms, "factors")[j, ] > 0])
    })
    python("refuse",
      faults = as.list(faults), levels = counts, rows = length(kept), answered = length(used), lost = sum(lost),
      gaps = Filter(function(count) count > 0, lapply(gaps, sum)), missing = rule, readers = readers,
      excluded = strings(exclude), factors = strings(factors)
    )
  }
}

# The na.action of missing = "raise".
refuse_gaps <- function(frame) {
  refuse(missing_note(count_gaps(frame)), " Fill them in, or use missing = \"drop\".")
}

# How many rows lack each variable.
count_gaps <- function(frame) vapply(frame, function(column) sum(!stats::complete.cases(column)), 0L)

# Which variables cost rows, so that the user can weigh leaving them out.
missing_note <- function(missing, start = "Missing cells: ") {
  if (any(missing > 0)) {
    worst <- utils::head(sort(missing[missing > 0], decreasing = TRUE), 8)
    more <- if (sum(missing > 0) > 8) ", and others"
    paste0(start, toString(paste(as.integer(worst), "in", names(worst))), more, ".")
  }
}
