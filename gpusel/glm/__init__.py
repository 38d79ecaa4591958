"""Logistic and Poisson models: their fits, their criteria, and the engine of their search."""
