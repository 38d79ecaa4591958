# Runs code while the global environment holds variables that it must not read.
with_decoys <- function(decoys, code) {
  list2env(decoys, globalenv())
  on.exit(rm(list = names(decoys), envir = globalenv()))
  code
}

test_that("arguments that are passed on are read where they were written", {
  with_decoys(list(cutoff = 4, dat = transform(mtcars, wt = 1), w = rep(1, 32)), {
    through_lapply <- function(cutoff) lapply(list(mpg ~ hp), best_model, data = mtcars, subset = wt < cutoff)[[1]]
    expect_equal(nobs(through_lapply(3)), 12)
    expect_equal(nobs(update(as_lm(through_lapply(3)))), 12)
    expect_refused(update(through_lapply(3), nbest = 2), "'data', 'subset' came through")

    expected <- coef(lm(mpg ~ hp, mtcars, weights = wt))
    weighted <- function(dat) lapply(list(mpg ~ hp), best_model, data = dat, weights = dat$wt)[[1]]
    expect_equal(coef(weighted(mtcars)), expected)
    expect_equal(coef(update(as_lm(weighted(mtcars)))), expected)

    formula <- as.formula("mpg ~ hp", globalenv())
    local_weights <- function(w) best_model(formula, mtcars, weights = w)
    expect_equal(coef(update(as_lm(local_weights(mtcars$wt)))), expected)

    inner <- function(f, ..., cutoff = 9) f(mpg ~ hp + qsec, mtcars, ...)
    middle <- function(...) inner(...)
    later <- function(...) function() best_model(mpg ~ hp, mtcars, ...)
    numbered <- function(...) best_model(mpg ~ hp, mtcars, subset = ..1)
    local({
      cutoff <- 3
      for (f in c(best_subsets, all_subsets, ridge, cross_validate)) expect_equal(nobs(middle(f, subset = wt < cutoff)), 12)
      expect_equal(middle(regsubsets, subset = wt < cutoff)$nn, 12)
      expect_equal(middle(batch_ridge, by = wt < cutoff)$table$n, c(20, 12))
      expect_equal(middle(batch_ridge, by = am)$table$am, 0:1)
      expect_equal(nobs(later(subset = wt < cutoff)()), 12)
      expect_equal(nobs(numbered(wt < cutoff)), 12)
    })
  })
})

test_that("a formula may be a string or an lm, whose rows, weights and contrasts are kept", {
  expect_equal(best_subsets("mpg ~ wt + hp", mtcars)$table, best_subsets(mpg ~ wt + hp, mtcars)$table)
  expect_equal(coef(regsubsets("mpg ~ wt + hp", data = mtcars), 1), coef(lm(mpg ~ wt, mtcars)))
  air <- transform(airquality, Month = factor(Month))
  model <- lm(Ozone ~ Solar.R + poly(Wind, 2) + Temp + Month, air,
    subset = Day > 3, weights = Day, contrasts = list(Month = "contr.sum")
  )
  whole <- best_model(model, min_size = 8)
  expect_equal(coef(whole), coef(model))
  expect_equal(predict(whole, air), predict(model, air))
  expect_equal(residuals(whole), residuals(model))
  expect_equal(coef(update(as_lm(whole))), coef(model))
  small <- best_model(model, max_size = 1, exclude = "Solar.R")
  expect_equal(coef(update(as_lm(small))), coef(small))
  expect_equal(nobs(small), nobs(model))
  expect_equal(nobs(best_model(model, air[1:50, ])), sum(complete.cases(air[1:50, ])))
  expect_refused(best_model(MASS::rlm(mpg ~ wt, cars)), "not a rlm")
})

test_that("a grouped tibble gives a batch its groups", {
  skip_if_not_installed("dplyr")
  grouped <- dplyr::group_by(mtcars[c("mpg", "wt", "hp", "am")], am)
  expected <- coef(batch_best_model(mpg ~ wt + hp, mtcars, by = am))
  expect_equal(coef(batch_best_model(mpg ~ ., grouped)), expected)
  expect_equal(coef(batch_best_model(grouped, "mpg")), expected)
  expect_equal(coef(batch_best_model(mpg ~ wt + hp, mtcars, by = grouped)), expected)
})
