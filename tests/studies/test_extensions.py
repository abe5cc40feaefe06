"""A user's own env, wrappers, policy and study function."""

import json
from functools import partial
from pathlib import Path

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pytest
from helpers import CLOTH, read_directory_contents

import touchgym
from touchgym.cli.main import main
from touchgym.data.episodes import load_episode
from touchgym.studies.collect import collect
from touchgym.studies.collect.replay import iterate_replayed_steps, replay_episode
from touchgym.studies.evaluation import evaluate
from touchgym.studies.runner import run_study

LAB_SOURCE = """
import gymnasium as gym
import numpy as np
import touchgym
from touchgym.studies.runner.experiments import Result

class Counter(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 12.5}
    observation_space = gym.spaces.Box(0, 99, (1,))
    action_space = gym.spaces.Discrete(3)

    def __init__(self, goal=4, render_mode=None):
        self.goal = goal
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = np.zeros(1, np.float32)
        return self.count, {}

    def step(self, action):
        self.count += action
        done = bool(self.count[0] >= self.goal)
        return self.count, 0.0, done, False, {"solved": done, "force": int(action)}

    def render(self):
        return np.full((33, 51, 3), 200, np.uint8)

def double_actions(env):
    return gym.wrappers.TransformAction(env, lambda action: 2 * action, None)

def add_one(obs):
    return 1

def run_cell(settings, context):
    scores = {"draw": np.random.random()}
    metrics = {"sum": np.int64(settings["offset"] + context.seed + context.first_seed)}
    return Result(scores, metrics, successes=np.array([True, False]))

gym.register("lab/Counter-v0", Counter, max_episode_steps=9, disable_env_checker=True)
metrics = [touchgym.Metric("effort", "force", over_steps="sum")]
declaration = touchgym.TaskDeclaration(lambda env: lambda obs: 2, metrics, success_key="solved", episodes=3)
touchgym.declare_task("lab/Counter-v0", declaration)
"""


def test_the_commands_take_a_users_env_wrapper_and_policy():
    Path("my_lab.py").write_text(LAB_SOURCE)
    shared_flags = ["--wrappers", "my_lab:double_actions", "--env", "goal=8"]
    task = "my_lab:lab/Counter-v0"
    assert main(["eval", "my_lab:add_one", "--against", "expert", "--task", task, "--workers", "2", *shared_flags]) == 0
    report = json.loads(Path("runs/eval-1/report.json").read_text())
    rows = report["tables"][0]["rows"]
    assert [(row["episodes"], row["mean steps"], row["mean effort"]) for row in rows] == [
        ("3 of 3", 4, 8),
        ("3 of 3", 2, 8),
    ]
    assert iio.imread("runs/eval-1/videos/policy-success-0.mp4", plugin="FFMPEG").shape[1:] == (480, 640, 3)

    assert (
        main(["collect", task, "--policy", "my_lab:add_one", "--out", "episodes", "--episodes", "1", *shared_flags])
        == 0
    )
    episode = load_episode("episodes/episode_000000.hdf5")
    assert episode.observations["observation"].ravel().tolist() == [0, 2, 4, 6, 8]
    assert (episode.env_id, episode.env_kwargs, episode.outcome) == ("lab/Counter-v0", {"goal": 8}, "success")


def test_an_env_without_a_success_flag_is_scored_by_its_return(monkeypatch):
    spec = gym.envs.registration.EnvSpec("lab/Pole-v0", lambda: gym.make("CartPole-v1").unwrapped)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    policy = lambda obs: int(obs[2] > 0)  # noqa: E731
    wrappers = [partial(gym.wrappers.TransformReward, func=lambda reward: 3 * reward)]
    results = evaluate(policy, spec.id, wrappers=wrappers, episodes=2, first_seed=10_000, workers=2)
    env = gym.make("CartPole-v1")
    for trial in results.trials[0]:
        obs, _ = env.reset(seed=trial.seed)
        step_count = 0
        terminated = False
        while not terminated:
            obs, _, terminated, _, _ = env.step(policy(obs))
            step_count += 1
        assert (trial.outcome, trial.episode_return) == ("terminated", 3 * step_count)
    assert results.report.tables[0].title == "Return"
    with pytest.raises(ValueError, match="no success flag"):
        _ = results.success


def test_a_study_runs_a_users_function_and_env_from_its_first_seed():
    Path("my_lab.py").write_text(LAB_SOURCE)
    Path("plan.toml").write_text("""
seeds = [0, 1]
first_seed = 10000
[cells]
function = { run = "my_lab.py:run_cell", offset = 20 }
invalid = { run = "builtins:print" }

[cells.own]
policy = "my_lab:add_one"
task = "my_lab:lab/Counter-v0"
wrappers = ["my_lab:double_actions"]
first_seed = 7
""")
    report = run_study("plan.toml", "out", workers=1)
    assert [record["sum"] for record in report.records[:2]] == [10_020, 10_021]
    assert report.records[1]["draw"] == np.random.RandomState(1).random_sample()
    assert "must return a Result" in report.records[2]["cause"]
    assert (report.records[4]["successes"], report.records[4]["mean steps"]) == (3, 2)
    assert "'own': Evaluated on test seeds 7 to 9." in report.notes


@pytest.mark.parametrize("env_id", [CLOTH, "touchgym/ClothSlide-v0", "touchgym/ClothUnfold-v0"])
def test_cloth_episodes_are_collected_and_replay_exactly(env_id):
    (summary,) = collect(env_id, "out", 1, workers=1, max_episode_steps=6)
    episode = load_episode(Path("out", summary["file"]))
    steps = list(iterate_replayed_steps(gym.make(env_id, **episode.env_kwargs), episode))
    assert 0 < len(episode) == len(steps) - 1 <= 6
    for name, stored in episode.observations.items():
        np.testing.assert_array_equal([step.obs[name] for step in steps], stored)
    assert replay_episode(Path("out", summary["file"]), "videos").exists()


def test_a_random_policys_episodes_do_not_depend_on_the_number_of_workers():
    policy = lambda obs: np.random.randint(2)  # noqa: E731, NPY002
    collect("CartPole-v1", "one", 3, policy=policy, workers=1)
    collect("CartPole-v1", "two", 3, policy=policy, workers=2)
    assert read_directory_contents("one") == read_directory_contents("two")


@pytest.mark.parametrize(
    ("env_id", "arguments", "message"),
    [
        ("CartPole-v1", {}, "TaskDeclaration has an expert"),
        ("CartPol-v1", {}, "CartPole-v1"),
        ("Blackjack-v1", {"policy": "random"}, "episode files store arrays"),
        (CLOTH, {"pace": 2.0}, "cannot take {'pace': 2.0}"),
        (CLOTH, {"lab": "lab.toml"}, "connects to a robot"),
        (CLOTH, {"wrappers": gym.Wrapper}, "wrappers must be a list"),
    ],
)
def test_collect_rejects_invalid_arguments_before_writing(env_id, arguments, message):
    with pytest.raises(ValueError) as error:
        collect(env_id, "out", 1, **arguments)
    assert message in str(error.value) and not Path("out").exists()


def test_a_task_must_be_registered_before_it_is_declared():
    with pytest.raises(ValueError, match="not registered"):
        touchgym.declare_task("lab/Unknown-v0", touchgym.TaskDeclaration())
