# What a formula learns from the rows, such as the median in I(x > median(x)) or the knots of ns(x).

# A formula's variables, made ready for new rows. R does that only for an outermost poly(), ns() or
# scale(), and would take median(x) from the new rows when it predicts. `frame` has all the rows.
#
# Gives the `predvars`; each variable's `summaries`, as from summary_places(); and the names of the
# variables that are still `dependent` on the other rows.
learn <- function(frame, data) {
  terms <- attr(frame, "terms")
  home <- environment(terms) %||% baseenv()
  variables <- as.list(attr(terms, "variables"))[-1]
  predvars <- attr(terms, "predvars")
  summaries <- vector("list", length(variables))
  dependent <- NULL
  for (i in seq_along(variables)) {
    if (!needs_test(variables[[i]], predvars[[i + 1]], home)) next
    inputs <- inputs_of(variables[[i]], data, home)
    places <- summary_places(variables[[i]], inputs, home, nrow(frame))
    learnt <- learnt_call(variables[[i]], frame[[i]], places, inputs, home)
    fails <- function(expression) depends_on_other_rows(expression, frame[[i]], inputs, home)
    if (!fails(learnt)) {
      predvars[[i + 1]] <- learnt
      summaries[[i]] <- places
    } else if (fails(predvars[[i + 1]])) { # it passes if what looked like a summary was none
      dependent <- c(dependent, names(frame)[i])
    }
  }
  list(predvars = predvars, summaries = summaries, dependent = dependent)
}

# The arguments of these do not mean what they would outside them.
own_scopes <- c("function", "local", "with", "~")

# The positions of a call's arguments that may hold something to learn.
open_arguments <- function(part, home) {
  if (!function_name(part) %in% own_scopes) {
    1 + which(!vapply(as.list(part)[-1], calls_only, NA, c(elementwise, "c"), home))
  }
}

# Where a call has summaries: parts that are not one value for each of the `count` rows, such as
# median(x) or x[1]. Each place is a vector that indexes the call through `[[`.
summary_places <- function(part, inputs, home, count) {
  places <- list()
  for (i in open_arguments(part, home)) {
    value <- tryCatch(suppressWarnings(eval(part[[i]], inputs, home)), error = function(error) NULL)
    if (length(value) && is.atomic(value) && NROW(value) != count) {
      places <- c(places, i)
    } else {
      inner <- summary_places(part[[i]], inputs, home, count)
      places <- c(places, lapply(inner, function(place) c(i, place)))
    }
  }
  places
}

# A variable with the values of its summaries, and of the centres, knots and breaks of its calls.
learnt_call <- function(variable, values, places, inputs, home) {
  evaluated <- function(part) suppressWarnings(eval(part, inputs, home))
  for (place in places) variable[[place]] <- evaluated(variable[[place]])
  with_inner <- function(part) {
    for (i in open_arguments(part, home)) {
      inner <- with_inner(part[[i]])
      learns <- function_name(inner) %in% c("bs", "cut", "factor", "ns", "ordered", "poly", "scale")
      part[[i]] <- if (learns) with_parameters(inner, evaluated(inner), evaluated, home) else inner
    }
    part
  }
  with_parameters(with_inner(variable), values, evaluated, home)
}

# What makepredictcall() gives, and more for the calls that it passes over.
with_parameters <- function(call, values, evaluated, home) {
  if (is_call_to(call, "cut", home)) {
    return(with_breaks(match.call(cut.default, call), evaluated))
  }
  if (is_call_to(call, c("factor", "ordered"), home) && length(call) > 2) {
    return(with_levels(match.call(factor, call), evaluated))
  }
  if (is_call_to(call, "scale", home)) { # base::scale() too
    call <- match.call(scale, call)
    call$center <- attr(values, "scaled:center") %||% FALSE
    call$scale <- attr(values, "scaled:scale") %||% FALSE
    return(call)
  }
  stats::makepredictcall(values, call)
}

# As ?cut has it: pieces of equal length, whose outer limits move out by 0.1% of the range.
with_breaks <- function(call, evaluated) {
  x <- evaluated(call$x)
  pieces <- evaluated(call$breaks)
  if (!is.numeric(x) || length(pieces) != 1) {
    return(call)
  }
  limits <- range(x, na.rm = TRUE)
  count <- as.integer(pieces) + 1
  if (limits[1] < limits[2]) {
    breaks <- seq.int(limits[1], limits[2], length.out = count)
    breaks[c(1, count)] <- limits + c(-1, 1) * diff(limits) / 1000
  } else {
    margin <- if (limits[1] == 0) 1 / 1000 else abs(limits[1]) / 1000
    breaks <- seq.int(limits[1] - margin, limits[2] + margin, length.out = count)
  }
  call$breaks <- breaks
  call
}

# Labels without levels would go to whichever values the new rows have.
with_levels <- function(call, evaluated) {
  if (!is.null(call$labels) && is.null(call$levels)) {
    unlabelled <- call
    unlabelled$labels <- NULL
    call$levels <- levels(evaluated(unlabelled))
  }
  call
}

# In a batch each group learns what it would alone. Gives the frame with the learning variables made
# again group by group, and each group's rows and `predvars`; or NULL if the formula learns nothing.
# `summaries` are learn()'s: in a group of one row, a summary would look like a column.
learn_by_group <- function(frame, data, groups, summaries) {
  terms <- attr(frame, "terms")
  home <- environment(terms) %||% baseenv()
  variables <- as.list(attr(terms, "variables"))[-1]
  alike_in_groups <- c(elementwise, factor_makers, "c", "relevel")
  learning <- which(!vapply(variables, calls_only, NA, alike_in_groups, home))
  if (!length(learning)) {
    return(NULL)
  }
  inputs <- inputs_of(as.expression(variables[learning]), data, home)
  rows <- unname(split(seq_len(nrow(frame)), groups$codes))
  learnt <- Map(function(rows, name) {
    own <- some_rows(inputs, rows, nrow(frame))
    # A group that is too small for poly() or the like has no values, and so fails alone.
    failed <- function(error) {
      reason <- conditionMessage(error)
      warning("The formula cannot be computed for the group ", quoted(name), ": ", reason, call. = FALSE)
      NULL
    }
    values <- tryCatch(lapply(variables[learning], eval, own, home), error = failed)
    predvars <- attr(terms, "predvars")
    if (!is.null(values)) {
      predvars[learning + 1] <- Map(learnt_call, variables[learning], values, summaries[learning], list(own), list(home))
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
