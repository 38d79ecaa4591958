far_fields <- function() {
  set.seed(1)
  u <- round(runif(100, -30, 30) * 64) / 64
  y <- (u / 17)^3 + (u / 17)^2 + u / 17 + rnorm(100, sd = 0.1)
  data.frame(u, y, x = u + rep(c(4e6, 4.5e6, 5e6), each = 100), f = rep(c("a", "b", "c"), each = 100))
}

test_that("the origin of powers comes from each problem's rows that count", {
  fields <- far_fields()
  field <- fields[1:100, ]
  right <- lm(y ~ poly(u, 3), field)
  for (formula in c(y ~ x + I(x^2) + I(x^3), y ~ poly(x, 3, raw = TRUE), y ~ poly(x, 3, raw = T))) {
    fit <- best_model(formula, fields, weights = as.numeric(f == "a"))
    expect_equal(deviance(fit), deviance(right), tolerance = 1e-9)
    expect_equal(predict(fit, field), fitted(right), tolerance = 1e-9)
    each <- batch_best_model(formula, fields, by = f)
    expect_equal(each$table$rss, rep(deviance(right), 3), tolerance = 1e-9)
    expect_equal(unname(predict(get_model(each, "c"), fields[201:300, ])), unname(fitted(right)), tolerance = 1e-9)
    expect_error(ridge(formula, field, k = 0), "Subtract about 4")
  }
})

test_that("a term that rounding wipes out is refused, and an aliased one is not", {
  fields <- far_fields()
  formulas <- c(
    y ~ f * (x + I(x^2) + I(x^3)), y ~ f / poly(x, 3, raw = TRUE), y ~ 0 + f * poly(x, 3),
    y ~ ordered(f) * (x + I(x^2) + I(x^3))
  )
  for (formula in formulas) {
    expect_error(best_subsets(formula, fields), "Subtract")
    expect_error(ridge(formula, fields), "Subtract")
  }
  expect_error(best_model(y ~ x + I(x^2) + I(x^3), transform(fields, x = u * 1e-112)), "underflows")
  few <- transform(fields, f = ordered(f), x = ifelse(f == "b", u > 0, u) + 2000)
  found <- best_subsets(y ~ f * (x + I(x^2)), few)
  expect_equal(min(found$table$rss), deviance(lm(y ~ f * poly(x, 2), few)))
})

test_that("a matrix in a product is not taken for one variable", {
  field <- far_fields()[1:100, ]
  field$m <- cbind(4e3 + field$u^2, 5e3 + sin(field$u))
  field$z <- 3e3 + cos(1:100)
  fit <- best_model(y ~ m * z, field, min_size = 5)
  expect_equal(coef(fit), coef(lm(y ~ m * z, field, tol = 1e-12)), tolerance = 1e-5)
})
