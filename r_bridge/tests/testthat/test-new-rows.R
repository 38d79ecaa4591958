test_that("a prediction interval has the new rows' weights, or asks for them", {
  new <- mtcars[1:3, ]
  model <- lm(mpg ~ wt, mtcars, weights = 1 / hp^2)
  expected <- predict(model, new, interval = "prediction", weights = 1 / new$hp^2)
  interval <- function(fit, rows = new, ...) predict(fit, rows, interval = "prediction", ...)
  fit <- best_model(mpg ~ wt, mtcars, weights = 1 / hp^2)
  for (result in list(
    fit, best_model(model), best_subsets(mpg ~ wt, mtcars, weights = 1 / hp^2),
    ridge(mpg ~ wt, mtcars, weights = 1 / hp^2, k = 0), average(mpg ~ wt, mtcars, weights = 1 / hp^2, include = "wt"),
    best_model(mpg ~ wt, mtcars, weights = 1 / hp^2, covariance = diag(32))
  )) {
    expect_equal(interval(result), expected)
    expect_refused(interval(result, new["wt"]), "weights =, or add 'hp' to newdata")
    expect_equal(interval(result, new["wt"], weights = 1 / new$hp^2), expected)
  }
  expect_equal(broom::augment(fit, newdata = new, interval = "prediction")$.lower, unname(expected[, "lwr"]))
  expect_equal(predict(fit, new["wt"], interval = "confidence"), predict(model, new, interval = "confidence"))

  own <- transform(mtcars, w = 1 / hp^2)
  expect_equal(interval(best_model(mpg ~ wt, own, weights = "w"), as.matrix(own[1:3, ])), expected)
  given <- best_model(mpg ~ wt, mtcars, weights = own$w)
  expect_refused(interval(given), "needs those of the new rows")
  expect_equal(interval(given, own[1:3, ], weights = "w"), expected)
  expect_refused(interval(best_model(mpg ~ wt, mtcars, weights = hp / mean(hp))), "needs those of the new rows")
  expect_refused(interval(best_model(mpg ~ wt, mtcars, weights = hp, covariance = diag(1:32))), "own variances")
})

hours <- data.frame(time = as.POSIXct("2021-03-01", tz = "Asia/Tokyo") + 3600 * 0:19, y = 0:19 + sin(1:20) / 10)
in_utc <- function(time) structure(time, tzone = "UTC")

test_that("new times are read on the fitted clock", {
  new <- transform(hours, time = in_utc(time))
  for (formula in c(y ~ time, y ~ as.numeric(format(time, "%H")))) {
    for (fit in list(best_model(formula, hours), best_model(lm(formula, hours)))) {
      expect_equal(predict(fit, new), fitted(fit))
      expect_refused(predict(fit, data.frame(time = "2021-03-01 05:00")), "was POSIXct")
    }
  }
  shifts <- transform(hours, time = time[rep(c(2, 11), each = 10)])
  fit <- best_model(y ~ time, shifts, factors = "time")
  expect_equal(predict(fit, transform(shifts, time = in_utc(time))), fitted(fit))

  spans <- transform(hours, start = time[1] - 60)
  fit <- best_model(y ~ I(time - start), spans)
  expect_equal(predict(fit, spans[19:20, ]), fitted(fit)[19:20])
  expect_refused(predict(best_model(y ~ as.numeric(time - start), spans), spans[19:20, ]), "other rows")

  spans$wait <- as.difftime(rep(c(1, 24), 10), units = "days")
  batch <- batch_best_model(y ~ time, spans, by = wait)
  new <- transform(spans, wait = as.difftime(24 * as.numeric(wait), units = "hours"))
  expect_equal(predict(batch, new), fitted(batch))
})

test_that("times in text take new ones of their own kind only", {
  spelt <- list(
    number = as.character(0:19), date = format(hours$time, "%F %R"),
    instant = format(hours$time, "%FT%T+09:00"), clock = format(hours$time, "%T")
  )
  typed <- list(number = 0:19, date = hours$time, instant = hours$time, clock = as.difftime(0:19, units = "hours"))
  for (missing in c("drop", "fill")) {
    for (kind in names(spelt)) {
      fit <- best_model(y ~ time, transform(hours, time = spelt[[kind]]), missing = missing)
      expect_equal(predict(fit, data.frame(time = spelt[[kind]])), fitted(fit))
      expect_equal(predict(fit, data.frame(time = typed[[kind]])), fitted(fit))
      others <- c(spelt[names(spelt) != kind], typed[setdiff(c("number", "clock"), kind)])
      for (other in others) expect_refused(predict(fit, data.frame(time = other)), "as the fitted rows have it")
    }
  }
  fit <- best_model(y ~ day, transform(hours, day = as.Date("2021-03-01") + 0:19))
  expect_equal(predict(fit, data.frame(day = "2021-03-01")), fitted(fit)[1])
  for (other in c("05:00:00", "5", "2021-03-01T05:00Z")) {
    expect_refused(predict(fit, data.frame(day = other)), "held dates")
  }
})
