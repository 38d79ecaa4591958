set.seed(1)
series <- data.frame(t = 1:50, a = rnorm(50), b = rnorm(50), firm = sample(letters[1:8], 50, TRUE))
series$y <- series$a + series$b + as.vector(arima.sim(list(ar = 0.6), 50))
series$a[c(9, 10, 30)] <- NA

test_that("generalised least squares equals nlme, however the covariance comes", {
  theirs <- nlme::gls(y ~ a + b, series, nlme::corAR1(0.6, ~t, fixed = TRUE),
    subset = t > 3, na.action = na.omit, method = "ML"
  )
  V <- 0.6^abs(outer(1:50, 1:50, "-"))
  write.csv(V, table <- tempfile(fileext = ".csv"))
  Matrix::writeMM(Matrix::Matrix(V, sparse = TRUE), market <- tempfile(fileext = ".mtx"))
  fits <- c(
    lapply(list(V, Matrix::Matrix(V, sparse = TRUE), table, market), function(given) {
      best_model(y ~ a + b, series, subset = t > 3, covariance = given)
    }),
    list(
      best_model(y ~ a + b, series, subset = t > 3, ar1 = 0.6),
      best_model(as.matrix(series[2:3]), series$y, subset = series$t > 3, ar1 = 0.6),
      best_model(as.matrix(series[2:3]), series$y, subset = series$t > 3, covariance = V)
    )
  )
  for (fit in fits) {
    expect_equal(summary(fit)$coefficients, summary(theirs)$tTable, tolerance = 1e-9, ignore_attr = TRUE)
    expect_equal(AIC(fit), AIC(theirs), tolerance = 1e-9)
    expect_equal(residuals(fit), residuals(theirs), ignore_attr = TRUE)
    expect_equal(hatvalues(fit), hatvalues(fits[[1]]), ignore_attr = TRUE)
    expect_refused(as_lm(fit), "no lm")
  }
  expect_output(print(summary(fits[[5]])), "Durbin-Watson.*AR\\(1\\)")
  expect_equal(coef(ridge(y ~ a + b, series, subset = t > 3, k = 0, ar1 = 0.6)), coef(theirs))
  averaged <- average(y ~ a + b, series, subset = t > 3, include = c("a", "b"), ar1 = 0.6)
  expect_equal(coef(averaged), coef(theirs))
  reml <- nlme::gls(y ~ a + b, series, nlme::corAR1(0.5, ~t), na.action = na.omit)
  expect_equal(
    best_subsets(y ~ a + b, series, ar1 = "estimate")$ar1,
    coef(reml$modelStruct$corStruct, unconstrained = FALSE)[[1]],
    tolerance = 1e-4
  )
  expect_refused(best_model(y ~ a, series, covariance = V[-1, -1]), "must be 50 x 50")
})

test_that("robust errors equal sandwich's", {
  fit <- best_model(y ~ a + b, series)
  model <- lm(y ~ a + b, series)
  expect_equal(vcov(robust(fit)), sandwich::vcovHC(model), tolerance = 1e-9)
  for (cluster in list(~firm, ~ factor(firm), "firm", series$firm)) {
    expect_equal(vcov(robust(fit, cluster = cluster)), sandwich::vcovCL(model, series$firm, type = "HC3"), tolerance = 1e-9)
  }
  expect_equal(vcov(robust(best_model(model), cluster = ~firm)), sandwich::vcovCL(model, series$firm, type = "HC3"))
  expect_equal(
    vcov(robust(best_model(y ~ b, series), lags = 3)),
    sandwich::NeweyWest(lm(y ~ b, series), 3, prewhite = FALSE),
    tolerance = 1e-9
  )
  first <- get_model(batch_best_model(y ~ a + b, transform(series, half = t > 25), by = half, min_size = 2), 1)
  expect_equal(
    vcov(robust(first, cluster = series$firm)),
    sandwich::vcovCL(lm(y ~ a + b, series[1:25, ]), series$firm[1:25], type = "HC3")
  )
  expect_refused(robust(fit, cluster = ~ I(t %/% 10)), "must name columns")
  clustered <- robust(fit, cluster = ~firm)
  expect_equal(vcov(update(clustered)), vcov(clustered))
  expect_equal(vcov(eval(update(clustered, evaluate = FALSE))), vcov(clustered))
  expect_equal(vcov(update(robust(fit), . ~ b)), sandwich::vcovHC(lm(y ~ b, series)), tolerance = 1e-9)
  zero <- predict(clustered, data.frame(a = 0, b = 0), se.fit = TRUE)
  expect_equal(unname(zero$se.fit), sqrt(vcov(clustered)[1, 1]))
  series <- series[50:1, ]
  expect_refused(robust(fit, cluster = ~firm), "no longer")
})

test_that("ridge includes terms, has an L-curve and gives intervals", {
  shrunk <- ridge(mpg ~ wt + hp + disp, mtcars, include = "wt", k = Inf)
  expect_equal(
    predict(shrunk, mtcars[1:3, ], interval = "prediction"),
    predict(lm(mpg ~ wt, mtcars), mtcars[1:3, ], interval = "prediction")
  )
  expect_draws(plot(ridge(Employed ~ ., longley, k = "l_curve"), "l_curve"))
})

test_that("a cross-validation has the error of each criterion", {
  validated <- cross_validate(mpg ~ wt + drat + qsec, mtcars, folds = rep(1:2, 16))
  errors <- sapply(1:2, function(fold) {
    held <- rep(1:2, 16) == fold
    fit <- best_model(mpg ~ wt + drat + qsec, mtcars[!held, ], criterion = "aic")
    mtcars$mpg[held] - predict(fit, mtcars[held, ])
  })
  expect_equal(validated$criteria["aic", "mse"], mean(errors^2))
})
