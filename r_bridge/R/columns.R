# Columns whose stored numbers are not what they mean, and text that holds numbers.

# Past this, as.character() gives neighbouring whole numbers the same name, and factor() one level.
longest_code <- 1e15

# With SPSS's missing codes as NA, and 64-bit integers as doubles unless that would change them.
plain_column <- function(column) {
  if (inherits(column, "haven_labelled_spss")) {
    values <- unclass(column)
    range <- attr(column, "na_range")
    coded <- as.vector(values) %in% attr(column, "na_values")
    if (length(range)) coded <- coded | values >= range[1] & values <= range[2]
    values[which(coded)] <- NA
    return(structure(values, class = class(column)))
  }
  if (inherits(column, "integer64")) {
    if (!requireNamespace("bit64", quietly = TRUE)) refuse("Reading an integer64 needs the package bit64.")
    numbers <- integer64_as_double(column)
    if (!is_long(numbers)) column <- numbers
  }
  if (inherits(column, "POSIXlt")) as.POSIXct(column) else column
}

plain_columns <- function(data) {
  if (is.matrix(data) || !is.list(data)) {
    return(data)
  }
  data <- unclass(data)
  special <- vapply(data, is.object, NA)
  data[special] <- lapply(data[special], plain_column)
  data
}

integer64_as_double <- function(column) {
  structure(suppressWarnings(as.double(column)), dim = dim(column), dimnames = dimnames(column))
}

is_long <- function(numbers) any(abs(numbers) >= longest_code & is.finite(numbers))

# A column as quantities.
as_numbers <- function(column) {
  column <- plain_column(column)
  if (inherits(column, "integer64")) integer64_as_double(column) else column
}

# A column as labels: a factor if it has long codes, which keep all their digits.
as_codes <- function(column) {
  if (!is.numeric(column) || !is_long(numbers <- as.double(as_numbers(column)))) {
    return(column)
  }
  exact <- if (inherits(column, "integer64")) as.character(column) else sprintf("%.0f", numbers)
  labels <- ifelse(abs(numbers) >= longest_code, exact, as.character(numbers))
  first <- which(!duplicated(labels) & !is.na(labels))
  factor(labels, labels[first][order(numbers[first], labels[first])])
}

# A formula's variables that may need converting, from the data or from beside the formula.
special_variables <- function(terms, data) {
  names <- all.vars(attr(terms, "variables"))
  outside <- setdiff(names, names(data))
  home <- if (is.environment(data)) data else environment(terms) %||% baseenv()
  values <- c(
    if (is.list(data)) unclass(data)[intersect(names, names(data))],
    lapply(stats::setNames(nm = if (is.environment(data)) names else outside), get0, home)
  )
  values[vapply(values, is.object, NA) | names(values) %in% coded_names(terms)]
}

# Those of them that change, as model.frame() should see them.
converted_variables <- function(values, terms) {
  coded <- coded_names(terms)
  converted <- Map(function(value, name) {
    if (is.data.frame(value)) { # as in d$y ~ d$x
      special <- vapply(value, inherits, NA, c("haven_labelled_spss", "integer64"))
      if (any(special)) value[special] <- lapply(unclass(value)[special], as_numbers)
      value
    } else if (name %in% coded) {
      as_codes(plain_column(value))
    } else {
      as_numbers(value)
    }
  }, values, names(values))
  converted[!as.logical(Map(identical, converted, values))]
}

# The variables that a formula uses only as categories, as in factor(id).
coded_names <- function(terms) {
  variables <- attr(terms, "variables")
  makers <- c("factor", "as.factor", "ordered", "as.ordered", "as.character")
  if (!any(makers %in% all.names(variables))) {
    return(character())
  }
  other_uses <- function(part) {
    if (!is.call(part)) {
      return(all.vars(part))
    }
    arguments <- as.list(part)[-1]
    coded <- deparse1(part[[1]]) %in% makers && length(arguments) && is.name(arguments[[1]])
    unlist(lapply(if (coded) arguments[-1] else arguments, other_uses))
  }
  setdiff(all.vars(variables), other_uses(variables))
}

with_variables <- function(data, values) {
  if (!length(values)) {
    return(data)
  }
  if (is.environment(data)) {
    return(list2env(values, parent = data))
  }
  # model.frame() takes its row names from a data frame, and a list has room for anything.
  columns <- as.list(unclass(data))
  columns[names(values)] <- values
  if (is.data.frame(data)) data_frame(columns, .row_names_info(data, 0)) else columns
}

# The text columns of a model frame that are variables as they stand, through read_text().
text_as_numbers <- function(frame, rows = NULL) {
  named <- vapply(as.list(attr(attr(frame, "terms"), "variables"))[-1], is.name, NA)
  read_text(unclass(frame)[which(named)], rows)
}

# The text columns that hold numbers or dates by Python's rule, as numbers; or, for one with a word
# among them, a list with the `reason`. Only `rows` count. With `always`, any word is an error.
# The numbers have the attribute `kind`, which is one of the names of `kinds_of_text`.
read_text <- function(columns, rows = NULL, always = FALSE) {
  columns <- Filter(function(column) is.character(column) && is.null(dim(column)), columns)
  if (!length(columns)) {
    return(list())
  }
  described <- lapply(names(columns), function(name) {
    cells <- as.character(unclass(columns[[name]]))
    if (!is.null(rows)) cells[-rows] <- NA
    distinct <- unique(cells[!is.na(cells)])
    list(name = name, cells = strings(distinct), codes = as.array(match(cells, distinct, 0L)))
  })
  read <- stats::setNames(python("numbers", columns = described, always = always), names(columns))
  lapply(Filter(Negate(is.null), read), function(column) {
    if (is.null(column$reason)) structure(column$values, kind = column$kind) else column
  })
}

text_kinds <- function(numbers) lapply(numbers, attr, "kind")
