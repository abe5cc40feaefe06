"""Datasets, training, fine-tuning and scoring for the edge-grasp task."""
