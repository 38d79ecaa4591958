"""The models that a search kept, whatever their kind."""
