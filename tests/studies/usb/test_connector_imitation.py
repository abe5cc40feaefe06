import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import touchgym
from touchgym.cli.main import main
from touchgym.config import overrides
from touchgym.data.episodes import load_episode
from touchgym.policies.imitation.settings import ACT_PRESETS, DIFFUSION_PRESETS, PRETRAINING_PRESETS
from touchgym.studies.collect import collect
from touchgym.studies.runner.study_config import load_study_config
from touchgym.studies.usb.imitation import train_imitation
from touchgym.studies.usb.pretraining import pretrain_encoders

CONNECTOR = "touchgym/ConnectorInsert-v0"
SIZES = {"image_size": (16, 16), "tactile_size": (16, 16)}
METHODS = {"act": ACT_PRESETS, "diffusion": DIFFUSION_PRESETS}


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    """Episodes with delta actions, as `touchgym connector collect` records them by default."""
    directory = tmp_path_factory.mktemp("demos")
    collect(CONNECTOR, directory, 4, workers=1, scenario="keyed", cameras=("wrist",), tactile_field=True, **SIZES)
    return directory


def train_policy(method, demos, **values):
    defaults = {"demonstrations": str(demos), "steps": 2, "optimiser.batch_size": 16, "model.senses": SIZES}
    config = overrides.load_preset(METHODS[method], overrides.merge_tables(defaults, values))
    train_imitation("run", config, workers=1)
    return touchgym.load_policy("run")


def iterate_observations(episode):
    return ({key: rows[index] for key, rows in episode.observations.items()} for index in range(len(episode)))


@pytest.mark.parametrize("method", METHODS)
def test_a_policy_learns_the_half_turn_of_a_reversed_plug(demos, method):
    episode = max(map(load_episode, demos.glob("*.hdf5")), key=len)
    assert np.abs(episode.goals[:, 5]).max() > 2.5
    policy = train_policy(method, demos, steps=200, model={"senses.vision": False}, optimiser={"warmup": 10})
    goals = np.array([policy(obs) for obs in iterate_observations(episode)])
    yaw_errors = np.angle(np.exp(1j * (goals[:, 5] - episode.goals[:, 5])))
    assert np.median(np.abs(yaw_errors)) < 0.05  # the goal leads the hand by 0.33 rad during the turn
    assert np.median(np.abs(goals - episode.goals)[:, :3]) < 0.002


@pytest.mark.parametrize(
    ("method", "senses", "expected_keys"),
    [
        ("act", {}, {"wrench", "camera_wrist", "tactile_left", "tactile_right"}),
        ("act", {"vision": False, "touch": "none"}, {"wrench"}),
        ("diffusion", {"vision": False, "touch": "none", "wrench": False}, set()),
        ("diffusion", {"touch": "field", "fingers": ["right"]}, {"wrench", "camera_wrist", "tactile_field_right"}),
    ],
)
def test_a_policy_reads_exactly_the_selected_observations(demos, method, senses, expected_keys):
    policy = train_policy(method, demos, model={"senses": senses})
    env = gym.make(policy.env_id, **policy.env_kwargs)
    policy.metadata.check_env(env)
    full_obs, _ = env.reset(seed=0)
    obs = {key: full_obs[key] for key in {"state", *expected_keys}}
    action = policy(obs)
    assert action in env.action_space
    for key, array in obs.items():
        policy.reset()
        assert not np.array_equal(policy(obs | {key: (array / 2).astype(array.dtype)}), action), key


@pytest.mark.parametrize("method", METHODS)
def test_a_batch_gives_each_episode_its_own_actions(demos, method):
    policy = train_policy(method, demos)
    sequences = [list(iterate_observations(load_episode(path)))[:5] for path in sorted(demos.glob("*.hdf5"))[:2]]
    expected_actions = []
    for observations in sequences:
        policy.reset()
        expected_actions.append([policy(obs) for obs in observations])
    policy.reset_slot(3)
    policy.reset_slot(1)
    assert policy.act_batch(sequences[0][:1], [3])[0] == pytest.approx(expected_actions[0][0], abs=1e-6)
    for step in range(4):  # the first episode is one step ahead
        actions = policy.act_batch([sequences[0][step + 1], sequences[1][step]], [3, 1])
        assert actions == pytest.approx(np.array([expected_actions[0][step + 1], expected_actions[1][step]]), abs=1e-5)


def test_encoders_pretrained_on_both_fingers_start_a_policy(demos):
    values = {"demonstrations": str(demos), "senses": SIZES, "samples": 3, "spacing": 2, "steps": 2}
    pretrain_encoders("encoders", overrides.load_preset(PRETRAINING_PRESETS, values), workers=1)
    policy = train_policy("act", demos, encoders="encoders", freeze_tactile=True)
    assert policy.config.senses.tactile_keys == ["tactile_left", "tactile_right"]


def test_one_command_trains_on_perturbed_demonstrations_and_corrections_of_another_connector():
    flags = "--preset connector-occluded --collecting.env.connector peg --collecting.episodes 2 --steps 3"
    flags += " --corrections 1 --corrected-episodes 2 --workers 1 --out run"
    assert main(["usb", "train", "act", *flags.split()]) == 0
    assert touchgym.load_policy("run").env_kwargs["connector"] == "peg"
    demonstration = load_episode("run/demonstrations/episode_000000.hdf5")
    assert np.array_equal(demonstration.expert_goals, demonstration.actions)
    assert np.abs(demonstration.goals - demonstration.expert_goals).max() > 1e-3
    perturbed, unperturbed = map(load_episode, sorted(Path("run/corrections-1").glob("*.hdf5")))
    assert np.abs(perturbed.goals - perturbed.actions)[:, :2].max() > 1e-4
    assert unperturbed.goals[:, :2] == pytest.approx(unperturbed.actions[:, :2])


def test_episodes_of_two_tasks_and_fingers_that_a_task_lacks_are_refused(demos):
    collect("touchgym/UsbInsert-v0", "usb", 1, workers=1, pace=5, start="grasped", cameras=("wrist",), **SIZES)
    with pytest.raises(ValueError, match=re.escape("senses.fingers must be empty")):
        train_policy("act", "usb", model={"senses.fingers": ["left"]})
    Path("usb/other.hdf5").write_bytes((demos / "episode_000000.hdf5").read_bytes())
    with pytest.raises(ValueError, match=re.escape("an episode of touchgym/UsbInsert-v0, unlike other.hdf5")):
        train_policy("act", "usb")


def test_the_touch_necessity_study_gives_each_scenarios_policies_one_budget():
    cells = [cell for cell in load_study_config("touch-necessity").cells if cell.run == "usb-train"]
    assert len(cells) == 13
    for cell in cells:
        config = cell.config
        scenario, _, observations = cell.name.partition(": ")
        preset = ACT_PRESETS[f"connector-{scenario}"]
        collecting = cell.uses.get("demonstrations", cell).config.collecting
        episode_count = collecting.episodes + config.corrections * config.corrected_episodes
        assert episode_count == preset.collecting.episodes + preset.corrections * preset.corrected_episodes
        assert collecting.env["scenario"] == scenario
        assert (config.steps, config.optimiser, cell.seeds) == (preset.steps, preset.optimiser, (0, 1, 2))
        assert config.model.senses.vision == ("cameras" in observations)
        assert (config.model.senses.touch != "none") == ("touch" in observations)
        assert (collecting.teacher != "expert") == ("searching" in observations)
