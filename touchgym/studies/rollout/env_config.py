"""Selection of the env that each policy runs in: its id, its options and its wrappers."""

import difflib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from touchgym.config import validation
from touchgym.envs.declarations import TaskDeclaration, declare_task, get_task_declaration
from touchgym.envs.registration import TASKS
from touchgym.plugins.user_code import import_reference, import_user_module
from touchgym.studies.rollout.seeding import FIRST_TUNING_SEED

Wrapper = str | Callable[[gym.Env], gym.Env]  # a string is "file.py:name" or "module:name"
Options = Mapping[str, object]


@dataclass(frozen=True)
class _Registration:
    """A copy of a user's registration, for processes that did not run the code that made it."""

    spec: EnvSpec
    declaration: TaskDeclaration


@dataclass(frozen=True)
class EnvConfig:
    """Everything that any process needs to make one env."""

    env_id: str
    kwargs: Options = field(default_factory=dict)
    wrappers: Sequence[Wrapper] = ()
    module: str | None = None  # registers `env_id` when it is imported
    registration: _Registration | None = None

    @property
    def declaration(self) -> TaskDeclaration:
        return get_task_declaration(self.env_id)

    @property
    def is_real(self) -> bool:
        return self.kwargs.get("lab") is not None

    def make_env(self, **extra_kwargs: object) -> gym.Env:
        if self.module is not None:
            import_user_module(self.module)
        elif self.registration is not None:
            gym.registry[self.env_id] = self.registration.spec
            declare_task(self.env_id, self.registration.declaration)
        wrappers = [import_reference(wrapper) if isinstance(wrapper, str) else wrapper for wrapper in self.wrappers]
        env = gym.make(self.env_id, **{**self.kwargs, **extra_kwargs})  # type: ignore[arg-type]
        for wrapper in wrappers:
            env = wrapper(env)  # type: ignore[operator]
            if not isinstance(env, gym.Env):
                raise ValueError(f"each of wrappers must return a gymnasium.Env, but {wrapper!r} returned {env!r:.60}")
        return env


def resolve_task(task: str, wrappers: Sequence[Wrapper] = ()) -> EnvConfig:
    """Return the config of a registered id. A `module:` or `file.py:` prefix is imported. `touchgym/` is optional."""
    if not isinstance(task, str):
        raise ValueError(f"task must be a registered Gymnasium id, not {task!r:.60}")
    if not isinstance(wrappers, list | tuple) or not all(callable(item) or isinstance(item, str) for item in wrappers):
        raise ValueError(f"wrappers must be a list of callables or of module:name strings, not {wrappers!r:.100}")
    module, _, env_id = task.rpartition(":")
    if module:
        import_user_module(module)
    if env_id not in gym.registry:
        similar_ids = difflib.get_close_matches(env_id, [other for other in gym.registry if other not in TASKS])
        env_id = validation.validate_choice(
            "task", env_id if "/" in env_id else f"touchgym/{env_id}", [*TASKS, *similar_ids]
        )
    config = EnvConfig(env_id, wrappers=tuple(wrappers), module=module or None)
    if module or env_id in TASKS:
        return config
    return replace(config, registration=_Registration(gym.spec(env_id), config.declaration))


def get_policy_kwargs(policy: object, env_id: str) -> dict[str, object]:
    """Return the env options that `policy` declares, unless it declares them for another env."""
    declared_id = getattr(policy, "env_id", None)
    if declared_id is not None and not is_same_env_id(declared_id, env_id):
        return {}
    return dict(getattr(policy, "env_kwargs", {}))


def is_same_env_id(declared_id: str, env_id: str) -> bool:
    return declared_id.rpartition(":")[2] in (env_id, env_id.removeprefix("touchgym/"))


def choose_env_configs(
    policies: Sequence[object],
    task: str | None,
    options: Options,
    *,
    wrappers: Sequence[Wrapper] = (),
    first_seed: int = 0,
    against_options: Options | None = None,
) -> list[EnvConfig]:
    """Return an env for each opened policy: its own observation and action options, and task settings that all share.

    `options` overrides what the policies declare. `against_options` is for the second policy alone.
    """
    declared_ids = [env_id for policy in policies if (env_id := getattr(policy, "env_id", None))]
    if task is None and not declared_ids:
        raise ValueError(f"the policy declares no env_id; pass a task among {', '.join(TASKS)}")
    config = resolve_task(task or declared_ids[0], wrappers)
    if "render_mode" in options:
        raise ValueError("render_mode cannot be set here; ask for videos instead")
    declaration = config.declaration
    own_names = [*declaration.observation_options, *declaration.action_options]
    for name in against_options or {}:
        validation.validate_choice("observation or action option in against_env,", name, own_names)

    tuning_kwargs = declaration.tuning_kwargs if first_seed >= FIRST_TUNING_SEED else {}
    overrides = {**declaration.test_kwargs, **tuning_kwargs, **options}
    declared_kwargs = [get_policy_kwargs(policy, config.env_id) for policy in policies]
    task_settings = _merge_task_settings(declared_kwargs, excluded_names=[*own_names, *overrides])
    kwargs_by_policy = [kwargs | task_settings | overrides for kwargs in declared_kwargs]
    if len(policies) > 1:
        # One action_mode for both policies would misread the actions of the policy that declares the other.
        for kwargs, declared in zip(kwargs_by_policy, declared_kwargs, strict=True):
            kwargs.update({name: declared[name] for name in declaration.action_options if name in declared})
        kwargs_by_policy[1].update(against_options or {})
    return [replace(config, kwargs=kwargs) for kwargs in kwargs_by_policy]


def _merge_task_settings(declared_kwargs: Sequence[Options], excluded_names: Sequence[str]) -> dict[str, object]:
    settings: dict[str, object] = {}
    conflicts = []
    for kwargs in declared_kwargs:
        for name, value in kwargs.items():
            if name in excluded_names:
                continue
            first_value = settings.setdefault(name, value)
            if convert_to_json({name: first_value}) != convert_to_json({name: value}):
                conflicts.append(f"{name} is {first_value!r:.100} for the first and {value!r:.100} for the second")
    if conflicts:
        raise ValueError(
            f"the two policies declare different task settings ({'; '.join(conflicts)}); choose one value for both "
            "with --env NAME=VALUE"
        )
    return settings


def convert_to_json(options: Options) -> dict[str, object]:
    """Return `options` as JSON values, for reports and comparisons. An object that has none becomes its name."""
    return json.loads(json.dumps(options, default=_encode_value))


def _encode_value(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return vars(value) if is_dataclass(value) and not isinstance(value, type) else format_callable(value)


def format_callable(value: object) -> str:
    """Return a name for a reference, a class, a function or a `functools.partial`, without any memory address."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, partial):
        arguments = convert_to_json({**{str(index): item for index, item in enumerate(value.args)}, **value.keywords})
        return f"{format_callable(value.func)}({', '.join(f'{name}={item!r}' for name, item in arguments.items())})"
    return getattr(value, "__name__", type(value).__name__)
