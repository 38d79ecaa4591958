"""The gpusel command."""
