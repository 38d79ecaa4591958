test_that("conflicts and max_vif keep exactly the models that pass them", {
  every <- all_subsets(mpg ~ wt + log(wt) + hp + disp + qsec, mtcars)$table$terms
  passes <- function(terms) {
    if (length(terms) < 2) {
      return(TRUE)
    }
    x <- model.matrix(reformulate(terms), mtcars)[, -1]
    !all(c("hp", "qsec") %in% terms) && max(diag(solve(cor(x)))) <= 5
  }
  ruled <- all_subsets(mpg ~ wt + log(wt) + hp + disp + qsec, mtcars,
    conflicts = list(c("hp", "qsec")), max_vif = 5
  )
  expect_equal(unclass(ruled$table$terms), Filter(passes, unclass(every)), ignore_attr = TRUE)
  expect_error(best_model(mpg ~ wt + hp, mtcars, conflicts = "wt"), "two or more")
})

test_that("within lists the nearly best models, which average() weighs", {
  near <- best_model(mpg ~ wt + hp + qsec + am, mtcars, criterion = "aic", within = 3)$selection
  fits <- lapply(near$table$terms, function(terms) lm(reformulate(terms, "mpg"), mtcars))
  values <- sapply(fits, AIC)
  expect_equal(near$table$delta, values - min(values))
  expect_equal(near$table$weight, proportions(exp(-values / 2)))
  slopes <- sapply(fits, function(fit) coef(fit)[["wt"]])
  expect_equal(coef(average(near))[["wt"]], sum(near$table$weight * slopes))
  expect_output(print(near), "weight")
  batch <- batch_best_model(mpg ~ wt + hp + qsec, mtcars, by = "am", within = 6, max_vif = 5)
  expect_gt(nrow(batch$models), 2)
})

test_that("selective is lm's inference where there was no choice, and weaker after one", {
  fixed <- selective(best_model(mpg ~ wt + hp, mtcars, include = c("wt", "hp")), level = 0.9)
  model <- lm(mpg ~ wt + hp, mtcars)
  expect_equal(as.matrix(fixed[c("lower", "upper")]), confint(model, level = 0.9), ignore_attr = TRUE)
  expect_equal(fixed$p, unname(coef(summary(model))[, 4]))
  expect_equal(rownames(fixed), names(coef(model)))
  fit <- best_model(mpg ~ ., mtcars)
  expect_gt(selective(fit)["wt", "p"], fit$table["wt", "p"])
})
