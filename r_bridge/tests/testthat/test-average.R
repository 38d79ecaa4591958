test_that("an average has the standard errors of its models and of their differences", {
  mean <- average(mpg ~ wt + cyl + hp, cars, criterion = "aic", weights = carb)
  models <- mean$models
  fits <- lapply(models$terms, function(terms) lm(reformulate(c("1", terms), "mpg"), cars, weights = carb))
  weights <- proportions(exp(-sapply(fits, AIC) / 2))
  expect_equal(models$weight, weights)
  new <- cars[1:3, ]
  each <- lapply(fits, predict, new, se.fit = TRUE)
  values <- sapply(each, `[[`, "fit")
  fit <- drop(values %*% weights)
  errors <- sqrt(drop((sapply(each, function(one) rep_len(one$se.fit, 3))^2 + (values - fit)^2) %*% weights))
  df <- sum(weights * sapply(fits, df.residual))
  expect_equal(predict(mean, new, se.fit = TRUE), list(fit = fit, se.fit = errors, df = df))
  expect_equal(predict(mean, new, interval = "confidence")[, "upr"], fit + qt(0.975, df) * errors)
  x <- model.matrix(~ wt + cyl + hp, new)
  expect_equal(sqrt(diag(x %*% vcov(mean) %*% t(x))), errors)
  expect_equal(confint(mean, "wt", 0.9)[2], coef(mean)[["wt"]] + qt(0.95, df) * mean$table["wt", "std_error"])
  expect_output(print(mean), "std_error")
})

test_that("priors and sampling reach Python", {
  prior <- c(wt = 0.1, hp = 0.8)
  every <- all_subsets(mpg ~ ., mtcars)
  exact <- average(every, g = 20, model_prior = prior)
  expect_equal(exact$g, 20)
  expect_lt(exact$inclusion[["wt"]], average(every, g = 20)$inclusion[["wt"]])
  each <- replace(0 * exact$inclusion + 0.5, names(prior), prior)
  expect_equal(average(mtcars[-1], mtcars$mpg, g = 20, model_prior = unname(each))$table, exact$table)
  x <- cbind(1, as.matrix(mtcars[1:2, -1]))
  expect_equal(predict(exact, mtcars[1:2, ], se.fit = TRUE)$se.fit, sqrt(diag(x %*% vcov(exact) %*% t(x))))

  sampled <- function() {
    set.seed(1)
    average(formula = mpg ~ ., data = mtcars, g = 20, model_prior = prior, method = "sample", tolerance = 0.005)
  }
  mean <- sampled()
  expect_equal(mean$status, "sampled")
  expect_lt(max(abs(mean$inclusion - exact$inclusion)), 0.02)
  expect_identical(sampled()$mc_error, mean$mc_error)
  expect_equal(mean$table$mc_error[-1], unname(mean$mc_error))
  expect_refused(average(every, max_size = 2), "max_size")
})

test_that("all_subsets weighs its table by the criterion that it is given", {
  every <- all_subsets(mpg ~ wt + hp + qsec, mtcars, criterion = "aicc")
  odds <- exp(-every$table$aicc / 2)
  expect_equal(every$table$weight, odds / sum(odds))
  expect_output(print(every), "aicc")
})

test_that("a chosen fit does not stand for its search", {
  chosen <- best_model(mpg ~ ., mtcars, criterion = "aicc", within = 2)
  for (judge in c(average, cross_validate, stability)) expect_refused(judge(chosen), "all the candidates")
  expect_equal(average(fit_model(mpg ~ wt + hp, mtcars))$inclusion, average(mpg ~ wt + hp, mtcars)$inclusion)
})
