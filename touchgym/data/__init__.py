"""Stored episodes and cloth datasets."""
