# A replacement for leaps::regsubsets(), written from its help pages and its output.

regsubsets <- function(x, ...) UseMethod("regsubsets")

regsubsets.formula <- function(x, data = NULL, weights = NULL, nbest = 1, nvmax = 8,
                               force.in = NULL, force.out = NULL, intercept = TRUE,
                               method = c("exhaustive", "backward", "forward", "seqrep"),
                               really.big = FALSE, nested = nbest == 1, ..., subset = NULL,
                               na.action = NULL) {
  design <- design_of_call(least_squares_only = TRUE, as_written = TRUE, level_numbers = TRUE)
  fit <- leaps_search(design, nbest, nvmax, force.in, force.out, match.arg(method), nested, ...)
  # Scripts take the formula from call[[2]].
  call <- match.call()
  call[[1]] <- quote(regsubsets)
  names(call)[2] <- ""
  fit$call <- call
  fit$printed_call <- sys.call()
  fit
}

regsubsets.default <- function(x, y, weights = NULL, nbest = 1, nvmax = 8, force.in = NULL,
                               force.out = NULL, intercept = TRUE,
                               method = c("exhaustive", "backward", "forward", "seqrep"),
                               really.big = FALSE, nested = nbest == 1, ...) {
  if (inherits(x, "biglm")) refuse("regsubsets() does not take a biglm. Give it the data.")
  design <- design_of_call(least_squares_only = TRUE, as_written = TRUE, level_numbers = TRUE)
  if (design$roles[3] %in% "y" && is.null(colnames(x))) {
    count <- ncol(design$x)
    design$names <- if (count <= 26) letters[seq_len(count)] else as.character(seq_len(count))
  }
  leaps_search(design, nbest, nvmax, force.in, force.out, match.arg(method), nested, ...)
}

leaps_search <- function(design, nbest, nvmax, force.in, force.out, method, nested, ...,
                         time_limit = NULL, progress = NULL, threads = NULL, backend = NULL) {
  warn_ignored(...)
  nvmax <- nvmax %||% Inf
  if (!is.numeric(nvmax) || !isTRUE(nvmax >= 1)) refuse("nvmax must be a number of at least 1.")
  names <- design$names[design$assign > 0]
  force.in <- forced(force.in, names, "force.in")
  force.out <- forced(force.out, names, "force.out")
  if (any(force.in & force.out)) {
    refuse(quoted(names[force.in & force.out]), " is in both force.in and force.out.")
  }
  design <- single_columns(design, !force.out)
  design[c("choices", "threads", "backend")] <- list(
    list(include = strings(design$labels[force.in[!force.out]])), threads, backend
  )
  nvmax <- floor(min(nvmax, length(names)))
  # As in leaps, the forced columns alone get no row, unless there is no other model.
  largest <- min(nvmax, sum(!force.out))
  options <- list(
    nbest = nbest, min_size = min(sum(force.in) + 1, largest), max_size = largest,
    method = if (method == "exhaustive") "exact" else method, time_limit = time_limit,
    progress = show_progress(progress), threads = threads
  )
  found <- python("regsubsets",
    design = for_python(design), options = options, nested = nested && nbest == 1,
    present = function(value) as_result(value, design, NULL)
  )
  if (length(found$aliased)) {
    warning("Constant, or dependent on earlier columns: ", quoted(found$aliased), ".", call. = FALSE)
  }

  # leaps lists the forced columns first, and the excluded ones last.
  which <- matrix(FALSE, length(found$size), length(names), dimnames = list(found$size, names))
  which[, !force.out] <- found$members
  order <- order(force.out - force.in)
  which <- cbind("(Intercept)" = if (design$intercept) TRUE, which[, order, drop = FALSE])
  flags <- function(values, first) c(if (design$intercept) first, stats::setNames(values, names))
  structure(
    list(
      np = ncol(which), nn = found$n, nvmax = as.integer(nvmax + design$intercept), nbest = nbest,
      xnames = colnames(which), method = method, intercept = design$intercept,
      force.in = flags(force.in, TRUE), force.out = flags(force.out, FALSE),
      nullrss = found$statistics$nullrss, sserr = found$statistics$sserr, status = found$status,
      which = which, rank = found$rank, statistics = found$statistics,
      place = match(which(!force.out), order), design = design, state = found$state
    ),
    class = c("gpusel_regsubsets", "regsubsets")
  )
}

# `$` and `[[`. Of leaps' work arrays, those that scripts read are computed, and the others refused.
leaps_component <- function(x, name, ...) {
  if (!is.character(name) || length(name) != 1) {
    return(.subset2(x, name, ...))
  }
  lacking <- c("nrbar", "d", "rbar", "thetab", "first", "last", "tol", "bound", "ir", "lopt", "il", "ier")
  known <- c(names(x), lacking, "lindep", "ress", "rss", "vorder")
  if (.Generic == "$" && !name %in% c(known, "call")) name <- known[pmatch(name, known)] # as in any list
  if (name %in% lacking || name %in% "vorder" && !is_stepwise(x)) {
    refuse(
      "$", name, " is a work array of leaps' own search, which this one does not have. summary(x) ",
      "has each model's columns in $which, and its $rss."
    )
  }
  switch(name,
    lindep = x$xnames %in% ask(x, "aliased"),
    ress = rss_by_size(x),
    rss = if (is_stepwise(x)) leaps_path(x)$rss else best_rss(x),
    vorder = leaps_path(x)$vorder,
    .subset2(x, name, ...)
  )
}

is_stepwise <- function(x) x$method %in% c("forward", "backward")

leaps_path <- function(x) {
  path <- ask(x, "leaps_path", method = x$method)
  order <- c(if (x$intercept) 1L, x$place[path$order] + x$intercept)
  list(
    vorder = union(order, seq_len(x$np)),
    rss = c(if (x$intercept) x$nullrss, path$rss)[seq_len(x$np)]
  )
}

# Scripts plot $rss as the best RSS of each size. In leaps it is that of the first 1, 2, ... columns,
# in whatever order its search left them.
best_rss <- function(x) {
  warning(
    "$rss is the best RSS of each size here. In leaps it is a work array with other values; ",
    "summary(x)$rss is the same in both.",
    call. = FALSE
  )
  rss_by_size(x, none = NA_real_)[, 1]
}

# A row for each number of coefficients, and a column for each rank. leaps writes 1e35 for no model.
rss_by_size <- function(x, none = 1e35) {
  rss <- matrix(none, x$nvmax, x$nbest)
  if (x$intercept) rss[1, 1] <- x$nullrss
  rss[cbind(rowSums(x$which), x$rank)] <- x$statistics$rss
  rss
}

# Columns given by name, by position or by a logical vector, as a logical vector.
forced <- function(given, names, argument) {
  if (is.logical(given)) {
    if (length(given) != length(names) || anyNA(given)) {
      refuse(argument, " must have TRUE or FALSE for each of the ", length(names), " columns.")
    }
    return(unname(given))
  }
  seq_along(names) %in% find_terms(given, names, argument)
}

# Makes each column a term of its own, dummies too, and keeps those that are `offered`.
single_columns <- function(design, offered) {
  ones <- design$assign == 0
  kept <- replace(ones, !ones, offered)
  if (!all(kept)) design$x <- design$x[, kept, drop = FALSE]
  design$names <- design$names[kept]
  design$assign <- cumsum(!ones[kept])
  design$labels <- make.unique(design$names[design$assign > 0])
  design[c("terms", "frame", "row_names")] <- NULL
  design
}

print.gpusel_regsubsets <- function(x, ...) {
  warn_ignored(...)
  cat("Subset selection object\n")
  if (!is.null(x$call)) {
    cat("Call: ")
    print(x$printed_call)
  }
  cat(x$np - x$intercept, "Variables", if (x$intercept) " (and intercept)\n" else "\n")
  flags <- cbind("Forced in" = x$force.in, "Forced out" = x$force.out)
  if (x$intercept) flags <- flags[-1, , drop = FALSE]
  print(flags[order(flags[, 2] - flags[, 1]), , drop = FALSE])
  cat(x$nbest, " subsets of each size up to ", x$nvmax - x$intercept, "\n", sep = "")
  caveat <- switch(x$status,
    optimal = "",
    heuristic = " (a heuristic: not proved to be the best)",
    " (stopped early: not proved to be the best)"
  )
  cat("Selection Algorithm: ", x$method, caveat, "\n", sep = "")
  invisible(x)
}

summary.gpusel_regsubsets <- function(object, all.best = TRUE, matrix = TRUE,
                                      matrix.logical = FALSE, df = NULL, ...) {
  warn_ignored(...)
  statistics <- if (is.null(df)) object$statistics else ask(object, "leaps_statistics", df = df)
  rows <- all.best | object$rank == 1
  which <- object$which[rows, , drop = FALSE]
  outmat <- NULL
  if (matrix) {
    outmat <- if (object$intercept) which[, -1, drop = FALSE] else which
    if (!matrix.logical) outmat <- ifelse(outmat, "*", " ")
    rownames(outmat) <- paste(rownames(which), " (", object$rank[rows], ")")
  }
  statistics <- lapply(statistics[c("rsq", "rss", "adjr2", "cp", "bic")], `[`, rows)
  structure(
    c(list(which = which), statistics, list(outmat = outmat, obj = object)),
    class = c("summary.gpusel_regsubsets", "summary.regsubsets")
  )
}

print.summary.gpusel_regsubsets <- function(x, ...) {
  warn_ignored(...)
  print(x$obj)
  print(x$outmat)
  invisible(x)
}

coef.gpusel_regsubsets <- function(object, id, vcov = FALSE, ...) {
  warn_ignored(...)
  models <- lapply(leaps_models(object, id, vcov), function(model) {
    structure(model$coef, vcov = model$vcov)
  })
  if (length(models) == 1) models[[1]] else models
}

vcov.gpusel_regsubsets <- function(object, id, ...) {
  warn_ignored(...)
  models <- lapply(leaps_models(object, id, vcov = TRUE), `[[`, "vcov")
  if (length(models) == 1) models[[1]] else models
}

# The models in these rows of the summary, with their coefficients in the order of its columns.
leaps_models <- function(object, id, vcov) {
  count <- nrow(object$which)
  rows <- if (!missing(id) && (is.numeric(id) || is.logical(id))) seq_len(count)[id]
  if (!length(rows) || anyNA(rows)) refuse("id must be rows of the summary, from 1 to ", count, ".")
  models <- ask(object, "leaps_models", rows = as.array(rows), vcov = as.logical(vcov))
  lapply(models, function(model) {
    place <- object$place[object$design$assign[model$columns]]
    place <- if (object$intercept) c(1, place + 1) else place
    order <- order(place)
    names <- object$xnames[place[order]]
    list(
      coef = stats::setNames(model$coef[order], names),
      vcov = if (vcov) structure(model$vcov[order, order, drop = FALSE], dimnames = list(names, names))
    )
  })
}

plot.gpusel_regsubsets <- function(x, labels = x$xnames, main = NULL,
                                   scale = c("bic", "Cp", "adjr2", "r2"),
                                   col = grDevices::gray(seq(0, 0.9, length.out = 10)), ...) {
  scale <- match.arg(scale)
  values <- x$statistics[[c(bic = "bic", Cp = "cp", adjr2 = "adjr2", r2 = "rsq")[scale]]]
  if (all(is.na(values))) refuse("These models have no ", scale, ". Use another scale.")
  badness <- if (scale %in% c("bic", "Cp")) values else -values
  rows <- order(badness, decreasing = TRUE, na.last = FALSE)
  # Shades go by rank, since one poor model would otherwise leave all the others black.
  shade <- ceiling(rank(badness, ties.method = "min") / length(badness) * length(col))
  cells <- ifelse(x$which, shade, NA)[rows, , drop = FALSE]
  draw_names <- name_axis(as.character(labels), 1, c(NA, 5, 3, 1))
  draw_cells(t(cells), col, main = main, ...)
  draw_names()
  graphics::axis(2, seq_along(rows), signif(values[rows], 3), las = 1)
  graphics::title(ylab = scale, line = 3.8)
  invisible()
}
