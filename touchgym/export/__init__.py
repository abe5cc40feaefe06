"""Export episodes and cloth datasets in the formats of other tools."""
