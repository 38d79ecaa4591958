"""From rows to a Factor."""
