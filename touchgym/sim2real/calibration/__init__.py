"""Checking and calibrating a lab's devices."""
