"""A visuo-tactile robot benchmark. Importing it registers the envs with Gymnasium and loads no large library."""

import inspect

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from touchgym.envs.camera_config import CameraConfig
from touchgym.envs.declarations import Metric, TaskDeclaration, declare_task, get_task_declaration
from touchgym.envs.randomization import Randomization
from touchgym.envs.registration import TASKS, register_tasks
from touchgym.envs.snapshots import restore, snapshot
from touchgym.envs.task import CameraMatrices
from touchgym.errors import PhysicsDiverged
from touchgym.policies.imitation.registries import register_encoder, register_method
from touchgym.policies.loading import load_policy
from touchgym.policies.protocols import Policy
from touchgym.tactile.registry import register_sensor
from touchgym.tactile.sensor import SensorSpec, TactileSensor
from touchgym.tactile.variation import BeadDrift

__all__ = [
    "BeadDrift",
    "CameraConfig",
    "CameraMatrices",
    "Metric",
    "PhysicsDiverged",
    "Policy",
    "Randomization",
    "SensorSpec",
    "TactileSensor",
    "TaskDeclaration",
    "declare_task",
    "expert",
    "load_policy",
    "register_encoder",
    "register_method",
    "register_sensor",
    "restore",
    "snapshot",
]

register_tasks()


def expert(env: gym.Env, **options: object) -> Policy:
    """Return the scripted policy of one simulated env, wrapped or not. It reads the simulator's state, not `obs`."""
    spec = env.unwrapped.spec if isinstance(env, gym.Env) else None
    factory = None if spec is None else get_task_declaration(spec.id).expert
    if spec is None or factory is None:
        raise ValueError(
            f"expert() takes one env from gym.make, with an id among {', '.join(TASKS)}, or one whose "
            f"TaskDeclaration has an expert; got {env}"
        )
    if spec.kwargs.get("lab") is not None:
        raise ValueError("the expert reads the simulator's state, so it cannot drive a real robot")
    make_expert = load_env_creator(factory) if isinstance(factory, str) else factory
    try:
        inspect.signature(make_expert).bind(env.unwrapped, **options)
    except TypeError as error:
        raise ValueError(f"the expert of {spec.id} cannot take {options}: {error}") from None
    return make_expert(env.unwrapped, **options)  # type: ignore[call-arg, return-value]
