"""A user's encoder and method. Tests also copy this file, to load it with --plugin."""

import torch
from torch import nn

import touchgym
from touchgym.policies.imitation.method import ImitationMethod


class VectorEncoder(nn.Module):
    """It uses `view` and tied weights, and depends on the exact input size."""

    def __init__(self, spec, feature_count=6):
        super().__init__()
        self.linear = nn.Linear(3 * spec.image_size[0] * spec.image_size[1], feature_count)
        self.tied_linear = self.linear

    def forward(self, images):
        return self.linear(images.view(len(images), -1))


class LinearMethod(ImitationMethod):
    def __init__(self, spec, gain=1.0, sizes=(1, 2), label=None):
        super().__init__()
        self.gain = gain
        self.linear = nn.Linear(spec.pooled_size, spec.chunk_length * spec.action_size)

    def compute_loss(self, observation, actions, padding):
        return (self.predict_actions(observation, torch.Generator()) - actions).abs().mean()

    def predict_actions(self, observation, generator):
        return self.gain * self.linear(observation.pool_maps()).unflatten(1, (-1, 4))


def register_parts():
    touchgym.register_encoder("vector", VectorEncoder)
    touchgym.register_method("linear", LinearMethod)
