"""One least-squares model, with its coefficients, intervals and diagnostics."""
