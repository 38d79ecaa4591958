# The arguments that describe the data, as the user wrote them.

# Reads the arguments that all the public functions share, from the one that calls it.
# `labelled_by` is the one that puts rows into groups. In a `batch`, each problem drops its own rows.
design_of_call <- function(..., labelled_by = "by", batch = FALSE, own = parent.frame(),
                           caller = parent.frame(2)) {
  given <- function(name) get0(name, own, inherits = FALSE)
  roles <- input_roles(own)
  x <- own[[roles[1]]]
  data <- if (!is.na(roles[2])) own[[roles[2]]]
  y <- if (!is.na(roles[3])) own[[roles[3]]]
  columns <- if (inherits(x, "formula")) data else if (is.data.frame(x)) x
  per_row <- lapply(stats::setNames(nm = c("subset", "weights", "offset")), function(name) {
    row_argument(name, columns, own, caller)
  })
  by <- label_columns(row_argument(labelled_by, columns, own, caller, TRUE), labelled_by, columns)
  na.action <- if (batch) stats::na.pass else given("na.action")
  design <- make_design(
    x, y, data, per_row, by, na.action, given("intercept") %||% TRUE, given("exclude"), ...
  )
  design$by <- if (!is.null(by)) numbered_labels(by[design$rows %||% TRUE, , drop = FALSE])
  design <- with_choices(
    design, given("include"), given("groups"), given("hierarchy"), given("exclude")
  )
  c(design, list(
    backend = given("backend"), threads = given("threads"), roles = roles, batch = batch,
    data_name = if (!is.na(roles[2]) && is.language(written(roles[2], own))) written(roles[2], own)
  ))
}

# Which arguments hold the formula or the predictors, the data, and the response.
input_roles <- function(own) {
  holds <- function(name) !identical(written(name, own), quote(expr = )) && !is.null(own[[name]])
  present <- Filter(holds, intersect(c("formula", "x", "y", "data"), names(own)))
  formula <- Find(function(name) inherits(own[[name]], "formula"), present)
  if (!is.null(formula) && length(present) <= 2) {
    return(c(formula, setdiff(present, formula)[1], NA))
  }
  if (!setequal(present, c("x", "y")) || is.character(own$x) && !is.matrix(own$x)) {
    refuse("Give a formula, without quotes, and its data; or the predictors x and the response y.")
  }
  c("x", NA, "y")
}

written <- function(name, own) eval(call("substitute", as.name(name)), own)

# As in lm(), `weights = n` and `subset = age > 18` may use the data's columns.
row_argument <- function(name, columns, own, caller, keep_name = FALSE) {
  if (!name %in% names(own) || identical(written(name, own), quote(expr = ))) {
    return(NULL)
  }
  expression <- written(name, own)
  if (is.list(columns) && any(all.vars(expression) %in% names(columns))) {
    value <- eval(expression, columns, caller)
    if (keep_name && is.name(expression)) as.character(expression) else value
  } else {
    own[[name]]
  }
}
