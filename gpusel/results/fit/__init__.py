"""One model, with its coefficients, intervals and diagnostics."""
