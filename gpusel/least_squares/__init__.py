"""Subsets by least squares: the scale, the problem and the engines that `subsets` drives."""
