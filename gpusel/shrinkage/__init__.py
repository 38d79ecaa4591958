"""Ridge regression: the spectrum, the path and the rules for k."""
