# The labels that put rows into the groups of a batch, or into folds.

# The labels as a data frame, or NULL for none. `reserved` names the data's columns among them.
label_columns <- function(labels, argument, data) {
  is_count <- is.numeric(labels) && length(labels) == 1
  if (is.null(labels) || argument == "folds" && (is_count || are_splits(labels))) {
    return(NULL)
  }
  if (is.matrix(data)) data <- as.data.frame(data)
  reserved <- NULL
  several <- function() !anyDuplicated(labels) && all(labels %in% names(data))
  if (is.character(labels) && (length(labels) == 1 || several())) {
    for (name in labels) named_columns(stats::setNames(list(name), argument), data)
    reserved <- labels
    labels <- as.list(data)[labels]
  }
  if (inherits(labels, "grouped_df")) labels <- as.list(labels)[reserved <- group_names(labels)]
  if (!is.list(labels) || inherits(labels, "POSIXlt")) labels <- list(group = labels)
  labels <- lapply(labels, function(column) as_codes(plain_column(column)))
  if (!all(vapply(labels, is.atomic, NA)) || length(unique(lengths(labels))) != 1) {
    refuse(argument, " must be names of columns, a label for each row, or a list of such labels.")
  }
  names(labels) <- column_names(rbind(lengths(labels)), "group")
  structure(data_frame(as.list(labels)), reserved = reserved, argument = argument)
}

# The columns by which dplyr's group_by() has grouped a table, if it has.
group_names <- function(data) {
  if (inherits(data, "grouped_df")) setdiff(names(attr(data, "groups")), ".rows")
}

# Each row's group, in sorted order or NA; and each group's labels and name.
numbered_labels <- function(labels) {
  codes <- 1
  for (column in labels) {
    levels <- sort(unique(column))
    codes <- (codes - 1) * length(levels) + match(column, levels)
    codes <- match(codes, sort(unique(codes)))
  }
  keys <- lapply(labels, `[`, match(seq_len(max(codes, 0, na.rm = TRUE)), codes))
  list(codes = codes, keys = keys, names = make.unique(do.call(paste, c(unname(keys), sep = "."))))
}
