expect_as_leaps <- function(...) {
  ours <- regsubsets(...)
  theirs <- do.call(leaps::regsubsets, list(...))
  parts <- c("which", "rsq", "rss", "adjr2", "cp", "bic", "outmat")
  for (options in list(list(), list(all.best = FALSE, matrix.logical = TRUE), list(df = 30))) {
    expect_equal(do.call(summary, c(list(ours), options))[parts], do.call(summary, c(list(theirs), options))[parts])
  }
  expect_equal(coef(ours, 1:2), coef(theirs, 1:2))
  expect_equal(coef(ours, 2, vcov = TRUE), coef(theirs, 2, vcov = TRUE))
  expect_equal(vcov(ours, 2), vcov(theirs, 2))
  expect_equal(ours[c("np", "nvmax", "xnames", "force.in", "nullrss")], theirs[c("np", "nvmax", "xnames", "force.in", "nullrss")])
}

test_that("regsubsets gives leaps' answers", {
  skip_if_not_installed("leaps")
  expect_as_leaps(mpg ~ ., mtcars)
  expect_as_leaps(mpg ~ ., data = cars, nbest = 3, nvmax = 5, really.big = TRUE)
  expect_as_leaps(mpg ~ cyl * wt + hp, cars)
  expect_as_leaps(Ozone ~ ., airquality)
  expect_as_leaps(Fertility ~ ., swiss, weights = 1:47)
  expect_as_leaps(Fertility ~ ., swiss, force.in = c(4, 2), nbest = 2)
  expect_as_leaps(Fertility ~ ., swiss, force.in = "Catholic")
  expect_as_leaps(Sepal.Length ~ ., iris, intercept = FALSE)
  expect_as_leaps(unname(as.matrix(swiss[-1])), swiss$Fertility, intercept = FALSE)
  expect_as_leaps(swiss[-1], swiss$Fertility, rep(2, 47), 2)
  expect_as_leaps(mpg ~ ., cars, method = "forward", nvmax = 12)
  expect_as_leaps(mpg ~ ., cars, method = "backward", nvmax = 12)
  expect_as_leaps(mpg ~ ., mtcars, method = "forward", force.in = 2)
  expect_as_leaps(Fertility ~ ., swiss, method = "forward", nbest = 3)
  expect_as_leaps(mpg ~ ., mtcars, method = "backward", nbest = 3, force.in = 4)
})

test_that("force.out leaves a column out of the models, and of Cp's variance", {
  skip_if_not_installed("leaps")
  ours <- regsubsets(Fertility ~ ., swiss, force.out = 4)
  theirs <- leaps::regsubsets(Fertility ~ ., swiss, force.out = 4)
  expect_equal(summary(ours)[c("which", "rss", "bic")], summary(theirs)[c("which", "rss", "bic")])
  expect_equal(coef(ours, 4), coef(theirs, 4))
  expect_equal(summary(ours)$cp[1], 23.062028, tolerance = 1e-7)
})

test_that("regsubsets is right where leaps is wrong", {
  expect_warning(copied <- regsubsets(Fertility ~ ., cbind(copy = 2 * swiss$Agriculture, swiss)), "'Agriculture'")
  expect_equal(coef(copied, 2), coef(lm(Fertility ~ Education + Catholic, swiss)))
  expect_equal(summary(regsubsets(Fertility ~ . - 1, swiss))$rss[1:2], c(7077.53582, 5265.053156))
  offset <- regsubsets(Fertility ~ Agriculture + Catholic + offset(Education), swiss)
  expect_equal(summary(offset)$rss[2], 13131.26246)
  zeroed <- regsubsets(Fertility ~ ., swiss, weights = rep(0:1, c(10, 37)))
  expect_equal(summary(zeroed)$cp[1], 12.715086, tolerance = 1e-7)
  wide <- summary(regsubsets(mpg ~ ., mtcars[1:8, ], nvmax = 3))
  expect_equal(wide$rss, c(12.87263161, 8.056040952, 4.181573919))
  expect_equal(coef(regsubsets(mpg ~ wt, mtcars), 1), coef(lm(mpg ~ wt, mtcars)))
})

test_that("a level without rows keeps its column, as in leaps", {
  expect_warning(fit <- regsubsets(mpg ~ cyl + wt, cars[cars$cyl != "6", ]), "'cyl6'")
  expect_equal(fit$xnames, c("(Intercept)", "cyl6", "cyl8", "wt"))
  expect_equal(coef(fit, 2), coef(lm(mpg ~ cyl + wt, cars[cars$cyl != "6", ])))
})

test_that("heuristics are labelled, and what is not offered is refused by name", {
  expect_output(print(regsubsets(mpg ~ ., mtcars, method = "forward")), "heuristic")
  replaced <- regsubsets(mpg ~ ., mtcars, method = "seqrep", nbest = 2)
  expect_output(print(replaced), "seqrep (a heuristic", fixed = TRUE)
  expect_equal(summary(replaced)$rss, summary(regsubsets(mpg ~ ., mtcars, nbest = 2))$rss)
  expect_refused(replaced$vorder, "work array")
  expect_refused(regsubsets(mpg ~ ., mtcars, force.in = 1, force.out = 1), "'cyl' is in both")
  expect_refused(coef(regsubsets(mpg ~ ., mtcars), 9), "from 1 to 8")
})

test_that("lm.ridge gives MASS's answers", {
  skip_if_not_installed("MASS")
  for (arguments in alist(
    list(Employed ~ ., longley),
    list(Employed ~ ., longley, lambda = seq(0, 0.1, 0.01)),
    list(Employed ~ . - 1, longley, lambda = 1:2),
    list(mpg ~ cyl * wt + gear, cars, lambda = c(5, 1), contrasts = list(cyl = "contr.sum")),
    list(mpg ~ cyl + wt - 1, cars, lambda = 2),
    list(Ozone ~ Wind + Temp + Solar.R + offset(Day), airquality, Month > 5, lambda = 3)
  )) {
    ours <- eval(replace(arguments, 1, list(lm.ridge)))
    theirs <- eval(replace(arguments, 1, list(quote(MASS::lm.ridge))))
    expect_equal(c(ours), c(theirs))
    expect_equal(coef(ours), coef(theirs))
    expect_equal(capture.output(ours, select(ours)), capture.output(theirs, MASS::select(theirs)))
  }
})

test_that("lm.ridge takes weights, and one predictor", {
  weighted <- lm.ridge(Fertility ~ ., swiss, weights = 1:47)
  expect_equal(unname(coef(weighted)), unname(coef(lm(Fertility ~ ., swiss, weights = 1:47))))
  expect_equal(unname(coef(lm.ridge(mpg ~ wt, mtcars))), unname(coef(lm(mpg ~ wt, mtcars))))
})

test_that("the drop-ins' plots draw", {
  fit <- regsubsets(mpg ~ ., mtcars, nbest = 2)
  for (scale in c("bic", "Cp", "adjr2", "r2")) expect_draws(plot(fit, scale = scale, main = scale))
  expect_draws(plot(lm.ridge(Employed ~ ., longley, lambda = seq(0, 0.1, 0.01))))
})

test_that("a stepwise search has leaps' $rss and $vorder, and what we lack is refused", {
  skip_if_not_installed("leaps")
  for (method in c("forward", "backward")) {
    for (options in list(list(nvmax = 3), list(nbest = 2), list(intercept = FALSE), list(force.in = c(7, 4)))) {
      arguments <- c(list(mpg ~ ., mtcars, method = method), options)
      ours <- do.call(regsubsets, arguments)
      theirs <- suppressWarnings(do.call(leaps::regsubsets, arguments))
      expect_equal(ours$vorder, theirs$vorder)
      expect_equal(ours[["rss"]], theirs$rss)
    }
  }
  exact <- regsubsets(mpg ~ ., mtcars, nbest = 2)
  expect_equal(exact$ress, leaps::regsubsets(mpg ~ ., mtcars, nbest = 2)$ress)
  expect_refused(exact$vorder, "summary")
  expect_refused(exact$thetab, "work array")
})

test_that("$rss of an exhaustive search is the best of each size, with a warning", {
  best <- brute_force(Fertility ~ ., swiss)
  expect_warning(rss <- regsubsets(Fertility ~ ., swiss, nbest = 2)$rss, "best RSS of each size")
  expect_equal(rss, best)
  rss <- function(...) suppressWarnings(regsubsets(Fertility ~ ., swiss, ...)[["rss"]])
  expect_equal(rss(nvmax = 2, method = "seqrep"), best[1:3])
  expect_equal(rss(intercept = FALSE), brute_force(Fertility ~ . - 1, swiss)[-1])
  expect_equal(rss(force.in = "Education"), replace(best, 2, NA))
})

test_that("$lindep marks dependent columns, and $ completes a name as in any list", {
  expect_warning(fit <- regsubsets(Fertility ~ ., transform(swiss, sum = Catholic + Education), force.in = 2))
  expect_equal(fit$xnames[fit$lindep], "sum")
  expect_equal(fit$xn, fit$xnames)
  expect_null(fit[["xn"]])
  expect_null(fit$reorder)
  expect_refused(fit$theta, "work array")
})

test_that("a script's own predict.regsubsets is found, and finds the formula", {
  predict.regsubsets <- function(object, newdata, id, ...) {
    slopes <- coef(object, id = id)
    drop(model.matrix(as.formula(object$call[[2]]), newdata)[, names(slopes)] %*% slopes)
  }
  fit <- regsubsets(data = swiss, Fertility ~ .)
  expect_equal(predict(fit, swiss, 2), fitted(lm(Fertility ~ Education + Catholic, swiss)))
})

test_that("regsubsets takes nvmax = NULL and a factor as the response", {
  skip_if_not_installed("leaps")
  expect_as_leaps(mpg ~ ., mtcars, nvmax = NULL)
  expect_as_leaps(Species ~ ., iris)
  expect_as_leaps(iris[1:4], iris$Species)
})

test_that("leaps() gives leaps' answers", {
  skip_if_not_installed("leaps")
  for (options in list(
    list(), list(method = "adjr2", nbest = 2, int = FALSE, names = names(mtcars)[-1]),
    list(method = "r2", wt = 1:32, strictly.compatible = FALSE)
  )) {
    arguments <- c(list(mtcars[-1], mtcars$mpg), options)
    expect_equal(do.call(leaps, arguments), do.call(leaps::leaps, arguments))
  }
})

test_that("lm.ridge takes an lm or a data frame", {
  skip_if_not_installed("MASS")
  model <- lm(mpg ~ wt + cyl, cars, subset = 1:20)
  expect_equal(c(lm.ridge(model, lambda = 1)), c(MASS::lm.ridge(model, lambda = 1)))
  expect_equal(c(lm.ridge(swiss, lambda = 1:2)), c(MASS::lm.ridge(swiss, lambda = 1:2)))
})

test_that("lm.ridge follows MASS for a negative lambda, and for dependent columns", {
  skip_if_not_installed("MASS")
  expect_equal(c(lm.ridge(swiss, lambda = c(-20, -1, 1))), c(MASS::lm.ridge(swiss, lambda = c(-20, -1, 1))))
  copied <- transform(swiss, copy = 2 * Catholic)
  ours <- lm.ridge(copied, lambda = 1)
  theirs <- MASS::lm.ridge(copied, lambda = 1)
  expect_equal(ours[c("coef", "GCV")], theirs[c("coef", "GCV")])
  # MASS's two rules are rounding noise here. Ours are those of the space that the columns span.
  expect_equal(ours$kLW, MASS::lm.ridge(swiss)$kLW)
  halves <- coef(lm(swiss))[-1] * MASS::lm.ridge(swiss)$scales * c(1, 1, 1, sqrt(0.5), 1)
  expect_equal(ours$kHKB, 3 * sigma(lm(swiss))^2 / sum(halves^2))
})
