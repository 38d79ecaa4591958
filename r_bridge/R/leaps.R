# A replacement for leaps::leaps(), written from its help page and its output.

leaps <- function(x, y, wt = rep(1, NROW(x)), int = TRUE, method = c("Cp", "adjr2", "r2"),
                  nbest = 10, names = NULL, df = NROW(x), strictly.compatible = TRUE) {
  method <- match.arg(method)
  x <- as.matrix(x)
  count <- ncol(x)
  if (is.null(names) && !strictly.compatible) names <- colnames(x)
  names <- names %||% if (count <= 35) c(1:9, LETTERS)[seq_len(count)] else as.character(seq_len(count))
  if (length(names) != count) refuse("names must name each of the ", count, " columns.")
  found <- regsubsets.default(unname(x), y, weights = wt, nbest = nbest, nvmax = count, intercept = int)
  models <- summary(found, matrix = FALSE, df = if (df != nrow(x)) df - int)
  which <- models$which[, int + seq_len(count), drop = FALSE]
  colnames(which) <- names
  result <- list(which = which, label = c(if (int) "(Intercept)", names), size = unname(rowSums(which)) + int)
  result[[method]] <- models[[c(Cp = "cp", adjr2 = "adjr2", r2 = "rsq")[method]]]
  result
}
