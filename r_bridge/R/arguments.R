# The arguments that describe the data, as the user wrote them.

# design_of_call() reads these. Every other argument of a public function goes to Python as it is.
design_arguments <- c(
  "x", "y", "formula", "data", "by", "subset", "weights", "offset", "na.action", "include",
  "exclude", "groups", "hierarchy", "intercept", "contrasts", "backend", "missing", "factors",
  "covariance", "ar1", "time", "series", "conflicts", "max_vif", "family"
)

# Reads the arguments that all the public functions share, from the one that calls it.
# `labelled_by` is the one that puts rows into groups. In a `batch`, each problem drops its own rows.
design_of_call <- function(..., labelled_by = "by", batch = FALSE, least_squares_only = FALSE) {
  own <- parent.frame()
  caller <- parent.frame(2)
  given <- function(name) get0(name, own, inherits = FALSE)
  arguments <- as.list(match.call(sys.function(sys.parent()), sys.call(sys.parent()), envir = caller))[-1]
  passed_on <- names(arguments)[vapply(arguments, is_passed_on, NA)]
  roles <- input_roles(own)
  data <- if (!is.na(roles[2])) own[[roles[2]]]
  y <- if (!is.na(roles[3])) own[[roles[3]]]
  x <- own[[roles[1]]]
  if (inherits(x, "gpusel_fit")) x <- as_lm(x)
  family <- family_name(given("family"), x)
  if (!is.null(family)) check_takes_family(family, least_squares_only, names(arguments), own)
  x <- as_model(x, data, if (roles[1] %in% passed_on) globalenv() else caller)
  table <- if (inherits(x, "formula")) data else if (is.data.frame(x)) x
  delayedAssign("columns", plain_columns(table)) # most calls never read it

  read <- function(name, ...) {
    if (any(names(arguments) == name)) row_argument(name, columns, own, if (!name %in% passed_on) caller, ...)
  }
  per_row <- list(subset = read("subset"), weights = read("weights"), offset = read("offset"))
  labels <- read(labelled_by, keep_name = TRUE)
  by <- label_columns(labels %||% if (batch) group_names(table), labelled_by, columns)
  time <- as_column_names(read("time", keep_name = TRUE), "time")
  series <- as_column_names(read("series", keep_name = TRUE), "series")
  design <- make_design(x, y, data, per_row, by,
    reserved = unlist(Filter(is_column_name, list(time, series))),
    na.action = if (batch) stats::na.pass else given("na.action"),
    intercept = given("intercept") %||% TRUE, exclude = given("exclude"),
    contrasts = given("contrasts"), batch = batch, factors = given("factors"), family = family,
    rule = missing_rule(given("missing"), given("na.action"), isTRUE(list(...)$as_written)), ...
  )
  design$family <- family
  design$by <- if (!is.null(by)) numbered_labels(by[design$rows %||% TRUE, , drop = FALSE])
  design <- with_choices(
    design, given("include"), given("groups"), given("hierarchy"), given("exclude"),
    given("conflicts"), given("max_vif")
  )
  design$ar1 <- given("ar1")
  if (length(design$ar1) || length(time) || length(series)) design$order <- row_order(design, time, series, columns)
  if (!is.null(given("covariance"))) design$covariance <- covariance_of(given("covariance"), design)

  # For the call of as_lm(), in which lm() looks for these in the data and beside the formula.
  is_hidden <- function(name) {
    outside <- !all(all.vars(written(name, own)) %in% names(columns))
    name %in% passed_on || outside && !identical(caller, environment(x))
  }
  hidden <- Filter(is_hidden, names(per_row)[lengths(per_row) > 0])
  data_name <- if (!is.null(data)) written(roles[2], own)
  if (!is.null(data) && (!is.language(data_name) || roles[2] %in% passed_on)) {
    data_name <- held("data", data)
  }
  # For predict(), which finds these in the new rows.
  as_columns <- function(name) {
    if (length(per_row[[name]])) {
      of_columns(written(name, own), names(columns))
    } else if (inherits(x, "lm")) {
      of_columns(x$call[[name]], design$inputs)
    }
  }
  c(design, list(
    backend = given("backend"), threads = given("threads"), roles = roles, batch = batch,
    data_name = data_name, hidden = per_row[hidden],
    written_offset = as_columns("offset"), written_weights = as_columns("weights")
  ))
}

# A column's name or an expression, if new rows with these columns can give its value; else NULL.
of_columns <- function(expression, columns) {
  if (is.character(expression) && length(expression) == 1) expression <- as.name(expression)
  own <- is.language(expression) && length(all.vars(expression)) && all(all.vars(expression) %in% columns)
  if (own && calls_only(expression, elementwise, baseenv())) expression
}

# Which arguments hold the formula or the predictors, the data, and the response.
input_roles <- function(own) {
  names <- c("formula", "x", "y", "data")
  present <- names[vapply(names, function(name) is_given(name, own) && !is.null(own[[name]]), NA)]
  # A string as y names the response, whatever it looks like.
  is_model <- function(name) {
    inherits(own[[name]], c("formula", "lm", "gpusel_fit")) || name != "y" && is_formula_text(own[[name]])
  }
  model <- present[vapply(present, is_model, NA)][1]
  if (!is.na(model) && length(present) <= 2) {
    return(c(model, without(present, model)[1], NA))
  }
  if (!identical(present, c("x", "y")) || is.character(own$x) && !is.matrix(own$x)) {
    refuse("Give a formula and its data, an lm, or the predictors x and the response y.")
  }
  c("x", NA, "y")
}

is_formula_text <- function(x) is.character(x) && length(x) == 1 && grepl("~", x, fixed = TRUE)

# A formula, an lm that brings its own rows, or the predictors.
as_model <- function(x, data, caller) {
  if (is_formula_text(x)) {
    return(stats::as.formula(x, caller))
  }
  if (inherits(x, "lm") && !class(x)[1] %in% c("lm", "mlm", "aov", "glm")) {
    refuse("gpusel takes an lm or a glm, and not a ", class(x)[1], ".")
  }
  if (inherits(x, "lm") && !is.null(data)) stats::formula(x) else x
}

written <- function(name, own) eval(call("substitute", as.name(name)), own)

is_given <- function(name, own) {
  exists(name, own, inherits = FALSE) && !identical(written(name, own), quote(expr = ))
}

# In place of a formula, a fit is an lm, and offers only its own terms. A function that judges a
# search would then not see the candidates that lost.
check_not_chosen <- function(name, own = parent.frame()) {
  if (is_given("x", own) && inherits(own$x, "gpusel_fit") && own$x$status != "given") {
    refuse(
      name, "() needs all the candidates, and a chosen fit has only its own terms. Give the search's formula and data",
      if (name == "average") ", or fit$selection for the models that `within` listed", "."
    )
  }
}

# match.call() writes ..1, ..2 and so on for what came through the caller's dots.
is_passed_on <- function(argument) {
  is.name(argument) && startsWith(as.character(argument), "..") && grepl("^[.][.][0-9]+$", argument)
}

# As in lm(), `weights = n` and `subset = age > 18` may use the data's columns. Other names are
# looked up where the argument was written: in `home`, which is NULL if it was passed on.
row_argument <- function(name, columns, own, home, keep_name = FALSE) {
  if (!is_given(name, own) || is.null(expression <- written(name, own))) {
    return(NULL)
  }
  uses_columns <- function() is.list(columns) && any(all.vars(expression) %in% names(columns))
  if (is.null(home) && (uses_columns() || is_passed_on(expression))) {
    # Base R cannot tell the environment of a promise.
    if (!requireNamespace("rlang", quietly = TRUE)) {
      refuse(name, " came through another function's dots. Install rlang, or give its values.")
    }
    promise <- eval(as.call(list(rlang::enquo0, as.name(name))), own)
    expression <- rlang::quo_get_expr(promise)
    home <- rlang::quo_get_env(promise)
  }
  if (!uses_columns()) {
    return(own[[name]])
  }
  if (keep_name && is.name(expression)) as.character(expression) else eval(expression, columns, home)
}

# An expression that gives this value wherever it is evaluated, and prints on one line.
held <- function(name, value) {
  call("$", list2env(stats::setNames(list(value), name), parent = emptyenv()), as.name(name))
}
