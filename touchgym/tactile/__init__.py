"""Tactile sensor models, their registry and their calibration. Nothing here depends on a task."""
