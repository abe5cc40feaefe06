import threading
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import NO_IMAGE_OPTIONS, USB

from touchgym.cluster import connect
from touchgym.cluster.jobs import map_jobs
from touchgym.plugins import registry
from touchgym.plugins.user_code import user_import_scope

REGISTRY = registry.Registry("number", {"builtin": "builtins:int"})
PLUGIN_SOURCE = """
from touchgym.plugins.registry import Registry
from plugin_constants import FACTOR

Registry("number", {}).register("scaled", lambda spec: FACTOR * spec + OFFSET)
"""


@pytest.fixture(autouse=True)
def isolate_registrations(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTRATIONS", {})


def apply_scaled_part(job):
    return REGISTRY.load_factory("scaled")(job.index)


def load_plugin_file(factor):
    Path("my_plugin.py").write_text(PLUGIN_SOURCE + "OFFSET = 1\n")
    Path("plugin_constants.py").write_text(f"FACTOR = {factor}\n")
    with user_import_scope():
        registry.load_plugin("my_plugin.py")


def test_registrations_reach_spawned_workers_even_beside_an_unpicklable_one():
    load_plugin_file(10)
    lock = threading.Lock()
    REGISTRY.register("unpicklable", lambda spec: lock)
    assert map_jobs(apply_scaled_part, 2, seed=0, workers=2) == [1, 11]


def test_a_dask_worker_has_exactly_the_current_registrations(tmp_path):
    from distributed import LocalCluster

    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, connect(cluster.scheduler_address, tmp_path):
        for factor in (10, 20):
            load_plugin_file(factor)
            assert map_jobs(apply_scaled_part, 2, seed=0) == [1, factor + 1]
        registry._REGISTRATIONS.clear()
        with pytest.raises(ValueError, match="'scaled' is not registered"):
            map_jobs(apply_scaled_part, 1, seed=0)


def test_an_entry_point_is_imported_only_when_its_name_is_used(tmp_path, monkeypatch):
    metadata_directory = tmp_path / "mylab-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: mylab\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text("[touchgym.numbers]\nroot = math:sqrt\nbroken = absent:x\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert REGISTRY.list_names() == ["builtin", "broken", "root"]
    assert REGISTRY.load_factory("root")(9) == 3
    with pytest.raises(ValueError, match="cannot load number 'broken' from absent:x"):
        REGISTRY.load_factory("broken")


def test_a_name_is_never_imported():
    with pytest.raises(ValueError, match="'math:sqrt' is not registered; choose from builtin"):
        REGISTRY.load_factory("math:sqrt")


@pytest.mark.parametrize(
    ("name", "factory", "message"),
    [("builtin", abs, "built in"), ("a:b", abs, "must match"), ("x", 3, "takes a spec"), ("x", lambda: 0, "a spec")],
)
def test_invalid_registrations_are_refused(name, factory, message):
    with pytest.raises(ValueError, match=message):
        REGISTRY.register(name, factory)


def test_options_are_validated_and_completed():
    REGISTRY.register("part", lambda spec, size, shape=(1, 2), activation=abs: 0)
    assert REGISTRY.resolve_options("part", {"size": 3}, "options") == {"size": 3, "shape": [1, 2]}
    with pytest.raises(ValueError, match=r"needs options\.size"):
        REGISTRY.resolve_options("part", {}, "options")
    with pytest.raises(ValueError, match="Did you mean 'size'"):
        REGISTRY.resolve_options("part", {"sise": 3}, "options")
    with pytest.raises(ValueError, match="takes no options"):
        REGISTRY.resolve_options("builtin", {"size": 3}, "options")


class PartRewardWrapper(gym.RewardWrapper):
    def reward(self, reward):
        return REGISTRY.load_factory("scaled")(2)


def test_registrations_reach_the_workers_of_a_vector_env():
    load_plugin_file(10)
    options = {"workers": 2, "context": "spawn", "env_wrappers": [PartRewardWrapper], **NO_IMAGE_OPTIONS}
    with closing(gym.make_vec(USB, 2, **options)) as envs:
        envs.reset(seed=0)
        _, rewards, *_ = envs.step(np.zeros((2, 4), np.float32))
    assert rewards.tolist() == [21, 21]
