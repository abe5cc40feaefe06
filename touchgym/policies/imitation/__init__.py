"""Imitation for the USB task: encoders, their contrastive pretraining, ACT and Diffusion Policy."""
