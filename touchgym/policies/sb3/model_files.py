"""The files that accompany a saved Stable-Baselines3 model: VecNormalize statistics, and RL Zoo's run settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from touchgym.storage.env_arguments import validate_env_arguments

STATISTICS_WORD = re.compile(r"vec_?norm(alize|alise)?", re.IGNORECASE)


@dataclass(frozen=True)
class ZooRun:
    """From RL Zoo's `RUN/ENV_NAME/config.yml` and `args.yml`. Its models are `RUN/*.zip`."""

    settings_directory: Path
    env_id: str | None
    env_kwargs: dict[str, object]
    is_normalized: bool
    frame_count: int
    wrapper_names: list[str]
    vector_wrapper_names: list[str]


class _ZooLoader(yaml.SafeLoader):
    """Reads RL Zoo's OrderedDict and tuple tags as data. Other Python tags become their names and import nothing."""


def _construct_python_tag(loader: yaml.SafeLoader, tag: str, node: yaml.Node) -> object:
    if isinstance(node, yaml.SequenceNode):
        items = loader.construct_sequence(node, deep=True)
        return dict(*items) if tag.endswith("collections.OrderedDict") else items
    return tag.rpartition(":")[2]


_ZooLoader.add_multi_constructor("tag:yaml.org,2002:python/", _construct_python_tag)


def find_zoo_settings(run_directory: Path) -> Path | None:
    """Return the directory that holds both of RL Zoo's settings files, if `run_directory` has exactly one."""
    directories = [path.parent for path in run_directory.glob("*/config.yml") if path.with_name("args.yml").exists()]
    return directories[0] if len(directories) == 1 else None


def read_zoo_run(run_directory: Path) -> ZooRun | None:
    directory = find_zoo_settings(run_directory)
    if directory is None:
        return None
    config = _read_yaml(directory / "config.yml")
    arguments = _read_yaml(directory / "args.yml")
    env_kwargs = {**(config.get("env_kwargs") or {}), **(arguments.get("env_kwargs") or {})}
    env_kwargs.pop("render_mode", None)
    validate_env_arguments(directory / "args.yml", arguments.get("env") or "", env_kwargs)
    return ZooRun(
        settings_directory=directory,
        env_id=arguments.get("env"),
        env_kwargs=env_kwargs,
        is_normalized=bool(config.get("normalize")),
        frame_count=config.get("frame_stack") or 1,
        wrapper_names=_list_wrapper_names(config.get("env_wrapper")),
        vector_wrapper_names=_list_wrapper_names(config.get("vec_env_wrapper")),
    )


def _read_yaml(path: Path) -> dict:
    try:
        document = yaml.load(path.read_bytes(), _ZooLoader)
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a valid RL Zoo settings file: {error}") from None
    if not isinstance(document, dict):
        raise ValueError(f"{path} is not a valid RL Zoo settings file: expected a mapping")
    return document


def _list_wrapper_names(entries: object) -> list[str]:
    """RL Zoo accepts one entry or a list. An entry is a dotted name, or a mapping from that name to its arguments."""
    entry_list = entries if isinstance(entries, list) else [entries]
    return [str(next(iter(entry)) if isinstance(entry, Mapping) else entry) for entry in entry_list if entry]


def find_statistics_file(model_path: Path, zoo_run: ZooRun | None) -> Path | None:
    """Return the VecNormalize pickle of `model_path`. Raise ValueError if several files could be that one.

    A file with the model's name comes first, such as CheckpointCallback's `rl_model_vecnormalize_500_steps.pkl`. Then
    come RL Zoo's, and any one that is not named for another model.
    """
    paths = sorted(path for path in model_path.parent.glob("*.pkl") if STATISTICS_WORD.search(path.stem))
    candidates = [path for path in paths if _normalize_stem(path) == _normalize_stem(model_path)]
    if not candidates and zoo_run is not None:
        candidates = list(zoo_run.settings_directory.glob("vecnormalize.pkl"))
    if not candidates:
        model_stems = set(map(_normalize_stem, model_path.parent.glob("*.zip")))
        candidates = [path for path in paths if _normalize_stem(path) not in model_stems]
    if len(candidates) > 1:
        raise ValueError(
            f"{model_path} has several possible VecNormalize files ({', '.join(path.name for path in candidates)}); "
            f"name its own {model_path.stem}_vecnormalize.pkl"
        )
    return candidates[0] if candidates else None


def _normalize_stem(path: Path) -> str:
    return re.sub(r"[\W_]+", "", STATISTICS_WORD.sub("", path.stem)).casefold()
