"""The settings that every model's training shares. The command line reads them, so torch is not imported here."""

import re
from typing import Annotated, Literal

from touchgym.config.classes import config_class
from touchgym.config.fields import Length, Range

MAX_STEPS = 10_000_000
LEVEL_COUNT = Length(2, 6)  # of a list that has one entry for each level of a network

StepCount = Annotated[int, Range(1, MAX_STEPS)]
ChannelCounts = Annotated[tuple[Annotated[int, Range(1, 2048)], ...], LEVEL_COUNT]
AugmentationMagnitude = Annotated[float, Range(0, 0.9)]


@config_class("optimiser")
class OptimizerConfig:
    """The optimizer, its learning rate schedule, and the training device."""

    kind: Literal["adamw", "muon"] = "adamw"
    """muon updates the large weight matrices with Muon, and the other parameters with AdamW."""
    batch_size: Annotated[int, Range(1, 4096)] = 16
    learning_rate: Annotated[float, Range(1e-12, 1)] = 1e-3
    schedule: Literal["cosine", "constant"] = "cosine"
    """The learning rate's schedule after the warmup."""
    warmup: Annotated[int, Range(0)] = 100
    """Steps over which the learning rate rises from 0."""
    weight_decay: Annotated[float, Range(0, 10)] = 0.0
    average: Annotated[float, Range(0, 0.99999)] = 0.0
    """Decay per step of an exponential moving average of the weights, which is saved. 0 disables it."""
    device: str = "auto"
    """cpu, cuda or cuda:N. auto selects CUDA if it is available."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """auto selects bfloat16 on hardware that supports it."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise ValueError(f"{{key}}.device must be auto, cpu, cuda or cuda:N, not {self.device!r}")
