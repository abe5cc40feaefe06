"""A Stable-Baselines3 model as a policy."""

import json
import math
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
from stable_baselines3.common import vec_env
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack, VecNormalize

from touchgym.policies.sb3.model_files import ZooRun, find_statistics_file, read_zoo_run
from touchgym.policies.sb3.preprocessing import UNNAMED, Preprocessor, extract_statistics, infer_layout, split_space

# The module of a saved model's policy, and an algorithm that can load it.
ALGORITHMS_BY_POLICY_MODULE: dict[str, type[BaseAlgorithm]] = {
    "stable_baselines3.common.policies": sb3.PPO,
    "stable_baselines3.sac.policies": sb3.SAC,
    "stable_baselines3.td3.policies": sb3.TD3,
    "stable_baselines3.dqn.policies": sb3.DQN,
}
# Vector wrappers that `Sb3Policy` reproduces, or that leave observations and actions unchanged.
KNOWN_VECTOR_WRAPPERS = (
    VecNormalize,
    VecFrameStack,
    vec_env.VecTransposeImage,
    vec_env.VecMonitor,
    vec_env.VecCheckNan,
    vec_env.VecVideoRecorder,
)
MISMATCH_ADVICE = "pass the env options and wrappers of its training, with --env (or --against-env) and --wrappers"
UNNORMALIZED_NOTE = "The model was trained without VecNormalize, so it needs no normalization statistics."


class Sb3Policy:
    """A model's deterministic actions, on observations that are normalized and stacked as they were in training.

    `normalizer` defaults to the VecNormalize of the model's own env. Call `check_env` before the first action.
    """

    def __init__(self, model: BaseAlgorithm, normalizer: VecNormalize | None = None) -> None:
        normalizer = normalizer or model.get_vec_normalize_env()
        self.env_id: str | None = None
        self.env_kwargs: dict[str, object] = {}
        self._policy = model.policy
        self._statistics = {} if normalizer is None else extract_statistics(normalizer)
        self._required_wrappers: list[str] = []
        self._preprocessors: dict[str, Preprocessor] = {}
        self._recurrent_state: tuple[np.ndarray, ...] | None = None

        vector_wrappers = _list_vector_wrappers(model.get_env())
        stacks = [wrapper for wrapper in vector_wrappers if isinstance(wrapper, VecFrameStack)]
        self._frame_count = math.prod(stack.stacked_obs.n_stack for stack in stacks) if model.get_env() else None
        unknown_wrappers = [wrapper for wrapper in vector_wrappers if not isinstance(wrapper, KNOWN_VECTOR_WRAPPERS)]
        self._notes = _describe_unapplied_wrappers([type(wrapper).__name__ for wrapper in unknown_wrappers])
        self._normalization_note = _describe_normalization(model, normalizer)

    @classmethod
    def load(cls, path: Path, device: str = "cpu", statistics: Path | None = None) -> "Sb3Policy":
        """Load a saved zip or an RL Zoo run directory. `statistics` defaults to the VecNormalize file beside the zip.

        Both files hold pickles, which run code: open only those that you trust.
        """
        path = Path(path)
        zoo_run = read_zoo_run(path if path.is_dir() else path.parent)
        if path.is_dir() and zoo_run is not None:
            path /= f"{zoo_run.settings_directory.name}.zip"
        model = _load_model(path, device)
        needs_statistics = _was_trained_normalized(model) is not False if zoo_run is None else zoo_run.is_normalized
        if statistics is None and needs_statistics:
            statistics = find_statistics_file(path, zoo_run)
            if statistics is None and zoo_run is not None:
                missing_path = zoo_run.settings_directory / "vecnormalize.pkl"
                raise ValueError(f"{path} was trained with normalize in its config.yml, but {missing_path} is missing")
        policy = cls(model, None if statistics is None else _load_normalizer(Path(statistics)))
        if statistics is not None:
            policy._normalization_note = f"The VecNormalize statistics are those in {statistics}."
        if zoo_run is not None:
            policy._apply_zoo_run(zoo_run)
        return policy

    def _apply_zoo_run(self, zoo_run: ZooRun) -> None:
        self.env_id = zoo_run.env_id
        self.env_kwargs = zoo_run.env_kwargs
        self._required_wrappers = zoo_run.wrapper_names
        self._notes += _describe_unapplied_wrappers(zoo_run.vector_wrapper_names)
        if not zoo_run.vector_wrapper_names:
            self._frame_count = zoo_run.frame_count
        if not zoo_run.is_normalized and not self._statistics:
            self._normalization_note = UNNORMALIZED_NOTE

    def check_env(self, env: gym.Env) -> None:
        """Raise ValueError unless the model fits `env`, and set up the preprocessing for its observations."""
        self._check_wrappers(env)
        if self._policy.action_space != env.action_space:
            raise ValueError(
                f"this model's action space is {self._policy.action_space}, but the env's is {env.action_space}; "
                f"{MISMATCH_ADVICE}"
            )
        model_spaces = split_space(self._policy.observation_space)
        env_spaces = split_space(env.observation_space)
        layouts = {}
        for key, space in model_spaces.items():
            layout = infer_layout(env_spaces[key], space) if key in env_spaces else None
            if layout is None or self._frame_count not in (None, layout.frame_count):
                raise ValueError(_describe_mismatch(key, space, env_spaces))
            layouts[key] = layout
        stacked_key = max(layouts, key=lambda key: layouts[key].frame_count)
        if len({layout.frame_count for layout in layouts.values()}) > 1:  # VecFrameStack stacks every key alike
            raise ValueError(_describe_mismatch(stacked_key, model_spaces[stacked_key], env_spaces))
        for key, statistics in self._statistics.items():
            sizes = [math.prod(spaces[key].shape or ()) for spaces in (env_spaces, model_spaces) if key in layouts]
            if statistics.mean.size not in sizes:
                raise ValueError(
                    f"the VecNormalize statistics of {key or 'the observation'} have shape {statistics.mean.shape}, "
                    "which does not fit this model; they belong to another model"
                )
        self._preprocessors = {key: Preprocessor(layout, self._statistics.get(key)) for key, layout in layouts.items()}

    def _check_wrappers(self, env: gym.Env) -> None:
        applied_names = set()
        while isinstance(env, gym.Wrapper):
            applied_names.add(type(env).__name__)
            env = env.env
        missing_names = [name for name in self._required_wrappers if name.rpartition(".")[2] not in applied_names]
        if missing_names:
            references = " ".join(":".join(name.rsplit(".", 1)) for name in missing_names)
            raise ValueError(f"this model was trained with env_wrapper in its config.yml; pass --wrappers {references}")

    def get_report_notes(self) -> list[str]:
        frame_count = max((each.layout.frame_count for each in self._preprocessors.values()), default=1)
        stacking_note = f"Each input stacks the last {frame_count} observations, as VecFrameStack does."
        stacking_notes = [stacking_note] if frame_count > 1 else []
        return [self._normalization_note, *stacking_notes, *self._notes]

    def reset(self) -> None:
        self._recurrent_state = None
        for preprocessor in self._preprocessors.values():
            preprocessor.reset()

    def __call__(self, obs: Mapping[str, np.ndarray] | np.ndarray) -> np.ndarray:
        if not self._preprocessors:
            raise ValueError("call check_env(env) first: it determines how observations are stacked")
        model_input: dict[str, np.ndarray] | np.ndarray
        if isinstance(obs, Mapping):
            model_input = {key: preprocess(obs[key]) for key, preprocess in self._preprocessors.items()}
        else:
            model_input = self._preprocessors[UNNAMED](obs)
        action, self._recurrent_state = self._policy.predict(model_input, self._recurrent_state, deterministic=True)
        return action


def _load_model(path: Path, device: str) -> BaseAlgorithm:
    try:
        with zipfile.ZipFile(path) as archive:
            module = json.loads(archive.read("data"))["policy_class"]["__module__"]
    except (zipfile.BadZipFile, KeyError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is cut short, or is not a Stable-Baselines3 model: {error}") from None
    if module not in ALGORITHMS_BY_POLICY_MODULE:
        raise ValueError(f"{path} has a policy from {module}; load it yourself, and give the model to evaluate()")
    # With the stored seed, loading would reseed the global generators.
    return ALGORITHMS_BY_POLICY_MODULE[module].load(
        path, device=device, custom_objects={"buffer_size": 1, "seed": None}
    )


def _load_normalizer(path: Path) -> VecNormalize:
    try:
        normalizer = pickle.loads(path.read_bytes())
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(f"{path} is cut short, or is not a saved VecNormalize: {error}") from None
    if not isinstance(normalizer, VecNormalize):
        raise ValueError(f"{path} holds a {type(normalizer).__name__}, not a VecNormalize")
    return normalizer


def _list_vector_wrappers(env: VecEnv | None) -> list[VecEnvWrapper]:
    return [env, *_list_vector_wrappers(env.venv)] if isinstance(env, VecEnvWrapper) else []


def _was_trained_normalized(model: BaseAlgorithm) -> bool | None:
    """Return None if that cannot be determined. An on-policy model keeps a raw observation only under VecNormalize."""
    if not isinstance(model, OnPolicyAlgorithm):
        return None
    if model._last_original_obs is not None:
        return True
    return None if model._last_obs is None else False


def _describe_normalization(model: BaseAlgorithm, normalizer: VecNormalize | None) -> str:
    if normalizer is not None:
        return "The VecNormalize statistics are those of the model's env."
    was_normalized = _was_trained_normalized(model)
    if was_normalized is False:
        return UNNORMALIZED_NOTE
    cause = "The model was trained under VecNormalize" if was_normalized else "The model may have used VecNormalize"
    return (
        f"Normalization statistics may be missing. {cause}, and none were found, so its observations are not "
        "normalized. If they were in training, this result is wrong: save the statistics as vecnormalize.pkl beside "
        "the model's zip."
    )


def _describe_unapplied_wrappers(names: list[str]) -> list[str]:
    return [f"The training env had the vector wrapper {name}, which is not applied here." for name in names]


def _describe_mismatch(key: str, model_space: gym.Space, env_spaces: Mapping[str, gym.Space]) -> str:
    shape = model_space.shape or ()
    if is_image_space(model_space):
        shape = (*shape[1:], shape[0])
    env_shapes = ", ".join(f"{name or 'one'} of shape {space.shape}" for name, space in env_spaces.items())
    expected_name = key or "one observation"
    return f"this model needs {expected_name} of shape {shape}, but the env has {env_shapes}; {MISMATCH_ADVICE}"
