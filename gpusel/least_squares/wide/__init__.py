"""A problem with a ridge penalty on wide data, and its bounds, without any p × p matrix."""
