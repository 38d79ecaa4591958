# Coefficients about a round origin within the data.

centred <- function(x, origins = NULL) {
  x <- chosen_model(x)
  if (!inherits(x, c("gpusel_fit", "gpusel_average", "gpusel_ridge"))) {
    refuse("centred() takes a fit, an average or a ridge regression.")
  }
  if (length(origins) && is.null(names(origins))) refuse("origins must be named by their variables.")
  structure(ask(x, "centred", origins = if (length(origins)) as.list(origins)), robust = attr(x, "robust"))
}

# Prints the coefficients about another origin, if Python chose one. Returns whether it did.
print_centred <- function(x, columns = TRUE) {
  printed <- .subset2(x, "printed")
  if (is.null(printed)) {
    return(FALSE)
  }
  say(printed$note)
  print(r_names(printed$table, x$design)[, columns], digits = 8, na.print = "")
  TRUE
}
