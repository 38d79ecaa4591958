"""The results of ridge regression."""
