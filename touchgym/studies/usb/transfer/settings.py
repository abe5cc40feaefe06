"""The config of `touchgym usb finetune`. The command line reads it, so torch is not imported here."""

from dataclasses import field
from typing import Annotated, Any, Literal

from touchgym.config import validation
from touchgym.config.classes import config_class
from touchgym.config.fields import Range
from touchgym.policies.training.settings import OptimizerConfig, StepCount
from touchgym.studies.usb.transfer.domain_config import load_domain

MAX_EPISODE_COUNT = 100_000
MAX_CORRECTION_ROUNDS = 100
MIN_HOLDOUT_EPISODE_COUNT = 2  # one to train on and one to validate on

EpisodeCount = Annotated[int, Range(1, MAX_EPISODE_COUNT)]


@config_class()
class PolicyFinetuningConfig:
    """Fine-tuning of an imitation policy on a few episodes of a target domain."""

    policy: str = "usb-act"
    """A shipped name, a checkpoint or its run directory."""
    domain: str | None = None
    """The simulated target: moved-camera, other-scene, other-calibration, worn-gel, latency, other-connector, or a TOML
    file. By default the policy's own env."""
    demonstrations: str | None = None
    """In place of domain, a directory of target episodes: simulated, imported, or recorded on a robot."""
    episodes: Annotated[int, Range(0, MAX_EPISODE_COUNT)] = 20
    """Without demonstrations, the number of the expert's that are collected in the domain."""
    env: dict[str, Any] = field(default_factory=dict)
    """Options of the simulated target episodes that the policy does not store, such as randomize, in a TOML file."""
    corrections: Annotated[int, Range(0, MAX_CORRECTION_ROUNDS)] = 0
    """Rounds of DAgger, in which the policy acts in the simulated target and the expert labels each step."""
    corrected_episodes: EpisodeCount = 5
    """The number of episodes in each round."""
    source_fraction: Annotated[float, Range(0, 0.95)] = 0.0
    """Co-training: the fraction of each batch that comes from the policy's own env."""
    source_demonstrations: str | None = None
    """A directory of episodes for that fraction. Without it, the expert's are collected."""
    source_episodes: Annotated[int, Range(2, MAX_EPISODE_COUNT)] = 60
    """The number of those that are collected."""
    frozen: Literal["none", "encoders", "head"] = "none"
    """The part whose weights and batch statistics stay unchanged. The head is everything but the image encoders."""
    from_scratch: bool = False
    """Use the policy's architecture with random weights."""
    validation: Literal["auto", "loss", "success"] = "auto"
    """What selects the checkpoint: the loss on the last fifth of the demonstrations, which are held out, or success in
    the simulated target. auto is loss with demonstrations, and otherwise success."""
    validation_episodes: EpisodeCount = 20
    """The number of episodes in each validation by success."""
    alignment_steps: Annotated[int, Range(0, 100_000)] = 150
    """Before any weight changes, a homography for each camera is fitted for this many steps."""
    steps: StepCount = 300
    optimiser: OptimizerConfig = OptimizerConfig("muon", batch_size=32, learning_rate=1e-3, warmup=20)

    def __post_init__(self) -> None:
        validation.validate_int("corrections", self.corrections, 0, self.steps // 2)
        if self.domain is not None and self.demonstrations is not None:
            raise ValueError("give domain or demonstrations, not both: episodes store the env that they come from")
        if self.domain is not None:
            load_domain(self.domain)
        if self.source_demonstrations is not None and not self.source_fraction:
            raise ValueError("source_demonstrations needs a source_fraction above 0, such as 0.5")
        if self.from_scratch and self.frozen != "none":
            raise ValueError(f"from_scratch would leave the {self.frozen} random; frozen must be none")
        if self.demonstrations is None:
            self._validate_episode_count()

    def _validate_episode_count(self) -> None:
        if not self.episodes and (self.from_scratch or not self.corrections):
            raise ValueError("episodes = 0 needs corrections above 0, and a trained policy, without from_scratch")
        if self.validation_score == "loss" and self.episodes < MIN_HOLDOUT_EPISODE_COUNT:
            raise ValueError(f"validation by loss holds out one demonstration or more, but episodes is {self.episodes}")

    @property
    def validation_score(self) -> Literal["loss", "success"]:
        """`validation`, with auto resolved."""
        if self.validation != "auto":
            return self.validation
        return "success" if self.demonstrations is None else "loss"
