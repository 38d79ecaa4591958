"""Searches that change a model one term at a time. They are quick, and prove nothing.

`stepwise` has the paths, on the fits of `spans`. `tabu` directs the compiled walks of `walks`.
"""
