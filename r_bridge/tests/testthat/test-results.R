formula <- mpg ~ cyl + poly(hp, 2) + log(wt) + am
found <- best_subsets(formula, cars, nbest = 2)
fit <- get_model(found, 5)
model <- lm(formula(fit), cars)

test_that("a fit answers as the lm of its terms does", {
  expect_equal(fit$terms, c("cyl", "poly(hp, 2)", "log(wt)"))
  for (method in c(coef, vcov, confint, fitted, residuals, sigma, deviance, df.residual, nobs, AIC, BIC)) {
    expect_equal(method(fit), method(model))
    expect_equal(method(as_lm(fit)), method(model))
  }
  expect_equal(coef(summary(fit)), coef(summary(model)))
  expect_equal(fit$residuals, residuals(model))
  expect_equal(fit$press, sum(rstandard(model, type = "predictive")^2))
  expect_equal(anova(fit), anova(model))
  expect_equal(anova(get_model(found, 1), fit), anova(lm(mpg ~ log(wt), cars), model))
  expect_equal(model.matrix(fit), model.matrix(model))
  expect_equal(labels(terms(fit)), labels(terms(model)))
})

test_that("update() searches again, among all the candidates", {
  first <- best_model(mpg ~ wt + hp + drat + vs, mtcars, exclude = "vs")
  expect_equal(update(first, min_size = 3)$terms, c("wt", "hp", "drat"))
  expect_equal(update(first, . ~ . + am)$selection$candidates, c("wt", "hp", "drat", "am"))
  expect_equal(update(first, data = mtcars[1:20, ])$n, 20)
})

test_that("new rows need only the model's own variables", {
  new <- data.frame(cyl = c("8", "4", NA), hp = c(200, 70, 100), wt = 3, row.names = c("a", "b", "c"))
  for (interval in c("none", "confidence", "prediction")) {
    expected <- predict(model, new, interval = interval, level = 0.9)
    expect_equal(predict(fit, new, interval = interval, level = 0.9), expected)
    expect_equal(predict(found, new[1, ], 5, interval = interval), predict(model, new[1, ], interval = interval))
  }
  expect_equal(predict(as_lm(fit), new), predict(model, new))
  expect_equal(unname(predict(found, new, size = 0)), rep(mean(cars$mpg), 3))
  expect_length(predict(fit, new[0, ]), 0)
  wt <- 1:3
  expect_refused(predict(fit, new[1:2]), "lacks 'wt'")
  expect_refused(predict(fit, transform(new, cyl = "5")), "level '5'")
  expect_refused(predict(fit, new_data = new), "'new_data'")
})

test_that("a matrix's new rows are matched by name, or else by position", {
  x <- as.matrix(swiss[-1])
  fit <- best_model(x, swiss$Fertility)
  expected <- fitted(as_lm(fit))
  expect_equal(predict(fit, x[, 5:1]), expected)
  expect_equal(predict(fit, swiss), expected)
  expect_equal(predict(fit, unname(x)), unname(expected))
  expect_equal(predict(fit, x[1, ]), unname(expected[1]))
  expect_refused(predict(fit, unname(x[, 1:4])), "all 5 columns")
})

test_that("without an intercept, predictions are lm's", {
  fit <- best_model(mpg ~ wt + cyl - 1, cars, min_size = 4)
  expected <- lm(mpg ~ wt + cyl - 1, cars)
  expect_equal(predict(fit, cars), fitted(expected))
  expect_equal(coef(as_lm(fit)), coef(expected))
  expect_equal(coef(summary(fit)), coef(summary(expected)))
  ordered <- best_model(mpg ~ gear + wt - 1, cars, min_size = 4)
  expect_equal(predict(ordered, cars), fitted(lm(mpg ~ gear + wt - 1, cars)))
})

test_that("a criterion chooses the same model from a selection as on its own", {
  every <- all_subsets(Fertility ~ ., swiss, press = TRUE)
  expect_equal(nrow(every$table), 32)
  for (criterion in c("aic", "bic", "cp")) {
    best <- every$table$terms[[which.min(every$table[[criterion]])]]
    expect_equal(get_model(every, criterion)$terms, best)
    expect_equal(best_model(Fertility ~ ., swiss, criterion = criterion)$terms, best)
  }
  expect_equal(min(every$table$press), 2725.39882)
  expect_refused(get_model(best_model(Fertility ~ ., swiss)$selection, "aic"), "does not know")
  expect_refused(get_model(found, 99), "no model of size 99")
})

test_that("a large table is made when it is read", {
  every <- all_subsets(mpg ~ . + I(1 / wt) + log(hp), mtcars)
  expect_output(print(every), "4,096")
  expect_equal(nrow(every$table), 4096)
  expect_equal(every$table$rss[4000], deviance(lm(reformulate(every$table$terms[[4000]], "mpg"), mtcars)))
})

test_that("an average weighs every model", {
  every <- all_subsets(Fertility ~ ., swiss)
  mean <- average(every, "bic")
  fits <- lapply(every$table$terms, function(terms) lm(reformulate(c("1", terms), "Fertility"), swiss))
  weights <- proportions(exp(-sapply(fits, BIC) / 2))
  expect_equal(mean$inclusion, colSums(summary(every)$which * weights[-1]))
  expect_equal(predict(mean, swiss), drop(sapply(fits, fitted) %*% weights))
  expect_refused(average(found), "only its winners. average\\(\\) ")
})

test_that("ridge solves the penalised normal equations", {
  shrunk <- ridge(Employed ~ ., longley, k = 0.01)
  z <- scale(longley[-7]) / sqrt(15)
  slopes <- drop(solve(crossprod(z) + diag(0.01, 6), crossprod(z, longley$Employed)))
  expect_equal(coef(shrunk)[-1], slopes / attr(z, "scaled:scale") / sqrt(15))
  expect_equal(predict(shrunk, longley), drop(z %*% slopes) + mean(longley$Employed))
  expect_equal(unname(fitted(shrunk) + residuals(shrunk)), longley$Employed)
  expect_equal(shrunk$rules["hoerl_kennard_improved", "k"], 0.0001291697765)
  expect_equal(ridge(Employed ~ ., longley, k = "hkb")$k, 0.0004008147557)
  path <- ridge(Employed ~ ., longley, grid = c(0, 0.01))$path
  expect_equal(unlist(path[2, names(coef(shrunk))]), coef(shrunk))
  expect_equal(vcov(ridge(Fertility ~ ., swiss, k = 0)), vcov(lm(Fertility ~ ., swiss)))
})

test_that("ridge's default gives a copied row weight, but no degree of freedom", {
  set.seed(1)
  x <- matrix(rnorm(20 * 22), 20)
  y <- drop(x %*% rnorm(22)) + 4 * rnorm(20)
  shrunk <- ridge(x[c(1:20, 1), ], y[c(1:20, 1)])
  expect_gt(shrunk$k, 0)
  expect_equal(shrunk$k, ridge(x, y, weights = c(2, rep(1, 19)), k = "reml")$k, tolerance = 1e-6)
  expect_output(print(shrunk), "rows\nk = .*chosen by reml on distinct rows")
})

test_that("ridge takes several responses, and more columns than rows", {
  both <- ridge(cbind(mpg, hp) ~ wt + cyl, cars)
  expect_equal(coef(both)[, "hp"], coef(ridge(hp ~ wt + cyl, cars)))
  expect_equal(predict(both, cars)[, "hp"], fitted(get_model(both, "hp")))
  wide <- ridge(mpg ~ ., mtcars[1:8, ], k = 0.1)
  expect_equal(predict(wide, mtcars[1:8, ]), drop(cbind(1, as.matrix(mtcars[1:8, -1])) %*% coef(wide)))
})

test_that("results hold only plain data", {
  is_plain <- function(value) {
    parts <- c(if (is.list(value)) unclass(value), attributes(value))
    !typeof(value) %in% c("externalptr", "closure") && all(vapply(parts[names(parts) != "names"], is_plain, NA))
  }
  for (result in list(found, fit, ridge(formula, cars), regsubsets(formula, cars))) {
    expect_true(is_plain(result))
    expect_equal(unserialize(serialize(result, NULL))$state, result$state)
  }
})

test_that("results print, and become flat tables", {
  shrunk <- ridge(formula, cars)
  expect_output(print(found), "proved optimal")
  expect_output(print(summary(found)), "adj_r2")
  expect_output(print(best_subsets(formula, cars, method = "forward")), "not proved")
  expect_output(print(fit), "mpg ~ cyl + poly(hp, 2) + log(wt)", fixed = TRUE)
  expect_output(print(summary(fit)), "Std. Error")
  expect_output(print(summary(get_model(best_subsets(formula, cars, k = 0.1), 1))), "penalty")
  expect_output(print(shrunk), "chosen by gcv")
  expect_output(print(summary(shrunk)), "hoerl_kennard")
  expect_equal(as.data.frame(found)$terms[2], "log(wt)")
  expect_equal(as.data.frame(fit)$term, names(coef(fit)))
  expect_equal(as.data.frame(shrunk)$estimate, unname(coef(shrunk)))
})

test_that("broom's tables match those of lm", {
  skip_if_not_installed("broom")
  expected <- broom::tidy(model, conf.int = TRUE)
  expect_equal(broom::tidy(fit, conf.int = TRUE)[names(expected)], expected)
  shared <- c("r.squared", "adj.r.squared", "sigma", "AIC", "BIC", "df.residual", "nobs")
  expect_equal(broom::glance(found, size = 5)[shared], broom::glance(model)[shared])
  expect_equal(broom::tidy(found)$rss, found$table$rss)
  expect_equal(broom::glance(ridge(formula, cars, k = 0.5))$k, 0.5)
  expect_equal(nrow(broom::tidy(regsubsets(mpg ~ ., mtcars))), 8)
})

test_that("every plot draws", {
  every <- all_subsets(formula, cars)
  shrunk <- ridge(formula, cars)
  for (kind in c("bicc", "cp", "rss", "adj_r2", "terms", "inclusion")) expect_draws(plot(every, kind))
  for (kind in c("residuals", "qq", "scale_location", "leverage", "observed")) expect_draws(plot(fit, kind))
  for (kind in c("trace", "vif", "gcv", "loocv", "mse")) expect_draws(plot(shrunk, kind, main = kind))
  expect_draws(plot(best_model(formula, cars, criterion = 3)$selection))
  names <- c("a", strrep("long name ", 12), paste0("x", 1:58))
  wide <- matrix(sin(1:6000)^3 + cos((1:6000)^2), 100, dimnames = list(NULL, names))
  expect_draws(plot(best_subsets(wide, wide[, 1] + wide[, 2] + 1:100, max_size = 2), "terms"))
  expect_draws(plot(ridge(wide[, 1:4], 1:100)))
  expect_refused(plot(found, "pie"), "'terms'")
})

test_that("powers far from zero are never passed off as another model", {
  set.seed(1)
  field <- data.frame(N = 4e6 + runif(100, -10, 10))
  field$z <- (field$N - 4e6)^3 + rnorm(100)
  cubic <- z ~ N + I(N^2) + I(N^3)
  expect_error(as_lm(best_model(cubic, field)), "loses some of this model's columns")
  expect_error(best_model(cubic, field, hierarchy = FALSE), "so far from zero")
})
