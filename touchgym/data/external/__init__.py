"""Readers for the files that users supply."""
