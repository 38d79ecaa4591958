"""Weighing least-squares models, and summing or sampling them."""
