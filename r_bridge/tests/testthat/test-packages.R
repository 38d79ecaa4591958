# Other packages take a fit as it is. None of these tests skips: each package is in ci/test.

formula <- mpg ~ wt + cyl + log(hp)

# `covariance` is what the lm must be given to match the fit, or NULL.
expect_taken_alike <- function(fit, model, covariance = NULL) {
  expect_same <- function(ours, theirs) {
    expect_equal(suppressMessages(ours), suppressMessages(theirs), ignore_attr = TRUE, tolerance = 1e-6)
  }
  columns <- c("term", "estimate", "std.error", "statistic", "p.value")
  expect_same(modelsummary::get_estimates(fit)[columns], modelsummary::get_estimates(model, vcov = covariance)[columns])
  means <- function(...) as.data.frame(emmeans::emmeans(..., specs = ~cyl, type = "response"))
  expect_same(means(fit), means(model, vcov. = if (is.null(covariance)) vcov(model) else covariance))
  effects <- function(...) as.data.frame(ggeffects::ggpredict(..., terms = "cyl", verbose = FALSE))
  expect_same(effects(fit), effects(model, vcov = covariance))
  options <- if (!is.null(covariance)) c(list(vcov. = covariance), if (inherits(model, "glm")) list(test.statistic = "Wald"))
  expect_same(car::Anova(fit), do.call(car::Anova, c(list(model), options)))
  expect_same(car::linearHypothesis(fit, "wt = 1"), car::linearHypothesis(model, "wt = 1", vcov. = covariance))
  expect_same(car::vif(fit), car::vif(model))
  expect_same(lmtest::coeftest(fit), lmtest::coeftest(model, covariance))
  expect_same(lmtest::waldtest(fit, "cyl"), lmtest::waldtest(model, "cyl", vcov = covariance))
  expect_same(lmtest::lrtest(fit), lmtest::lrtest(model))
  expect_same(sandwich::vcovHC(fit), sandwich::vcovHC(model))
  expect_same(sandwich::vcovCL(fit, ~carb, "HC1"), sandwich::vcovCL(model, ~carb, "HC1"))
}

# Those packages look for a model's data from the workspace.
assign("packages_cars", cars, globalenv())
withr::defer(rm("packages_cars", envir = globalenv()))

test_that("a plain, a weighted and a robust fit give what their lm gives", {
  fit <- best_model(formula, packages_cars, criterion = 0)
  model <- lm(formula, packages_cars)
  expect_taken_alike(fit, model)
  expect_taken_alike(update(fit, weights = carb), update(model, weights = carb))
  expect_taken_alike(robust(fit), model, sandwich::vcovHC(model))
  expect_equal(modelsummary::modelsummary(fit, "data.frame"), modelsummary::modelsummary(model, "data.frame"), ignore_attr = TRUE)
  expect_equal(lmtest::bptest(fit)$p.value, lmtest::bptest(model)$p.value)
  expect_equal(predict(fit, cars, type = "terms"), predict(model, cars, type = "terms"))
  for (name in c("coefficients", "residuals", "df.residual", "rank")) {
    expect_equal(purrr::map(list(fit), name), list(model[[name]]))
  }
})

test_that("a logistic fit gives what its glm gives", {
  formula <- vs ~ wt + cyl
  packages_cars$vs[c(1, 5, 8, 29)] <- c(1, 1, 0, 1) # or a level would separate
  assign("packages_cars", packages_cars, globalenv())
  fit <- best_model(formula, packages_cars, family = binomial, criterion = 0)
  model <- glm(formula, binomial, packages_cars, control = glm.control(1e-14))
  expect_taken_alike(fit, model)
  expect_taken_alike(robust(fit), model, sandwich::vcovHC(model))
})

test_that("emmeans and ggeffects average over the fit's own rows", {
  gappy <- cars
  gappy$wt[3] <- NA
  gappy$qsec[15] <- NA # a candidate that is not chosen
  assign("packages_gappy", gappy, globalenv())
  withr::defer(rm("packages_gappy", envir = globalenv()))
  expect_same_means <- function(fit, model) {
    means <- function(model) summary(emmeans::emmeans(model, ~cyl))$emmean
    effects <- function(model) ggeffects::ggpredict(model, "cyl", verbose = FALSE)$predicted
    expect_equal(means(fit), means(model))
    expect_equal(effects(fit), effects(model))
    expect_equal(insight::get_data(fit)$hp, insight::get_data(model)$hp)
  }
  fit <- best_model(mpg ~ wt + cyl + log(hp) + qsec, packages_gappy, include = c("wt", "cyl", "log(hp)"), criterion = 100)
  expect_same_means(fit, lm(formula, packages_gappy[-c(3, 15), ]))
  expect_same_means(update(fit, subset = carb > 1), lm(formula, packages_gappy[-c(3, 15), ], carb > 1))
})

test_that("clusters set the degrees of freedom of other packages' tests", {
  fit <- robust(best_model(formula, packages_cars, criterion = 0), cluster = ~carb)
  own <- drop1(fit)["cyl", "Pr(>F)"]
  expect_equal(car::Anova(fit)["cyl", "Pr(>F)"], own)
  expect_equal(lmtest::waldtest(fit, "cyl")[2, "Pr(>F)"], own)
  expect_equal(car::linearHypothesis(fit, c("cyl6", "cyl8"))[2, "Pr(>F)"], own)
  expect_equal(summary(emmeans::emmeans(fit, ~cyl))$df, rep(5, 3))
  expect_equal(modelsummary::get_estimates(fit)$p.value, fit$table$p)
  expect_refused(suppressWarnings(summary.lm(fit)), "robust")
  expect_refused(add1(fit, ~ . + qsec), "robust")
})

test_that("the user's code gets the fit's own answers, and step() gets the lm's", {
  fit <- best_model(mpg ~ wt + hp + drat + qsec, packages_cars, include = "drat", max_size = 2)
  expect_s3_class(fit, "lm")
  expect_s3_class(fit_model(Employed ~ Year + I(Year^2), longley), "lm") # though printed about an origin
  expect_equal(fit$terms, c("wt", "drat"))
  expect_equal(sapply(list(fit), `[[`, "terms"), cbind(fit$terms))
  expect_equal(purrr::map(list(fit), "terms"), list(fit$terms))
  expect_equal(purrr::map(list(fit), update, max_size = 1)[[1]]$terms, "drat")
  expect_error(purrr::map(list(fit), predict, newdta = cars), "Unused argument")
  stepped <- step(fit, ~ . + hp, trace = 0)
  expect_equal(coef(stepped), coef(step(lm(mpg ~ wt + drat, packages_cars), ~ . + hp, trace = 0)))
  expect_equal(best_model(fit, criterion = "bic")$terms, "wt")
})

test_that("names with backticks match in other packages", {
  named <- setNames(cars[c("mpg", "cyl", "wt")], c("mpg", "cyl", "net weight"))
  fit <- best_model(mpg ~ ., named, criterion = 0)
  expect_named(coef(fit), c("(Intercept)", "cyl6", "cyl8", "net weight"))
  model <- lm(mpg ~ ., named)
  expect_equal(lmtest::coeftest(fit, sandwich::vcovHC)[, ], lmtest::coeftest(model, sandwich::vcovHC)[, ])
})

test_that("a fit that lm would not give is never taken for one", {
  for (fit in list(
    best_model(formula, cars, ar1 = 0.5), best_model(formula, cars, covariance = cars$carb),
    get_model(best_subsets(formula, cars, k = 0.1), 2), centred(best_model(mpg ~ wt, cars), c(wt = 3))
  )) {
    expect_false(inherits(fit, "lm"))
    expect_error(emmeans::emmeans(fit, ~wt))
    expect_error(sandwich::vcovHC(fit))
    expect_error(car::Anova(fit))
  }
})

test_that("groups leave the coefficients in the order of lm and glm", {
  births <- transform(MASS::birthwt, race = factor(race))
  for (family in c("gaussian", "binomial")) {
    for (formula in c(low ~ age + lwt + race + smoke, low ~ 0 + age + lwt + race + smoke)) {
      groups <- list(c("age", "smoke"), c("lwt", "race"))[if (family == "gaussian") 1:2 else 1]
      fit <- best_model(formula, births, family = family, criterion = 0, groups = groups)
      model <- if (family == "gaussian") lm(formula, births) else glm(formula, family, births, control = glm.control(1e-14))
      same <- function(method) expect_equal(method(fit), method(model), tolerance = 1e-5, ignore_attr = "heading")
      for (method in c(coef, vcov, drop1, anova)) same(method)
      expect_equal(coef(as_lm(fit)), coef(model), tolerance = 1e-6)
      expect_equal(confint(fit), suppressMessages(confint(model)), tolerance = 1e-3)
      same(function(x) summary(emmeans::emmeans(x, ~race))$emmean)
      errors <- sandwich::vcovHC(model)
      expect_equal(vcov(robust(fit)), errors, tolerance = 1e-5)
      wald <- unname(coef(model)["lwt"]^2 / errors["lwt", "lwt"])
      expect_equal(drop1(robust(fit))["lwt", 2], wald, tolerance = 1e-5)
    }
  }
})
