"""How results read: sentences and formatted tables, made of plain values."""
