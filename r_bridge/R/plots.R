# Plots, in base graphics.

colours <- c(main = "#1F5FA6", mark = "#D1491F", muted = "grey65", empty = "grey94")

statistic_labels <- c(
  rss = "Residual sum of squares", rms = "Residual mean square", r2 = "R-squared",
  adj_r2 = "Adjusted R-squared", cp = "Mallows' Cp", aic = "AIC", aicc = "AICc", bic = "BIC",
  bicc = "BICc", ebic = "Extended BIC", ebicc = "Extended BICc", press = "PRESS",
  criterion = "Criterion", deviance = "Deviance", explained = "Share of the deviance explained"
)

# Opens a plot. The caller's graphical parameters win over the `defaults`.
canvas <- function(x, y, defaults, ...) {
  y <- range(y, finite = TRUE)
  # Long numbers would run into the axis's title if they were level.
  level <- max(nchar(format(pretty(y)))) <= 3 && !grepl("y", defaults$log %||% "")
  settings <- utils::modifyList(c(defaults, type = "n", las = as.integer(level), bty = "l"), list(...))
  do.call(graphics::plot, c(list(range(x, finite = TRUE), y), settings))
}

whole_axis <- function(values) graphics::axis(1, unique(round(pretty(values))))

check_kind <- function(kind, kinds) {
  if (!is.character(kind) || length(kind) != 1 || !tolower(kind) %in% kinds) {
    refuse("Unknown plot ", quoted(kind), ". Use one of ", quoted(kinds, 20), ".")
  }
  tolower(kind)
}

# Labels no wider than `inches`. Long names tend to differ at their ends, so the middle goes.
shortened <- function(labels, inches, cex) {
  short <- vapply(labels, USE.NAMES = FALSE, FUN.VALUE = "", function(label) {
    half <- min(nchar(label) %/% 2, 40):0
    ends <- substring(label, nchar(label) - half + 1)
    forms <- c(label, paste0(substring(label, 1, half), "...", ends))
    c(forms[graphics::strwidth(forms, "inches", cex) <= inches], "...")[1]
  })
  # Names that differ only in the middle lose the start that they share instead.
  for (twice in unique(short[duplicated(short)])) {
    alike <- labels[short == twice]
    shared <- sum(vapply(seq_len(min(nchar(alike))), function(i) all(startsWith(alike, substr(alike[1], 1, i))), NA))
    if (length(unique(alike)) > 1 && shared > 6) {
      short[short == twice] <- shortened(paste0("...", substring(alike, shared - 2)), inches, cex)
    }
  }
  short
}

# Sets the margins so that every name fits along one side (1 or 2), until the caller returns.
# Gives the function that draws the names.
name_axis <- function(names, side, margins, caller = parent.frame()) {
  line <- graphics::par("csi") * graphics::par("mex")
  figure <- graphics::par("fin")
  along <- figure[side] - line * sum(margins[if (side == 1) c(2, 4) else c(1, 3)])
  cex <- max(min(1.2 * along / length(names) / graphics::par("csi"), 1), 0.3)
  names <- shortened(names, 0.35 * figure[3 - side], cex)
  margins[side] <- max(graphics::strwidth(names, "inches", cex)) / line + 1
  old <- graphics::par(mar = margins)
  do.call(on.exit, list(as.call(list(graphics::par, old)), add = TRUE), envir = caller)
  function(at = seq_along(names)) {
    graphics::mtext(names, side, line = 0.4, at = at, las = 2, cex = cex * graphics::par("cex"))
  }
}

# `cells` holds positions in `col`, or NA. Its rows run along the x axis.
draw_cells <- function(cells, col, xlab = "", ylab = "", ...) {
  graphics::image(0:nrow(cells) + 0.5, 0:ncol(cells) + 0.5, cells,
    zlim = c(0.5, length(col) + 0.5), col = col, xaxt = "n", yaxt = "n", xlab = xlab, ylab = ylab, ...
  )
}

plot.gpusel_selection <- function(x, kind = NULL, criterion = NULL, ...) {
  statistics <- intersect(names(statistic_labels), names(x$table))
  kind <- kind %||% if (x$k > 0) "rss" else criterion_column(x)
  switch(kind <- check_kind(kind, c(statistics, "terms", if (!is.null(x$n_models)) "inclusion")),
    terms = plot_terms(x, criterion, ...),
    inclusion = plot(average(x, criterion), ...),
    plot_statistic(x, kind, ...)
  )
  invisible(x)
}

# The row of the table that a criterion chooses, or NULL if this search does not know.
winner <- function(x, criterion) {
  if (identical(criterion, "criterion") || is.null(criterion)) criterion <- own_criterion(x)
  unlist(ask(x, "winners", criteria = list(criterion)))
}

plot_statistic <- function(x, name, ...) {
  table <- x$table
  values <- table[[name]]
  if (!any(is.finite(values))) refuse("None of these models has a finite ", name, ".")
  across <- if (name == "cp") table$q else table$size
  shown <- c(values, if (name == "cp") pmax(across, 1))
  wide <- name %in% c("rss", "rms", "cp") && isTRUE(max(shown) > 20 * min(shown) && min(shown) > 0)
  canvas(across, shown, list(
    xlab = if (name == "cp") "Coefficients, q" else "Size", ylab = statistic_labels[[name]],
    log = if (wide) "y" else "", xaxt = "n"
  ), ...)
  whole_axis(across)
  leaders <- which(!duplicated(table$size))
  leaders <- leaders[order(across[leaders])]
  dot <- if (nrow(table) > 2000) "." else 20
  graphics::points(across[-leaders], values[-leaders], pch = dot, col = colours["muted"])
  graphics::lines(across[leaders], values[leaders], type = "o", pch = 19, col = colours["main"])
  if (name == "cp") graphics::abline(0, 1, lty = 2, untf = TRUE)
  best <- winner(x, name)
  graphics::points(across[best], values[best], cex = 2.2, lwd = 2, col = colours["mark"])
  if (x$status != "optimal") graphics::mtext("Not proved to be the best", adj = 1, cex = 0.8)
}

plot_terms <- function(x, criterion, ...) {
  table <- x$table
  best <- winner(x, criterion)
  rows <- if (nrow(table) > 80) which(!duplicated(table$size)) else seq_len(nrow(table))
  which <- which_terms(x, rows)
  uses <- colSums(which)
  shown <- order(uses, seq_along(uses) * -1)
  if (!length(shown)) refuse("There are no candidate terms to draw.")
  if (length(shown) > 50) shown <- utils::tail(shown, min(max(sum(uses > 0), 1), 80))
  draw_names <- name_axis(x$candidates[shown], 2, c(4.1, NA, 2.5, 1))
  cells <- 1 + which[, shown, drop = FALSE] * (1 + rows %in% best)
  draw_cells(cells, colours[c("empty", "main", "mark")], xlab = "Size", bty = "n", ...)
  graphics::abline(v = 0:length(rows) + 0.5, h = 0:length(shown) + 0.5, col = "white")
  sizes <- rle(table$size[rows])
  ends <- cumsum(sizes$lengths) + 0.5
  if (any(sizes$lengths > 1)) graphics::abline(v = ends, col = "white", lwd = 5)
  graphics::axis(1, ends - sizes$lengths / 2, sizes$values, tick = FALSE, line = -0.6)
  draw_names()
  if (length(best)) {
    text <- paste("Chosen by", names(best))
    graphics::mtext(text, adj = 1, line = 0.3, cex = 0.8, col = colours["mark"])
  }
}

plot.gpusel_average <- function(x, ...) {
  plot_shares(x$inclusion, "Inclusion probability", ...)
  invisible(x)
}

plot.gpusel_stability <- function(x, ...) {
  plot_shares(x$inclusion, "Inclusion frequency", ...)
  invisible(x)
}

plot.gpusel_cv <- function(x, kind = "error", size = NULL, ...) {
  if (check_kind(kind, c("error", "observed")) == "observed") {
    plot_held_out(x, size %||% x$size_1se, ...)
  } else {
    if (!is.null(size)) refuse("size belongs to the plot 'observed'.")
    plot_errors(x, ...)
  }
  invisible(x)
}

plot_held_out <- function(x, size, ...) {
  if (length(size) != 1 || !size %in% x$table$size) refuse("size must be one of ", toString(x$table$size), ".")
  table <- x$predictions
  predicted <- table[[paste0("size_", size)]]
  plot_rows(predicted, table$observed, c(paste("Held-out prediction at size", size), "Observed"), ...)
  graphics::abline(0, 1, lty = 3)
}

# A point for each row. `labels` are those of the two axes.
plot_rows <- function(across, up, labels, ...) {
  canvas(across, up, list(xlab = labels[1], ylab = labels[2]), ...)
  graphics::points(across, up, pch = if (length(up) > 5000) "." else 20, col = colours["main"])
}

plot_errors <- function(x, ...) {
  size <- x$table$size
  is_linear <- is.null(x$design$family)
  error <- if (is_linear) x$table$mse else x$table$deviance
  if (!any(is.finite(error))) refuse("No size has a finite error.")
  least <- min(error)
  wide <- least > 0 && max(error[is.finite(error)]) > 20 * least
  low <- pmax(error - x$table$se, if (wide) least / 3 else 0)
  high <- error + x$table$se
  canvas(size, c(low, error, high), list(
    xlab = "Size", ylab = paste("Cross-validated mean", if (is_linear) "squared error" else "deviance"),
    log = if (wide) "y" else "", xaxt = "n"
  ), ...)
  whole_axis(size)
  marked <- match(c(x$size_min, x$size_1se), size)
  graphics::abline(h = high[marked[1]], lty = 2, col = colours["muted"])
  graphics::segments(size, low, size, high, col = colours["muted"])
  graphics::lines(size, error, type = "o", pch = 19, cex = 0.8, col = colours["main"])
  graphics::points(size[marked], error[marked], pch = c(1, 0), cex = 2.2, lwd = 2, col = colours["mark"])
  text <- paste(c("Least error: size", "Within one standard error: size"), size[marked])
  graphics::legend("topright", text, pch = c(1, 0), col = colours["mark"], cex = 0.8, bty = "n")
}

plot_shares <- function(shares, label, xlab = label, col = colours["main"], ...) {
  shown <- rev(utils::head(sort(shares, decreasing = TRUE), 30))
  draw_names <- name_axis(names(shown), 2, c(4.1, NA, 2.5, 1.5))
  draw_names(graphics::barplot(unname(shown),
    horiz = TRUE, xlim = 0:1, xlab = xlab, col = col, border = NA, yaxs = "i", ...
  ))
  graphics::abline(v = 0.5, lty = 3)
  if (length(shown) < length(shares)) {
    graphics::mtext(paste("The 30 largest of", length(shares)), adj = 1, line = 0.3, cex = 0.8)
  }
}

diagnostic_plots <- c("residuals", "qq", "scale_location", "leverage", "observed")

plot.gpusel_fit <- function(x, kind = "residuals", which = NULL, ...) {
  if (is.numeric(kind) || !is.null(which)) {
    graphics::plot(as_lm(x), which = which %||% kind, ...)
    return(invisible(x))
  }
  kind <- check_kind(kind, diagnostic_plots)
  rows <- ask(x, "diagnostics")
  standard <- rows$standardized_residuals
  if (!kind %in% c("residuals", "observed") && !any(is.finite(standard))) {
    refuse("This fit has no standardised residuals. Use the plot 'residuals' or 'observed'.")
  }
  quantiles <- function() stats::qqnorm(standard, plot.it = FALSE)$x
  axes <- switch(kind,
    residuals = if (is.null(rows$pearson_residuals)) {
      list(Fitted = rows$fitted, Residual = rows$residuals)
    } else {
      list(Fitted = rows$fitted, "Pearson residual" = rows$pearson_residuals)
    },
    qq = list("Normal quantile" = quantiles(), "Standardised residual" = standard),
    scale_location = list(Fitted = rows$fitted, "Root of |standardised residual|" = sqrt(abs(standard))),
    leverage = list(Leverage = rows$leverage, "Standardised residual" = standard),
    observed = list(Fitted = rows$fitted, Observed = rows$fitted + rows$residuals)
  )
  plot_rows(axes[[1]], axes[[2]], names(axes), ...)
  if (kind %in% c("residuals", "leverage")) graphics::abline(h = 0, lty = 3)
  if (kind %in% c("qq", "observed")) graphics::abline(0, 1, lty = 3)
  oddness <- if (kind == "leverage") rows$cooks_distance else abs(rows$pearson_residuals %||% rows$residuals)
  odd <- utils::head(order(-oddness, na.last = NA), 3)
  name_points(axes[[1]][odd], axes[[2]][odd], row_names(x$design)[odd])
  invisible(x)
}

# Each name points inwards, and one that would meet a higher one moves down.
name_points <- function(x, y, names) {
  names <- shortened(names, 0.3 * graphics::par("pin")[1], 0.75)
  reach <- 2 * max(graphics::strwidth(names, cex = 0.75), 0)
  height <- 1.4 * graphics::strheight("M", cex = 0.75)
  for (i in order(-y)) {
    above <- seq_along(y) != i & y > y[i] - height / 2 & abs(x - x[i]) < reach & y < y[i] + height
    if (any(above & y >= y[i])) y[i] <- min(y[above]) - height
  }
  side <- ifelse(x > mean(graphics::par("usr")[1:2]), 2, 4)
  graphics::text(x, y, names, pos = side, cex = 0.75, xpd = TRUE)
}

plot.gpusel_ridge <- function(x, kind = "trace", ...) {
  labels <- c(
    trace = "Coefficient at unit length", vif = "Variance inflation factor", gcv = "GCV",
    loocv = "Mean squared leave-one-out error", mse = "Squared error of the coefficients"
  )
  kind <- check_kind(kind, c(names(labels), "l_curve", "residuals", "observed"))
  if (kind %in% c("residuals", "observed")) {
    fitted <- stats::fitted(x)
    residuals <- stats::residuals(x)
    if (kind == "residuals") {
      plot_rows(fitted, residuals, c("Fitted", "Residual"), ...)
    } else {
      plot_rows(fitted, fitted + residuals, c("Fitted", "Observed"), ...)
    }
    graphics::abline(0, if (kind == "observed") 1 else 0, lty = 3)
    return(invisible(x))
  }
  curves <- ask(x, "curves", kind = kind)
  k <- curves$k
  values <- curves$values
  text <- paste0("k = ", signif(x$k, 3), if (x$rule != "given") paste0(" (", x$rule, ")"))
  if (kind == "l_curve") {
    canvas(values[, 1], values[, 2], list(
      xlab = "Length of the residuals", ylab = "Length of the penalised coefficients", log = "xy"
    ), ...)
    graphics::lines(values, col = colours["main"])
    graphics::points(values[min(sum(k < x$k) + 1, length(k)), , drop = FALSE], pch = 19, col = colours["mark"])
    graphics::mtext(text, cex = 0.8, col = colours["mark"])
    return(invisible(x))
  }
  limits <- switch(kind,
    trace = values,
    vif = c(min(max(values[1, ]), curves$vif_limit) / 300, max(values, curves$vif_limit)),
    mse = range(values[, 1]) / c(10, 1),
    around_minimum(values)
  )
  # Beyond these, every curve has left the plot.
  inside <- which(rowSums(values >= min(limits) & values <= max(limits), na.rm = TRUE) > 0)
  k_limits <- k[pmin(pmax(range(inside) + c(-2, 2), 1), length(k))]
  canvas(c(k_limits, if (x$k > k[1] && x$k < max(k)) x$k), limits, list(
    xlab = "Ridge parameter k", ylab = labels[[kind]],
    log = if (kind %in% c("vif", "mse") && min(limits) > 0) "xy" else "x"
  ), ...)
  names <- switch(kind,
    trace = ,
    vif = utils::tail(names(x$coefficients), ncol(values)),
    mse = c("MSE", "variance", "squared bias")
  )
  named_curves(k, values, names, switch(kind, vif = "bottomleft", mse = "topleft", "topright"))
  graphics::abline(h = switch(kind, trace = 0, vif = curves$vif_limit), lty = 3)
  ends <- 10^graphics::par("usr")[1:2]
  place <- min(max(x$k, ends[1]), ends[2])
  graphics::abline(v = place, lty = 2, col = colours["mark"])
  graphics::mtext(text, at = place, cex = 0.8, col = colours["mark"])
  invisible(x)
}

# Limits that cut off the top, where the curve's rise would flatten its dip.
around_minimum <- function(error) {
  least <- min(error)
  height <- max(4 * (min(error[1], error[length(error)]) - least), 0.05 * least)
  c(least, min(max(error), least + height))
}

# The eight curves that reach furthest get a colour and a name.
named_curves <- function(k, values, names, corner) {
  named <- sort(utils::head(order(-apply(abs(values), 2, max)), 8))
  palette <- c(colours[["main"]], grDevices::palette.colors(9)[c(2, 4, 8, 3, 7, 1, 9)])[seq_along(named)]
  if (ncol(values) > 8) graphics::matlines(k, values[, -named], lty = 1, col = "grey85")
  graphics::matlines(k, values[, named], lty = 1, lwd = 1.6, col = palette)
  if (length(names)) {
    names <- shortened(names[named], 0.3 * graphics::par("pin")[1], 0.75)
    graphics::legend(corner, names, col = palette, lwd = 1.6, cex = 0.75, seg.len = 1, bty = "n")
  }
}
