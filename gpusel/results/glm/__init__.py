"""The results of logistic and Poisson searches."""
