"""The search over subsets of terms, for any kind of model.

It knows a model only by its terms, its size and its loss. A kind of model supplies a `Scale`, which
turns those into criteria, a `Problem`, and an `Engine` that fits and bounds its models.
"""
