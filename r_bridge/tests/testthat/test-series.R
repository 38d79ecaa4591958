set.seed(4)
firms <- expand.grid(year = 2001:2010, firm = letters[1:8])
firms$x <- rnorm(80)
firms$y <- 2 * firms$x + c(replicate(8, arima.sim(list(ar = 0.6), 10)))
firms$x[c(4, 25)] <- NA
shuffled <- firms[c(sample(79), 80), ]

test_that("ar1 by series equals nlme, however the rows are ordered", {
  fit <- best_model(y ~ ., shuffled, ar1 = "estimate", time = year, series = firm)
  errors <- nlme::corAR1(fit$ar1, ~ year | firm, fixed = TRUE)
  theirs <- nlme::gls(y ~ x, na.omit(firms), errors, method = "ML")
  expect_equal(coef(fit), coef(theirs), tolerance = 1e-9)
  expect_equal(c(logLik(fit)), c(logLik(theirs)), tolerance = 1e-9)
  dated <- transform(shuffled, year = as.Date(paste0(year, "-06-30")))
  expect_equal(coef(best_model(y ~ x, dated, ar1 = "estimate", time = "year", series = ~firm)), coef(fit))
  expect_equal(coef(best_model(y ~ x, firms, ar1 = "estimate", series = firm)), coef(fit))
  expect_equal(coef(ridge(y ~ ., shuffled, k = 0, ar1 = fit$ar1, time = year, series = firm)), coef(fit))
})

test_that("two-way and panel errors equal sandwich", {
  fit <- best_model(y ~ x, shuffled)
  model <- lm(y ~ x, shuffled)
  two_way <- sandwich::vcovCL(model, ~ firm + year, type = "HC3")
  for (cluster in list(~ firm + year, c("firm", "year"), shuffled[c("firm", "year")])) {
    expect_equal(vcov(robust(fit, cluster = cluster)), two_way, tolerance = 1e-9)
  }
  test <- summary(robust(fit, cluster = ~ firm + year))$fstatistic
  expect_equal(test[["value"]], coef(model)[["x"]]^2 / two_way[2, 2])
  panel <- sandwich::vcovPL(model, ~ firm + year, lag = 2, adjust = FALSE, aggregate = FALSE)
  expect_equal(vcov(robust(fit, lags = 2, time = ~year, series = ~firm)), panel, tolerance = 1e-9)
})

test_that("rows that do not follow their dates are refused", {
  expect_error(best_model(y ~ x, firms, ar1 = 0.5), "time.*year", class = "gpusel_input_error")
  expect_error(robust(best_model(y ~ x, firms), lags = 2), "time.*year", class = "gpusel_input_error")
  text <- transform(subset(shuffled, firm == "b"), year = paste0(year, "-06-30"))
  expect_error(best_model(y ~ x, text, ar1 = 0.5), "time.*year", class = "gpusel_input_error")
  expect_error(best_model(y ~ x, firms, series = firm), "for ar1", class = "gpusel_input_error")
})

test_that("a covariance may be its diagonal", {
  fit <- best_model(mpg ~ wt, mtcars, covariance = mtcars$hp)
  expect_equal(coef(fit), coef(lm(mpg ~ wt, mtcars, weights = 1 / hp)))
})

test_that("a polynomial far from zero is centred", {
  fit <- best_model(Employed ~ Year + I(Year^2), longley, min_size = 2)
  theirs <- lm(Employed ~ Year + I(Year^2), transform(longley, Year = Year - 1947))
  moved <- centred(fit, c(Year = 1947))
  expect_equal(coef(summary(moved)), coef(summary(theirs)))
  expect_equal(moved$origins, c(Year = 1947))
  expect_equal(predict(moved, longley), predict(fit, longley))
  for (result in list(fit, summary(fit), average(Employed ~ Year + I(Year^2), longley))) {
    expect_output(print(result), "Year stands for Year - 1950")
  }
})
