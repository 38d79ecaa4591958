# What a formula learns from the rows, such as the median in I(x > median(x)) or the knots of ns(x).

# Each of these gives one summary of all the rows.
summaries <- c(
  "IQR", "fivenum", "mad", "max", "mean", "median", "min", "quantile", "range", "sd", "sum", "var",
  "weighted.mean"
)

# The value of each of these in a row depends on that row alone.
rowwise <- c(
  "(", "I", "+", "-", "*", "/", "^", "%%", "%/%", "<", "<=", ">", ">=", "==", "!=", "!", "&", "|",
  "$", "abs", "as.character", "as.factor", "c", "cbind", "cos", "exp", "expm1", "factor", "ifelse",
  "is.na", "log", "log10", "log1p", "log2", "offset", "ordered", "pmax", "pmin", "relevel", "round",
  "sin", "sqrt"
)

function_name <- function(call) sub("^.*::", "", deparse1(call[[1]]))

learns <- function(part) {
  is.call(part) && (!function_name(part) %in% rowwise || any(vapply(as.list(part)[-1], learns, NA)))
}

# The `predvars` of the terms, with each summary replaced by its value. R does that only for an
# outermost poly(), ns() or scale(), and would take median(x) from the new rows when it predicts.
fixed_summaries <- function(terms, data) {
  fixed <- function(part, outermost = FALSE) {
    if (!learns(part) || function_name(part) %in% c("function", "with", "local", "sapply", "~")) {
      return(part)
    }
    value <- function() eval(part, data, environment(terms))
    if (function_name(part) %in% summaries) {
      return(value())
    }
    if (!outermost && function_name(part) %in% c("scale", "poly", "ns", "bs")) {
      part <- stats::makepredictcall(value(), part)
    }
    for (i in which(vapply(as.list(part), learns, NA))) part[[i]] <- fixed(part[[i]])
    part
  }
  predvars <- attr(terms, "predvars")
  for (i in which(vapply(as.list(predvars), learns, NA))) predvars[[i]] <- fixed(predvars[[i]], TRUE)
  predvars
}

# In a batch each group learns what it would alone. Gives the frame with the learning variables made
# again group by group, and each group's rows and `predvars`; or NULL if the formula learns nothing.
learn_by_group <- function(frame, data, groups) {
  terms <- attr(frame, "terms")
  variables <- as.list(attr(terms, "variables"))[-1]
  learning <- which(vapply(variables, learns, NA))
  if (!length(learning)) {
    return(NULL)
  }
  names <- all.vars(as.expression(variables[learning]))
  inputs <- lapply(stats::setNames(nm = names), function(name) {
    tryCatch(eval(as.name(name), data, environment(terms)), error = function(error) NULL)
  })
  inputs <- Filter(function(value) NROW(value) == nrow(frame), inputs)
  rows <- unname(split(seq_len(nrow(frame)), groups$codes))
  learnt <- Map(function(rows, name) {
    own <- lapply(inputs, function(value) {
      if (length(dim(value)) == 2) value[rows, , drop = FALSE] else value[rows]
    })
    # A group that is too small for poly() or the like has no values, and so fails alone.
    failed <- function(error) {
      reason <- conditionMessage(error)
      warning("The formula cannot be computed for the group ", quoted(name), ": ", reason, call. = FALSE)
      NULL
    }
    values <- tryCatch(lapply(variables[learning], eval, own, environment(terms)), error = failed)
    predvars <- attr(terms, "predvars")
    if (!is.null(values)) {
      predvars[learning + 1] <- Map(stats::makepredictcall, values, variables[learning])
      predvars <- fixed_summaries(structure(terms, predvars = predvars), own)
    }
    list(rows = rows, values = values, predvars = predvars)
  }, rows, groups$names)
  for (i in seq_along(learning)) {
    parts <- lapply(learnt, function(group) group$values[[i]])
    frame[[learning[i]]] <- joined_groups(frame[[learning[i]]], parts, rows, names(frame)[learning[i]])
  }
  list(frame = frame, groups = list(codes = groups$codes, each = lapply(learnt, `[`, c("rows", "predvars"))))
}

# One column from the groups' parts. `whole` is what all the rows together give.
joined_groups <- function(whole, parts, rows, name) {
  made <- !vapply(parts, is.null, NA)
  fits <- function(part, rows) NROW(part) == length(rows) && NCOL(part) == NCOL(whole)
  if (!all(as.logical(Map(fits, parts[made], rows[made])))) {
    refuse(quoted(name), " cannot be computed group by group. Make it a column of the data.")
  }
  if (is.factor(whole)) {
    levels <- unique(unlist(lapply(parts, levels)))
    if (length(levels) > max(nlevels(whole), 200)) {
      refuse(
        quoted(name), " has other levels in each group, ", length(levels), " in all. Give them the ",
        "same names, as with the argument labels of cut()."
      )
    }
    if (!all(levels %in% levels(whole))) whole <- factor(whole, levels)
    parts <- lapply(parts, as.character)
  }
  whole[] <- NA
  rows <- unlist(rows[made])
  if (length(rows)) {
    values <- do.call(if (is.matrix(whole)) rbind else c, parts[made])
    if (is.matrix(whole)) whole[rows, ] <- values else whole[rows] <- values
  }
  whole
}

# A batch's design, with what the group of this row has learnt.
as_group_learnt <- function(design, row) {
  if (is.null(design$learnt)) {
    return(design)
  }
  group <- design$learnt$each[[design$learnt$codes[if (is.null(design$rows)) row else design$rows[row]]]]
  attr(design$terms, "predvars") <- group$predvars
  design$group_rows <- group$rows
  design$learnt <- NULL
  design
}
