"""`touchgym real rehearse`: a policy, through the real backend and drivers, on a simulated lab."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import parse_env_id

import touchgym
from touchgym.config import validation
from touchgym.envs.connector.options import UsbOptions
from touchgym.envs.connector.suite.expert import ConnectorExpert
from touchgym.envs.connector.suite.options import ConnectorOptions
from touchgym.envs.connector.suite.physics import PosePhysics
from touchgym.envs.connector.suite.task import ConnectorInsertEnv
from touchgym.errors import PhysicsDiverged
from touchgym.sim2real.rehearsal.mock_hardware import FAULTS, MockHardware
from touchgym.studies.evaluation.evaluator import EpisodeResult, evaluate_episode
from touchgym.studies.rollout.env_config import choose_env_configs
from touchgym.studies.rollout.policy_sources import BoundPolicy, bind_policy, open_policy

CONNECTOR_TASK = "connector"
CONNECTOR_ENV_ID = "touchgym/ConnectorInsert-v0"
SHIPPED_POLICY_BY_TASK = {
    "usb": "usb-act",
    "cloth-grasp": "cloth-affordance",
    "cloth-slide": "cloth-slide-vertical",
    "cloth-unfold": "cloth-unfold",
}


@contextmanager
def open_rehearsal(
    env_id: str, output_directory: str | os.PathLike[str], lab_overrides: dict[str, Any] | None = None, **kwargs: Any
) -> Iterator[tuple[gym.Env, Any]]:
    """Yield the env with `kwargs` on its real backend, which records into `output_directory`, and its `MockHardware`.

    `lab_overrides` are dotted keys of the lab file.
    """
    with gym.make(env_id, **kwargs) as simulated_env:
        options = simulated_env.get_wrapper_attr("options")
    if isinstance(options, UsbOptions):
        from touchgym.sim2real.rehearsal.usb import MockUsbHardware

        hardware: MockHardware = MockUsbHardware(options, output_directory, lab_overrides)
    elif isinstance(options, ConnectorOptions):
        from touchgym.sim2real.rehearsal.connector import MockConnectorHardware

        hardware = MockConnectorHardware(options, output_directory, lab_overrides)
    else:
        from touchgym.sim2real.rehearsal.cloth import MockClothHardware

        hardware = MockClothHardware(options, output_directory, lab_overrides)
    with hardware, gym.make(env_id, lab=hardware.site, **kwargs) as env:
        yield env, hardware


def rehearse_task(
    task: str,
    output_directory: str | os.PathLike[str],
    seeds: range = range(1),
    policy: str | None = None,
    fault: str | None = None,
    fault_after: float = 1.0,
    env_options: Mapping[str, object] | None = None,
) -> Iterator[EpisodeResult]:
    """Yield the result of each test seed. `fault` is injected `fault_after` seconds into each episode.

    `env_options` override the policy's. The default policy is the task's shipped one, and for the connector task its
    expert, which reads the mock hardware's true poses.
    """
    validation.validate_choice("task", task, (*SHIPPED_POLICY_BY_TASK, CONNECTOR_TASK))
    validation.validate_choice("fault", fault, (*FAULTS, None))
    validation.validate_float("fault_after", fault_after, 0, 180, "s")
    if task == CONNECTOR_TASK:
        env_id = CONNECTOR_ENV_ID
        evaluated_policy = open_policy(policy or "expert")
    else:
        shipped_policy = touchgym.load_policy(SHIPPED_POLICY_BY_TASK[task])
        evaluated_policy = shipped_policy if policy is None else touchgym.load_policy(policy)
        is_same_task = parse_env_id(evaluated_policy.env_id)[:2] == parse_env_id(shipped_policy.env_id)[:2]
        env_id = (evaluated_policy if is_same_task else shipped_policy).env_id  # a policy keeps its env's version
    (env_config,) = choose_env_configs([evaluated_policy], env_id, env_options or {})
    with open_rehearsal(env_config.env_id, output_directory, None, **env_config.kwargs) as (env, hardware):
        bound_policy = _bind_rehearsed_policy(evaluated_policy, env, hardware.physics)
        env = _ResetRetrier(env)
        if fault is not None:
            env = _FaultInjector(env, hardware, fault, fault_after)
        for seed in seeds:
            if task == "cloth-grasp":
                hardware.physics.select_drape(seed)
            yield evaluate_episode(env, bound_policy, seed)


def _bind_rehearsed_policy(policy: object, env: gym.Env, physics: PosePhysics) -> BoundPolicy:
    if policy == "expert" and isinstance(env.unwrapped, ConnectorInsertEnv):
        return ConnectorExpert(env.unwrapped, physics=physics)
    return bind_policy(policy, env)


class _ResetRetrier(gym.Wrapper):
    """A reset drops the previous episode's towel. If that diverges, the next episode has not failed."""

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        try:
            return self.env.reset(**kwargs)
        except PhysicsDiverged:
            return self.env.reset(**kwargs)


class _FaultInjector(gym.Wrapper):
    def __init__(self, env: gym.Env, hardware: MockHardware, fault: str, delay: float) -> None:
        super().__init__(env)
        self._hardware = hardware
        self._fault = fault
        self._delay = delay

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self._hardware.clear_fault()
        obs, info = self.env.reset(**kwargs)
        self._hardware.inject_fault(self._fault, self._delay)
        return obs, info
