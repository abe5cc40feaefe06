"""Pretraining, imitation and their studies for the USB task."""
