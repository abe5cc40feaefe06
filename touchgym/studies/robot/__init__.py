"""Workflows on a lab: rehearsals, and comparison with the simulator."""
