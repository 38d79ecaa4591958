formula <- mpg ~ cyl + wt + hp
set.seed(1)
results <- list(
  selection = best_subsets(formula, cars), fit = best_model(formula, cars), ridge = ridge(formula, cars),
  average = average(all_subsets(formula, cars)), ridges = ridge(cbind(mpg, qsec) ~ wt + hp, cars),
  batch = batch_best_model(mpg ~ wt + hp, cars, by = am), cv = cross_validate(formula, cars, folds = 3),
  stability = stability(formula, cars, resamples = 5)
)
generics <- c(
  "anova", "as.data.frame", "as_lm", "case.names", "coef", "confint", "cooks.distance", "deviance",
  "df.residual", "fitted", "formula", "get_model", "hatvalues", "head", "logLik", "model.frame",
  "model.matrix", "nobs", "predict", "print", "residuals", "rstandard", "sigma", "summary", "terms", "vcov"
)

test_that("show(), by which rpy2 prints, gives the printout", {
  others <- list(summary(results$fit), summary(results$batch), summary(regsubsets(formula, cars)), lm.ridge(formula, cars))
  for (result in c(results, others)) {
    expect_identical(expect_no_warning(capture.output(methods::show(result))), capture.output(print(result)))
  }
})

test_that("no method swallows an argument, and none answers with nothing", {
  for (kind in names(results)) {
    for (generic in c(generics, "weights", "na.action")) {
      method <- match.fun(generic)
      expect_error(method(results[[kind]], bogus = 1), class = "gpusel_input_error", label = paste(generic, kind))
    }
    for (generic in setdiff(generics, "print")) {
      answer <- tryCatch(match.fun(generic)(results[[kind]]), gpusel_input_error = identity)
      expect_gt(length(answer), 0, label = paste(generic, kind))
    }
    expect_refused(results[[kind]]$bogus, "no component 'bogus'")
  }
  expect_equal(results$fit[["residuals"]], residuals(results$fit))
  expect_refused(fitted(results$stability), "not defined")
})

test_that("a ridge answers at another k", {
  shrunk <- ridge(mpg ~ wt + hp, mtcars, scale = FALSE)
  other <- ridge(mpg ~ wt + hp, mtcars, scale = FALSE, k = 5)
  for (method in c(coef, fitted, residuals, vcov, predict)) expect_equal(method(shrunk, k = 5), method(other))
  expect_equal(predict(shrunk, mtcars[1:2, ], k = 5), fitted(other)[1:2])
  expect_equal(coef(results$ridges, k = 5)[, "qsec"], coef(get_model(results$ridges, "qsec"), k = 5))
  expect_equal(coef(results$ridges, k = 5)[, "qsec"], coef(ridge(qsec ~ wt + hp, cars, k = 5)))
  expect_equal(sigma(get_model(shrunk, k = 0)), sigma(lm(mpg ~ wt + hp, mtcars)))
})

test_that("a fit has lm's diagnostics", {
  fit <- best_model(Ozone ~ Wind + Temp, airquality, weights = Day, na.action = na.exclude)
  model <- lm(Ozone ~ Wind + Temp, airquality, weights = Day, na.action = na.exclude)
  for (method in c(hatvalues, cooks.distance, rstandard, rstudent, weights, df.residual, sigma, na.action, dfbetas)) {
    expect_equal(method(fit), method(model))
  }
  for (method in c(dffits, covratio, lm.influence, weighted.residuals)) {
    expect_equal(method(fit), method(model))
  }
  expect_equal(influence.measures(fit)$infmat, influence.measures(model)$infmat)
  expect_equal(residuals(fit, type = "pearson"), residuals(model, type = "pearson"))
  expect_equal(rstandard(fit, type = "predictive"), rstandard(model, type = "predictive"))
  new <- airquality[1:3, ]
  expect_equal(predict(fit, new, se.fit = TRUE), predict(model, new, se.fit = TRUE))
  expect_equal(predict(fit, new[1, ], se.fit = TRUE)$se.fit, predict(model, new, se.fit = TRUE)$se.fit[1])
  expect_equal(hatvalues(fit$selection), hatvalues(model))
  expect_equal(drop1(fit$selection, ~Wind, size = 2), drop1(model, ~Wind))
  expect_equal(coef(size = 2, object = fit$selection), coef(model))
  expect_draws(plot(fit, which = 4))

  small <- lm(Ozone ~ Wind, airquality, weights = Day)
  expect_equal(anova(small, fit), anova(small, model))
  expect_equal(anova(fit, small, test = "Chisq"), anova(model, small, test = "Chisq"))
  skip_if_not_installed("broom")
  expect_equal(broom::augment(results$fit), broom::augment(lm(formula(results$fit), cars)), ignore_attr = "terms")
  expect_equal(broom::augment(fit, newdata = new), broom::augment(model, newdata = new))
  shrunk <- ridge(Ozone ~ Wind + Temp, airquality, weights = Day, na.action = na.exclude, k = 0)
  expect_equal(broom::augment(shrunk)$.resid, unname(model$residuals))
  expect_equal(broom::augment(shrunk, newdata = new)$.fitted, unname(predict(model, new)))
})

test_that("as_lm keeps its contrasts through update()", {
  fit <- best_model(mpg ~ wt + cyl, cars, contrasts = list(cyl = "contr.sum"))
  expect_equal(coef(update(as_lm(fit), . ~ .)), coef(lm(mpg ~ wt + cyl, cars, contrasts = list(cyl = "contr.sum"))))
})

test_that("head() is short, and write.csv() takes a table", {
  found <- best_subsets(mpg ~ poly(hp, 2) + wt + qsec + am + vs, mtcars, nbest = 2)
  expect_equal(head(found), as.data.frame(found)[1:6, ])
  for (table in list(found, found$table, results$batch$table, results$batch$models, results$stability$models)) {
    read <- read.csv(text = capture.output(write.csv(table)))
    expect_equal(read$terms, vapply(if (is.data.frame(table)) table$terms else found$table$terms, paste, "", collapse = " + "))
  }
})

test_that("a selection's summary is indexed as leaps' is", {
  for (nbest in 1:2) {
    found <- best_subsets(mpg ~ ., mtcars, nbest = nbest)
    ours <- summary(found)
    fit <- leaps::regsubsets(mtcars[-1], mtcars$mpg, nbest = nbest, nvmax = 10)
    theirs <- summary(fit)
    for (name in c("bic", "cp", "adjr2", "rsq", "rss")) expect_equal(unname(ours[[name]]), theirs[[name]])
    expect_equal(ours$which, theirs$which[, -1])
    expect_equal(coef(found, which.min(ours$bic)), coef(fit, which.min(theirs$bic)))
    expect_equal(coef(found, which.max(ours$bic)), coef(fit, which.max(theirs$bic)))
  }
  expect_identical(which.min(summary(best_subsets(mpg ~ ., mtcars))$bic), 3L)
  found <- best_subsets(mpg ~ ., cars, include = "cyl")
  expect_equal(predict(found, cars, which.min(summary(found)$cp)), predict(found, cars, criterion = "cp"))
})

test_that("set.seed() deals a ridge's folds, and other ridges leave the random numbers alone", {
  for (k_of in c(
    function(...) ridge(mpg ~ ., mtcars, k = "kfold", ...)$k,
    function(...) get_model(ridge(mpg ~ ., mtcars, ...), k = "kfold")$k,
    function(...) batch_ridge(mpg ~ ., mtcars, k = "kfold", ...)$table$k
  )) {
    after <- function(state, ...) {
      set.seed(state)
      k_of(...)
    }
    expect_equal(after(1), after(1))
    expect_false(after(1) == after(2))
    expect_equal(after(1, seed = 0), after(2, seed = 0))
  }
  before <- .Random.seed
  ridge(mpg ~ ., mtcars)
  expect_identical(.Random.seed, before)
})

test_that("a ridge has a lambda for lm.ridge only if that gives the same fit", {
  lambda <- function(formula) ridge(formula, cars, k = 0.5)$equivalents[["MASS"]]
  for (formula in c(mpg ~ wt + cyl, mpg ~ wt + I(am == 1), mpg ~ wt + wt:cyl)) expect_true(is.nan(lambda(formula)))
  for (formula in c(mpg ~ wt + poly(hp, 2), mpg ~ hp + wt:cyl)) {
    theirs <- lm.ridge(formula, cars, lambda = lambda(formula))
    expect_equal(drop(model.matrix(formula, cars) %*% coef(theirs)), fitted(ridge(formula, cars, k = 0.5)))
  }
})

test_that("tidy() of selective() has a row for each coefficient", {
  honest <- selective(results$fit, level = 0.9)
  expect_equal(as.list(broom::tidy(honest)), list(
    term = names(coef(results$fit)), estimate = honest$estimate, p.value = honest$p,
    conf.low = honest$lower, conf.high = honest$upper
  ))
  expect_refused(broom::tidy(honest, conf.level = 0.95), "level = 0.95 to selective")
})
