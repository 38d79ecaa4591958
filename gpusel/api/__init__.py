"""The public functions. They wire the layers together and do no arithmetic."""
