"""Workflows that use the envs: rollouts, datasets, training runs, evaluation, studies and their reports."""
