"""Validation of configs and arguments, and the presets and TOML files that override configs."""
