"""The benchmark's protocol, as data: its test settings, and the baselines and floors of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import product

from touchgym.config import validation
from touchgym.studies.rollout.env_config import get_policy_kwargs, is_same_env_id


@dataclass(frozen=True)
class Setting:
    """One row of the protocol. Episode k has seed k. Task settings that are not listed have their defaults."""

    name: str
    task: str  # the env id, without the namespace
    episodes: int
    options: Mapping[str, object] = field(default_factory=dict)
    variant: Mapping[str, object] = field(default_factory=dict)
    """More env options. A policy that declares another value for one of them is not for this setting."""
    baselines: Sequence[str] = ()
    """Shipped policies, named as for `touchgym eval`."""
    floors: Sequence[str] = ()
    """Scripted policies that a useful policy beats. Unlike other policies, they may use privileged observations."""

    @property
    def env_id(self) -> str:
        return f"touchgym/{self.task}"

    @property
    def env_options(self) -> dict[str, object]:
        return {**self.variant, **self.options}


_RANDOMIZATIONS_BY_SUFFIX: dict[str, dict[str, object]] = {"": {}, "-held-out": {"randomize": "held-out"}}
_ALL_CONNECTORS = ("usb-a", "usb-c", "hdmi", "rj45", "barrel", "peg")
_CONNECTORS_BY_SCENARIO = {"visible": _ALL_CONNECTORS, "occluded": _ALL_CONNECTORS, "keyed": ("usb-a", "hdmi", "rj45")}
_CONNECTOR_SETTINGS = [
    Setting(
        f"{scenario}-{connector}{suffix}",
        "ConnectorInsert-v0",
        200,
        {"connector": connector, **randomization},
        variant={"scenario": scenario},
        baselines=(f"connector-{scenario}", *([f"connector-{scenario}-randomized"] if connector == "usb-a" else [])),
        floors=("connector-force-search", *(() if scenario == "visible" else ("connector-searching-expert",))),
    )
    for scenario, connectors in _CONNECTORS_BY_SCENARIO.items()
    for connector in connectors
    for suffix, randomization in _RANDOMIZATIONS_BY_SUFFIX.items()
    if connector == "usb-a" or not randomization
]
_USB_SETTINGS = [
    Setting(
        f"usb{suffix}",
        "UsbInsert-v0",
        200,
        {"action_noise": 0.0025, **randomization},
        baselines=("usb-act", "usb-diffusion"),
        floors=("usb-blind-search",),
    )
    for suffix, randomization in _RANDOMIZATIONS_BY_SUFFIX.items()
]
_GRASP_SETTINGS = [
    Setting(
        f"edge-grasp-{domain}",
        "ClothEdgeGrasp-v0",
        100,
        {"split": "test", "domain": domain},
        baselines=("cloth-affordance",),
        floors=("cloth-widest-view", "cloth-random-pixel"),
    )
    for domain in ("source", "target")
]
_SLIDE_SETTINGS = [
    Setting(
        f"slide-{direction}-{hem}",
        "ClothSlide-v1",
        100,
        {"hem": hem},
        variant={"direction": direction},
        baselines=(f"cloth-slide-{direction}-v1",),
        floors=(f"cloth-slide-{direction}-open-loop",),
    )
    for direction, hem in product(("vertical", "horizontal"), ("thin", "thick"))
]
_UNFOLD_SETTINGS = [Setting("unfold", "ClothUnfold-v1", 60, baselines=("cloth-unfold-v1",))]

SETTINGS = (*_CONNECTOR_SETTINGS, *_USB_SETTINGS, *_GRASP_SETTINGS, *_SLIDE_SETTINGS, *_UNFOLD_SETTINGS)


def select_settings(policy: object, names: Sequence[str] = ()) -> list[Setting]:
    """Return the settings that `names` lists. By default, return those that the opened `policy` is for.

    A task, or a pattern such as "occluded-*", selects only the policy's variant. A setting's own name selects it.
    """
    tasks = list(dict.fromkeys(setting.task for setting in SETTINGS))
    declared_id = getattr(policy, "env_id", None)
    if not names and declared_id is None:
        raise ValueError(f"the policy declares no env_id; pass the tasks that it supports, among {', '.join(tasks)}")
    requested_names = [name.removeprefix("touchgym/") for name in names]
    if not requested_names:
        requested_names = [task for task in tasks if is_same_env_id(str(declared_id), f"touchgym/{task}")]
    if not requested_names:
        raise ValueError(f"the policy is for {declared_id}, and the protocol has only {', '.join(tasks)}")
    for name in requested_names:
        if not any(_matches_name(setting, name) for setting in SETTINGS):
            validation.validate_choice("task or setting", name, [*tasks, *(setting.name for setting in SETTINGS)])
    candidates = [setting for setting in SETTINGS if any(_matches_name(setting, name) for name in requested_names)]
    settings = [item for item in candidates if item.name in requested_names or _matches_variant(policy, item)]
    if not settings:
        raise ValueError("the policy's env_kwargs match no setting of the protocol; pass the settings to run by name")
    return settings


def _matches_name(setting: Setting, name: str) -> bool:
    return name == setting.task or fnmatchcase(setting.name, name)


def _matches_variant(policy: object, setting: Setting) -> bool:
    declared_kwargs = get_policy_kwargs(policy, setting.env_id)
    return all(declared_kwargs.get(name, value) == value for name, value in setting.variant.items())
