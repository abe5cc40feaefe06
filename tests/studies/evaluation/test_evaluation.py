import csv
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pytest
from helpers import CLOTH, NO_IMAGE_OPTIONS, USB, run_python

import touchgym
from touchgym.cli.main import main
from touchgym.studies.collect import collect
from touchgym.studies.evaluation import evaluate
from touchgym.studies.evaluation.evaluator import evaluate_episode
from touchgym.studies.rollout.episode_loop import run_episode

POLICY_SOURCE = """
import numpy as np
from neighbour import TURN

class Corner:
    def reset(self):
        self.turns = 0

    def __call__(self, obs):
        self.turns += 1
        return np.array([-1, -1, 1] if self.turns > 2 else TURN)
"""


def test_episode_k_is_seed_k_on_test_drape_k():
    (trials,) = evaluate("expert", CLOTH, workers=1).trials
    env = gym.make(CLOTH, split="test")
    expected = []
    for seed in range(100):
        obs, _ = env.reset(seed=seed, options={"drape": seed})
        step_count = 0
        terminated = truncated = False
        while not (terminated or truncated):
            obs, reward, terminated, truncated, _ = env.step(touchgym.expert(env)(obs))
            step_count += 1
        expected.append((seed, "success" if reward else "timeout", step_count))
    assert [(trial.seed, trial.outcome, trial.steps) for trial in trials] == expected


def test_a_users_random_lambda_gives_the_same_episodes_with_any_number_of_workers():
    policy = lambda obs: np.random.uniform(-1, (1, 1, 0.2))  # noqa: E731, NPY002
    serial, parallel = (evaluate(policy, CLOTH, episodes=12, workers=workers).trials for workers in (1, 2))
    assert serial == parallel and len({trial.steps for trial in serial[0]}) > 2


def test_the_shipped_network_beats_the_best_heuristic_on_paired_seeds():
    results = evaluate("cloth-affordance", against="cloth-widest-view", workers=1)
    assert results.success.value > 0.88 and results.report.tables[1].rows[0]["first minus second"].low > 0


def test_the_command_compares_a_users_class_and_records_a_video_of_each_outcome(capsys):
    Path("my code").mkdir()
    Path("my code/mine.py").write_text(POLICY_SOURCE)
    Path("my code/neighbour.py").write_text("TURN = [0, 0, -1]")
    flags = ["--task", "ClothEdgeGrasp-v0", "--against", "expert", "--episodes", "3", "--env", "domain=target"]
    assert main(["eval", "my code/mine.py:Corner", *flags, "image_size=(128,128)"]) == 0
    assert "runs/eval-1/report.html" in capsys.readouterr().out
    report = json.loads(Path("runs/eval-1/report.json").read_text())
    assert report["config"]["env_kwargs"] == {"split": "test", "domain": "target", "image_size": [128, 128]}
    assert report["tables"][0]["rows"][0]["out_of_reach"] == 3 and report["tables"][1]["rows"][0]["only first"] == 0
    rows = list(csv.DictReader(Path("runs/eval-1/report.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["outcome"], row["steps"]) for row in rows[:3]] == [("out_of_reach", "3")] * 3
    assert iio.imread("runs/eval-1/videos/policy-out_of_reach-0.mp4", plugin="FFMPEG").std() > 20
    assert Path("runs/eval-1/report.html").read_text().count("data:video/mp4") == len(report["media"]) >= 2
    assert main(["eval", "expert", "--task", CLOTH, "--out", "runs/eval-1"]) == 1
    assert "never overwritten" in capsys.readouterr().err


def test_usb_episodes_report_their_peak_force():
    results = evaluate("expert", USB, env=NO_IMAGE_OPTIONS | {"start": "grasped"}, episodes=3, workers=1)
    env = gym.make(USB, **NO_IMAGE_OPTIONS, start="grasped")
    peaks = [
        max(np.linalg.norm(step.info["force"]) for step in run_episode(env, touchgym.expert(env), seed))
        for seed in range(3)
    ]
    assert [trial.metrics["peak_force"] for trial in results.trials[0]] == peaks
    assert results.metrics["median peak force, N"] == sorted(peaks)[1] > 1


def test_heuristic_policies_do_not_import_torch():
    code = f"""
import sys
from touchgym.studies.evaluation import evaluate
evaluate("cloth-silhouette", "{CLOTH}", against="random", episodes=2, workers=1, out="out", videos=0)
print("torch" in sys.modules)
"""
    assert run_python(code) == "False"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cloth-affordance --task UsbInsert-v0", "is for touchgym/ClothEdgeGrasp-v0, not touchgym/UsbInsert-v0"),
        ("cloth-silhouette --task UsbInsert-v0", "is for touchgym/ClothEdgeGrasp-v0"),
        ("cloth-affordance --env image_size=(64,64)", "needs depth to be"),
        ("cloth-affordance --env domian=target", "Did you mean 'domain'"),
        ("cloth-affordance --env target", "name=value"),
        ("cloth-affordance --episodes 0", "episodes must be"),
        ("cloth-affordance --first-seed -1", "first_seed must be"),
        ("cloth-affordance --against-env privileged=True", "needs a second policy"),
        ("cloth-affordance --wrappers json", "expected file.py:name or module:name"),
        ("cloth-affordance --wrappers builtins:repr", "must return a gymnasium.Env"),
        ("expert", "declares no env_id"),
        ("expert --task usbinsert", "Did you mean 'touchgym/UsbInsert-v0'"),
        ("exprt", "Did you mean 'expert'"),
        ("nowhere:policy", "cannot import nowhere"),
        ("json:lods", "Did you mean 'loads'"),
        ("mine.py", "as in mine.py:policy"),
    ],
)
def test_an_invalid_argument_is_reported_before_anything_is_written(capsys, arguments, message):
    assert main(["eval", *arguments.split()]) == 1
    assert message in capsys.readouterr().err and not list(Path().glob("runs/*"))


def test_an_unpicklable_policy_raises_with_several_workers():
    lock = threading.Lock()
    with pytest.raises(ValueError, match="use workers=1"):
        evaluate(lambda obs: lock and np.zeros(3), CLOTH, workers=2)


def test_a_diverged_episode_is_reported_and_later_episodes_continue():
    env = gym.make(USB, **NO_IMAGE_OPTIONS, start="grasped")
    expert = touchgym.expert(env)

    def diverging_policy(obs):
        env.unwrapped.backend.physics.data.qvel[0] = np.nan
        return expert(obs)

    diverging_policy.reset = expert.reset
    assert [evaluate_episode(env, policy, 0).outcome for policy in (diverging_policy, expert)] == [
        "diverged",
        "success",
    ]


def test_first_seed_selects_the_episodes_and_the_report_states_them(capsys):
    policy = lambda obs: np.random.uniform(-1, (1, 1, 0.2))  # noqa: E731, NPY002
    (from_zero,) = evaluate(policy, CLOTH, episodes=6, workers=1).trials
    assert evaluate(policy, CLOTH, episodes=3, first_seed=3, workers=1).trials == [from_zero[3:]]
    flags = ["--first-seed", "10000", "--episodes", "2", "--videos", "0", "--workers", "1"]
    assert main(["eval", "cloth-silhouette", *flags]) == 0
    assert "tuning seeds 10000 to 10001" in capsys.readouterr().out
    report = json.loads(Path("runs/eval-1/report.json").read_text())
    assert [record["seed"] for record in report["records"]] == [10_000, 10_001]
    assert report["config"]["env_kwargs"]["split"] == "validation"


def test_evaluate_restores_the_global_generators():
    import torch

    def draw_after(action):
        random.seed(7)
        np.random.seed(7)  # noqa: NPY002
        torch.manual_seed(7)
        action()
        return random.random(), np.random.random(), torch.rand(1).item()  # noqa: NPY002

    expected = draw_after(lambda: None)
    assert draw_after(lambda: evaluate("cloth-affordance", episodes=2, workers=1, out="out")) == expected
    assert draw_after(lambda: collect(CLOTH, "episodes", 1, policy="cloth-affordance", workers=1)) == expected


def test_concurrent_evaluations_get_separate_directories(monkeypatch):
    barrier = threading.Barrier(2, timeout=120)

    def evaluate_after_both_have_started(*arguments, **keywords):
        barrier.wait()
        with lock:
            return evaluate(*arguments, **keywords)

    lock = threading.Lock()
    monkeypatch.setattr("touchgym.studies.evaluation.evaluate", evaluate_after_both_have_started)
    command = ["eval", "cloth-silhouette", "--episodes", "1", "--videos", "0", "--workers", "1"]
    with ThreadPoolExecutor(2) as executor:
        assert list(executor.map(main, [command, command])) == [0, 0]
    assert sorted(path.parent.name for path in Path("runs").glob("*/report.json")) == ["eval-1", "eval-2"]


class MockRobot(gym.Env):
    """Succeeds at the third step. With seed 2, it raises `error` from the method that `lab` names."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(1)

    def __init__(self, lab, error):
        self.failing_method = lab
        self.error = error

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        if seed == 2 and self.failing_method == "reset":
            raise self.error
        return 0, {"is_success": False}

    def step(self, action):
        self.step_count += 1
        if self.np_random_seed == 2 and self.step_count == 2:
            raise self.error
        return 0, 0.0, self.step_count == 3, False, {"is_success": self.step_count == 3}


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError, ValueError])
@pytest.mark.parametrize(
    ("failing_method", "first_seed", "expected"),
    [("step", 0, ["success", "success", "aborted"]), ("step", 2, ["aborted"]), ("reset", 0, ["success", "success"])],
)
def test_an_episode_aborted_on_a_robot_counts_as_a_failure(monkeypatch, error, failing_method, first_seed, expected):
    monkeypatch.setitem(gym.registry, "MockRobot-v0", gym.envs.registration.EnvSpec("MockRobot-v0", MockRobot))
    options = {"lab": failing_method, "error": error}
    results = evaluate("random", "MockRobot-v0", env=options, first_seed=first_seed, out="out")
    assert [trial.outcome for trial in results.trials[0]] == expected
    assert results.success.value == expected.count("success") / len(expected)
    assert f"stopped after {len(expected)} of 20 episodes" in Path("out/report.html").read_text()
