formula <- mpg ~ wt + cyl + qsec
model <- lm(formula, cars)
clustered <- robust(best_model(formula, cars, criterion = 1e-9), "HC1", cluster = ~carb)
V <- sandwich::vcovCL(model, cars$carb, type = "HC1")

# Wald's F for the hypothesis L b = 0.
wald <- function(L, b = coef(model), covariance = V) {
  drop(crossprod(L %*% b, solve(L %*% covariance %*% t(L), L %*% b))) / nrow(L)
}

test_that("augment, glance and lmtest have the robust errors and their degrees of freedom", {
  x <- model.matrix(model)
  errors <- unname(sqrt(rowSums(x %*% V * x)))
  for (newdata in list(NULL, cars)) {
    table <- broom::augment(clustered, newdata = newdata, interval = "confidence", conf.level = 0.9, se_fit = TRUE)
    theirs <- broom::augment(model, newdata = newdata, interval = "confidence", se_fit = TRUE)
    expect_equal(names(table), names(theirs))
    expect_equal(table$.resid, unname(theirs$.resid))
    expect_equal(table$.se.fit, errors)
    expect_equal(table$.lower, unname(fitted(model)) - qt(0.95, 5) * errors)
  }
  expect_equal(df.residual(clustered), 5)
  expect_equal(broom::glance(clustered)$df.residual, 5)
  expect_equal(predict(clustered, se.fit = TRUE)$df, 5)
  tested <- lmtest::coeftest(model, V, df = 5)
  expect_equal(lmtest::coeftest(clustered)[, ], tested[, ])
  expect_equal(broom::tidy(clustered)$p.value, unname(tested[, 4]))
  expect_equal(lmtest::coefci(clustered), lmtest::coefci(model, vcov. = V, df = 5))
  expect_equal(confint(clustered), lmtest::coefci(clustered))
  expect_equal(dffits(clustered), dffits(model))
  expect_no_match(capture.output(summary(clustered)), "selective")
})

test_that("F tests under robust errors are Wald's", {
  unit <- diag(5)
  overall <- wald(unit[-1, ])
  expect_equal(summary(clustered)$fstatistic, c(value = overall, numdf = 4, dendf = 5))
  expect_equal(broom::glance(clustered)$p.value, pf(overall, 4, 5, lower.tail = FALSE))
  each <- function(matrix) sapply(list(2, 3:4, 5), function(rows) wald(matrix[rows, , drop = FALSE]))
  expect_equal(drop1(clustered)$`F value`, each(unit))
  expect_equal(drop1(clustered, ~cyl, test = "F")$`Pr(>F)`, pf(each(unit)[2], 2, 5, lower.tail = FALSE))
  expect_equal(anova(clustered)$`F value`, each(qr.R(model$qr)))
  small <- lm(mpg ~ wt, cars)
  expect_equal(anova(clustered, small)$`F value`, c(NA, wald(unit[3:5, ])))
  expect_equal(anova(best_model(small), clustered)$Df, c(NA, 3))
  expect_refused(anova(small, clustered), "robust fit first")
  expect_refused(anova(clustered, lm(mpg ~ hp, cars)), "nested")
  expect_refused(anova(clustered, lm(mpg ~ wt, cars[-1, ])), "same rows")
  expect_refused(anova(robust(best_model(small)), model), "apply robust")
  few <- summary(robust(clustered, cluster = ~gear))
  expect_equal(few$fstatistic, c(value = NA, numdf = 4, dendf = 2))
  expect_output(print(few), "too few")
})

test_that("Wald tests hold without an intercept, with weights, and for powers", {
  for (formula in c(mpg ~ 0 + cyl + wt, mpg ~ 0 + wt + hp, mpg ~ qsec + I(qsec^2), mpg ~ wt * cyl + offset(drat))) {
    model <- lm(formula, cars, weights = carb)
    fit <- robust(best_model(formula, cars, weights = carb, criterion = 1e-9), "HC1")
    of <- function(terms) {
      wald(diag(model$rank)[model$assign %in% terms, , drop = FALSE], coef(model), sandwich::vcovHC(model, "HC1"))
    }
    expect_equal(summary(fit)$fstatistic[["value"]], of(1:3))
    expect_equal(drop1(fit)$`F value`, sapply(match(drop.scope(model), labels(model)), of))
  }
  far <- function(origin) {
    fit <- best_model(mpg ~ v + I(v^2) + I(v^3), transform(cars, v = hp + origin), criterion = 1e-9)
    c(summary(robust(fit))$fstatistic, anova(robust(fit))$`F value`)
  }
  expect_equal(far(4e6), far(0), tolerance = 1e-6)
})

test_that("a summary has lm's F statistic", {
  for (formula in c(mpg ~ wt + cyl, mpg ~ 0 + cyl + wt, mpg ~ 0 + wt, mpg ~ 1)) {
    fit <- best_model(formula, cars, weights = carb, criterion = 1e-9)
    model <- lm(formula, cars, weights = carb)
    expect_equal(summary(fit)$fstatistic, summary(model)$fstatistic)
    columns <- c("statistic", "p.value", "df")
    expect_equal(unlist(broom::glance(fit)[columns]), unlist(broom::glance(model)[columns]), ignore_attr = TRUE)
  }
})

test_that("logLik counts the parameters that the criteria count", {
  fit <- best_model(Employed ~ GNP + Population, longley, ar1 = "estimate", min_size = 2)
  theirs <- nlme::gls(Employed ~ GNP + Population, longley, nlme::corAR1(fit$ar1, fixed = TRUE), method = "ML")
  expect_equal(c(logLik(fit)), c(logLik(theirs)))
  expect_equal(c(AIC(fit), BIC(fit)), c(fit$aic, fit$bic))
  expect_equal(attr(logLik(fit), "df"), 5)
})
