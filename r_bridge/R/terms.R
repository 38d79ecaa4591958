# Work on R's terms objects: which terms are candidates, how they are coded, and parts of them.

# `reserved` names the columns that serve as weights or the like, and so are not part of `.`.
candidate_terms <- function(formula, data, reserved, exclude, as_written) {
  if (length(formula) != 3) refuse("The formula needs a response, as in y ~ a + b.")
  if (length(reserved) && is.list(data)) data <- data[setdiff(names(data), reserved)]
  if (!as_written && "surface" %in% all.names(formula[[3]])) formula[[3]] <- with_surfaces(formula[[3]])
  terms <- stats::terms(formula, data = data)
  if (as_written) {
    return(terms)
  }
  check_no_bars(terms)
  # Even with nothing excluded: model.frame() would drop the rows that lack z in y ~ . - z.
  labels <- attr(terms, "term.labels")
  some_terms(terms, without(seq_along(labels), find_terms(exclude, unquoted(labels), "exclude")))
}

# A right-hand side in which each call of surface() is replaced by the sum of its monomials.
with_surfaces <- function(part) {
  if (!is.call(part) || !is.name(part[[1]])) {
    return(part)
  }
  name <- as.character(part[[1]])
  if (name == "surface") {
    return(monomials_of(part))
  }
  if (name %in% c("+", "-", "*", ":", "/", "^", "%in%", "(")) part[-1] <- lapply(part[-1], with_surfaces)
  part
}

# surface(a, b, degree = 2) is (a + I(a^2) + b + I(b^2) + a:b), as in Python.
monomials_of <- function(surface) {
  arguments <- as.list(surface)[-1]
  degree <- arguments[["degree"]]
  bases <- arguments[!nzchar(names(arguments) %||% character(length(arguments)))]
  has_degree <- is.numeric(degree) && degree %in% 1:50
  if (!has_degree || !length(bases) || anyDuplicated(bases) || length(arguments) > length(bases) + 1) {
    refuse(
      "In ", deparse1(surface), ": give different variables and a whole degree from 1 to 50, as in ",
      "surface(east, north, degree = 3)."
    )
  }
  if (choose(length(bases) + degree, degree) > 20000) refuse(deparse1(surface), " has over 20,000 terms.")
  power_of <- function(base, power) {
    is_operation <- is.call(base) && !grepl("^[[:alpha:].(]", deparse1(base[[1]]))
    if (power == 1) {
      return(if (is_operation) call("I", base) else base)
    }
    call("I", call("^", if (is_operation) call("(", base) else base, as.double(power)))
  }
  # A row for each monomial and a column for each variable, with the first changing fastest.
  exponents <- matrix(0:degree)
  for (base in bases[-1]) {
    exponents <- do.call(rbind, lapply(0:degree, function(power) {
      cbind(exponents[rowSums(exponents) + power <= degree, , drop = FALSE], power)
    }))
  }
  alone <- exponents[rowSums(exponents > 0) == 1, , drop = FALSE]
  mixed <- exponents[rowSums(exponents > 0) > 1, , drop = FALSE]
  exponents <- rbind(alone, mixed[order(rowSums(mixed)), , drop = FALSE])
  joined <- function(sign, parts) Reduce(function(left, right) call(sign, left, right), parts)
  monomials <- lapply(seq_len(nrow(exponents)), function(row) {
    powers <- exponents[row, ]
    joined(":", Map(power_of, bases[powers > 0], powers[powers > 0]))
  })
  call("(", joined("+", monomials))
}

# R would compute (1 | site) as a logical "or", and fit that as a column.
check_no_bars <- function(terms) {
  bars <- c("|", "||", "~")
  variables <- attr(terms, "variables")
  if (!any(bars %in% all.names(variables))) {
    return()
  }
  for (variable in as.list(variables)[-1]) {
    if (is.call(variable) && function_name(variable) %in% bars) {
      refuse(
        "A formula's terms cannot hold ", quoted(function_name(variable)), ", as in ", deparse1(variable),
        ". There are no random effects or parts. For an effect of each group, add it as a term with ",
        "factor(); a logical 'or' goes inside I()."
      )
    }
  }
}

# These terms alone, in the same coding, and with what poly() and the like learnt from the data.
# stats::drop.terms() would code them afresh, and lose the offsets.
some_terms <- function(terms, chosen, response = TRUE, intercept = attr(terms, "intercept")) {
  parts <- attributes(terms)
  factors <- if (length(chosen)) parts$factors[, chosen, drop = FALSE]
  used <- if (length(chosen)) rowSums(factors) > 0 else logical(length(parts$variables) - 1)
  used[parts$offset] <- TRUE
  used[1] <- response
  if (all(used) && length(chosen) == length(parts$term.labels) && intercept == parts$intercept) {
    return(terms)
  }
  offsets <- vapply(as.list(parts$variables)[1 + parts$offset], deparse1, "")
  labels <- parts$term.labels[chosen]
  formula <- stats::reformulate(
    c(labels, offsets, if (!length(labels) && intercept) "1", if (!intercept) "0"),
    if (response) terms[[2]],
    env = environment(terms)
  )
  structure(formula,
    variables = parts$variables[c(TRUE, used)], predvars = parts$predvars[c(TRUE, used)],
    factors = factors[used, , drop = FALSE] %||% integer(), term.labels = labels,
    order = parts$order[chosen], offset = if (length(offsets)) match(parts$offset, which(used)),
    intercept = as.integer(intercept), response = as.integer(response),
    dataClasses = parts$dataClasses[which(used)], class = c("terms", "formula")
  )
}

# The columns of a model frame that some of its terms use, with the weights and the offset.
frame_of_terms <- function(frame, terms, all_terms = attr(frame, "terms")) {
  variables <- function(terms) as.character(as.list(attr(terms, "variables"))[-1])
  extras <- which(names(frame) %in% c("(weights)", "(offset)"))
  frame[c(match(variables(terms), variables(all_terms)), extras)]
}

# model.matrix() warns of contrasts for a variable that is absent.
contrasts_in <- function(contrasts, frame) {
  contrasts <- contrasts[intersect(names(contrasts), names(frame))]
  if (length(contrasts)) contrasts
}

# A factor within a term gets contrasts only if the term without it is a candidate, and so is in
# every model with it. R also counts on terms that a subset may lack, as in y ~ a:x + b:x. The
# column of ones is always made, since without an intercept the factors' levels still span it.
recoded <- function(terms, all_levels) {
  attr(terms, "intercept") <- 1L
  factors <- attr(terms, "factors")
  if (all_levels || all(attr(terms, "order") == 1)) {
    if (all_levels) attr(terms, "factors")[factors > 0] <- 2L
    return(terms)
  }
  members <- apply(factors > 0, 2, which, simplify = FALSE)
  keys <- c("", vapply(members, toString, ""))
  for (term in seq_along(members)) {
    inside <- members[[term]]
    margins <- vapply(inside, function(variable) toString(setdiff(inside, variable)), "")
    factors[inside, term] <- ifelse(margins %in% keys, 1L, 2L)
  }
  structure(terms, factors = factors)
}

# For each term, the variables that are multiplied in it, and the `first` level if it is a factor
# whose columns are differences from that; and which variables are factors.
term_variables <- function(terms, frame, contrasts, inputs) {
  factors <- attr(terms, "factors")
  categories <- vapply(frame, function(column) is.factor(column) || is.logical(column), NA)
  names <- rownames(factors)
  if (all(attr(terms, "order") == 1) && !any(categories) && !any(grepl("(", names, fixed = TRUE))) {
    return(NULL)
  }
  first_level <- function(label) {
    name <- names(frame)[match(label, names)]
    if (is.na(name) || !identical(contrasts[[name]], "contr.treatment")) {
      return("")
    }
    paste0(unquoted(label), c(levels(frame[[name]]), FALSE)[1])
  }
  list(
    first = strings(vapply(colnames(factors), first_level, "")),
    of_term = lapply(seq_along(attr(terms, "order")), function(t) strings(names[factors[, t] > 0])),
    factors = strings(names[categories[seq_along(names)]]),
    respelt = respelt(terms, inputs)
  )
}

# Python finds the powers from the variables' spelling. So a constant from the workspace is written
# as its value, and a column such as d$x as a name.
respelt <- function(terms, inputs) {
  variables <- stats::setNames(as.list(attr(terms, "variables"))[-1], rownames(attr(terms, "factors")))
  plain <- function(part) {
    if (is.name(part) && nzchar(part) && !as.character(part) %in% inputs) {
      value <- get0(as.character(part), environment(terms) %||% baseenv())
      if (length(value) == 1 && (is.numeric(value) || is.logical(value))) part <- unname(value)
      if (is.integer(part)) part <- as.double(part)
    } else if (is.call(part) && function_name(part) %in% c("$", "[", "[[")) {
      part <- as.name(deparse1(part))
    } else if (is.call(part) && function_name(part) != "function") {
      part <- as.call(c(part[[1]], lapply(as.list(part)[-1], plain)))
    }
    part
  }
  texts <- lapply(Filter(is.call, variables), function(variable) deparse1(plain(variable), backtick = TRUE))
  texts[as.character(texts) != names(texts)]
}

# Text becomes a factor, and a factor of one level is a constant column. `drop` is for unused levels.
with_factors <- function(frame, drop) {
  for (j in category_columns(frame)) {
    column <- if (is.factor(frame[[j]])) frame[[j]] else factor(frame[[j]])
    if (drop && any(tabulate(column, nlevels(column)) == 0)) {
      if (!is.null(attr(column, "contrasts"))) {
        warning("The contrasts of ", quoted(names(frame)[j]), " are dropped, as levels are unused.")
      }
      column <- droplevels(column)
    }
    if (nlevels(column) == 1) column <- structure(as.double(column), only_level = levels(column))
    frame[[j]] <- column
  }
  frame
}

category_columns <- function(frame) {
  variables <- length(attr(attr(frame, "terms"), "variables")) - 1
  which(vapply(frame, function(column) is.factor(column) || is.character(column), NA)[1:variables])
}

# Results show `my column` without its backticks, unless it would then have another's name.
unquoted <- function(labels, as_written = FALSE) {
  if (as_written || !any(grepl("`", labels, fixed = TRUE, useBytes = TRUE))) {
    return(labels)
  }
  plain <- gsub("`", "", as_utf8(labels), fixed = TRUE)
  ifelse(plain %in% plain[duplicated(plain)], labels, plain)
}

# The positions of terms, given by name in any spelling (b:a for a:b), or by position.
find_terms <- function(names, labels, argument) {
  if (!length(names)) {
    return(integer())
  }
  found <- if (is.numeric(names)) match(names, seq_along(labels)) else match(names, labels)
  if (anyNA(found) && is.character(names)) {
    found[is.na(found)] <- match(canonical(names[is.na(found)]), canonical(labels))
  }
  if (anyNA(found)) {
    refuse(
      argument, " names ", quoted(names[is.na(found)]), ", which is not a candidate. Choose from ",
      quoted(labels), "."
    )
  }
  found
}

canonical <- function(labels) {
  parts <- strsplit(gsub("[` ]", "", labels), ":", fixed = TRUE)
  vapply(parts, function(variables) toString(sort(variables)), "")
}
