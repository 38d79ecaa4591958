"""What a part of a search has decided about a term. The kernels and the scheduler share these."""

OUT = 0
IN = 1
FREE = 2
