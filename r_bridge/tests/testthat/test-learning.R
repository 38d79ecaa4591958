set.seed(3)
rows <- data.frame(x = sort(runif(24, 1, 9)), z = rnorm(24), g = rep(1:2, each = 12), f = factor(rep(c("u", "v", "w"), 8)))
rows$y <- rows$x + rows$z + rnorm(24)
whole <- function(formula, data = rows, ...) best_model(formula, data, criterion = 1e-9, ...)
of_term <- function(term) reformulate(deparse1(term), "y", env = parent.frame())
centre <- function(v) v - mean(v)
middle <- function(v) mean(range(v))
clip <- function(v) pmin(v, quantile(v, 0.9))

test_that("new rows get what a term learnt in the fit", {
  terms <- expression(
    cut(x, 3), cut(x, 3, labels = c("a", "b", "c")), cut(x, 4, FALSE, right = FALSE), as.numeric(cut(x, 3)),
    cut(x, quantile(x, 0:3 / 3), include.lowest = TRUE), base::scale(x), scale(x, TRUE, FALSE),
    I(base::scale(x)^2), stats::poly(x, 2), poly(c(scale(x)), 2), splines::ns(x - mean(x), 2), I(x - middle(x)),
    I(x - x[1]), I(x / length(x)), factor(g, labels = c("one", "two")), as.numeric(f), I(f == "v"),
    do.call(pmax, list(x, 5 * z)), sapply(x, function(v) max(v, 5)), findInterval(x, fivenum(x)), atan(x)
  )
  for (term in terms) {
    formula <- of_term(term)
    expected <- fitted(lm(formula, rows))
    for (fit in list(whole(formula), whole(lm(formula, rows), NULL), ridge(formula, rows, k = 0))) {
      for (some in list(c(20, 14, 17), 2)) {
        expect_equal(predict(fit, droplevels(rows[some, ])), expected[some], label = deparse1(term))
      }
    }
  }
  expect_true(is.na(predict(whole(y ~ cut(x, 3)), data.frame(x = 20))))
})

test_that("a term that depends on the other rows is fitted, but refuses new rows", {
  log1p <- centre
  terms <- expression(
    rank(x), cumsum(z), cummax(x), sort(x), centre(x), clip(x), ave(x, g), ecdf(x)(x), c(0, diff(x)),
    seq_along(x), as.numeric(factor(g)), cbind(factor(g)), log1p(x), poly(rank(z), 2), I(x * c(1, 2)),
    dplyr::ntile(x, 3), factor(centre(x) > 0), offset(rank(z)), centre(x / 1e15)
  )
  for (term in terms) {
    formula <- of_term(term)
    for (fit in list(whole(formula), whole(lm(formula, rows), NULL))) {
      expect_equal(predict(fit), fitted(lm(formula, rows)))
      expect_refused(predict(fit, rows[5:7, ]), "depends on the other rows")
    }
  }
  formula <- y ~ x + rank(z)
  for (result in list(ridge(formula, rows), average(formula, rows), batch_ridge(formula, rows, by = g))) {
    expect_refused(predict(result, rows), "'rank\\(z\\)' in a row depends")
  }
  expect_refused(broom::augment(whole(formula), newdata = rows), "depends on the other rows")
  expect_equal(predict(best_model(formula, rows, max_size = 1), rows[1:2, ]), fitted(lm(y ~ x, rows))[1:2])
  expect_null(broom::augment(whole(rank(y) ~ x), newdata = rows[1:2, ])[[".resid"]])
})

test_that("an lm whose data has changed cannot vouch for its terms", {
  model <- lm(y ~ I(x > median(x)), rows)
  plain <- lm(y ~ log(x) + poly(z, 2), rows)
  mixed <- lm(y ~ I(z > median(z)) + poly(x, 2), rows)
  before <- rows[1:3, ]
  rows$x <- rev(rows$x)^2
  expect_equal(predict(whole(mixed, NULL), before), fitted(mixed)[1:3])
  expect_refused(predict(whole(model, NULL), rows), "data is gone or has changed")
  expect_equal(predict(whole(plain, NULL), rows), predict(plain, rows))
})

test_that("a new level has no number", {
  new <- data.frame(f = c("w", "other"))
  expect_refused(predict(whole(y ~ as.numeric(f)), new), "level 'other', which the fitted one lacks")
  expect_refused(predict(whole(y ~ I(f > "u"), transform(rows, f = ordered(f))), new), "level 'other'")
  expect_equal(predict(whole(y ~ I(f == "w")), new), predict(lm(y ~ I(f == "w"), rows), new))
})

test_that("each group of a batch predicts with what it learnt", {
  formula <- y ~ cut(x, 2, labels = c("a", "b")) + base::scale(z) + I(x - middle(x))
  batch <- batch_best_model(formula, rows, by = g, criterion = 1e-9)
  expected <- unlist(unname(lapply(split(rows, rows$g), function(own) fitted(lm(formula, own)))))
  expect_equal(predict(batch, rows[c(2, 3, 23), ]), expected[c(2, 3, 23)])
})

test_that("cross-validation refuses a term that has seen the held-out responses", {
  expect_refused(cross_validate(y ~ x + ave(y, f), rows), "responses of other rows")
  expect_refused(cross_validate(y ~ x + I(tapply(y, f, mean)[f]), rows), "responses of other rows")
  ranked <- transform(rows, r = rank(x))
  expect_equal(cross_validate(y ~ rank(x), rows, seed = 1)$errors, cross_validate(y ~ r, ranked, seed = 1)$errors)
})

test_that("a bar is refused, unless it is inside I()", {
  for (formula in c(y ~ x + (1 | g), y ~ x | g, y ~ x + (x | f), y ~ x:(1 | g), y ~ z + (x || g))) {
    for (search in c(best_model, ridge, batch_best_model, cross_validate)) {
      expect_refused(search(formula, rows), "no random effects")
    }
  }
  formula <- y ~ I(x > 7 | z > 0)
  expect_equal(coef(whole(formula)), coef(lm(formula, rows)))
})
