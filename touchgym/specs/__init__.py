"""Constants and types that envs and policies share."""
