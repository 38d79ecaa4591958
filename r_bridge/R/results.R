# What all results share. A result is a list of what Python said, with its `design`, and the
# `state` from which any Python can answer further questions.

# Calls a public Python function on a design. Options that are NULL take Python's defaults.
compute <- function(name, design, call, ...) {
  options <- Filter(Negate(is.null), list(..., threads = design$threads))
  # As lm() names them, for update().
  at <- match(design$roles[1:2], names(call))
  if (!is.na(at[1]) && is.na(design$roles[3])) names(call)[stats::na.omit(at)] <- c("formula", "data")[!is.na(at)]
  python("compute",
    design = for_python(design), "function" = name, options = options,
    present = function(value) as_result(value, design, call)
  )
}

# Asks Python for an attribute of a result, or calls one of its methods.
ask <- function(object, question, ...) {
  design <- .subset2(object, "design")
  python("ask",
    design = for_python(design), state = .subset2(object, "state"), question = question,
    options = Filter(Negate(is.null), list(...)),
    present = function(value) as_result(value, design, .subset2(object, "call"))
  )
}

as_result <- function(value, design, call) {
  if (!is.list(value) || is.data.frame(value) || is.null(value[["kind"]])) {
    return(value)
  }
  design <- with_kept_rows(design, value$kept)
  kind <- value$kind
  value[c("kind", "kept")] <- NULL
  value$notes <- c(unlist(value$notes), if (!is.null(design$terms)) missing_note(design$missing))
  value <- switch(kind,
    selection = new_selection(value),
    fit = new_fit(value, design),
    batch = new_batch(value, design),
    average = with_coefficients(value, design),
    ridge = ,
    ridges = new_ridge(value, design),
    value
  )
  structure(c(value, list(call = call, design = design)), class = paste0("gpusel_", kind))
}

# Python leaves out incomplete rows too: those of a matrix, and those that na.pass let through.
with_kept_rows <- function(design, kept) {
  if (length(kept) && length(kept) < nrow(design$x)) design$kept <- kept
  design
}

with_coefficients <- function(value, design) {
  table <- r_names(value$table, design)
  value$table <- as.data.frame(table, make.names = TRUE)
  c(list(coefficients = stats::setNames(table[, "estimate"], rownames(table))), value)
}

# R's name for the intercept, and R's NA for an aliased coefficient.
r_names <- function(values, design) {
  if (design$intercept && is.matrix(values)) rownames(values)[1] <- "(Intercept)"
  if (design$intercept && !is.matrix(values)) names(values)[1] <- "(Intercept)"
  replace(values, is.nan(values), NA)
}

# Components that take a pass over the rows, or much memory, are computed when they are read.
component <- function(x, name) {
  stored <- .subset2(x, name)
  getter <- if (is.null(stored)) on_demand(class(x)[1])[[name]]
  if (is.null(getter)) stored else getter(x)
}

on_demand <- function(class) {
  asking <- function(question) function(object) ask(object, question)
  shared <- list(
    coef = stats::coef, fitted = stats::fitted, fitted.values = stats::fitted,
    residuals = stats::residuals, press = asking("press")
  )
  switch(class,
    gpusel_selection = list(table = whole_table),
    gpusel_batch = list(coef = stats::coef, models = batch_models),
    gpusel_cv = list(folds = fold_of_rows, selection = asking("selection")),
    gpusel_fit = c(shared, selection = asking("selection")),
    gpusel_ridge = c(shared,
      table = ridge_table, rules = ridge_rules, path = ridge_path, vif = asking("vif"),
      equivalents = asking("equivalents")
    )
  )
}

get_model <- function(x, ...) UseMethod("get_model")

as_lm <- function(x, ...) UseMethod("as_lm")

# The dot of a new formula stands for all the candidates, not only for the chosen ones.
update_result <- function(object, formula., ...) {
  old <- list(call = object$call)
  if (!missing(formula.)) {
    if (is.null(old$call$formula)) refuse("This result was not made from a formula.")
    old$formula <- stats::formula(object$design$terms)
    old$call$exclude <- NULL # those terms are gone from the formula
  }
  call <- match.call()
  call[[1]] <- quote(stats::update)
  call$object <- old
  eval(call, parent.frame())
}

nobs_of_result <- function(object, ...) object$n

# The fitted values of a result, or its predictions for new rows from the `chosen` terms.
predictions <- function(object, chosen, newdata, offset, ...) {
  if (is.null(newdata)) {
    if (!is.null(offset)) refuse("offset belongs to new rows: give newdata too, or leave it out.")
    return(by_row(ask(object, "predict", ...), object$design))
  }
  new <- encode(object$design, chosen, newdata, offset)
  values <- ask(object, "predict", new = new, ...)
  if (is.matrix(values)) rownames(values) <- rownames(new$x) else names(values) <- rownames(new$x)
  replace(values, is.nan(values), NA)
}

predict_from_all_terms <- function(object, newdata = NULL, offset = NULL, ...) {
  check_unused(...)
  predictions(object, seq_along(object$design$labels), newdata, offset)
}

fitted_of_result <- function(object, ...) by_row(ask(object, "fitted"), object$design)

residuals_of_result <- function(object, ...) {
  check_unused(...)
  by_row(ask(object, "residuals"), object$design)
}

vcov_of_result <- function(object, ...) {
  values <- r_names(ask(object, "vcov"), object$design)
  colnames(values) <- rownames(values)
  values
}

# A table of coefficients, with their names as its first column.
coefficient_frame <- function(x, ...) {
  table <- x$table
  data_frame(c(list(term = rownames(table)), table))
}

# The table, with its list column of terms as text, which write.csv() takes.
flat_table <- function(x, ...) {
  table <- x$table
  table$terms <- joined(table$terms)
  table
}

# Numbers to the right, and the terms last and to the left.
print_models <- function(table, digits) {
  if (is.null(table$terms)) {
    return(writeLines(c("", utils::capture.output(print(table, digits = digits, row.names = FALSE)), "")))
  }
  terms <- vapply(table$terms, paste, "", collapse = ", ")
  terms[lengths(table$terms) == 0] <- "(none)"
  terms[vapply(table$terms, is.null, NA)] <- ""
  numbers <- format(table[names(table) != "terms"], digits = digits)
  cells <- Map(function(name, cells) format(c(name, cells), justify = "right"), names(numbers), numbers)
  left <- do.call(paste, c(unname(cells), sep = "  "))
  right <- encodeString(c("terms", terms))
  indent <- strrep(" ", nchar(left[1], "width") + 2)
  room <- max(getOption("width") - nchar(indent), 30)
  wrapped <- vapply(strwrap(right, room, simplify = FALSE), paste, "", collapse = paste0("\n", indent))
  writeLines(c("", paste0(left, "  ", wrapped), ""))
}
