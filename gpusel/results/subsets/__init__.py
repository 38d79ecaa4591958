"""The models that a search or an enumeration kept."""
