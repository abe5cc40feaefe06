"""Following the edge of a towel by touch. Only the shipped perception needs torch."""
