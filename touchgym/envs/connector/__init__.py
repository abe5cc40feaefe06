"""The connector insertion task, with its simulated backend."""
