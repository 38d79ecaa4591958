test_that("fit_model() keeps every term, and says nothing of a search", {
  formula <- mpg ~ cyl * wt + drat + I(2 * drat)
  fit <- fit_model(formula, cars, weights = carb)
  model <- lm(formula, cars, weights = carb)
  for (method in c(coef, vcov, AIC, anova, predict)) expect_equal(method(fit), method(model))
  expect_equal(coef(update(fit, . ~ . - cyl:wt)), coef(update(model, . ~ . - cyl:wt)))
  expect_equal(coef(fit_model(mpg ~ 0 + cyl + wt, cars)), coef(lm(mpg ~ 0 + cyl + wt, cars)))
  expect_no_match(capture.output(summary(fit)), "optimistic|Chosen|Rank")
  counts <- glm(breaks ~ wool + tension, poisson, warpbreaks)
  expect_equal(coef(fit_model(counts)), coef(counts), tolerance = 1e-6)
})

test_that("compare_fits() has each model's numbers, and no criteria across different rows", {
  small <- lm(mpg ~ wt, cars)
  large <- lm(mpg ~ cyl + wt, cars)
  both <- compare_fits(small, Large = fit_model(large), criterion = "aic")
  expect_equal(both$coefficients[names(coef(large)), "Large"], coef(large))
  expect_equal(both$std_errors[, "Model 1"], c(sqrt(diag(vcov(small))), cyl6 = NA, cyl8 = NA))
  expect_equal(unname(both$criteria["delta", ]), c(AIC(small) - AIC(large), 0))
  table <- as.data.frame(both)
  expect_equal(table$Large[3:4], c("-3.206", "(0.7539)"))
  expect_equal(table$`Model 1`[table$term %in% c("cyl6", "n", "aic")], c("", "32", "166.03"))
  expect_match(paste(knitr::kable(table, "latex"), collapse = ""), "adj\\_r2", fixed = TRUE)

  fewer <- lm(mpg ~ wt, cars[-1, ])
  expect_output(print(compare_fits(list(small, fewer))), "different\\s+rows")
  expect_null(compare_fits(small, ridge(mpg ~ wt, cars))$criteria)
  expect_refused(compare_fits(small, fewer, criterion = "aic"), "different rows")
})

test_that("model_table() and an average's summary are MuMIn's", {
  whole <- lm(mpg ~ wt + hp + drat, mtcars, na.action = na.fail)
  theirs <- suppressMessages(MuMIn::dredge(whole))
  every <- all_subsets(whole)
  table <- model_table(every, "aicc")
  columns <- c("(Intercept)", "wt", "hp", "drat", "df", "delta", "weight")
  expect_equal(table[columns], as.data.frame(theirs)[columns], ignore_attr = TRUE)
  ours <- summary(average(every, "aicc"))
  averaged <- summary(MuMIn::model.avg(theirs))
  tests <- function(table) as.matrix(table[rownames(averaged$coefmat.full), c("estimate", "std_error", "adjusted_error", "p")])
  expect_equal(tests(ours$full), averaged$coefmat.full[, -4], ignore_attr = TRUE, tolerance = 1e-6)
  expect_equal(tests(ours$conditional), averaged$coefmat.subset[, -4], ignore_attr = TRUE, tolerance = 1e-6)
  expect_output(print(ours), "Conditional")
})

test_that("splits count the data's rows, and each prediction is from its training rows alone", {
  held_out <- function(splits, rows = seq_len(nrow(airquality))) {
    unlist(lapply(splits, function(split) {
      model <- lm(Ozone ~ Wind + Temp, airquality[rows[split$train], ])
      predict(model, na.omit(airquality[rows[split$test], c("Ozone", "Wind", "Temp")]))
    }))
  }
  by_row_name <- function(found) with(found$predictions, setNames(size_2, row))
  splits <- list(list(train = 1:60, test = 61:100), list(test = 101:153, train = 30:100))
  found <- cross_validate(Ozone ~ Wind + Temp, airquality, folds = splits)
  expect_equal(by_row_name(found), held_out(splits))
  expect_equal(found$predictions$observed, airquality[found$predictions$row, "Ozone"])
  expect_equal(by_row_name(cross_validate(airquality[c("Wind", "Temp")], airquality$Ozone, folds = splits)), held_out(splits))
  expect_draws(plot(found, "observed"))

  forward <- cross_validate(Ozone ~ Wind + Temp, airquality, subset = -(1:3), folds = 2, forward = TRUE)
  runs <- list(list(train = 1:50, test = 51:100), list(train = 1:100, test = 101:150))
  expect_equal(by_row_name(forward), held_out(runs, 4:153))
  expect_refused(update(found, folds = list(list(1:62, 62:70), list(1:70, 80:90))), "Split 1 .* also trains")
  expect_refused(update(found, folds = list(list(1:60, 61:70), list(0:70, 80:90))), "Split 2 .* from 1 to 153")
})

test_that("a ridge has the plots of its rows", {
  for (kind in c("residuals", "observed")) expect_draws(plot(ridge(mpg ~ ., mtcars), kind))
})
