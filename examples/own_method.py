"""Train your own imitation method: behaviour cloning with an MLP. This file is also a plugin for the command line:

touchgym usb train mlp --plugin examples/own_method.py --model.options.hidden-size 512 --out runs/mlp
"""

import tempfile

import torch
from torch import Tensor, nn

import touchgym
from touchgym.config import overrides
from touchgym.policies.imitation.method import EncodedObservation, ImitationMethod, MethodSpec
from touchgym.policies.imitation.settings import ACT_PRESETS
from touchgym.studies.usb.imitation import train_imitation


class MlpMethod(ImitationMethod):
    def __init__(self, spec: MethodSpec, hidden_size: int = 256) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(spec.pooled_size + spec.state_size, hidden_size),
            nn.GELU(),
            nn.Linear(hidden_size, spec.chunk_length * spec.action_size),
            nn.Unflatten(1, (spec.chunk_length, spec.action_size)),
        )

    def forward(self, observation: EncodedObservation) -> Tensor:
        return self.layers(torch.cat([observation.pool_maps(), observation.state], 1))

    def compute_loss(self, observation: EncodedObservation, actions: Tensor, padding: Tensor) -> Tensor:
        errors = (self(observation) - actions).abs()
        return (errors * ~padding[..., None]).mean()

    def predict_actions(self, observation: EncodedObservation, generator: torch.Generator) -> Tensor:
        return self(observation)


touchgym.register_method("mlp", MlpMethod)

if __name__ == "__main__":
    settings = {
        "model": {"method": "mlp", "options": {"hidden_size": 32}},
        "collecting.episodes": 2,  # too few episodes and steps to learn the task
        "steps": 2,
    }
    with tempfile.TemporaryDirectory() as output_directory:
        train_imitation(output_directory, overrides.load_preset(ACT_PRESETS, settings), workers=1)
        policy = touchgym.load_policy(output_directory)
    print("loaded", policy.config.method, policy.config.options)
