"""The configs of `touchgym usb pretrain` and `touchgym usb train`, and their presets."""

from dataclasses import field, replace
from typing import Annotated, Any, Literal

from touchgym.config import validation
from touchgym.config.classes import config_class, set_frozen_fields
from touchgym.config.fields import ImageSize, Length, Range
from touchgym.policies.imitation.registries import ENCODER_REGISTRY, METHOD_REGISTRY, RESNET
from touchgym.policies.training.settings import (
    LEVEL_COUNT,
    AugmentationMagnitude,
    ChannelCounts,
    OptimizerConfig,
    StepCount,
)

MAX_CORRECTION_ROUNDS = 100
MAX_DEFAULT_CORRECTION_ROUNDS = 8
DEFAULT_STEPS_PER_CORRECTION_ROUND = 2000

Finger = Literal["left", "right"]
LayerSize = Annotated[int, Range(1, 8192)]
LayerCount = Annotated[int, Range(1, 24)]
UNetWidth = Annotated[int, Range(8, 4096)]
EpisodeStepCount = Annotated[int, Range(1, 300)]


@config_class("senses")
class ObservationConfig:
    """The observations that a model takes as input."""

    cameras: tuple[str, ...] = ()
    """Camera names. By default, all that the episodes have."""
    touch: Literal["image", "field", "none"] = "image"
    """field is GelSight's depth and strain. With none, the policy runs in an env without a sensor."""
    motion: bool = True
    """Whether the state includes the last three steps' motion, besides position and width."""
    image_size: ImageSize = (64, 64)
    """The height and width that camera images are resized to."""
    tactile_size: ImageSize = (32, 32)
    """The height and width that tactile images are resized to."""
    vision: bool = True
    """Whether the model takes cameras at all."""
    wrench: bool = True
    """Whether the model takes the wrench, in a task that measures one."""
    fingers: tuple[Finger, ...] = ()
    """The fingers whose touch the model takes, in a task with a sensor on each. By default both."""

    def __post_init__(self) -> None:
        unique_cameras = tuple(dict.fromkeys(self.cameras)) if self.vision else ()
        set_frozen_fields(self, cameras=unique_cameras, fingers=tuple(dict.fromkeys(self.fingers)))

    @property
    def tactile_key(self) -> str | None:
        """The observation key of touch, without a finger's suffix."""
        return {"image": "tactile", "field": "tactile_field", "none": None}[self.touch]

    @property
    def tactile_keys(self) -> list[str]:
        if self.tactile_key is None:
            return []
        return [f"{self.tactile_key}_{finger}" for finger in self.fingers] or [self.tactile_key]

    @property
    def image_sizes(self) -> dict[str, tuple[int, int]]:
        """The (height, width) of each image, by its observation key. The cameras come first."""
        sizes = {f"camera_{name}": self.image_size for name in self.cameras}
        return sizes | dict.fromkeys(self.tactile_keys, self.tactile_size)


@config_class("encoder")
class EncoderConfig:
    """Which encoders to use, and the architecture of the built-in one: a stem, and stages of blocks."""

    widths: ChannelCounts = (32, 64)
    """Channels of each stage. The first has the stem's resolution, and each later one halves that."""
    blocks: Annotated[tuple[Annotated[int, Range(0, 36)], ...], LEVEL_COUNT] = (0, 1)
    """The number of blocks in each stage."""
    stem: Literal["patch", "resnet"] = "patch"
    """One convolution over square patches, or ResNet's 7 x 7 convolution and pooling, with a stride of 4."""
    norm: Literal["batch", "group"] = "batch"
    """The normalization layer. Groups have 16 channels."""
    pool: Literal["flatten", "average"] = "flatten"
    """How a feature map becomes a vector, for methods that need one."""
    imagenet: str | None = None
    """A timm model of this architecture with the initial weights, such as resnet18.a1_in1k. It is downloaded."""
    camera: str = RESNET
    """The registered name of the cameras' encoder."""
    touch: str = RESNET
    """The registered name of the tactile encoder."""
    camera_options: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments of a user's camera encoder, in a TOML file."""
    touch_options: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments of a user's tactile encoder, in a TOML file."""
    block: Literal["plain", "residual"] = "plain"
    """One 3 x 3 convolution, or ResNet's basic block of two."""
    patch: Annotated[int, Range(1, 32)] = 8
    """The side of the patch stem's patches, in pixels."""

    def __post_init__(self) -> None:
        if len(self.widths) != len(self.blocks) or 0 in self.blocks[1:]:
            raise ValueError(
                "encoder.blocks needs a number for each of encoder.widths, and only the first may be 0; "
                f"got blocks={self.blocks} and widths={self.widths}"
            )
        if self.imagenet and RESNET not in (self.camera, self.touch):
            raise ValueError(f"encoder.imagenet needs encoder.camera or encoder.touch to be {RESNET!r}")
        set_frozen_fields(
            self,
            camera_options=ENCODER_REGISTRY.resolve_options(self.camera, self.camera_options, "encoder.camera_options"),
            touch_options=ENCODER_REGISTRY.resolve_options(self.touch, self.touch_options, "encoder.touch_options"),
        )


@config_class("augmentation")
class AugmentationConfig:
    """Each value is the maximum change of one image."""

    rotation: AugmentationMagnitude = 0.02
    """Radians."""
    perspective: AugmentationMagnitude = 0.0
    """The inward displacement of the corners in half of the images, as a fraction of half the image's size."""
    crop: AugmentationMagnitude = 0.1
    """The fraction of the area that is cropped away."""
    shift: AugmentationMagnitude = 0.03
    """As a fraction of the image's size."""
    colour: AugmentationMagnitude = 0.4
    """Relative change of brightness, and of each channel's gain, tone curve and mixing with the others."""
    touch: bool = True
    """Whether tactile images are augmented, besides camera images. A tactile field never is."""
    warp_touch: bool = True
    """Whether that includes the geometric changes. They displace an imprint, whose position a task may need."""

    @property
    def magnitudes(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if name not in ("touch", "warp_touch")}


@config_class("act")
class ActConfig:
    """The architecture and loss of the Action Chunking Transformer."""

    width: LayerSize = 64
    feed_forward: LayerSize = 128
    heads: LayerSize = 4
    encoder_layers: LayerCount = 1
    decoder_layers: LayerCount = 1
    latent_layers: Annotated[int, Range(0, 24)] = 0
    """The number of layers in the CVAE's encoder. 0 omits it, and trains with the prior's mean as the latent."""
    latent: LayerSize = 8
    dropout: Annotated[float, Range(0, 0.9)] = 0.0
    kl_weight: Annotated[float, Range(0, 1000)] = 10.0
    tokens: Literal["image", "position"] = "image"
    """One token for each image, from its flattened feature map, or one for each position in that map."""

    def __post_init__(self) -> None:
        if self.width % self.heads or self.width % 4:
            raise ValueError(f"act.width must be a multiple of 4 and of act.heads, not {self.width}")


@config_class("diffusion")
class DiffusionConfig:
    """The 1-D U-Net and the noise schedule of Diffusion Policy."""

    widths: Annotated[tuple[UNetWidth, ...], LEVEL_COUNT] = (32, 32)
    blocks: Annotated[int, Range(1, 8)] = 1
    """The number of blocks at each level."""
    kernel: Annotated[int, Range(1, 15)] = 3
    step_width: UNetWidth = 32
    """The size of the noise level's embedding."""
    summary: Annotated[int, Range(0, 8192)] = 64
    """The width of a two-layer MLP between the observation and FiLM. 0 omits it."""
    predict: Literal["sample", "epsilon"] = "sample"
    train_steps: Annotated[int, Range(1, 10_000)] = 100
    inference_steps: int = 3

    def __post_init__(self) -> None:
        validation.validate_int("diffusion.inference_steps", self.inference_steps, 1, self.train_steps)
        if self.kernel % 2 == 0:
            raise ValueError(f"diffusion.kernel must be odd, not {self.kernel}")
        if any(width % 8 for width in (*self.widths, self.step_width)):
            raise ValueError(
                f"diffusion.widths and step_width must be multiples of 8, not {self.widths} and {self.step_width}"
            )


@config_class("model")
class PolicyConfig:
    """The settings that inference needs."""

    method: str = "act"
    """act, diffusion, or another registered name."""
    senses: ObservationConfig = ObservationConfig()
    encoder: EncoderConfig = EncoderConfig()
    chunk: EpisodeStepCount = 4
    """The number of steps in each prediction."""
    execute: int = 1
    """The number of steps from one prediction to the next."""
    ensembling: Annotated[float, Range(0, 100)] | None = 0.25
    """Predictions for a step are averaged with weights exp(-ensembling x age). None takes the newest."""
    relative: bool = True
    """Whether goals are predicted relative to the measured position, instead of in the base frame."""
    act: ActConfig = ActConfig()
    diffusion: DiffusionConfig = DiffusionConfig()
    options: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments of a user's method."""
    touch_dropout: Annotated[float, Range(0, 0.95)] = 0.5
    """The fraction of training samples whose tactile features are zeroed, so that touch cannot displace vision."""
    homographies: dict[str, Annotated[tuple[float, ...], Length(9, 9)]] = field(default_factory=dict)
    """By camera name, the rows of a matrix that warps its images. `touchgym usb finetune` fits them."""

    def __post_init__(self) -> None:
        set_frozen_fields(self, options=METHOD_REGISTRY.resolve_options(self.method, self.options, "model.options"))
        validation.validate_int("model.execute", self.execute, 1, self.chunk)
        unet_stride = 2 ** (len(self.diffusion.widths) - 1)
        if self.method == "diffusion" and self.chunk % unet_stride:
            raise ValueError(f"this U-Net needs a model.chunk that is a multiple of {unet_stride}, not {self.chunk}")


@config_class("collecting")
class CollectionConfig:
    """The expert's demonstrations, which are collected when none are given."""

    episodes: Annotated[int, Range(1, 100_000)] = 500
    pace: float = 3.5
    env: dict[str, Any] = field(default_factory=lambda: {"randomize": "train", "antialias": True})
    """Options of the env, in a TOML file. Its cameras and image sizes come from senses."""
    task: Literal["UsbInsert-v0", "ConnectorInsert-v0"] = "UsbInsert-v0"
    """The env of these demonstrations. Your own name theirs."""
    teacher: str = "expert"
    """The policy that demonstrates, such as connector-searching-expert. Corrections always come from the expert."""
    perturbation: Annotated[float, Range(0, 0.02, "m")] = 0.0
    """The deviation, in metres, of offsets that displace and rotate the executed goal for a few steps at a time. They
    apply to the demonstrations, which then cannot be replayed, and to half of the corrections."""


@config_class()
class ImitationConfig:
    """Training of an imitation policy."""

    demonstrations: str | None = None
    """A directory of episodes. Without it, the expert's are collected."""
    collecting: CollectionConfig = CollectionConfig()
    corrections: int | None = None
    """Rounds of DAgger, in which the policy acts in simulation and the expert labels each step. By default one for
    every 2,000 steps, up to 8, and none with demonstrations of your own."""
    corrected_episodes: Annotated[int, Range(1, 10_000)] = 80
    """The number of episodes in each round."""
    encoders: str | None = None
    """A run of `touchgym usb pretrain` with the encoders' initial weights."""
    freeze_tactile: bool = False
    steps: StepCount = 12_000
    model: PolicyConfig = PolicyConfig()
    augmentation: AugmentationConfig = AugmentationConfig()
    optimiser: OptimizerConfig = OptimizerConfig(
        "muon", batch_size=64, learning_rate=3e-3, warmup=200, weight_decay=0.05
    )

    def __post_init__(self) -> None:
        max_round_count = min(self.steps - 1, MAX_CORRECTION_ROUNDS)
        validation.validate_int("corrections", self.correction_round_count, 0, max_round_count)
        if self.freeze_tactile and self.model.senses.touch == "none":
            raise ValueError("freeze_tactile needs touch, but model.senses.touch is none")

    @property
    def correction_round_count(self) -> int:
        """`corrections`, or its default if it is None."""
        if self.corrections is not None:
            return self.corrections
        if self.demonstrations is not None:
            return 0
        return min(self.steps // DEFAULT_STEPS_PER_CORRECTION_ROUND, MAX_DEFAULT_CORRECTION_ROUNDS)


@config_class()
class PretrainingConfig:
    """Contrastive pretraining of the encoders."""

    demonstrations: str | None = None
    """A directory of episodes. Without it, the expert's are collected. The last fifth are held out."""
    collecting: CollectionConfig = CollectionConfig(episodes=100)
    senses: ObservationConfig = ObservationConfig()
    encoder: EncoderConfig = EncoderConfig()
    embedding: Annotated[int, Range(2, 8192)] = 64
    temperature: Annotated[float, Range(0.001, 100)] = 0.1
    samples: Annotated[int, Range(2, 300)] = 7
    """The number of steps sampled from each trajectory. They are one another's negatives."""
    spacing: EpisodeStepCount = 6
    """The minimum number of steps between two samples."""
    head_boost: Annotated[float, Range(0.001, 1000)] = 1.0
    """The ratio of the projection heads' learning rate to the encoders'."""
    steps: StepCount = 1000
    augmentation: AugmentationConfig = AugmentationConfig()
    optimiser: OptimizerConfig = OptimizerConfig("muon", batch_size=8, learning_rate=3e-3)
    """Its batch size counts trajectories."""

    def __post_init__(self) -> None:
        if self.senses.touch == "none":
            raise ValueError("pretraining needs touch, but senses.touch is none")


# The settings of the shipped usb-act and usb-diffusion.
_MEDIUM_ENCODER = EncoderConfig(widths=(24, 40, 64), blocks=(0, 1, 1), block="residual", patch=4)
_MEDIUM_POLICY = PolicyConfig(
    encoder=_MEDIUM_ENCODER,
    act=ActConfig(latent_layers=1, tokens="position"),
    diffusion=DiffusionConfig(widths=(32, 64), summary=128),
    touch_dropout=0.0,
)
_MEDIUM_AUGMENTATION = AugmentationConfig(warp_touch=True)
_MEDIUM_ACT = ImitationConfig(
    collecting=CollectionConfig(episodes=700),
    corrected_episodes=80,
    steps=16_000,
    model=_MEDIUM_POLICY,
    augmentation=_MEDIUM_AUGMENTATION,
)

# The settings of the USB paper.
_PAPER_CAMERAS = ("wrist", "front", "left", "right", "back", "overview")
_PAPER_OBSERVATIONS = ObservationConfig(motion=False, image_size=(400, 480), tactile_size=(480, 480))
_RESNET_18 = replace(
    _MEDIUM_ENCODER, widths=(64, 128, 256, 512), blocks=(2, 2, 2, 2), stem="resnet", norm="group", pool="average"
)
_PAPER_AUGMENTATION = AugmentationConfig(rotation=0.175, perspective=0.15, crop=0.2, shift=0.0, colour=0.0, touch=False)
_NO_AUGMENTATION = AugmentationConfig(rotation=0.0, perspective=0.0, crop=0.0, shift=0.0, colour=0.0)
_PAPER_COLLECTION = CollectionConfig(
    episodes=105, pace=1.0, env={"sensor": "beadsight", "layout": "fixed", "cameras": _PAPER_CAMERAS}
)
_PAPER_POLICY = replace(_MEDIUM_POLICY, senses=_PAPER_OBSERVATIONS, encoder=_RESNET_18, chunk=20)
_PAPER_ACT = ActConfig(
    width=512,
    feed_forward=3200,
    heads=8,
    encoder_layers=4,
    decoder_layers=7,
    latent_layers=4,
    latent=32,
    dropout=0.025,
    tokens="position",
)
_PAPER_DIFFUSION = DiffusionConfig(
    widths=(256, 512, 1024), blocks=2, kernel=5, step_width=256, summary=0, predict="epsilon", inference_steps=10
)


_SCENARIOS = ("visible", "occluded", "keyed")


def _make_connector_preset(scenario: str, policy: PolicyConfig) -> ImitationConfig:
    """Return the recipe for `scenario` of ConnectorInsert-v0. With ACT, it makes the shipped connector policy."""
    is_visible = scenario == "visible"  # its episodes are nearly three times as long as the others'
    env = {"connector": "usb-a", "scenario": scenario, "action_noise": 0.0, "antialias": True}
    return ImitationConfig(
        collecting=CollectionConfig(
            episodes=450 if is_visible else 1200, pace=1.0, env=env, task="ConnectorInsert-v0", perturbation=0.0015
        ),
        corrections=4,
        corrected_episodes=64 if is_visible else 160,
        steps=6000,
        model=replace(
            policy, senses=ObservationConfig(motion=False), chunk=2, execute=1, ensembling=None, touch_dropout=0.0
        ),
        augmentation=_NO_AUGMENTATION,
        optimiser=replace(ImitationConfig().optimiser, learning_rate=6e-3, warmup=100),
    )


def _make_randomized_preset(scenario: str) -> ImitationConfig:
    """Return the ACT recipe for `scenario` under randomize="train", which needs more episodes and steps."""
    preset = _make_connector_preset(scenario, PolicyConfig())
    collection = preset.collecting
    env = collection.env | {"randomize": "train"}
    return replace(
        preset,
        collecting=replace(collection, episodes=round(2.5 * collection.episodes), env=env),
        corrections=6,
        corrected_episodes=round(1.5 * preset.corrected_episodes),
        steps=16_000,
        augmentation=replace(_NO_AUGMENTATION, colour=0.3),
    )


def _make_connector_presets(policy: PolicyConfig) -> dict[str, ImitationConfig]:
    return {f"connector-{name}": _make_connector_preset(name, policy) for name in _SCENARIOS}


_SMALL_DIFFUSION = PolicyConfig("diffusion", execute=2, ensembling=None)

ACT_PRESETS = {
    "small": ImitationConfig(),
    "medium": _MEDIUM_ACT,
    "paper": ImitationConfig(
        collecting=_PAPER_COLLECTION,
        corrections=0,
        steps=84_000,  # 4,000 epochs of one step from each of 84 episodes
        model=replace(_PAPER_POLICY, act=_PAPER_ACT),
        augmentation=_NO_AUGMENTATION,
        optimiser=OptimizerConfig(batch_size=4, learning_rate=1e-5, schedule="constant", warmup=0, weight_decay=1e-4),
    ),
    **_make_connector_presets(PolicyConfig()),
    **{f"connector-{scenario}-randomized": _make_randomized_preset(scenario) for scenario in _SCENARIOS},
}
DIFFUSION_PRESETS = {
    "small": ImitationConfig(steps=10_000, model=_SMALL_DIFFUSION),
    "medium": replace(
        _MEDIUM_ACT, steps=12_000, model=replace(_MEDIUM_POLICY, method="diffusion", execute=2, ensembling=None)
    ),
    "paper": ImitationConfig(
        collecting=_PAPER_COLLECTION,
        corrections=0,
        steps=36_750,  # 3,500 such epochs
        model=replace(
            _PAPER_POLICY, method="diffusion", execute=8, ensembling=None, relative=False, diffusion=_PAPER_DIFFUSION
        ),
        augmentation=_PAPER_AUGMENTATION,
        optimiser=OptimizerConfig(batch_size=8, learning_rate=1e-4, warmup=500, weight_decay=1e-6),
    ),
    **_make_connector_presets(_SMALL_DIFFUSION),
}
PRETRAINING_PRESETS = {
    "small": PretrainingConfig(),
    "medium": PretrainingConfig(encoder=_MEDIUM_ENCODER, augmentation=_MEDIUM_AUGMENTATION),
    "paper": PretrainingConfig(
        collecting=_PAPER_COLLECTION,
        senses=_PAPER_OBSERVATIONS,
        encoder=_RESNET_18,
        embedding=512,
        temperature=1.0,
        spacing=10,
        head_boost=10.0,
        steps=63_000,  # 1,500 epochs of 84 trajectories
        augmentation=_PAPER_AUGMENTATION,
        optimiser=OptimizerConfig(batch_size=2, learning_rate=1e-5, schedule="constant", warmup=0),
    ),
}
