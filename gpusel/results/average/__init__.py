"""The weighted average of all the models."""
