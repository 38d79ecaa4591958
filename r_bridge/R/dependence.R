# Whether a variable's value in one row depends on the other rows, as that of rank(x) does.
#
# No list of functions could say, so the variable is computed again on parts of the fitted rows. The
# lists here only spare the commonest calls that test.

# The value of each of these in a row depends on that row alone.
elementwise <- c(
  "(", "I", "+", "-", "*", "/", "^", "%%", "%/%", "<", "<=", ">", ">=", "==", "!=", "!", "&", "|",
  "$", "abs", "as.character", "cbind", "cos", "exp", "expm1", "ifelse", "is.na", "log", "log10",
  "log1p", "log2", "offset", "pmax", "pmin", "round", "sin", "sqrt"
)

# A row's label depends on that row alone too, but the number of its level does not.
factor_makers <- c("as.factor", "factor", "ordered")

function_name <- function(call) {
  if (is.name(call[[1]])) as.character(call[[1]]) else sub("^.*::", "", deparse1(call[[1]]))
}

# Whether a call is to one of these functions of R's own, and not to another of the same name.
is_call_to <- function(call, functions, home) {
  name <- function_name(call)
  if (!name %in% functions) {
    return(FALSE)
  }
  called <- if (is.name(call[[1]])) get0(name, home, mode = "function") else eval(call[[1]], home)
  identical(called, get0(name, asNamespace("stats")))
}

calls_only <- function(part, functions, home) {
  !is.call(part) ||
    is_call_to(part, functions, home) && all(vapply(as.list(part)[-1], calls_only, NA, functions, home))
}

# `learnt` is the variable as makepredictcall() has it, which changes the calls that it can fix.
needs_test <- function(variable, learnt, home) {
  if (calls_only(variable, elementwise, home)) {
    return(FALSE)
  }
  labels_only <- length(variable) == 2 && is_call_to(variable, factor_makers, home)
  # R's fix of scale() holds only if no option is given by position.
  fixed <- !identical(variable, learnt) && (function_name(variable) != "scale" || length(variable) == 2)
  !(labels_only || fixed) || !all(vapply(as.list(variable)[-1], calls_only, NA, elementwise, home))
}

# `values` are the expression's in all the rows, and `inputs` those of the names in it.
depends_on_other_rows <- function(expression, values, inputs, home) {
  rounding <- rounding_of(values)
  agrees <- function(rows) {
    own <- some_rows(inputs, rows, NROW(values))
    tryCatch(
      same_values(suppressWarnings(eval(expression, own, home)), rows_of(values, rows), rounding),
      # As with relevel() on rows that lack the level. New rows would get that error too.
      error = function(error) NA
    )
  }
  agreed <- vapply(trial_parts(values), agrees, NA)
  all(is.na(agreed)) || !all(agreed, na.rm = TRUE)
}

# The two halves hold every row, and one runs backwards, which shows a dependence on order. The rows
# of the least and the greatest value stand alone, which shows one on a mean or a group. Each of
# those is taken twice, since a single row would lose a matrix its shape.
trial_parts <- function(values) {
  count <- NROW(values)
  half <- max(count %/% 2, 1)
  first <- if (is.matrix(values)) values[, 1] else values
  sizes <- if (is.character(first)) match(first, first) else as.double(unclass(first))
  alone <- lapply(c(which.min(sizes), which.max(sizes)), rep, 2)
  c(list(seq_len(half), count:half), alone)
}

# A call with what it has learnt may round otherwise than the one that learnt it.
rounding_of <- function(values) {
  sizes <- if (!is.character(values)) abs(as.double(values))
  1e-9 * max(sizes[is.finite(sizes)], 0)
}

same_values <- function(new, fitted, rounding = rounding_of(fitted)) {
  if (NROW(new) != NROW(fitted) || NCOL(new) != NCOL(fitted)) {
    return(FALSE)
  }
  if (is.factor(fitted) || is.character(fitted)) {
    return(identical(as.character(new), as.character(fitted)))
  }
  new <- as.double(in_units_of(new, fitted, ""))
  fitted <- as.double(fitted)
  finite <- is.finite(fitted)
  identical(is.finite(new), finite) && all(abs(new - fitted)[finite] <= rounding)
}

# The values of an expression's names, from the data or from beside the formula.
inputs_of <- function(expression, data, home) {
  value <- function(name) tryCatch(eval(as.name(name), data, home), error = function(error) NULL)
  Filter(Negate(is.null), lapply(stats::setNames(nm = all.vars(expression)), value))
}

# The inputs that have `count` rows are cut down to some. The others are constants.
some_rows <- function(inputs, rows, count) {
  lapply(inputs, function(value) if (NROW(value) == count && !is.function(value)) rows_of(value, rows) else value)
}

rows_of <- function(value, rows) if (length(dim(value)) == 2) value[rows, , drop = FALSE] else value[rows]

# `names` are those of the variables that a prediction needs.
check_independent <- function(design, names) {
  if (length(dependent <- intersect(names, design[["dependent"]]))) {
    refuse(
      "The value of ", quoted(dependent), " in a row depends on the other rows, so new rows would give ",
      "it another meaning. Make it a column of the data and of newdata, and fit again. Without ",
      "newdata, predict() gives the fitted rows."
    )
  }
  if (length(untested <- intersect(names, design[["untested"]]))) {
    refuse(
      quoted(untested), " may depend on the other rows, and the lm's data is gone or has changed, so ",
      "that cannot be tested. Fit again from the formula and the data."
    )
  }
}

# A predictor such as ave(y, group) would bring the held-out responses into every fold's fit.
check_no_leak <- function(design) {
  if (is.null(design$terms)) {
    return()
  }
  variables <- as.list(attr(design$terms, "variables"))[-1]
  predvars <- as.list(attr(design$terms, "predvars"))[-1]
  response <- variables[[1]]
  if ("[" %in% all.names(response)) { # in m[, 1] ~ ns(m[, 2]) a name does not tell the columns apart
    reads_response <- function(variable) grepl(deparse1(response), deparse1(variable), fixed = TRUE)
  } else {
    reads_response <- function(variable) all(all.vars(response) %in% all.vars(variable))
  }
  for (i in seq_along(variables)[-1]) {
    name <- names(design$frame)[i]
    uses_others <- name %in% design[["dependent"]] || !identical(variables[[i]], predvars[[i]])
    if (uses_others && reads_response(variables[[i]])) {
      refuse(
        quoted(name), " is computed from the responses of other rows, the held-out ones included, so ",
        "the errors would look too small. Leave it out. If it uses only what would be known at the ",
        "time, as a lag does, make it a column of the data."
      )
    }
  }
}
