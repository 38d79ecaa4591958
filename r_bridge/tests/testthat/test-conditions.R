test_that("Python's errors are R's, with the same message", {
  error <- expect_error(best_subsets(mpg ~ ., mtcars, nbest = 0), class = "gpusel_input_error")
  expect_equal(conditionMessage(error), "nbest must be a whole number of at least 1, not 0.0.")
})

test_that("Python's warnings are R's, each time", {
  set.seed(1)
  x <- matrix(rnorm(200 * 100), 200)
  for (time in 1:2) {
    expect_warning(
      found <- best_subsets(x, rnorm(200), time_limit = 0.1), "time limit of 0.1 s",
      class = "gpusel_time_limit"
    )
    expect_equal(found$status, "time_limit")
  }
})

test_that("the installer never takes a bare name, which pip would look up on PyPI", {
  expect_refused(install_gpusel("gpusel==0.1"), "folder of a gpusel checkout")
})
