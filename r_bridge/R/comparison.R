# Tables of several models, for a report. Each is a data frame, so knitr::kable() writes it out.

compare_fits <- function(..., criterion = NULL) {
  models <- list(...)
  if (length(models) == 1 && is.list(models[[1]]) && !is.object(models[[1]])) models <- models[[1]]
  models <- lapply(models, comparable)
  names <- names(models) %||% character(length(models))
  names[!nzchar(names)] <- paste("Model", which(!nzchar(names)))
  sent <- lapply(unname(models), function(model) list(design = for_python(model$design), state = model$state))
  found <- python("compare", models = sent, names = strings(names), criterion = criterion)
  # Only R knows which name is an intercept's.
  tables <- Map(function(table, model) r_names(table, model$design), found$by_model, models)
  coefficients <- unique(unlist(lapply(tables, rownames), use.names = FALSE))
  across_models <- function(column) {
    cells <- lapply(tables, function(table) table[match(coefficients, rownames(table)), column])
    matrix(unlist(cells), length(coefficients), dimnames = list(coefficients, names))
  }
  structure(
    list(
      coefficients = across_models("estimate"), std_errors = across_models("std_error"),
      measures = found$measures, criteria = found$criteria, notes = as.character(found$notes)
    ),
    class = "gpusel_comparison"
  )
}

comparable <- function(model) {
  model <- chosen_model(model)
  if (inherits(model, c("gpusel_fit", "gpusel_average", "gpusel_ridge"))) {
    return(model)
  }
  if (!inherits(model, "lm")) {
    refuse(
      "compare_fits() takes fitted models and a criterion, not a ", class(model)[1], ". ",
      "For stars and other styles, give the fits to modelsummary."
    )
  }
  fit_model(model)
}

# Two rows for each coefficient, and then one for each statistic. The cells are text.
as.data.frame.gpusel_comparison <- function(x, row.names = NULL, optional = FALSE, digits = 4, ...) {
  check_unused(..., .but = c("stringsAsFactors", "check.names", "fix.empty.names")) # from data.frame()
  cells <- function(values, text) matrix(ifelse(is.na(values), "", text), nrow(values), ncol(values))
  significant <- function(values) sub("[.]$", "", formatC(values, digits, format = "g", flag = "#"))
  estimates <- cells(x$coefficients, significant(x$coefficients))
  errors <- cells(x$std_errors, paste0("(", significant(x$std_errors), ")"))
  in_pairs <- order(rep(seq_len(nrow(estimates)), 2))

  statistics <- rbind(x$measures, x$criteria)
  # A criterion matters by its differences, however large it is.
  is_criterion <- seq_len(nrow(statistics)) > nrow(x$measures) & rownames(statistics) != "weight"
  text <- cells(statistics, significant(statistics))
  text[is_criterion, ] <- cells(statistics, sprintf("%.2f", statistics))[is_criterion, ]
  text[rownames(statistics) == "weight", ] <- sprintf("%.3f", statistics[rownames(statistics) == "weight", ])
  text[rownames(statistics) == "n", ] <- sprintf("%.0f", statistics["n", ])

  table <- rbind(rbind(estimates, errors)[in_pairs, , drop = FALSE], text)
  colnames(table) <- colnames(x$coefficients)
  term <- c(rbind(rownames(x$coefficients), ""), rownames(statistics))
  data.frame(term, table, row.names = row.names, check.names = FALSE)
}

print.gpusel_comparison <- function(x, digits = 4, ...) {
  check_printing(...)
  table <- as.data.frame(x, digits = digits)
  print(`rownames<-`(as.matrix(table[-1]), table[[1]]), quote = FALSE, right = TRUE)
  cat("\n")
  say(c("Standard errors are in brackets.", x$notes))
  invisible(x)
}

model_table <- function(x, criterion = NULL, top = NULL) {
  if (inherits(x, c("gpusel_fit", "gpusel_cv"))) x <- x$selection
  if (!inherits(x, "gpusel_selection")) refuse("model_table() takes a selection, such as that of all_subsets().")
  table <- ask(x, "coefficients", criterion = criterion, top = top)
  table <- as.data.frame(table, optional = TRUE)
  if (x$design$intercept) names(table)[1] <- "(Intercept)"
  table[] <- lapply(table, function(column) replace(column, is.nan(column), NA))
  `row.names<-`(table, NULL)
}
