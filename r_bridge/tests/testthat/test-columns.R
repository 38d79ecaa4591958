test_that("SPSS's missing codes are missing, wherever they stand", {
  skip_if_not_installed("haven")
  spss <- function(values, ...) haven::labelled_spss(values, c(refused = -99), ...)
  plain <- transform(mtcars, wt = replace(wt, 1:5, NA), mpg = replace(mpg, 6, NA), carb = replace(carb, 7, NA))
  coded <- mtcars
  coded$wt <- spss(replace(mtcars$wt, 1:5, -99), na_values = -99)
  coded$mpg <- spss(replace(mtcars$mpg, 6, 999), na_range = c(900, 1000))
  coded$carb <- spss(replace(mtcars$carb, 7, 99), na_values = 99)
  expected <- lm(mpg ~ wt + hp, plain, weights = carb)
  for (fit in list(
    best_model(mpg ~ wt + hp, coded, weights = carb),
    best_model(coded[c("wt", "hp")], coded$mpg, weights = coded$carb),
    with(coded, best_model(mpg ~ wt + hp, weights = carb))
  )) {
    expect_equal(nobs(fit), 25)
    expect_equal(coef(fit), coef(expected))
    expect_equal(predict(fit, coded), predict(expected, plain))
  }
  expect_equal(coef(update(as_lm(best_model(mpg ~ wt + hp, coded, weights = carb)))), coef(expected))
  expect_equal(coef(best_model(mpg ~ I(wt^2), coded)), coef(lm(mpg ~ I(wt^2), plain)))
  expect_equal(nobs(best_model(hp ~ qsec, coded, subset = wt < 3)), sum(plain$wt < 3, na.rm = TRUE))
  expect_equal(sum(batch_ridge(hp ~ qsec, coded, by = carb)$table$n), 31)
})

test_that("an integer64 is its value, and a long code keeps all its digits", {
  skip_if_not_installed("bit64")
  set.seed(1)
  plain <- data.frame(gdp = round(runif(60, 3e9, 9e9)), id = rep(0:2, 20))
  plain$y <- plain$gdp / 1e9 + 3 * (plain$id == 1) + rnorm(60)
  big <- transform(plain, gdp = bit64::as.integer64(gdp), id = bit64::as.integer64("1234567890123456789") + id)
  expected <- lm(y ~ gdp, plain)
  for (fit in list(best_model(y ~ gdp, big), best_model(big["gdp"], big$y))) {
    expect_equal(coef(fit), coef(expected))
    expect_equal(predict(fit, big), fitted(expected))
  }
  expect_equal(coef(update(as_lm(best_model(y ~ gdp, big)))), coef(expected))
  expect_equal(best_model(y ~ gdp, big, weights = gdp)$rss, deviance(lm(y ~ gdp, plain, weights = gdp)))

  expected <- lm(y ~ factor(id), plain)
  for (data in list(big, transform(plain, id = id + 1e15))) {
    fit <- best_model(y ~ factor(id), data)
    expect_equal(fit$rss, deviance(expected))
    expect_equal(predict(fit, data[2, ]), fitted(expected)[2])
    expect_equal(batch_ridge(y ~ gdp, data, by = id)$table$n, rep(20, 3))
  }
  expect_equal(names(coef(best_model(y ~ factor(id), big)))[2], "factor(id)1234567890123456790")
})

test_that("text holds numbers by Python's rule", {
  typed <- transform(mtcars, wt = replace(as.character(round(wt)), 3, "x"))
  expect_refused(best_model(mpg ~ wt, typed), "'wt' should hold numbers, but row 3 has 'x'")
  expect_refused(best_model(typed, "mpg"), "row 3 has 'x'")
  expect_equal(best_model(mpg ~ factor(wt), typed, min_size = 4)$rss, deviance(lm(mpg ~ wt, typed)))
  expect_equal(nobs(best_model(mpg ~ wt, typed, subset = wt != "x")), 31)

  commas <- transform(mtcars, hp = replace(paste0(hp, ",5"), 4, "n/a"))
  plain <- transform(mtcars, hp = replace(hp + 0.5, 4, NA))
  fit <- best_model(mpg ~ hp, commas)
  expect_equal(coef(fit), coef(lm(mpg ~ hp, plain)))
  expect_equal(coef(update(as_lm(fit))), coef(fit))
  expect_equal(predict(fit, commas), predict(fit, plain))
  expect_output(print(fit), "Text read as numbers: 'hp'")
})

test_that("new dates, times and durations are put in the fitted unit, or refused", {
  days <- data.frame(day = as.Date("2020-01-01") + 1:50, y = 1:50 + sin(1:50))
  days$time <- as.POSIXct(format(days$day), tz = "Asia/Tokyo")
  days$span <- as.difftime(1:50, units = "days")
  for (formula in c(y ~ day, y ~ as.numeric(day))) {
    fit <- best_model(formula, days)
    expect_equal(predict(fit, data.frame(day = days$time)), fitted(fit))
    expect_refused(predict(fit, data.frame(day = 5)), "was Date in the fit, but is numeric")
  }
  fit <- best_model(y ~ time, days)
  expect_equal(predict(fit, data.frame(time = days$day)), fitted(fit))
  fit <- best_model(y ~ span, days)
  expect_equal(predict(fit, data.frame(span = as.difftime(24 * 1:50, units = "hours"))), fitted(fit))
  expect_refused(predict(best_model(mpg ~ wt, mtcars), data.frame(wt = days$day)), "was numeric")
})

test_that("new rows use the summaries of the fitted ones", {
  fit <- best_model(mpg ~ I(wt > median(wt)) + I(scale(hp)^2) + I((qsec - mean(qsec)) / sd(qsec)), mtcars, min_size = 3)
  expect_equal(predict(fit, mtcars[1:3, ]), fitted(fit)[1:3])
  expect_equal(predict(as_lm(fit), mtcars[1:3, ]), fitted(fit)[1:3])
})

test_that("a formula may index a matrix, or hold a function of its own", {
  m <- as.matrix(mtcars)
  formula <- m[, 1] ~ I(m[, 6]^2) + factor(m[, 2]) + ave(m[, 4], m[, 9], FUN = function(v) v - mean(v))
  expect_equal(coef(best_model(formula, min_size = 4)), coef(lm(formula)))
  expect_equal(batch_best_model(formula, by = m[, 9], min_size = 4)$table$rss[2], {
    m <- m[m[, 9] == 1, ]
    deviance(lm(formula))
  })
})

test_that("text in the wrong encoding is refused with its cause", {
  data <- transform(mtcars[c("mpg", "wt")], site = rep(c("S\xfcd", "Nord"), 16))
  Encoding(data$site) <- "UTF-8"
  expect_refused(best_model(mpg ~ ., data), "'S<fc>d' is not valid UTF-8")
  expect_refused(best_model(mpg ~ wt + factor(site), data), "fileEncoding")
  expect_refused(batch_best_model(mpg ~ wt, data, by = site), "fileEncoding")
  expect_equal(best_model(mpg ~ ., data, exclude = "site")$terms, "wt")
})

test_that("a column keeps its backticks beside the interaction of its name", {
  data <- cbind(mtcars, `wt:hp` = mtcars$qsec)
  model <- lm(mpg ~ wt * hp + `wt:hp`, data)
  expect_equal(coef(best_model(model, include = c("wt:hp", "`wt:hp`"))), coef(model))
})

test_that("a factor is no response, however it comes", {
  expect_refused(best_model(cyl ~ wt, cars), "'cyl' is a factor")
  expect_refused(best_model(cbind(cyl) ~ wt, cars), "'cyl' is a factor")
  expect_refused(ridge(cbind(mpg, factor(am)) ~ wt, cars), "'factor\\(am\\)' is a factor")
  expect_refused(batch_best_model(cbind(mpg, am) ~ wt, cars, factors = "am"), "'am' is a factor")
  expect_refused(ridge(cars["wt"], cars[c("mpg", "gear")]), "'gear' is a factor")
  expect_refused(best_model(lm(cbind(cyl) ~ wt, cars)), "'cyl' is a factor")
  expect_equal(coef(best_model(as.numeric(as.character(cyl)) ~ wt, cars)), coef(lm(cyl ~ wt, mtcars)))
  expect_equal(coef(best_model(I(cyl == "8") ~ wt, cars)), coef(lm(cyl == 8 ~ wt, mtcars)))
})

test_that("a note counts all of a variable's missing cells", {
  air <- transform(airquality, half = replace(factor(Day %% 3), 1:4, NA))
  note <- function(result) grep("Missing cells", result$notes, value = TRUE)
  batch <- batch_best_model(Ozone ~ ., air, by = Month)
  expect_equal(note(batch), "Missing cells: 37 in Ozone, 7 in Solar.R, 4 in half.")
  expect_equal(note(get_model(batch, 5)), "Missing cells: 5 in Ozone, 4 in Solar.R, 4 in half.")
  expect_equal(note(best_model(Ozone ~ ., air, na.action = na.pass)), note(batch))
  expect_equal(note(best_model(as.matrix(airquality[-1]), air$Ozone)), "Missing cells: 37 in y, 7 in Solar.R.")
})
