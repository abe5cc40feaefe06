"""Tactile perception of cloth: edge pose estimation and grasp classification."""
