# A cubic in x, and the RSS that lm() finds about a near origin.
cubic <- y ~ x + I(x^2) + I(x^3)
cubic_data <- function(x) {
  u <- (x - mean(x)) / sd(x)
  data <- data.frame(x, y = u + u^2 + u^3 + 0.1 * cos(seq_along(x)^2))
  structure(data, rss = deviance(lm(data$y ~ poly(u, 3))))
}
set.seed(1)
field <- cubic_data(4e6 + runif(100, -30, 30))
right <- attr(field, "rss")
fields <- do.call(rbind, lapply(0:2, function(i) transform(field, x = x + 5e5 * i, f = letters[i + 1])))

# Either the right RSS, or a refusal that says what to do.
expect_right_or_refused <- function(rss, expected, advice = "[Ss]ubtract") {
  rss <- tryCatch(rss, gpusel_input_error = conditionMessage)
  if (is.character(rss)) expect_match(rss, advice) else expect_equal(rss, expected, tolerance = 1e-6)
}

test_that("a parent that other terms span does not keep its child out", {
  set.seed(1)
  panel <- expand.grid(time = 1:20, unit = letters[1:8])
  panel$treat <- ifelse(as.integer(panel$unit) > 4, "yes", "no")
  panel$y <- 10 * rnorm(8)[panel$unit] + (panel$treat == "yes") * panel$time + rnorm(160)
  formula <- y ~ unit + treat * time
  model <- lm(formula, panel)
  for (fit in list(best_model(formula, panel), get_model(all_subsets(formula, panel)), best_model(formula, panel, include = "treat"))) {
    expect_equal(coef(fit), coef(model))
    expect_equal(coef(update(as_lm(fit))), coef(model))
    expect_equal(vcov(fit, complete = FALSE), vcov(model, complete = FALSE))
    expect_equal(predict(fit, panel), fitted(model))
  }
})

test_that("the origin of powers depends neither on the rows' order nor on rows that do not count", {
  raster <- cubic_data(rep(4e6 + 0:19, 250))
  expect_equal(best_model(cubic, raster)$rss, attr(raster, "rss"))
  expect_equal(best_model(cubic, rbind(field, data.frame(x = numeric(200), y = NA)))$rss, right)
  padded <- rbind(field, data.frame(x = numeric(200), y = 0))
  expect_equal(best_model(cubic, padded, weights = as.numeric(x > 0))$rss, right)
})

test_that("each problem of a batch has its own origin", {
  batch <- batch_best_model(cubic, fields, by = f)
  expect_equal(batch$table$rss, rep(right, 3))
  alone <- best_model(cubic, fields[fields$f == "c", ])
  expect_equal(coef(batch)["c", ], coef(alone))
  expect_equal(predict(get_model(batch, "c"), fields[201:300, ]), fitted(alone))
  expect_equal(predict(batch, fields)[201:300], fitted(alone))
  expect_equal(residuals(batch)[201:300], residuals(alone))
  expect_equal(residuals(get_model(batch, "c")), residuals(alone))
})

test_that("a term that rounding would wipe out is computed rightly or refused", {
  expect_right_or_refused(min(best_subsets(y ~ f * (x + I(x^2) + I(x^3)), fields)$table$rss), 3 * right)
  expect_right_or_refused(ridge(cubic, field, k = 0)$rss, right)
  expect_right_or_refused(best_model(y ~ poly(x, 3, raw = TRUE), field)$rss, right)
  degree <- 3
  expect_right_or_refused(best_model(y ~ poly(x, degree, raw = TRUE), field)$rss, right)
  expect_right_or_refused(best_model(y ~ stats::poly(x, 3, raw = T), field)$rss, right)
  expect_right_or_refused(best_model(y ~ x + I(x^2) + I(x^degree), field)$rss, right)
  expect_right_or_refused(best_model(field$y ~ field$x + I(field$x^2) + I(field$x^3))$rss, right)
  expect_right_or_refused(best_model(cubic, transform(field, x = (x - 4e6) * 1e-112))$rss, right, "Change its units")
})

test_that("a fit is the table's row of its size and rank", {
  kept <- best_model(mpg ~ ., mtcars, criterion = "aicc", nbest = 10)$selection
  for (row in 1:10) {
    expect_equal(get_model(kept, kept$table$size[row], kept$table$rank[row])$terms, kept$table$terms[[row]])
  }
  batch <- batch_best_model(cbind(mpg, qsec) ~ 0 + cyl + wt, cars, min_size = 4)
  expect_equal(coef(batch)["mpg", ], coef(lm(mpg ~ 0 + cyl + wt, cars)))
})

test_that("an exact fit says so, and claims no p-values", {
  exact <- best_model(y ~ a + b, transform(data.frame(a = 1:24, b = (1:24)^2 %% 7), y = a + b))
  expect_true(exact$exact)
  expect_true(all(is.na(coef(summary(exact))[, "Pr(>|t|)"])))
  expect_output(print(summary(exact)), "exact")
})

test_that("the defaults choose nothing from wide noise, and bear a repeated row", {
  set.seed(1)
  noise <- replicate(5, best_subsets(matrix(rnorm(40 * 100), 40), rnorm(40), max_size = 2), simplify = FALSE)
  expect_equal(median(vapply(noise, function(found) get_model(found)$size, 0)), 0)
  expect_output(print(noise[[1]]), "ebicc")
  expect_true("ebicc" %in% summary(noise[[1]])$chosen$criterion)
  expect_draws(plot(noise[[1]]))
  x <- matrix(rnorm(60 * 62), 60)
  y <- drop(x %*% rnorm(62) / 8) + rnorm(60)
  expect_gt(ridge(x[c(1:60, 1), ], y[c(1:60, 1)])$k, ridge(x, y)$k / 2)
})
