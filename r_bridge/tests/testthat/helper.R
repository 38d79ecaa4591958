# The same tests run over reticulate and over rpy2, so they use only what the package exports.

cars <- transform(mtcars, cyl = factor(cyl), gear = factor(gear, ordered = TRUE))

# The smallest RSS of each size, by an lm of every subset of the terms that `allowed` passes.
brute_force <- function(formula, data, allowed = function(chosen) TRUE) {
  terms <- terms(formula, data = data)
  labels <- attr(terms, "term.labels")
  subsets <- lapply(seq_len(2^length(labels)) - 1, function(bits) {
    labels[bitwAnd(bits, 2^(seq_along(labels) - 1)) > 0]
  })
  intercept <- attr(terms, "intercept")
  fits <- lapply(Filter(allowed, subsets), function(chosen) {
    lm(reformulate(c(if (intercept) "1" else "0", chosen), formula[[2]]), data)
  })
  as.vector(tapply(sapply(fits, deviance), sapply(fits, `[[`, "rank") - intercept, min))
}

expect_refused <- function(code, pattern) expect_error(code, pattern, class = "gpusel_input_error")

# Draws on a device that keeps nothing, and checks that something was drawn and par() is as it was.
expect_draws <- function(code) {
  pdf(NULL)
  on.exit(dev.off())
  dev.control("enable")
  margins <- par("mar")
  expect_no_warning(code)
  expect_gt(length(recordPlot()[[1]]), 3)
  expect_equal(par("mar"), margins)
}
