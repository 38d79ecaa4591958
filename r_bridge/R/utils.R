`%||%` <- function(value, otherwise) if (is.null(value)) otherwise else value

# Like setdiff(), which takes ten times as long.
without <- function(values, others) values[!values %in% others]

# Bad input, as a condition of the same class as Python's InputError gets.
refuse <- function(...) {
  stop(errorCondition(paste0(...), class = c("gpusel_input_error", "gpusel_error")))
}

quoted <- function(names, most = 8) {
  rest <- if (length(names) > most) paste(" and", length(names) - most, "more")
  paste0(paste0("'", utils::head(names, most), "'", collapse = ", "), rest)
}

say <- function(...) writeLines(strwrap(paste0(...), exdent = 2))

joined <- function(terms) vapply(terms, paste, "", collapse = " + ")
