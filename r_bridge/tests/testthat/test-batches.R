air <- transform(airquality, Month = month.abb[Month], windy = Wind > 10)

test_that("each group's result is that of its rows alone", {
  batch <- batch_best_model(Ozone ~ Solar.R + Wind + Temp, air, by = Month, weights = Day)
  expect_equal(batch$table$Month, sort(unique(air$Month)))
  for (month in batch$keys) {
    alone <- best_model(Ozone ~ Solar.R + Wind + Temp, air[air$Month == month, ], weights = Day)
    fit <- get_model(batch, month)
    row <- batch$table[month, ]
    expect_equal(list(row$terms[[1]], row$rss, row$n_dropped), list(alone$terms, alone$rss, alone$n_dropped))
    expect_equal(coef(batch)[month, names(coef(alone))], coef(alone), ignore_attr = TRUE)
    expect_equal(residuals(fit), residuals(alone))
    expect_equal(residuals(as_lm(fit)), residuals(alone))
    expect_equal(coef(update(as_lm(fit))), coef(alone))
    expect_equal(predict(fit, air, interval = "confidence"), predict(alone, air, interval = "confidence"))
  }
})

test_that("where the groups are numbers, a number is a group", {
  batch <- batch_ridge(Ozone ~ Wind + Temp, airquality, by = Month)
  expect_equal(get_model(batch, 5)$n, 26)
  expect_refused(get_model(batch, 1), "'5'")
})

test_that("each response drops its own rows, in each group", {
  batch <- batch_best_subsets(cbind(Ozone, Solar.R) ~ ., air[-6], by = c("windy", "Month"), max_size = 1)
  expect_equal(nrow(batch$table), 20)
  alone <- best_subsets(Solar.R ~ Wind + Temp, subset(air, windy & Month == "May"), max_size = 1)
  expect_equal(get_model(batch, "TRUE.May.Solar.R")$table, alone$table)
  fit <- get_model(batch, "TRUE.May.Solar.R", size = 1)
  expect_equal(coef(update(as_lm(fit))), coef(alone, 1))
  expect_equal(fitted(as_lm(fit)), fitted(alone, 1))
  expect_equal(subset(batch$models, windy & Month == "May" & response == "Solar.R")$rss, alone$table$rss)
})

test_that("responses are named as they are written", {
  expect_equal(batch_ridge(cbind(log(mpg), qsec) ~ wt, cars)$keys, c("log(mpg)", "qsec"))
  expect_equal(batch_ridge(cbind(log(mpg), 1 / qsec) ~ wt, cars)$keys, c("log(mpg)", "1/qsec"))
})

test_that("a matrix of responses is a batch", {
  x <- as.matrix(mtcars[3:6])
  y <- unname(as.matrix(mtcars[c("mpg", "qsec")]))
  expect_equal(batch_best_model(x, y)$table$terms[[2]], best_model(x, y[, 2])$terms)
  batch <- batch_ridge(x, y)
  expect_equal(coef(batch)["y2", ], coef(ridge(x, y[, 2])), tolerance = 1e-6)
  expect_equal(predict(get_model(batch, 2), x), fitted(ridge(x, y[, 2])), tolerance = 1e-6)
  expect_output(print(batch), "gcv")
})

test_that("a problem that fails spoils no other", {
  data <- transform(cars, hp = replace(hp, 1, Inf), cyl = replace(cyl, 3, NA))
  batch <- batch_best_model(mpg ~ wt + hp, data, by = "cyl")
  expect_equal(batch$table$status, c("optimal", "failed", "optimal"))
  expect_output(print(batch), "No fit for '6'")
  expect_equal(as.data.frame(batch)$n[1], 10)
  expect_refused(get_model(batch, "6"), "infinite")
  expect_refused(batch_best_model(mpg ~ wt, cars, by = "site"), "'site'")
  expect_refused(batch_best_model(mpg ~ wt, cars, by = 1:3), "by has 3 rows")
})

test_that("cross-validation repeats the search without each fold", {
  formula <- Ozone ~ Solar.R + Wind + Temp
  found <- cross_validate(formula, air, folds = Month)
  used <- na.omit(air)
  errors <- sapply(split(used, used$Month), function(held) {
    trained <- best_subsets(formula, used[used$Month != held$Month[1], ])
    sapply(0:3, function(size) sum((held$Ozone - predict(trained, held, size = size))^2))
  })
  expect_equal(found$table$mse, rowSums(errors) / nrow(used))
  expect_equal(found$folds, setNames(used$Month, rownames(used)))
  expect_equal(coef(found), coef(best_subsets(formula, air), found$size_1se))
  expect_equal(predict(found, air, size = 3), predict(lm(formula, air), air))
  expect_output(print(found), "37 in Ozone")
  expect_draws(plot(found))
})

test_that("set.seed() decides the draws", {
  drawn <- function(seed) {
    set.seed(seed)
    list(cross_validate(mpg ~ ., mtcars, folds = 4)$folds, stability(mpg ~ ., mtcars, resamples = 20)$inclusion)
  }
  expect_equal(drawn(1), drawn(1))
  expect_false(any(mapply(identical, drawn(1), drawn(2))))
})

test_that("stability counts how often each term wins", {
  whole <- stability(mpg ~ ., cars, resamples = 3, fraction = 1)
  expect_equal(names(which(whole$inclusion == 1)), best_model(mpg ~ ., cars)$terms)
  found <- stability(mpg ~ ., cars, resamples = 50, seed = 1)
  holds <- vapply(found$models$terms, function(terms) "wt" %in% terms, NA)
  expect_equal(found$inclusion[["wt"]], sum(found$models$frequency[holds]))
  expect_equal(as.data.frame(found)$inclusion[1], max(found$inclusion))
  expect_output(print(found), "50 subsamples")
  expect_draws(plot(found))
})

test_that("a batch has fitted values, residuals and predictions for each row", {
  formula <- cbind(Ozone, Solar.R) ~ Wind + Temp + offset(Day)
  for (pair in list(c(batch_best_model, best_model), c(batch_best_subsets, best_model), c(batch_ridge, ridge))) {
    batch <- pair[[1]](formula, air, by = c("windy", "Month"))
    rows <- which(!air$windy & air$Month == "Aug")
    alone <- pair[[2]](Ozone ~ Wind + Temp + offset(Day), air[rows, ], na.action = na.exclude)
    expect_equal(fitted(batch)[rows, "Ozone"], fitted(alone), tolerance = 1e-6)
    expect_equal(residuals(batch)[rows, "Ozone"], residuals(alone), tolerance = 1e-6)
    expect_equal(predict(batch, air)[rows, "Ozone"], predict(alone, air[rows, ]), tolerance = 1e-6)
  }
  batch <- batch_best_model(Ozone ~ Wind + Temp, air, by = air$Month)
  expect_equal(predict(batch, air[1:3, ], by = c("May", NA, "May")), replace(fitted(batch)[1:3], 2, NA))
  expect_refused(predict(batch, air), "by =")
  expect_refused(predict(batch, air[1:2, ], by = c("May", "Oct")), "Row 2")
  expect_output(print(summary(batch)), "Share of the problems")
  skip_if_not_installed("broom")
  expect_equal(broom::glance(batch)$r.squared, batch$table$r2)
})

test_that("each group's formula learns from that group alone", {
  formula <- Ozone ~ I(Temp > median(Temp)) + scale(Wind) + splines::ns(Day, 2)
  batch <- batch_best_model(formula, air, by = Month, min_size = 4, subset = Day > 2)
  for (month in c("May", "Aug")) {
    rows <- which(air$Month == month)
    alone <- best_model(formula, air[rows, ], min_size = 4, subset = Day > 2)
    fit <- get_model(batch, month)
    expect_equal(coef(batch)[month, ], coef(alone))
    expect_equal(predict(fit, air), predict(alone, air))
    expect_equal(predict(batch, air)[rows], predict(alone, air[rows, ]))
    expect_equal(coef(update(as_lm(fit))), coef(alone))
  }
  thirds <- batch_best_model(Ozone ~ cut(Temp, 3), air, by = Month, min_size = 2)
  expect_equal(thirds$table["Aug", "rss"], deviance(lm(Ozone ~ cut(Temp, 3), air[air$Month == "Aug", ])))
  many <- data.frame(g = 1:100, x = sqrt(1:900), y = cos(1:900))
  expect_refused(batch_ridge(y ~ cut(x, 3), many, by = g), "other levels in each group")
  named <- y ~ cut(x, 3, labels = c("low", "middle", "high"))
  expect_equal(coef(batch_ridge(named, many, by = g, k = 1))["7", ], coef(ridge(named, many[many$g == 7, ], k = 1)))
  expect_warning(small <- batch_best_model(mpg ~ poly(wt, 2), mtcars, by = carb == 8), "group 'TRUE'")
  expect_equal(small$table$status, c("optimal", "failed"))
})

test_that("a batch of ridge fits leaves included terms unpenalised", {
  found <- batch_ridge(mpg ~ wt + hp + qsec, mtcars, by = am, k = 0.5, include = "wt")
  alone <- ridge(mpg ~ wt + hp + qsec, mtcars[mtcars$am == 1, ], k = 0.5, include = "wt")
  expect_equal(coef(found)["1", ], coef(alone))
  expect_equal(coef(get_model(found, 1)), coef(alone))
})
