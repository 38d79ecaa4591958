"""Searches that change a model one term at a time. They are quick, and prove nothing."""
