"""The tasks' backends on real robots."""
