# What all results share. A result is a list of what Python said, with its `design`, and the
# `state` from which any Python can answer further questions.

# Calls a public Python function on a design, with the calling function's other arguments as its
# options, or those in the dots. An option that is NULL takes Python's default.
compute <- function(name, design, call, ...) {
  names <- without(names(formals(sys.function(sys.parent()))), c(design_arguments, ...names()))
  options <- c(mget(names, parent.frame()), list(...), family = design$family)
  if ("progress" %in% names(options)) options$progress <- show_progress(options$progress)
  options <- options[!vapply(options, is.null, NA)]
  # As lm() names them, for update().
  at <- match(design$roles[1:2], names(call))
  if (!is.na(at[1]) && is.na(design$roles[3]) && is.null(design$lm_call)) {
    names(call)[stats::na.omit(at)] <- c("formula", "data")[!is.na(at)]
  }
  # Python drops the incomplete rows of a matrix, and so applies the rule for them.
  request <- c(for_python(design), list(missing = design[["rule"]]))
  name_gaps <- function(error) {
    note <- if (!is.null(design$terms)) missing_note(design$missing)
    if (length(note)) refuse(conditionMessage(error), " Incomplete rows were dropped. ", note)
  }
  withCallingHandlers(gpusel_input_error = name_gaps, python("compute",
    design = request, "function" = name, options = options,
    excluded_in_r = strings(design$excluded), # Python has not seen these, but its advice needs them
    present = function(value) as_result(value, design, call)
  ))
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
  value$notes <- c(with_own_count(unlist(value$notes), design), design_notes(design))
  if (length(value[["origins"]])) value$origins <- unlist(value$origins)
  value <- switch(kind,
    selection = new_selection(value),
    fit = new_fit(value, design),
    batch = new_batch(value, design),
    average = new_average(value, design),
    ridge = ,
    ridges = new_ridge(value, design),
    cv = replace(value, "table", list(terms_table(value$table))),
    stability = replace(value, "models", list(terms_table(value$models))),
    value
  )
  classes <- if (kind == "fit") fit_classes(value, design) else paste0("gpusel_", kind)
  structure(c(value, list(call = call, design = design)), class = classes)
}

# Where Python dropped the incomplete rows, it counts the gaps of coded columns, and only in rows
# that have a response. A note counts each variable's gaps in all rows, whoever dropped them.
with_own_count <- function(notes, design) {
  theirs <- startsWith(as.character(notes), "Missing cells in the data")
  if (!any(theirs)) {
    return(notes)
  }
  counts <- if (is.null(design$terms)) {
    cells <- cbind(design$y, design$x, `(weights)` = design$weights, `(offset)` = design$offset)
    colnames(cells)[ncol(design$y) + seq_along(design$names)] <- design$names
    colSums(is.na(cells))
  } else {
    c(colSums(is.na(design$y)), count_gaps(design$frame[-1]))
  }
  c(notes[!theirs], missing_note(counts))
}

design_notes <- function(design) {
  c(
    if (!is.null(design$terms)) missing_note(design$missing),
    if (length(filled <- missing_note(design$filled, "Cells filled in: "))) {
      paste(filled, "Filling is meant for prediction: it can bias both the choice of terms and the coefficients.")
    },
    if (length(design$from_text)) {
      paste0("Text read as numbers: ", quoted(design$from_text), ". factor() makes categories.")
    }
  )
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

# R's name for the intercept, R's order, and R's NA for an aliased coefficient.
r_names <- function(values, design) {
  if (design$intercept && is.matrix(values)) rownames(values)[1] <- "(Intercept)"
  if (design$intercept && !is.matrix(values)) names(values)[1] <- "(Intercept)"
  if (has_groups(design)) values <- in_order_of(values, lm_order(rownames(as.matrix(values)), design))
  replace(values, is.nan(values), NA)
}

has_groups <- function(design) length(design$choices$groups) > 0

# Python puts the members of a group side by side, but other packages count on the order of lm().
lm_order <- function(names, design) {
  places <- match(names, design$names)
  # Without an intercept, a factor's first level has no column. It comes just before the others.
  of_first_level <- match(match(names, unlist(design$variables$first)), design$assign) - 0.5
  places[is.na(places)] <- of_first_level[is.na(places)]
  # What still has no place is the intercept or a baseline.
  names[order(places, na.last = FALSE)]
}

in_order_of <- function(values, names) if (is.matrix(values)) values[names, , drop = FALSE] else values[names]

# As r_names(), in the order of the result's own coefficients, which an earlier version may have saved.
by_coefficient <- function(values, result) {
  values <- r_names(values, result$design)
  if (has_groups(result$design)) in_order_of(values, names(result$coefficients)) else values
}

# `$` and `[[`. Components that take a pass over the rows, or much memory, are computed when read.
component <- function(x, name) {
  stored <- .subset2(x, name)
  if (!is.null(stored)) {
    return(stored)
  }
  getters <- on_demand(class(x)[1])
  if (name %in% names(getters)) {
    return(getters[[name]](x))
  }
  if (!name %in% c(names(x), "notes", "origins")) {
    known <- setdiff(union(names(x), names(getters)), c("state", "design", "printed"))
    refuse("This result has no component ", quoted(name), ". It has ", quoted(known, 50), ".")
  }
  NULL
}

on_demand <- function(class) {
  asking <- function(...) lapply(stats::setNames(nm = c(...)), function(name) function(x) ask(x, name))
  of_the_lm <- function(names) lapply(stats::setNames(nm = names), function(name) function(x) as_lm(x)[[name]])
  model <- list(
    coef = stats::coef, coefficients = stats::coef, fitted = stats::fitted,
    fitted.values = stats::fitted, residuals = stats::residuals
  )
  own <- switch(class,
    gpusel_selection = c(asking("ar1"), table = whole_table),
    gpusel_batch = c(model, models = batch_models),
    gpusel_cv = c(asking("selection"), criteria = cv_criteria, folds = fold_of_rows, predictions = cv_predictions),
    gpusel_fit = c(model, asking("press", "selection", "ar1", "durbin_watson"), of_the_lm(lm_components),
      df.residual = stats::df.residual
    ),
    gpusel_glm = c(of_the_lm(c(lm_components, glm_components)), model, asking("selection"),
      df.residual = stats::df.residual, null.deviance = function(x) x$null_deviance,
      family = stats::family
    ),
    gpusel_ridge = c(model, asking("press", "rules", "vif", "ar1"),
      table = ridge_table, path = ridge_path, equivalents = ridge_equivalents
    ),
    gpusel_average = c(model, table = average_table, models = average_models),
    gpusel_ridges = model
  )
  c(own, weights = stats::weights, na.action = stats::na.action)
}

# The fitted values of a result, or its predictions for new rows from the `chosen` terms.
predictions <- function(object, chosen, newdata, offset, unseen, ...) {
  if (is.null(newdata)) {
    if (!is.null(offset)) refuse("offset belongs to new rows: give newdata too, or leave it out.")
    return(by_row(ask(object, "predict", ...), object$design))
  }
  new <- encode(object$design, chosen, newdata, offset, unseen)
  values <- ask(object, "predict", new = new, unseen = unseen, ...)
  if (is.matrix(values)) rownames(values) <- rownames(new$x) else names(values) <- rownames(new$x)
  replace(values, is.nan(values), NA)
}

predict_from_all_terms <- function(object, newdata = NULL, offset = NULL, type = "response",
                                   unseen = "raise", ...) {
  check_unused(...)
  check_type(type)
  predictions(object, seq_along(object$design$labels), newdata, offset, unseen)
}

check_type <- function(type) {
  if (!identical(type, "response")) refuse("type must be \"response\" for this result.")
}

coef_of_result <- function(object, complete = TRUE, ...) {
  check_unused(...)
  values <- object$coefficients
  if (complete || is.matrix(values)) values else values[!is.na(values)]
}

fitted_of_result <- function(object, ...) {
  check_unused(...)
  by_row(ask(object, "fitted"), object$design)
}

residuals_of_result <- function(object, type = "response", ...) {
  check_unused(...)
  check_type(type)
  by_row(ask(object, "residuals"), object$design)
}

vcov_of_result <- function(object, complete = TRUE, ...) {
  check_unused(...)
  # The rows get R's names and order, and then the columns.
  values <- by_coefficient(t(by_coefficient(ask(object, "vcov"), object)), object)
  shown <- complete | !is.na(object$coefficients)
  values[shown, shown, drop = FALSE]
}

# A result's table as a plain data frame: its row names become a column, and its terms text.
flat_table <- function(x) {
  table <- x$table
  first <- switch(class(x)[1],
    gpusel_selection = ,
    gpusel_batch = ,
    gpusel_cv = NULL,
    gpusel_ridges = list(response = names(x$k)),
    list(term = rownames(table))
  )
  columns <- c(first, as.list.data.frame(as.data.frame(table)))
  if (is.list(columns[["terms"]])) columns$terms <- joined(columns$terms)
  data_frame(columns, if (is.null(first)) .row_names_info(table, 0))
}

# A data frame whose column `terms` is a list.
terms_table <- function(table) structure(table, class = c("gpusel_table", "data.frame"))

# write.csv() reads a table through this, and cannot write a list. It converts the columns that
# have a class here, hence I().
as.list.gpusel_table <- function(x, ...) {
  columns <- as.list.data.frame(x)
  if (is.list(columns[["terms"]])) columns$terms <- I(joined(columns$terms))
  columns
}

# Numbers to the right, and the terms last and to the left.
print_models <- function(table, digits) {
  if (is.null(table$terms)) {
    lines <- utils::capture.output(print(table, digits = digits, row.names = FALSE))
    return(writeLines(c("", lines, "")))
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
