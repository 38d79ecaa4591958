"""Plots, drawn from plain tables."""
