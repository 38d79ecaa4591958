# Best subset, forward and backward selection, and cross-validation, as a course would do them.
library(leaps)

hitters <- na.omit(read.csv(file.path(Sys.getenv("GPUSEL_DATA"), "real", "hitters.csv"), stringsAsFactors = TRUE))

print(summary(regsubsets(Salary ~ ., hitters)))
full <- regsubsets(Salary ~ ., data = hitters, nvmax = 19)
about <- summary(full)
print(names(about))
print(about[c("rsq", "rss", "adjr2", "cp", "bic")])
print(c(which.max(about$adjr2), which.min(about$cp), which.min(about$bic)))
pdf(NULL)
for (scale in c("r2", "adjr2", "Cp", "bic")) plot(full, scale = scale)
print(coef(full, 6))
print(vcov(full, 2))

for (method in c("forward", "backward")) {
  stepwise <- regsubsets(Salary ~ ., data = hitters, nvmax = 19, method = method)
  print(summary(stepwise)$outmat)
  print(coef(stepwise, 7))
}

predict.regsubsets <- function(object, newdata, id, ...) {
  columns <- model.matrix(as.formula(object$call[[2]]), newdata)
  coefficients <- coef(object, id = id)
  columns[, names(coefficients)] %*% coefficients
}

set.seed(1)
folds <- sample(rep(1:10, length = nrow(hitters)))
errors <- matrix(NA, 10, 19, dimnames = list(NULL, 1:19))
for (fold in 1:10) {
  trained <- regsubsets(Salary ~ ., data = hitters[folds != fold, ], nvmax = 19)
  for (size in 1:19) {
    predicted <- predict(trained, hitters[folds == fold, ], id = size)
    errors[fold, size] <- mean((hitters$Salary[folds == fold] - predicted)^2)
  }
}
print(colMeans(errors))
print(coef(full, which.min(colMeans(errors))))
