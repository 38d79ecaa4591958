set.seed(5)
homes <- data.frame(
  area = rnorm(60), age = rnorm(60), zone = rep(c(10, 20, 30), 20), kind = rep(c("flat", "hut"), 30)
)
homes$price <- with(homes, 3 * area + 2 * age + 4 * (zone == 20) + 3 * (kind == "hut") + rnorm(60))
gappy <- transform(homes, area = replace(area, 1:35, NA), kind = replace(kind, c(2, 41, 44, 47), NA))
whole <- function(formula, data, ...) best_model(formula, data, criterion = 1e-9, ...)

test_that("losing most rows is refused, with an exclude that works", {
  expect_refused(best_model(price ~ ., gappy), "cost 38 of the 60 rows.*35 in 'area', 4 in 'kind'.*c\\(\"area\"\\)$")
  expect_refused(best_model(price ~ log(area + 9) * age, gappy), "c\\(\"log\\(area \\+ 9\\)\", \"log\\(area \\+ 9\\):age\"\\)$")
  expect_refused(best_model(gappy[1:3], gappy$price, exclude = "zone"), "exclude = c\\(\"zone\", \"area\"\\)$")
  expect_equal(best_model(price ~ ., gappy, exclude = "area")$n, 56)
  expect_equal(best_model(price ~ ., gappy, missing = "drop")$n, 22)
  expect_equal(best_model(price ~ ., gappy, na.action = na.omit)$n, 22)
  expect_match(best_model(gappy[1:3], gappy$price, missing = "drop")$notes, "35 in area", all = FALSE)
  expect_refused(best_model(price ~ ., gappy, missing = "raise"), "35 in area")
  expect_refused(best_model(price ~ ., gappy[1:37, ], missing = "drop"), "Missing cells: 35 in area")
  expect_s3_class(regsubsets(price ~ area + age, gappy), "gpusel_regsubsets")
})

test_that("one message names every unusable column", {
  messy <- transform(gappy, who = paste0("p", 1:60), dose = c("<2", 1:59), day = "3/1/2021")
  expect_refused(best_model(price ~ ., messy), "exclude = c\\(\"dose\", \"day\", \"who\", \"area\"\\)$")
  expect_equal(best_model(price ~ ., messy, exclude = c("dose", "day", "who", "area"))$n, 56)
})

test_that("gaps are filled, in new rows too", {
  middle <- median(gappy$area, na.rm = TRUE)
  filled <- transform(gappy, area = replace(area, 1:35, middle), kind = addNA(kind), zone = factor(zone))
  model <- lm(price ~ ., filled)
  fit <- best_model(price ~ ., gappy, criterion = 1e-9, missing = "fill", factors = "zone")
  expect_equal(unname(coef(fit)), unname(coef(model)))
  expect_equal(predict(fit, gappy), fitted(model))
  expect_equal(deviance(update(as_lm(fit))), deviance(model))
  expect_match(fit$notes, "filled in: 35 in area, 4 in kind", all = FALSE)
  # Neither had a gap in the fit.
  row <- transform(filled[60, ], age = median(age <- gappy$age))
  each <- predict(model, transform(row[c(1, 1, 1), ], zone = factor(c(10, 20, 30))))
  expect_equal(predict(fit, transform(gappy[60, ], age = NA, zone = NA))[[1]], mean(each))
  plain <- whole(as.matrix(gappy[1:2]), gappy$price, missing = "fill")
  expect_equal(plain$rss, deviance(lm(price ~ area + age, filled)))
})

test_that("each group of a batch has its own medians", {
  batch <- batch_best_model(price ~ area + age, gappy, by = zone, missing = "fill", criterion = 1e-9)
  own <- gappy[gappy$zone == 20, ]
  alone <- whole(price ~ area + age, own, missing = "fill")
  expect_equal(coef(get_model(batch, 20)), coef(alone))
  expect_equal(predict(get_model(batch, 20), own), fitted(alone))
  expect_equal(predict(batch, gappy)[rownames(own)], fitted(alone))
})

test_that("an unseen level gets the average, or no prediction", {
  fit <- whole(price ~ area + zone, homes, factors = "zone")
  new <- data.frame(area = c(1, 1, NA), zone = c(40, 10, 40))
  expect_refused(predict(fit, new), "'40'.*unseen = \"average\"$")
  each <- predict(lm(price ~ area + factor(zone), homes), data.frame(area = 1, zone = c(10, 20, 30)))
  expect_equal(unname(predict(fit, new, unseen = "average")), c(mean(each), each[[1]], NA))
  expect_equal(unname(predict(fit, new, unseen = "nan")), c(NA, each[[1]], NA))
  shrunk <- ridge(price ~ area + zone, homes, factors = "zone", k = 1e-10)
  expect_equal(predict(shrunk, new, unseen = "average")[[1]], mean(each))
})

test_that("ISO text is a date", {
  dated <- transform(homes, day = as.Date("2021-03-01") + rep(1:6, 10))
  written <- transform(dated, day = format(day))
  model <- lm(price ~ area + day, dated)
  for (data in list(dated, written)) {
    fit <- whole(price ~ area + day, data)
    expect_equal(coef(fit), coef(model))
    expect_equal(predict(fit, dated), fitted(model))
    expect_equal(predict(fit, written), fitted(model))
  }
})

test_that("a response of 0 and 1 is remarked on", {
  expect_match(best_model(am ~ ., mtcars)$notes, "not logistic", all = FALSE)
})

test_that("ridge's folds may be a column", {
  homes$price[1] <- NA
  by_name <- ridge(price ~ ., homes[-4], k = "kfold", folds = zone)
  expect_equal(by_name$k, ridge(price ~ area + age, homes, k = "kfold", folds = rep(1:3, 20))$k)
  expect_equal(get_model(ridge(price ~ ., homes[-4], folds = "zone"), k = "kfold")$k, by_name$k)
  expect_false(by_name$k == ridge(price ~ area + age, homes, k = "kfold", folds = 3)$k)
})

test_that("new rows give an offset that was written with columns, as in lm", {
  model <- lm(price ~ area, homes, offset = log(zone))
  expect_equal(predict(best_model(price ~ area, homes, offset = log(zone)), homes), fitted(model))
  expect_equal(predict(ridge(price ~ area, homes, offset = log(zone), k = 0), homes), fitted(model))
  named <- best_model(price ~ area, homes, offset = "age")
  expect_equal(predict(named, homes), fitted(named))
  expect_equal(predict(named, homes, offset = 0 * homes$age), fitted(named) - homes$age)
  expect_refused(predict(named, homes["area"]), "offset")
  batch <- batch_best_model(price ~ area, homes, offset = age, by = kind)
  expect_equal(predict(batch, homes), fitted(batch))
  expect_refused(predict(best_model(price ~ area, homes, offset = age - mean(age)), homes), "offset")
})

test_that("a new row may lack its date, and augment fills as predict does", {
  homes$day <- as.Date("2021-03-01") + rep(1:5, 12)
  new <- data.frame(area = 1, day = NA)
  expect_true(is.na(predict(best_model(price ~ area + day, homes, include = "day"), new)))
  fit <- best_model(price ~ area + day, homes, include = "day", missing = "fill")
  expected <- predict(lm(price ~ area + day, homes), data.frame(area = 1, day = median(homes$day)))
  expect_equal(predict(fit, new), expected)
  expect_equal(unname(broom::augment(fit, newdata = new)$.fitted), unname(expected))
})

test_that("ridge's average level needs no intercept", {
  new <- data.frame(area = 1:2, kind = c("tent", "hut"))
  expected <- predict(whole(price ~ area * kind, homes), new, unseen = "average")
  expect_equal(predict(ridge(price ~ 0 + area * kind, homes, k = 0), new, unseen = "average"), expected)
})

test_that("a covariance file's names must be in the data's order", {
  V <- structure(0.5^abs(outer(1:32, 1:32, "-")), dimnames = rep(list(rownames(mtcars)), 2))
  write.csv(V, path <- tempfile(fileext = ".csv"))
  fit <- function(data, covariance) coef(best_model(mpg ~ wt, data, covariance = covariance))
  expect_equal(fit(mtcars, path), fit(mtcars, V))
  expect_refused(fit(mtcars[32:1, ], path), "another order")
})

test_that("a level that a batch's problem lacks is unseen there", {
  homes$part <- homes$zone == 20 | seq_len(60) > 50
  homes$zone <- factor(homes$zone)
  new <- transform(homes[1:6, ], part = FALSE)
  expected <- predict(whole(price ~ area + zone, homes[!homes$part, ]), new, unseen = "average")
  batch <- batch_best_model(price ~ area + zone, homes, by = part, include = c("area", "zone"))
  expect_equal(predict(batch, new, unseen = "average"), expected)
  expect_equal(predict(get_model(batch, "FALSE"), new, unseen = "average"), expected)
})

test_that("a surface offers each of its monomials", {
  fit <- best_model(mpg ~ surface(wt, hp - 100, degree = 2) + qsec, mtcars, criterion = 1e-9)
  model <- lm(mpg ~ wt + I(wt^2) + I(hp - 100) + I((hp - 100)^2) + wt:I(hp - 100) + qsec, mtcars)
  expect_equal(coef(fit), coef(model))
  expect_equal(predict(fit, mtcars[1:3, ]), fitted(model)[1:3])
  cubic <- best_model(mpg ~ surface(wt, hp, qsec, degree = 3), mtcars, criterion = 1e-9)
  expect_equal(deviance(cubic), deviance(lm(mpg ~ poly(wt, hp, qsec, degree = 3), mtcars)))
  expect_refused(best_model(mpg ~ surface(wt, hp), mtcars), "whole degree")
})

test_that("is.na() is refused where filling would hide the gaps", {
  expect_refused(best_model(price ~ area + is.na(area), gappy, missing = "fill"), "would find no gap")
})

test_that("amounts and dates in other spellings are read", {
  days <- as.Date("1958-03-29") + 1:32 * 40
  clean <- transform(mtcars, day = as.double(days), cost = wt - 3)
  cost <- ifelse(clean$cost < 0, sprintf("($%.3f)", -clean$cost), sprintf("$%.3f", clean$cost))
  spelt <- data.frame(mpg = mtcars$mpg, day = format(days, "%d/%m/%Y"), cost = cost)
  fit <- best_model(mpg ~ day + cost, spelt, criterion = 1e-9)
  expect_equal(coef(fit), coef(lm(mpg ~ day + cost, clean)))
})
