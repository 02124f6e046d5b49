"""Several readers: second readings, agreement, settling differences, and blinding."""
