"""The exact search over subsets."""
