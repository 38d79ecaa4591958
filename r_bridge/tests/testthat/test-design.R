test_that("a formula and its data can be given in each usual way", {
  expected <- best_subsets(Fertility ~ ., swiss)$table
  expect_equal(expected$rss[-1], c(4015.235656, 3054.168681, 2422.245257, 2158.069487, 2105.04293))
  expect_equal(best_subsets(Fertility ~ ., data = swiss)$table, expected)
  expect_equal(best_subsets(data = swiss, formula = Fertility ~ .)$table, expected)
  expect_equal(best_subsets(swiss, Fertility ~ .)$table, expected)
  expect_equal(best_subsets(swiss, "Fertility")$table, expected)
  expect_equal(best_subsets(swiss[-1], swiss$Fertility)$table, expected)
  expect_equal(best_subsets(as.matrix(swiss[-1]), swiss$Fertility)$table, expected)
  expect_equal(with(swiss, best_subsets(Fertility ~ Education))$table$rss[2], expected$rss[2])
})

test_that("factors, splines and interactions enter whole, and under the hierarchy", {
  formula <- mpg ~ cyl * wt + gear + splines::ns(hp, 2) + qsec + I(qsec^2)
  allowed <- function(chosen) {
    (!"cyl:wt" %in% chosen || all(c("cyl", "wt") %in% chosen)) &&
      (!"I(qsec^2)" %in% chosen || "qsec" %in% chosen)
  }
  expect_equal(best_subsets(formula, cars)$table$rss, brute_force(formula, cars, allowed))
})

test_that("no result depends on the contrasts or the reference level", {
  releveled <- transform(cars, cyl = relevel(cyl, "8"))
  for (formula in c(mpg ~ cyl + gear + wt, mpg ~ cyl:wt + gear:wt, mpg ~ cyl + gear + wt - 1)) {
    expected <- brute_force(formula, cars)
    expect_equal(best_subsets(formula, cars)$table$rss, expected)
    expect_equal(best_subsets(formula, releveled)$table$rss, expected)
    expect_equal(best_subsets(formula, cars, contrasts = list(cyl = "contr.sum"))$table$rss, expected)
  }
  expect_equal(fitted(ridge(mpg ~ cyl + wt, cars, k = 1)), fitted(ridge(mpg ~ cyl + wt, releveled, k = 1)))
})

test_that("shifting the origin of a polynomial surface changes no subset and no prediction", {
  set.seed(1)
  near <- data.frame(e = sample(200, 80), n = sample(200, 80), f = gl(2, 40), w = runif(80))
  near$z <- with(near, (e / 100)^3 - e * n / 1e4 + n * (f == 2) / 100 + rnorm(80, sd = 0.1))
  formula <- z ~ e * n + I(e^2) + I(e^3) + I(e^2):n + f * n + I(e * w) + log(w)
  expected <- best_subsets(formula, near, exclude = "I(e * w)")
  far <- transform(near, e = e + 4e6, n = n + 5e5)
  found <- best_subsets(formula, far, exclude = "I(e * w)")
  expect_equal(found$table[c("terms", "rss")], expected$table[c("terms", "rss")])
  expect_equal(predict(found, far, interval = "prediction"), predict(expected, near, interval = "prediction"))
  middling <- transform(near, e = e + 1000, n = n + 3000)
  full <- best_model(formula, middling, min_size = 10)
  expect_equal(coef(summary(full)), coef(summary(lm(formula, middling))), tolerance = 1e-6)
})

test_that("subset, weights and offset are lm's", {
  data <- transform(swiss, w = 1:47)
  fit <- best_model(Fertility ~ Catholic + offset(Examination), data,
    subset = Agriculture > 20, weights = w, offset = Education / 2, min_size = 1
  )
  expected <- lm(Fertility ~ Catholic + offset(Examination), data,
    subset = Agriculture > 20, weights = w, offset = Education / 2
  )
  expect_equal(coef(fit), coef(expected))
  expect_equal(fitted(fit), fitted(expected))
  expect_equal(fitted(as_lm(fit)), fitted(expected))
  expect_equal(coef(update(as_lm(fit))), coef(expected))
  expect_equal(predict(fit, data, offset = data$Education / 2), predict(expected, data))
  expect_equal(predict(fit, data), predict(expected, data))
  expect_equal(best_subsets(Fertility ~ ., data, weights = "w")$table$rss[2], 73674.05993)
  zeroed <- best_subsets(Fertility ~ ., swiss, weights = rep(0:1, c(10, 37)))
  expect_equal(zeroed$table$cp[2], 12.715086, tolerance = 1e-7)
})

test_that("arguments are found from inside a function, and through its dots", {
  formula <- mpg ~ wt + hp
  inner <- function(...) best_subsets(formula, mtcars, ...)
  outer <- function(own) inner(weights = own)
  expect_equal(outer(1:32)$table$rss[3], deviance(lm(formula, mtcars, weights = 1:32)))
})

test_that("integer and logical columns with NA cross over intact", {
  data <- data.frame(y = swiss$Fertility, count = swiss$Education, flag = swiss$Catholic > 50)
  data$count[3] <- NA
  data$flag[7] <- NA
  expected <- lm(y ~ ., data)
  integers <- cbind(count = data$count, flagTRUE = data$flag)
  expect_type(integers, "integer")
  for (fit in list(best_model(y ~ ., data, min_size = 2), best_model(integers, data$y, min_size = 2))) {
    expect_equal(coef(fit), coef(expected))
    expect_equal(residuals(fit), residuals(expected))
    expect_equal(residuals(as_lm(fit)), residuals(expected))
    expect_equal(c(fit$n, fit$n_dropped), c(45, 2))
  }
  logicals <- best_model(cbind(flag = data$flag), data$count, min_size = 1)
  expect_equal(unname(coef(logicals)), unname(coef(lm(count ~ flag, data))))
})

test_that("every model uses the search's rows, and na.action is obeyed", {
  complete <- na.omit(airquality)
  found <- best_subsets(Ozone ~ ., airquality)
  expect_equal(coef(as_lm(found, size = 1)), coef(lm(Ozone ~ Temp, complete)))
  expect_equal(nobs(update(as_lm(found, size = 1))), nrow(complete))
  padded <- residuals(lm(Ozone ~ ., airquality, na.action = na.exclude))
  expect_equal(residuals(best_subsets(Ozone ~ ., airquality, na.action = na.exclude), 5), padded)
  expect_equal(residuals(best_subsets(airquality, "Ozone", na.action = na.exclude), 5), padded)
  expect_error(best_subsets(airquality, "Ozone", na.action = na.fail), "missing values")
  expect_equal(best_subsets(Ozone ~ ., airquality, exclude = "Solar.R")$n, 116)
  expect_equal(best_subsets(Ozone ~ . - Solar.R, airquality)$n, 116)
})

test_that("a table with factors and missing cells goes from search to prediction", {
  skip_if_not_installed("MASS")
  data <- MASS::Cars93[c("Price", "Type", "AirBags", "Model", "Make", "Weight", "Luggage.room")]
  expect_refused(best_model(Price ~ ., data), "exclude = c\\(\"Model\", \"Make\"\\)")
  fit <- best_model(Price ~ . - Model - Make, data, max_size = 1)
  expect_output(print(fit), "Missing cells: 11 in Luggage.room")
  expect_equal(coef(update(as_lm(fit))), coef(lm(Price ~ Weight, na.omit(data))))
  # No van is complete, so the fit has no such level.
  shrunk <- ridge(Price ~ . - Model - Make, data, na.action = na.exclude)
  expect_equal(predict(shrunk, data), fitted(shrunk))
})

test_that("ordered factors, one-column matrices and tibbles cross over intact", {
  data <- transform(cars, mpg = scale(mpg), wt = scale(wt))
  expected <- lm(mpg ~ gear + wt, data)
  expect_equal(coef(best_model(mpg ~ gear + wt, data, min_size = 3)), coef(expected))
  expect_equal(best_subsets(data$wt, data$mpg)$table$rss[2], deviance(lm(mpg ~ wt, data)))
  skip_if_not_installed("tibble")
  tibble <- tibble::as_tibble(data)
  for (fit in list(
    best_model(mpg ~ gear + wt, tibble, min_size = 3),
    best_model(tibble[c("gear", "wt")], tibble["mpg"], min_size = 3)
  )) {
    expect_equal(coef(fit), coef(expected))
    expect_equal(predict(fit, tibble), predict(expected, tibble))
  }
})

test_that("names cross over intact, and are never run", {
  skip_if_not(l10n_info()$`UTF-8`)
  names <- c("Gr\u00f6\u00dfe", "\u4fa1\u683c", "a b", "stop('run')", iconv("\u00e9t\u00e9", "UTF-8", "latin1"))
  data <- setNames(swiss, c("\u03c8", names))
  by_formula <- best_subsets(reformulate(".", as.name("\u03c8")), data, include = names[2])
  for (found in list(by_formula, best_subsets(data, "\u03c8", include = names[2]))) {
    fit <- get_model(found, 5)
    expect_equal(found$table$terms[[1]], names[2])
    expect_equal(names(coef(fit))[-1], names)
    expect_equal(predict(fit, data), predict(as_lm(fit), data))
    expect_output(print(found), names[2], fixed = TRUE)
  }
  data[[names[1]]][2] <- Inf
  expect_refused(best_subsets(data, "\u03c8"), names[1])
})

test_that("include, exclude and groups take any spelling of a term", {
  found <- best_subsets(mpg ~ wt * hp + qsec + am + drat, mtcars,
    include = "hp : wt", exclude = "drat", groups = list(speed = c("qsec", "am", "drat"))
  )
  expect_equal(found$table$terms, list(c("wt", "hp", "wt:hp"), c("wt", "hp", "speed", "wt:hp")))
  expected <- lm(mpg ~ wt * hp + qsec + am, mtcars)
  expect_equal(predict(found, mtcars, size = 5), fitted(expected))
  expect_equal(coef(as_lm(found, 5)), coef(expected))
  expect_equal(best_subsets(swiss, "Fertility", exclude = "Catholic")$table$cp[2], 23.062028, tolerance = 1e-7)
})

test_that("a copied column, a constant and a factor of one level are named as aliased", {
  data <- transform(swiss, copy = 2 * Agriculture, one = 1, site = "a")
  found <- best_subsets(Fertility ~ ., data)
  expect_equal(found$aliased, c("copy", "one", "site"))
  expect_equal(unname(coef(found, 2)), c(74.233689, -0.78832926, 0.11092095), tolerance = 1e-7)
  shrunk <- ridge(Fertility ~ ., data, k = 0.1)
  expect_equal(predict(shrunk, data), fitted(shrunk))
})

test_that("bad input is refused by name", {
  expect_refused(best_subsets(mpg ~ ., cbind(mtcars, name = rownames(mtcars))), "exclude = c\\(\"name\"\\)")
  expect_refused(best_subsets(mpg ~ ., transform(mtcars, hp = replace(hp, 4, "ten"))), "'hp'.*'ten'")
  expect_refused(best_subsets(Species ~ ., iris), "'Species' is a factor")
  expect_refused(best_subsets(mpg ~ ., mtcars, include = "weight"), "'weight'")
  expect_refused(best_subsets(mpg ~ ., mtcars, weights = 1:3), "weights has 3 rows")
  expect_refused(best_subsets(mpg ~ ., mtcars, nbest = NA), "nbest")
  expect_refused(best_subsets(mpg ~ ., mtcars, subset = mpg > 99), "no rows")
  expect_refused(best_subsets(cbind(a = 1:5, a = 5:1), 1:5), "named 'a'")
  expect_refused(best_subsets(mtcars), "formula")
  infinite <- transform(mtcars, hp = replace(hp, 20, Inf))
  expect_refused(best_subsets(mpg ~ ., infinite, subset = 11:32), "'hp'.*row 20")
})

test_that("columns of plain numbers get the frame and the matrix that lm() gives them", {
  cars <- transform(mtcars, cyl = as.integer(cyl))
  cars[["a b"]] <- cars$qsec
  for (formula in list(mpg ~ cyl + wt, mpg ~ cyl + `a b`, mpg ~ log(hp) + wt, mpg ~ 1)) {
    design <- best_model(formula, cars)$design
    expect_identical(design$frame, model.frame(formula, cars))
    expect_identical(design$x, `rownames<-`(model.matrix(formula, cars), rownames(design$x)))
  }
})

test_that("new rows give the offset that an lm was called with", {
  model <- lm(mpg ~ wt + qsec, mtcars, offset = log(hp))
  fit <- best_model(model, include = c("wt", "qsec"))
  expect_equal(predict(fit, mtcars[3:5, ]), predict(model, mtcars[3:5, ]))
})
