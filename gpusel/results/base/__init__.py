"""What all fitted models share: labels, new rows, intervals and `predict`."""
