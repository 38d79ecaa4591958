# No method ignores an argument in silence. R reads this file first, as others call accessor().

# A method that takes no arguments besides the result.
accessor <- function(answer) {
  function(...) {
    arguments <- list(...)
    do.call(check_unused, arguments[-1])
    answer(arguments[[1]])
  }
}

# A method's `...` would otherwise swallow a misspelt argument, and answer another question.
# Packages that were written for an lm pass their own dots on, and count on their being ignored.
check_unused <- function(..., .but = NULL) {
  unused <- without(...names() %||% character(...length()), .but)
  if (length(unused) && !is_lm_code(outside_caller())) {
    refuse("Unused argument: ", quoted(sub("^$", "an unnamed one", unused)), ".")
  }
}

# leaps and MASS ignore such arguments, and scripts written for them must still run.
warn_ignored <- function(...) {
  ignored <- if (...length()) without(...names() %||% "an unnamed argument", "useS4") # from show()
  if (length(ignored)) warning("Ignored: ", quoted(ignored), ".", call. = FALSE)
}

# R hands the arguments of print() for a list to each of its elements, and show() adds useS4.
check_printing <- function(...) check_unused(..., .but = c(names(formals(print.default)), "useS4"))
