library(testthat)
library(gpusel)

test_check("gpusel")
