# New rows in a design's coding, and a chosen model as a formula or an lm.

# The columns of these terms, and the offset. The new data needs only those terms' variables.
# `unseen` in the result marks the cells in which Python is to put the average level.
encode <- function(design, chosen, newdata, offset = NULL, unseen = "raise") {
  if (length(unseen) != 1 || !unseen %in% c("raise", "average", "nan")) {
    refuse("unseen must be \"raise\", \"average\" or \"nan\".")
  }
  marks <- NULL
  if (is.null(design$terms)) {
    x <- new_columns(design, design$labels[chosen], newdata)
  } else {
    frame <- new_frame(design, chosen, newdata, unseen)
    x <- stats::model.matrix(attr(frame, "terms"), frame, contrasts_in(design$contrasts, frame))
    if (anyNA(x) && any(averaged <- is.na(x) & attr(frame, "predicted"))) {
      # Python takes a 1 for the constant, to which the columns of a term of factors alone add up.
      numeric <- !vapply(frame, function(column) is.factor(column) || is.logical(column), NA)
      pure <- which(!colSums(attr(attr(frame, "terms"), "factors")[numeric, , drop = FALSE]))
      x[averaged] <- attr(x, "assign")[col(x)[averaged]] %in% pure
      marks <- averaged + 0
    }
  }
  offset <- offset %||% from_columns(design[["written_offset"]], newdata)
  if (!is.null(offset)) check_rows("offset", offset <- as_numbers(offset), nrow(x))
  of_argument <- if (is.null(design$terms)) design$offset else design$frame[["(offset)"]]
  if (!is.null(of_argument) && is.null(offset)) {
    refuse("The model has an offset, so give its values for the new rows, with offset =.")
  }
  if (!is.null(design$terms) && !is.null(stats::model.offset(frame))) {
    offset <- stats::model.offset(frame) + (offset %||% 0)
  }
  columns <- which(design$assign %in% c(0, chosen))
  offset <- if (length(offset)) as.array(as.double(offset))
  list(x = x, columns = as_array(columns), offset = offset, unseen = marks)
}

# The value in new rows of an argument that was `written` with columns; NULL if they lack one.
from_columns <- function(written, newdata) {
  if (is.matrix(newdata)) newdata <- as.data.frame(newdata)
  if (!is.null(written) && all(all.vars(written) %in% names(newdata))) {
    eval(written, lapply(newdata[all.vars(written)], as_numbers), baseenv())
  }
}

# The weights of a prediction interval, or NULL where Python knows them or asks for them.
new_weights <- function(design, newdata, weights) {
  if (is.character(weights) && length(weights) == 1) {
    name <- weights
    weights <- from_columns(as.name(name), newdata)
    if (is.null(weights)) refuse("weights names ", quoted(name), ", which is not a column of newdata.")
  }
  # Under a covariance with variances of its own, the weights are only part of a row's variance.
  if (is.null(weights) && !is.null(newdata) && !is.null(design$weights) && !has_own_variances(design)) {
    written <- design[["written_weights"]]
    weights <- from_columns(written, newdata)
    if (is.null(weights)) {
      refuse(
        "The fit has weights, so a prediction interval needs those of the new rows. Give them with weights =",
        if (!is.null(written)) paste0(", or add ", quoted(all.vars(written)), " to newdata"), "."
      )
    }
  }
  if (!is.null(weights)) as.array(per_row_numbers(list(weights = weights), "weights"))
}

new_columns <- function(design, names, newdata) {
  if (is.null(dim(newdata)) && !is.list(newdata)) {
    newdata <- if (length(design$inputs) == 1) cbind(newdata, deparse.level = 0) else t(newdata)
  }
  if (is.list(newdata)) newdata <- as.data.frame(newdata, optional = TRUE)
  if (is.null(colnames(newdata)) && ncol(newdata) != length(design$inputs)) {
    refuse(
      "newdata has no column names, so it needs all ", length(design$inputs), " columns, and it has ",
      ncol(newdata), "."
    )
  }
  present <- if (is.null(colnames(newdata))) design$inputs else column_names(newdata)
  check_present(names, present)
  x <- numeric_matrix(newdata[, match(names, present), drop = FALSE], "newdata")
  if (is.data.frame(newdata)) rownames(x) <- row.names(newdata)
  x
}

new_frame <- function(design, chosen, newdata, unseen) {
  if (is.matrix(newdata)) newdata <- as.data.frame(newdata)
  terms <- some_terms(design$terms, chosen, response = FALSE)
  # Or model.frame() would take a variable of the same name from the workspace.
  check_present(intersect(all.vars(attr(terms, "variables")), design$inputs), names(newdata))
  check_independent(design, names(frame_of_terms(design$frame, terms, design$terms)))
  newdata <- read_like_fitted(newdata, design, all.vars(attr(terms, "variables")))
  newdata <- with_variables(newdata, converted_variables(special_variables(terms, newdata), terms))
  frame <- stats::model.frame(terms, newdata, na.action = stats::na.pass)
  check_new_levels(frame, newdata, design)
  # The gap of a factor that had none gets the average, if the fit filled its own.
  is_category <- function(column) is.factor(column) || is.logical(column) || !is.null(attr(column, "only_level"))
  optional <- !is.null(design[["fills"]]) & vapply(unclass(design$frame)[names(frame)], is_category, NA)
  complete <- if (any(!optional)) stats::complete.cases(frame[!optional]) else rep(TRUE, nrow(frame))
  for (name in names(frame)) {
    given <- frame[[name]]
    frame[[name]] <- like_fitted(given, design$frame[[name]], name, complete & unseen == "raise")
    if (unseen == "nan" && is.null(dim(given))) complete <- complete & is.na(given) >= is.na(frame[[name]])
  }
  structure(frame, predicted = complete)
}

# The response in new rows, or NULL if they cannot give it.
new_response <- function(design, newdata) {
  response <- if (is.null(design$terms)) as.name(colnames(design$y)) else attr(design$terms, "predvars")[[2]]
  inputs <- all.vars(response)
  of_other_rows <- any(names(design$frame)[1] %in% c(design[["dependent"]], design[["untested"]]))
  is_predictor <- is.null(design$terms) && inputs %in% design$inputs # beside a matrix, "y" is a made-up name
  if (!length(inputs) || !all(inputs %in% names(newdata)) || of_other_rows || is_predictor) {
    return(NULL)
  }
  columns <- lapply(read_like_fitted(newdata[inputs], design, inputs), as_numbers)
  values <- eval(response, columns, environment(design$terms) %||% baseenv())
  if (is.numeric(values) || is.logical(values)) as.double(values)
}

read_like_fitted <- function(newdata, design, variables) {
  for (name in intersect(variables, names(newdata))) {
    newdata[[name]] <- new_variable(newdata[[name]], design, name)
  }
  newdata
}

# A new column as the fit read its own: text as numbers or days, in the same unit, and filled.
new_variable <- function(new, design, name) {
  measure <- design$measures[[name]]
  fitted <- design$frame[[name]]
  with_levels <- design[["input_levels"]][[name]]
  if (name %in% design$from_text) {
    new <- like_fitted_text(new, design[["text_kinds"]][[name]], name)
  } else if (is.factor(fitted) || is.factor(with_levels)) {
    # Times that `factors` made into levels are named by the fitted clock.
    if (is_measure(measure) && is_measure(new)) new <- in_units_of(new, measure, name)
  } else if (is.character(new) && inherits(measure %||% fitted, "Date")) {
    new <- .Date(like_fitted_text(new, "date", name))
  } else if (!is.null(measure %||% fitted)) {
    new <- in_units_of(new, measure %||% fitted, name)
  }
  if (is.factor(with_levels)) new <- in_levels_of(new, with_levels)
  fill <- design[["fills"]][[name]]
  if (is.null(fill)) new else with_fill(plain_column(new), fill, design$fill_group)
}

# A factor with the fitted levels in their fitted places, and any others after them.
in_levels_of <- function(new, fitted) {
  labels <- as.character(as_codes(plain_column(new)))
  factor(labels, union(levels(fitted), labels[!is.na(labels)]), ordered = is.ordered(fitted), exclude = NULL)
}

# A level that the fit lacks has no place among the fitted ones, so no variable may depend on the
# place that it was given, as as.numeric(f) would. The test is to give it another.
check_new_levels <- function(frame, newdata, design) {
  for (name in intersect(names(design[["input_levels"]]), all.vars(attr(attr(frame, "terms"), "variables")))) {
    known <- levels(design$input_levels[[name]])
    unseen <- setdiff(levels(newdata[[name]]), known)
    if (!length(unseen)) next
    moved <- newdata
    moved[[name]] <- factor(newdata[[name]], c(unseen, known), exclude = NULL)
    other <- stats::model.frame(attr(frame, "terms"), moved, na.action = stats::na.pass)
    changed <- names(frame)[!as.logical(Map(same_values, other, frame))]
    if (length(changed)) {
      refuse(
        "Column ", quoted(name), " has the level ", quoted(unseen), ", which the fitted one lacks, so ",
        quoted(changed), " has no value there. Make such cells NA, or leave out their rows."
      )
    }
  }
}

# A level that the fit lacks is an error in the `strict` rows, and NA in the others.
like_fitted <- function(new, fitted, name, strict) {
  if (!is.null(attr(fitted, "only_level"))) {
    return(as.double(like_fitted(new, factor(attr(fitted, "only_level")), name, strict)))
  }
  if (is.factor(fitted)) {
    new <- as_codes(new)
    unseen <- setdiff(as.character(new[strict & !is.na(new)]), c(levels(fitted), missing_level))
    if (length(unseen)) {
      refuse(
        "Column ", quoted(name), " has the level ", quoted(unseen), ", which none of the fitted ",
        "rows has. For such rows, unseen = \"nan\" gives no prediction. For the average level's ",
        "effect, give unseen = \"average\""
      )
    }
    return(factor(as.character(new), levels(fitted), exclude = NULL))
  }
  if (inherits(fitted, "difftime")) new <- in_units_of(new, fitted, name) # end - start picks its own unit
  if (is.logical(new) && all(is.na(new))) mode(new) <- mode(fitted)
  if (stats::.MFclass(new) != stats::.MFclass(fitted)) {
    refuse(
      "Column ", quoted(name), " was ", stats::.MFclass(fitted), " in the fit, but is ",
      stats::.MFclass(new), " in newdata."
    )
  }
  new
}

check_present <- function(needed, present) {
  if (length(lacking <- setdiff(needed, present))) {
    refuse("newdata lacks ", quoted(lacking), ", which the model uses.")
  }
}

# The model frame of some terms, on exactly the rows of the search.
chosen_frame <- function(design, chosen) {
  if (is.null(design$terms)) {
    return(matrix_frame(design, chosen))
  }
  terms <- some_terms(design$terms, chosen, intercept = design$intercept)
  frame <- frame_of_terms(design$frame, terms, design$terms)
  if (!is.null(design$kept)) frame <- frame[design$kept, , drop = FALSE]
  structure(frame, terms = terms, na.action = design$na.action)
}

matrix_frame <- function(design, chosen) {
  data <- data.frame(design$y, design$x[, chosen, drop = FALSE], row.names = NULL)
  formula <- chosen_formula(design, chosen)
  names(data) <- all.vars(formula)
  frame <- stats::model.frame(formula, data, na.action = stats::na.pass)
  frame[["(weights)"]] <- design$weights
  frame[["(offset)"]] <- design$offset
  if (!is.null(design$kept)) frame <- frame[design$kept, , drop = FALSE]
  structure(frame, row.names = make.unique(row_names(design)), na.action = design$na.action)
}

chosen_formula <- function(design, chosen) {
  if (!is.null(design$terms)) {
    terms <- some_terms(design$terms, chosen, intercept = design$intercept)
    return(stats::formula(terms))
  }
  names <- lapply(make.unique(c(design$labels, colnames(design$y))), as.name)
  responses <- utils::tail(names, ncol(design$y))
  left <- if (is_binomial(design$family) && ncol(design$y) == 2) as.call(c(quote(cbind), responses)) else names[[length(names)]]
  parts <- c(names[chosen], if (!design$intercept) 0 else if (!length(chosen)) 1)
  right <- Reduce(function(left, part) call("+", left, part), parts)
  stats::as.formula(call("~", left, right), env = baseenv())
}
