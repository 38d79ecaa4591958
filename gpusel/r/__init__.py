"""R inside Python, through rpy2."""
