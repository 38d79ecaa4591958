# The R results that the stored samples hold, and what is asked of them.
# write_sample("FILE.rds") writes a sample with the gpusel that is attached.

cars <- transform(mtcars,
  am = factor(am), year = 1990 + (0:31 * 7) %% 23, north = 4e6 + 10 * (0:31 * 11) %% 29,
  w = (0:31 %% 9) / 4, kind = rep(c("coupe", "van", "saloon", "van"), 8)
)
gaps <- transform(cars, wt = ifelse(hp == 110, NA, wt))
x <- as.matrix(mtcars[c("wt", "hp", "disp", "qsec")])
wide <- matrix(sin((1:120)^2), 8, dimnames = list(NULL, paste0("v", 1:15)))
noise <- matrix(sin((1:600)^2), 20, dimnames = list(NULL, paste0("v", 1:30)))
factors <- mpg ~ wt * am + kind + poly(hp, 2) + log(disp)
splines <- mpg ~ splines::bs(hp, df = 4) + splines::ns(wt, 3)
far <- mpg ~ north + I(north^2) + I(north^3) + year * wt + year * am
small <- mpg ~ wt + hp + am

results <- function() {
  list(
    selection = best_subsets(factors, gaps, nbest = 2),
    selection_x = best_subsets(x, mtcars$mpg, k = 0.1),
    selection_wide = best_subsets(wide, mtcars$mpg[1:8], max_size = 3),
    selection_far = best_subsets(far, cars),
    fit = best_model(mpg ~ wt + kind + offset(log(drat)), gaps, weights = w),
    fit_splines = best_model(splines, cars, criterion = 0),
    fit_far = best_model(far, cars, criterion = 0),
    fit_origin = best_model(mpg ~ 0 + kind + wt, cars, criterion = 0),
    every = all_subsets(small, cars),
    average = average(all_subsets(factors, gaps), "bic"),
    average_far = average(all_subsets(far, cars), "bic"),
    ridge = ridge(factors, gaps),
    ridge_far = ridge(mpg ~ year * wt + I(year^2), cars, k = 0.01),
    ridge_wide = ridge(wide, mtcars$mpg[1:8], k = 0.5),
    ridges = ridge(cbind(mpg, qsec) ~ wt + am, cars),
    batch = batch_best_model(small, gaps, by = kind),
    batch_far = batch_best_model(mpg ~ year * wt + I(year^2), cars, by = vs, criterion = 0),
    batch_subsets = batch_best_subsets(cbind(mpg, qsec) ~ wt + hp, gaps),
    batch_ridge = batch_ridge(small, cars, by = vs),
    from_batch = get_model(batch_best_model(small, cars, by = vs), 1),
    cv = cross_validate(small, gaps, folds = 4),
    stability = stability(small, cars, resamples = 9),
    leaps = regsubsets(factors, cars),
    leaps_forward = regsubsets(x, mtcars$mpg, method = "forward"),
    mass = lm.ridge(small, cars, lambda = c(0, 1)),
    selection_noise = best_subsets(noise[, -1], noise[, 1], max_size = 3),
    every_noise = all_subsets(noise[, -1], noise[, 1], max_size = 2),
    batch_noise = batch_best_subsets(noise[, -1], cbind(a = noise[, 1], b = rev(noise[, 1])), max_size = 3)
  )
}

# What the version that wrote format 1 could not make.
since_format_2 <- function() {
  v <- 0.5^abs(outer(1:32, 1:32, "-")) + diag(cars$w)
  list(
    fit_hc3 = robust(best_model(factors, gaps), "HC3"),
    fit_clusters = robust(best_model(small, cars), cluster = cars$kind),
    fit_lags = robust(best_model(small, cars), lags = 2),
    fit_ar1 = best_model(small, gaps, ar1 = 0.4),
    fit_estimated_ar1 = best_model(small, cars, ar1 = "estimate"),
    fit_covariance = best_model(small, cars, covariance = v),
    fit_fills = best_model(small, gaps, missing = "fill", criterion = 0),
    fit_vetoes = best_model(small, cars, conflicts = list(c("wt", "hp")), max_vif = 3),
    selection_near = best_model(factors, cars, within = 4)$selection,
    average_prior = average(small, cars, g = 32, model_prior = "beta-binomial"),
    average_draws = average(small, gaps, method = "sample", seed = 1),
    ridge_included = ridge(small, cars, include = "wt"),
    ridge_ar1 = ridge(small, cars, ar1 = 0.4)
  )
}

questions <- function(name, criterion = NULL) {
  asked <- alist(
    coef = coef(result), sized = coef(result, 2), vcov = vcov(result),
    predict = predict(result, new), interval = predict(result, new, interval = "prediction"),
    sized_predict = predict(result, new, size = 2), residuals = residuals(result),
    lm = coef(as_lm(result)), press = result$press, rules = result$rules$k,
    inclusion = result$inclusion, average = average(result, "bic")$inclusion,
    first = coef(get_model(result, 1)), first_predict = predict(get_model(result, 1), new),
    folds = result$folds, rss = result$table$rss
  )
  # The samples were written when new rows had the weight 1 unless they were given one.
  if (name == "fit") asked$interval$weights <- 1
  # Only a search has sizes.
  if (!grepl("^(selection|every|cv|leaps)", name)) asked$sized <- NULL
  if (!is.null(criterion)) {
    for (question in c("coef", "vcov", "predict", "interval", "residuals")) {
      asked[[question]]$criterion <- criterion
    }
    asked$lm <- bquote(coef(as_lm(result, criterion = .(criterion))))
  }
  asked
}

# Only the questions that a result answers are kept.
answers <- function(result, name, criterion = NULL) {
  new <- if (grepl("wide", name)) wide else if (grepl("_x", name)) x else cars[1:4, ]
  if (grepl("noise", name)) new <- noise[1:4, -1]
  here <- environment()
  asked <- lapply(questions(name, criterion), function(question) {
    tryCatch(eval(question, here), error = function(e) NULL, warning = function(w) NULL)
  })
  Filter(length, asked)
}

write_sample <- function(file) {
  saved <- c(results(), if (exists("robust")) since_format_2())
  saveRDS(list(results = saved, answers = Map(answers, saved, names(saved))), file, compress = "xz")
}
