"""Least squares for the searches that change a model one term at a time.

`spans` has the fits of forward selection and backward elimination. `tabu` directs the compiled
walks of `walks`.
"""
