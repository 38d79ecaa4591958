# Ridge regression on Longley's data, as a course would do it.
library(MASS)

print(lm.ridge(Employed ~ ., longley))
path <- lm.ridge(Employed ~ ., longley, lambda = seq(0, 0.1, 0.001))
pdf(NULL)
plot(path)
select(path)
print(coef(path)[which.min(path$GCV), ])
print(path$coef[, 1:3])
print(path[c("scales", "xm", "ym", "GCV", "kHKB", "kLW")])
print(lm.ridge(Employed ~ ., longley, lambda = path$kHKB))
