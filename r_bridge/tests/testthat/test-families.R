births <- transform(MASS::birthwt, race = factor(race), low = factor(low, labels = c("no", "yes")))
births$lwt[5] <- NA
risk <- low ~ lwt + race + smoke + ht
exact <- glm.control(1e-14) # glm's errors are those of its last step but one

test_that("a fit answers as its glm does, for each family and form of response", {
  claims <- Claims ~ District + Age + offset(log(Holders))
  pairs <- list(
    list(
      best_model(risk, births, family = binomial, criterion = 0, na.action = na.exclude),
      glm(risk, binomial, births, na.action = na.exclude, control = exact), births
    ),
    list(
      best_model(cbind(ncases, ncontrols) ~ alcgp + unclass(agegp), esoph, family = binomial(), criterion = 0),
      glm(cbind(ncases, ncontrols) ~ alcgp + unclass(agegp), binomial, esoph, control = exact), esoph
    ),
    list(
      best_model(claims, MASS::Insurance, family = "poisson", criterion = 0),
      glm(claims, poisson, MASS::Insurance, control = exact), MASS::Insurance
    ),
    list(
      best_model(breaks ~ wool + tension, warpbreaks, weights = as.integer(wool), family = quasipoisson, criterion = 0),
      glm(breaks ~ wool + tension, quasipoisson, warpbreaks, weights = as.integer(wool), control = exact), warpbreaks
    )
  )
  for (pair in pairs) {
    fit <- pair[[1]]
    model <- pair[[2]]
    new <- pair[[3]][1:3, ]
    expect_s3_class(fit, "glm")
    for (method in c(
      coef, vcov, fitted, residuals, predict, weights, deviance, df.residual, nobs, logLik, hatvalues,
      cooks.distance, function(x) summary(x)$coefficients, function(x) family(x)$family,
      function(x) residuals(x, "pearson"), function(x) residuals(x, "working"),
      function(x) predict(x, new, "response", se.fit = TRUE), function(x) predict(x, new, se.fit = TRUE),
      function(x) x$null.deviance
    )) {
      expect_equal(method(fit), method(model), tolerance = 1e-6, ignore_attr = "nobs")
    }
    expect_equal(confint(fit), suppressMessages(confint(model)), tolerance = 1e-3)
    expect_equal(coef(update(as_lm(fit))), coef(model), tolerance = 1e-6)
  }
})

test_that("anova and drop1 give glm's tables", {
  births$twice <- 2 * births$lwt
  births$counted <- rep(c(0, 1, 2), 63)
  cases <- list(
    list(low ~ lwt + race * smoke + age + I(age^2), data = births, family = binomial),
    list(low ~ lwt + twice + race, data = births, family = binomial, weights = quote(counted)),
    list(low ~ 0 + race + lwt, data = births, family = binomial),
    list(low ~ 1, data = births, family = binomial),
    list(cbind(ncases, ncontrols) ~ alcgp + agegp, data = esoph, family = quasibinomial),
    list(Claims ~ District + Age + offset(log(Holders)), data = MASS::Insurance, family = poisson),
    list(breaks ~ wool * tension, data = warpbreaks, family = quasipoisson)
  )
  for (case in cases) {
    fit <- do.call(fit_model, case)
    model <- do.call(glm, c(case, control = list(glm.control(1e-10))))
    tests <- c("Chisq", "LRT", "Rao", if (startsWith(family(model)$family, "quasi")) "F")
    for (options in c(list(list()), lapply(tests, function(test) list(test = test)))) {
      for (method in c(anova, drop1)) {
        table <- function(x) suppressWarnings(do.call(method, c(list(x), options)))
        # Rao's test takes the weights of glm's last step but one, and so depends on where it began.
        tolerance <- if (identical(options$test, "Rao")) 1e-3 else 1e-5
        expect_equal(table(fit), table(model), tolerance = tolerance, ignore_attr = "heading")
      }
    }
  }
})

fit <- best_model(risk, births, family = binomial, criterion = 0)
model <- glm(risk, binomial, births, control = exact)

test_that("broom gives odds ratios", {
  ours <- broom::tidy(fit, conf.int = TRUE, exponentiate = TRUE)
  expect_equal(ours, broom::tidy(model, conf.int = TRUE, exponentiate = TRUE), tolerance = 1e-3)
  theirs <- broom::glance(model)
  expect_equal(broom::glance(fit)[names(theirs)], theirs)
  for (newdata in list(NULL, births[1:3, ])) {
    augmented <- function(x) broom::augment(x, newdata = newdata, type.predict = "response", se_fit = TRUE)
    expect_equal(augmented(fit), augmented(model), tolerance = 1e-6, ignore_attr = TRUE)
  }
})

test_that("the search is that over every glm, whatever form the data has", {
  complete <- na.omit(births)
  subsets <- unlist(lapply(0:4, function(count) combn(labels(terms(risk)), count, simplify = FALSE)), FALSE)
  models <- lapply(subsets, function(terms) glm(reformulate(c("1", terms), "low"), binomial, complete))
  found <- best_subsets(model)
  expect_equal(found$table$deviance, as.vector(tapply(sapply(models, deviance), sapply(models, `[[`, "rank"), min)))
  expect_equal(AIC(best_model(model, criterion = "aic")), min(sapply(models, AIC)))
  expect_equal(coef(found, which.min(summary(found)$bic)), coef(models[[which.min(sapply(models[-1], BIC)) + 1]]), tolerance = 1e-6)

  x <- model.matrix(model)[, -1]
  events <- complete$low == "yes"
  for (y in list(complete$low, as.character(complete$low), events, cbind(events + 0, 1 - events))) {
    of_matrix <- best_model(x, y, family = binomial, criterion = 0)
    expect_equal(coef(of_matrix), coef(model))
    expect_equal(coef(as_lm(of_matrix)), coef(model))
  }
  flipped <- best_model(relevel(low, "yes") ~ lwt + race + smoke + ht, births, family = binomial, criterion = 0)
  expect_equal(coef(flipped), -coef(model))
  expect_output(print(flipped), "is\\s+'no'")
})

test_that("printouts and plots", {
  expect_output(print(summary(fit)), "z value.*auc.*is\\s+'yes'.*so\\s+is\\s+the\\s+AUC")
  expect_output(print(summary(best_subsets(model))), "deviance.*What each criterion chooses")
  expect_output(print(summary(best_model(Days ~ Eth, MASS::quine, family = poisson))), "quasipoisson")
  for (kind in c("residuals", "leverage", "roc", "calibration")) expect_draws(plot(fit, kind))
  for (kind in c("deviance", "aic", "terms")) expect_draws(plot(best_subsets(model), kind))
})

test_that("robust errors are sandwich's, and the tests are Wald's", {
  clustered <- robust(fit, "HC0", cluster = ~ftv)
  covariance <- sandwich::vcovCL(model, na.omit(births)$ftv, type = "HC0")
  expect_equal(vcov(clustered), covariance, tolerance = 1e-6)
  expect_equal(confint(clustered), lmtest::coefci(model, vcov. = covariance), tolerance = 1e-6)
  wald <- lmtest::waldtest(model, "race", vcov = covariance, test = "Chisq")
  expect_equal(unlist(drop1(clustered)["race", -1]), unlist(wald[2, 3:4]), tolerance = 1e-6, ignore_attr = TRUE)
  expect_equal(anova(clustered)["ht", ], drop1(clustered)["ht", ], ignore_attr = "heading") # the last term
  expect_refused(anova(clustered, model), "robust")
})

test_that("a separated coefficient is infinite, and no package gets a finite one", {
  separated <- best_model(low ~ lwt + I(ftv > 4), births, family = binomial, criterion = 0)
  expect_equal(coef(separated)[[3]], -Inf)
  expect_equal(is.finite(confint(separated)[3, ]), c(FALSE, TRUE), ignore_attr = TRUE)
  expect_output(print(summary(separated)), "-Inf.*separated")
  expect_false(inherits(separated, "lm"))
  expect_equal(lmtest::coeftest(separated)[3, 1], -Inf)
  expect_refused(lmtest::waldtest(separated), "infinite")
  expect_error(emmeans::emmeans(separated, ~lwt))
})

test_that("an average by QAICc is MuMIn's", {
  whole <- glm(Days ~ Eth + Sex + Lrn, poisson, MASS::quine, na.action = na.fail)
  dispersion <- summary(update(whole, family = quasipoisson, control = exact))$dispersion
  ranked <- suppressMessages(MuMIn::dredge(whole, rank = MuMIn::QAICc, chat = dispersion))
  every <- all_subsets(whole, family = quasipoisson)
  expect_equal(model_table(every, "aicc")$weight, as.vector(ranked$weight), tolerance = 1e-6)
  ours <- average(whole, family = quasipoisson, criterion = "aicc")
  theirs <- MuMIn::model.avg(ranked)
  expect_equal(coef(ours), coef(theirs, full = TRUE)[names(coef(ours))], tolerance = 1e-6)
  expect_equal(coef(average(every, "aicc")), coef(ours))
  expect_equal(broom::tidy(ours, exponentiate = TRUE)$conditional, exp(ours$table$conditional))
  expect_equal(average(whole, family = quasipoisson, criterion = "aicc", within = 2)$n_models, sum(ranked$delta < 2))
  expect_output(print(summary(ours)), "quasipoisson")

  ours <- average(whole, criterion = "aicc")
  theirs <- MuMIn::model.avg(MuMIn::get.models(suppressMessages(MuMIn::dredge(whole)), TRUE))
  new <- MASS::quine[c(1, 100), ]
  for (type in c("link", "response")) {
    predicted <- function(x) predict(x, new, type = type, se.fit = TRUE)[c("fit", "se.fit")]
    expect_equal(predicted(ours), predicted(theirs), tolerance = 1e-5, ignore_attr = TRUE)
  }
})

test_that("each fold, resample and group has a search of its family", {
  complete <- na.omit(births)
  folds <- rep_len(1:3, nrow(complete))
  validated <- cross_validate(low ~ lwt + smoke, complete, family = binomial, folds = folds)
  held_out <- unsplit(lapply(1:3, function(fold) {
    predict(glm(low ~ lwt + smoke, binomial, complete[folds != fold, ]), complete[folds == fold, ], "response")
  }), folds)
  expect_equal(validated$predictions$size_2, unname(held_out), tolerance = 1e-6)
  expect_output(print(validated), "deviance.*auc")
  expect_equal(coef(validated, size = 2), coef(glm(low ~ lwt + smoke, binomial, complete)), tolerance = 1e-6)
  for (kind in c("error", "observed")) expect_draws(plot(validated, kind))
  whole <- stability(model, fraction = 1, resamples = 2, criterion = "aic")
  expect_equal(names(which(whole$inclusion == 1)), best_model(model, criterion = "aic")$terms)

  cases <- transform(esoph, old = unclass(agegp) > 3)
  for (batch in list(
    list(low ~ lwt + ui, births, "smoke"), list(cbind(ncases, ncontrols) ~ unclass(alcgp), cases, "old")
  )) {
    data <- batch[[2]]
    found <- batch_best_model(batch[[1]], data, by = batch[[3]], family = binomial, criterion = 0)
    last <- data[data[[batch[[3]]]] == 1, ]
    alone <- glm(batch[[1]], binomial, last, control = exact)
    expect_equal(coef(found)[2, ], coef(alone), tolerance = 1e-6)
    expect_equal(found$table$bic[2], BIC(alone))
    expect_equal(predict(found, last), predict(alone, last), tolerance = 1e-6)
    expect_equal(predict(found, type = "response")[names(fitted(alone))], fitted(alone), tolerance = 1e-6)
    own <- get_model(found, found$keys[2])
    for (method in c(vcov, residuals, hatvalues)) expect_equal(method(own), method(alone), tolerance = 1e-5)
  }
  several <- batch_best_model(complete["lwt"], complete[c("smoke", "ui")], family = binomial, criterion = 0)
  expect_equal(coef(get_model(several, "ui")), coef(glm(ui ~ lwt, binomial, complete)), tolerance = 1e-6)
})

test_that("what the families lack is refused", {
  expect_refused(best_model(risk, births), "family = binomial")
  expect_refused(best_model(risk, births, family = binomial("probit")), "only the logit link")
  expect_refused(best_model(glm(mpg ~ wt, Gamma, cars)), "family must be one of")
  expect_refused(best_model(race ~ lwt, births, family = binomial), "two levels")
  expect_refused(best_model(risk, births, family = poisson), "needs numbers")
  expect_refused(best_model(cbind(ftv, ptl) ~ lwt, births, family = poisson), "2 responses")
  expect_refused(best_model(model, ar1 = 0.5), "least squares")
  expect_refused(best_model(model, criterion = "cp"), "least squares")
  expect_refused(best_subsets(model, k = 1), "least squares")
  for (method in c(ridge, batch_ridge, regsubsets, selective)) expect_refused(method(fit), "least squares")
  expect_refused(ridge(ftv ~ lwt, births, family = poisson), "least squares")
  expect_refused(predict(fit, interval = "prediction"), "least squares")
  expect_equal(coef(best_model(glm(mpg ~ wt, data = cars))), coef(lm(mpg ~ wt, cars)))
})
