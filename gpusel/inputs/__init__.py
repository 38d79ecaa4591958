"""Files, frames, arrays and formulas, turned into a Design."""
