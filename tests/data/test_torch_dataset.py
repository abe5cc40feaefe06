import gc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from touchgym.data.episodes import get_episode_path, load_episode, save_episode
from touchgym.data.torch_dataset import EpisodeDataset
from touchgym.studies.collect import collect


@pytest.fixture
def episodes():
    """Three episodes of 3, 2 and 4 steps. Step k of episode e has the value 10 * e + k everywhere."""
    collect("CartPole-v1", "template", 1, policy="random", workers=1)
    template = load_episode(get_episode_path(Path("template"), 0))
    episodes = []
    for index, step_count in enumerate([3, 2, 4]):
        values = 10 * index + np.arange(step_count + 1)
        depth = np.broadcast_to(np.float32(values[:, None, None]), (step_count + 1, 16, 16))
        observations = {"depth": depth, "step": values}
        outcome = "timeout" if index == 1 else "success"
        episodes.append(replace(template, observations=observations, actions=values[:-1, None] + 0.5, outcome=outcome))
        save_episode(episodes[-1], get_episode_path(Path("episodes"), index))
    return episodes


def test_windows_are_aligned_and_stay_inside_their_episode(episodes):
    dataset = EpisodeDataset("episodes", history_length=3, chunk_length=2, image_sizes={"depth": (8, 12)})
    sample = dataset[4]
    assert len(dataset) == 9
    assert sample["observations"]["step"].tolist() == [10, 10, 11]
    assert sample["observations"]["depth"].shape == (3, 8, 12)
    assert sample["observations"]["depth"][:, 0, 0].tolist() == pytest.approx([10, 10, 11])
    assert sample["observation_padding"].tolist() == [True, False, False]
    assert sample["actions"].tolist() == [[11.5], [11.5]]
    assert sample["actions"].dtype == torch.float32
    assert sample["action_padding"].tolist() == [False, True]


@pytest.mark.parametrize(("start_method", "worker_count"), [("fork", 2), ("spawn", 1)])
def test_loader_workers_read_every_step(episodes, start_method, worker_count):
    dataset = EpisodeDataset("episodes", outcomes=["success"])
    loader = DataLoader(dataset, 2, num_workers=worker_count, multiprocessing_context=start_method)
    values = torch.cat([batch["observations"]["depth"][:, 0, 0, 0] for batch in loader])
    assert values.tolist() == [0, 1, 2, 20, 21, 22, 23]
    assert dataset[-1]["observations"]["step"].tolist() == [23]


def test_discrete_actions_load_and_temporary_files_are_removed(episodes, tmp_path):
    dataset = EpisodeDataset("template", chunk_length=2, scratch_directory=tmp_path)
    assert dataset[0]["actions"].dtype == torch.int64
    assert dataset[0]["observations"]["observation"].shape == (1, 4)
    assert list(tmp_path.glob("touchgym-*"))
    del dataset
    gc.collect()
    assert not list(tmp_path.glob("touchgym-*"))


def test_invalid_requests_name_the_cause(episodes):
    for options, message in [
        ({"observation_keys": ["tactile"]}, "tactile is missing"),
        ({"outcomes": ["dropped"]}, "no episode"),
        ({"action_key": "goals"}, "has no goals"),
        ({"image_sizes": {"step": (8, 8)}}, "choose from depth"),
    ]:
        with pytest.raises(ValueError, match=message):
            EpisodeDataset("episodes", **options)
    save_episode(replace(episodes[0], env_kwargs={"action_mode": "absolute"}), get_episode_path(Path("episodes"), 3))
    with pytest.raises(ValueError, match=r"episode_000003.*action_mode='absolute'"):
        EpisodeDataset("episodes")
