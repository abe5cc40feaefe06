"""Atomic writes, format versions and migrations, content hashes and run directories."""
