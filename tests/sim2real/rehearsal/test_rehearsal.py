"""The real backends against the simulated ones."""

from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import CLOTH, CONNECTOR, NO_IMAGE_OPTIONS, SLIDE, UNFOLD, USB

from touchgym.cli.main import main
from touchgym.config import overrides
from touchgym.data.episodes import load_episode
from touchgym.data.grasps import load_grasps
from touchgym.envs.cloth.arms.options import UnfoldOptions
from touchgym.envs.cloth.options import GraspOptions
from touchgym.envs.registration import TASKS
from touchgym.errors import PhysicsDiverged
from touchgym.policies.affordance.settings import FINETUNING_PRESETS
from touchgym.policies.unfolding.depth_features import backproject_depth
from touchgym.sim2real.lab import MIN_HAND_FORCE
from touchgym.sim2real.rehearsal.cloth import MockClothHardware
from touchgym.studies.cloth.finetuning import finetune
from touchgym.studies.evaluation import evaluate
from touchgym.studies.robot.rehearsal import _ResetRetrier, open_rehearsal

OPTIONS_BY_ENV_ID = {
    USB: [
        {"start": "grasped", "depth": True, "antialias": True, "tactile_field": True},
        {"sensor": "beadsight", "cameras": ()},
    ],
    CONNECTOR: [{"scenario": "occluded", "tactile_field": True}],
    CLOTH: [{}],
    SLIDE: [{"tactile_field": True}, {"direction": "horizontal"}],
    UNFOLD: [{}],
    "touchgym/ClothSlide-v1": [{"tactile_field": True}],
    "touchgym/ClothUnfold-v1": [{}],
}


@pytest.mark.parametrize(
    ("env_id", "options"), [(env_id, case) for env_id in TASKS for case in OPTIONS_BY_ENV_ID[env_id]]
)
@pytest.mark.usefixtures("speed_up_ur5_resets")
def test_lab_observations_match_the_simulators_in_units_and_channel_order(env_id, options):
    reference_env = gym.make(env_id, **options)
    if env_id == USB:
        reference_env.unwrapped.backend.physics.set_grip_force(MIN_HAND_FORCE)
    simulated, _ = reference_env.reset(seed=3)
    if env_id == "touchgym/ClothUnfold-v1":  # a third of this towel lies flat, which a real Kinect cannot segment
        depth = simulated["depth"]
        depth[depth > 0] *= backproject_depth(depth)[:, 2] > 0.004
    with open_rehearsal(env_id, "episodes", **options) as (env, _):
        real, _ = env.reset(seed=3)
        assert real in env.observation_space
    for name in simulated:
        actual = real[name].astype(float)
        expected = simulated[name].astype(float)
        if name == "state":
            assert actual == pytest.approx(expected, abs=0.002), name
        elif name == "wrench":
            assert actual == pytest.approx(np.zeros(6), abs=0.05)  # tared, where the simulator adds an error
        elif real[name].dtype == np.uint8:
            swapped_channel_error = np.abs(actual[..., ::-1] - expected).mean()
            assert np.abs(actual - expected).mean() < min(9, swapped_channel_error), name
        elif "field" in name:
            assert np.sqrt(np.mean((actual - expected)[..., 0] ** 2)) < 1e-4, name
        elif "depth" in name or expected.any():
            intersection = (actual > 0) & (expected > 0)
            union = (actual > 0) | (expected > 0)
            assert intersection.sum() > 0.7 * union.sum(), name
            assert np.median(np.abs(actual - expected)[intersection]) < 0.005, name


@pytest.mark.parametrize("task", ["usb", "cloth-grasp", "cloth-slide"])
@pytest.mark.usefixtures("speed_up_ur5_resets")
def test_the_shipped_policy_succeeds_and_is_recorded(task, capsys):
    assert main(["real", "rehearse", task]) == 0
    assert "seed 0: success" in capsys.readouterr().out
    episode = load_episode("runs/rehearsal/episode_000000.hdf5")
    assert (episode.outcome, episode.seed, episode.terminated[-1]) == ("success", None, True)
    spaces = gym.make(episode.env_id, **episode.env_kwargs).observation_space
    assert {name: rows[-1] for name, rows in episode.observations.items()} in spaces


def test_an_injected_fault_is_an_outcome_and_no_error(capsys):
    assert main(["real", "rehearse", "cloth-slide", "--fault", "protective-stop", "--fault-after", "0.2"]) == 0
    assert "protective_stop after" in capsys.readouterr().out


@pytest.mark.usefixtures("speed_up_ur5_resets")
def test_a_rehearsal_resets_after_its_towel_diverges():
    with open_rehearsal(SLIDE, "episodes") as (env, hardware):
        env.reset(seed=0)
        hardware.physics.data.qvel[:3] = 1e12
        with pytest.raises(PhysicsDiverged):
            env.step(np.zeros(4))
        hardware.physics.data.qvel[:3] = 1e12  # so that the next reset diverges too
        _ResetRetrier(env).reset(seed=1)
        assert not env.step(np.zeros(4))[-1]["failure"]
        assert hardware.physics.is_gripping(1)


@pytest.mark.parametrize("has_spring_friction", [True, False])
def test_the_pull_test_passes_only_if_the_port_retains_the_plug(has_spring_friction):
    options = {**NO_IMAGE_OPTIONS, "layout": "fixed", "start": "grasped", "action_mode": "absolute"}
    with open_rehearsal(USB, "episodes", **options) as (env, hardware):
        env.reset(seed=0)
        model = hardware.physics.model
        if not has_spring_friction:
            spring_pairs = [index for index in range(model.npair) if "spring" in model.pair(index).name]
            model.pair_friction[spring_pairs, :2] = 1e-3
        goals = [(z, 0.0) for z in (*np.linspace(0.11, 0.025, 30), *[0.025] * 8)] + [(0.047, 0.04)] * 10
        for z, width in goals:
            if (info := env.step(np.array([0.55, 0.05, z, width]))[-1])["is_success"]:
                break
        assert info["is_success"] == has_spring_friction
        assert hardware.physics.get_plug_state().port == 0


def test_the_operator_judges_a_towel_that_is_held_out_while_the_arms_are_halted():
    with MockClothHardware(GraspOptions(), "episodes") as hardware, gym.make(UNFOLD, lab=hardware.site) as env:
        answers = [False, True]
        hardware.ask_question = lambda question: (
            not any(controller.is_running for controller in hardware.controllers) and answers.pop(0)
        )
        env.reset()
        clamped = -np.eye(14)[6] - np.eye(14)[13]
        inward = clamped + 0.5 * (np.eye(14)[0] - np.eye(14)[7])
        actions = [inward] * 20 + [clamped] * 30 + [inward] + [clamped] * 30
        infos = [env.step(action)[-1] for action in actions[:50]]
        assert answers == [True]
        assert not any(info["is_success"] for info in infos)
        assert any(env.step(action)[-1]["is_success"] for action in actions[50:])


def test_eval_runs_in_a_lab_and_keeps_its_trials_when_the_operator_stops(monkeypatch):
    with open_rehearsal(USB, "episodes", **NO_IMAGE_OPTIONS) as (_, hardware):
        monkeypatch.setattr("touchgym.sim2real.site.Site.from_lab", lambda lab: hardware.site)

        def interrupt_third_episode(request):
            if len(hardware.requests) >= 2:
                raise KeyboardInterrupt

        hardware.request_consent = interrupt_third_episode
        options = {"lab": "lab.toml", "max_episode_steps": 3, **NO_IMAGE_OPTIONS}
        results = evaluate(lambda obs: np.zeros(4), USB, env=options, out="eval")
    assert [trial.outcome for trial in results.trials[0]] == ["timeout"] * 2
    assert not Path("eval/videos").exists()
    assert [len(load_episode(path)) for path in sorted(Path("episodes").iterdir())] == [3, 3]


@pytest.mark.usefixtures("speed_up_ur5_resets")
def test_finetuning_in_a_lab_logs_only_completed_grasps():
    config = overrides.override_config(
        FINETUNING_PRESETS["small"], {"grasps": 2, "exploring.minimum": 0.0, "points": None}
    )
    with MockClothHardware(GraspOptions(), "episodes") as hardware:
        hardware.request_consent = lambda request: hardware.clear_fault()
        request_setup = hardware.request_setup

        def inject_fault_after_first_setup(request):
            request_setup(request)
            if len(hardware.requests) == 1:
                hardware.inject_fault("reflex", 2.0)

        hardware.request_setup = inject_fault_after_first_setup
        finetune("run", replace(config, split="validation"), lab=hardware.site)
    assert [grasp.hang for grasp in load_grasps(Path("run/grasps"))] == [1, 1]
    assert load_episode("episodes/episode_000000.hdf5").outcome == "protective_stop"


@pytest.mark.usefixtures("speed_up_ur5_resets")
def test_the_arms_rehang_the_towel_without_a_prompt():
    with (
        MockClothHardware(
            UnfoldOptions(fast_physics=True, substeps=1), "episodes", {"cloth.hang": "robot"}
        ) as hardware,
        gym.make(CLOTH, lab=hardware.site) as env,
    ):
        env.reset(seed=0)
        request_count = len(hardware.requests)
        obs, _ = env.reset(seed=1)
        assert len(hardware.requests) == request_count
        assert obs["reach_mask"].sum() > 200
        assert np.minimum(hardware.physics.get_grasp_uv(0), 0.3 - hardware.physics.get_grasp_uv(0)).max() < 0.05
