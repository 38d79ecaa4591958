"""R's formula language: its syntax, its algebra of terms, and the functions that it may call."""
