import json
import shutil
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import USB

import touchgym
from touchgym.cli.main import main
from touchgym.config import overrides
from touchgym.data.episodes import load_episode, save_episode
from touchgym.policies.imitation.model import ImitationModel
from touchgym.policies.training import training_loop
from touchgym.studies.collect import collect
from touchgym.studies.evaluation import evaluate
from touchgym.studies.usb.transfer import finetuning
from touchgym.studies.usb.transfer.domains import apply_domain
from touchgym.studies.usb.transfer.settings import PolicyFinetuningConfig
from touchgym.studies.usb.transfer.validation import FIRST_VALIDATION_SEED, find_best_step

SHORT_RUN = {"steps": 4, "alignment_steps": 0, "optimiser": {"batch_size": 4, "warmup": 0}}


def finetune(policy, out="run", **values):
    values = overrides.merge_tables(SHORT_RUN, {"policy": str(policy)}, values)
    return finetuning.finetune_policy(out, overrides.override_config(PolicyFinetuningConfig(), values), workers=1)


def load_weights(source):
    return touchgym.load_policy(source).network.state_dict()


def list_changed_modules(first_source, second_source):
    first = load_weights(first_source)
    second = load_weights(second_source)
    return {key.split(".")[0] for key in first if not torch.equal(first[key], second[key])}


@pytest.fixture(scope="module")
def demonstrations(small_policy, tmp_path_factory):
    directory = tmp_path_factory.mktemp("demonstrations")
    env_kwargs = apply_domain("moved-camera", USB, touchgym.load_policy(small_policy).env_kwargs)
    collect(USB, directory, 3, workers=1, pace=5, seed=1, **env_kwargs)
    return str(directory)


def copy_episodes(source, destination, change):
    Path(destination).mkdir()
    for path in sorted(Path(source).glob("*.hdf5")):
        save_episode(change(load_episode(path)), Path(destination, path.name))


def test_the_shipped_policy_fits_held_out_episodes_of_a_moved_camera_after_finetuning():
    history = finetune(
        "usb-act", domain="moved-camera", episodes=4, validation="loss", steps=60, optimiser={"batch_size": 16}
    )
    losses = [scores["loss"] for scores in history["validation"]]
    assert min(losses) < 0.7 * losses[0]
    policy = touchgym.load_policy("run")
    assert policy.env_kwargs == json.loads(
        json.dumps(apply_domain("moved-camera", USB, touchgym.load_policy("usb-act").env_kwargs))
    )
    episode = load_episode("run/demonstrations/episode_000000.hdf5")
    assert episode.env_kwargs["camera_configs"] == policy.env_kwargs["camera_configs"]
    assert (episode.env_kwargs["randomize"], episode.env_kwargs["action_noise"]) == ("none", 0.0025)


@pytest.mark.parametrize(("losses", "best_step"), [([5, 4, 1, 3, 2], 2), ([1, 2, 3, 4, 5], 0)])
def test_the_checkpoint_that_validates_best_is_kept(small_policy, demonstrations, monkeypatch, losses, best_step):
    weights_by_step = []

    def record_weights(model, *arguments):
        weights_by_step.append({key: tensor.clone() for key, tensor in model.state_dict().items()})
        return losses[len(weights_by_step) - 1]

    monkeypatch.setattr(finetuning, "compute_held_out_loss", record_weights)
    assert find_best_step(finetune(small_policy, demonstrations=demonstrations)) == best_step
    torch.testing.assert_close(load_weights("run"), weights_by_step[best_step], rtol=0, atol=0)
    assert bool(list_changed_modules("run", small_policy)) == (best_step > 0)


def test_of_equal_success_rates_the_latest_is_best():
    validations = [{"step": step, "success": success} for step, success in enumerate([0.2, 0.9, 0.9, 0.8])]
    assert find_best_step({"validation": validations}) == 2


def test_validation_by_success_equals_an_evaluation_in_the_domain(small_policy, monkeypatch):
    calls = []

    def evaluate_briefly(policy, env, **options):
        calls.append({"env": env, **options})
        return evaluate(policy, env=env | {"max_episode_steps": 2}, **options)

    monkeypatch.setattr("touchgym.studies.usb.transfer.validation.evaluate", evaluate_briefly)
    history = finetune(small_policy, domain="other-scene", episodes=1, validation_episodes=2, steps=1)
    assert history["validation"] == [{"step": 0, "success": 0}, {"step": 1, "success": 0}]
    assert (calls[0]["first_seed"], calls[0]["episodes"]) == (FIRST_VALIDATION_SEED, 2)
    assert calls[0]["env"]["randomize"]["colours"] == (0.5, 0.7)
    assert touchgym.load_policy("run").env_kwargs["randomize"]["colours"] == [0.5, 0.7]


@pytest.mark.parametrize(
    ("frozen", "expected_modules"),
    [("none", {"cameras", "touch", "head"}), ("encoders", {"head"}), ("head", {"cameras", "touch"})],
)
def test_frozen_parts_keep_their_weights_and_statistics(small_policy, demonstrations, frozen, expected_modules):
    finetune(small_policy, demonstrations=demonstrations, frozen=frozen)
    assert list_changed_modules("run/step-4", small_policy) == expected_modules


def test_training_from_scratch_keeps_no_weight_or_normalizer(small_policy, demonstrations):
    finetune(small_policy, demonstrations=demonstrations, from_scratch=True)
    expected_modules = {"cameras", "touch", "head", "state_normalizer", "action_normalizer"}
    assert list_changed_modules("run/step-0", small_policy) == expected_modules


def test_batches_mix_source_and_target_rows_and_exclude_held_out_ones(small_policy, demonstrations, monkeypatch):
    training_states = []
    compute_loss = ImitationModel.compute_loss

    def record_states(model, batch):
        if model.training:
            training_states.append({state.numpy().tobytes() for state in batch["state"] if state[4:].any()})
            assert len(batch["state"]) == 16
        return compute_loss(model, batch)

    def load_states(paths):
        return {state.tobytes() for path in paths for state in load_episode(path).observations["state"]}

    monkeypatch.setattr(ImitationModel, "compute_loss", record_states)
    values = {"source_fraction": 0.75, "source_episodes": 2, "optimiser": {"batch_size": 16}}
    finetune(small_policy, demonstrations=demonstrations, **values)
    target_states = load_states(sorted(Path(demonstrations).glob("*.hdf5"))[:2])
    source_paths = sorted(Path("run/source-demonstrations").glob("*.hdf5"))
    source_states = load_states(source_paths)
    assert len(training_states) == 4
    for states in training_states:
        assert states <= target_states | source_states
        assert 1 <= len(states & target_states) <= 4 < len(states & source_states)
    source_kwargs = load_episode(source_paths[0]).env_kwargs
    assert (source_kwargs["camera_configs"], source_kwargs["randomize"]) == (None, "train")


def test_a_run_with_corrections_resumes_exactly_and_refuses_an_edited_domain(small_policy, monkeypatch, capsys):
    Path("domain.toml").write_text("camera.position = [0.005, 0, 0]")
    Path("short.toml").write_text(
        "steps = 8\nepisodes = 2\ncorrections = 1\ncorrected_episodes = 1\nvalidation = 'loss'\n"
        "alignment_steps = 2\noptimiser = { batch_size = 4, warmup = 0 }"
    )
    command = ["usb", "finetune", small_policy, "--domain", "domain.toml", "--config", "short.toml", "--workers", "1"]
    assert main([*command, "--out", "uninterrupted"]) == 0
    assert "validated" in capsys.readouterr().out
    corrected = load_episode("uninterrupted/step-3/episode_000000.hdf5")
    assert corrected.env_kwargs["camera_configs"] is not None
    assert (corrected.expert_goals != corrected.goals).any()

    load_training_batch = finetuning.load_training_batch

    def load_or_interrupt(*arguments):
        if Path("resumed/step-6").exists():
            raise KeyboardInterrupt
        return load_training_batch(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(training_loop, "SAVE_SECONDS", 0)
        patch.setattr(training_loop, "MAX_SAVE_FRACTION", np.inf)
        patch.setattr(finetuning, "load_training_batch", load_or_interrupt)
        assert main([*command, "--out", "resumed"]) == 130
    assert main([*command, "--out", "resumed"]) == 0
    assert not list_changed_modules("uninterrupted/step-8", "resumed/step-8")
    assert not list_changed_modules("uninterrupted", "resumed")

    assert main([*command, "--out", "resumed"]) == 0
    assert "nothing to do" in capsys.readouterr().out
    Path("domain.toml").write_text("camera.position = [0.006, 0, 0]")
    assert main([*command, "--out", "resumed"]) == 1
    assert "target_env.camera_configs.wrist.position was" in capsys.readouterr().err


def test_corrections_alone_start_before_the_first_step(small_policy, monkeypatch):
    monkeypatch.setattr(finetuning, "measure_success_rate", lambda *arguments: 0.0)
    finetune(small_policy, domain="worn-gel", episodes=0, corrections=1, corrected_episodes=1)
    assert list(map(str, Path("run").rglob("*.hdf5"))) == ["run/step-0/episode_000000.hdf5"]
    assert "head" in list_changed_modules("run", small_policy)


def test_recordings_with_other_sizes_and_field_units_give_a_policy_for_them(small_policy, demonstrations, caplog):
    def convert_to_recording(episode):
        observations = episode.observations | {
            "camera_wrist": episode.observations["camera_wrist"].repeat(2, axis=2),
            "camera_3": episode.observations["camera_wrist"].repeat(2, axis=2),
            "tactile_field": episode.observations["tactile_field"] * 1000,
        }
        env_kwargs = episode.env_kwargs | {"cameras": ["wrist", "3"], "image_size": [32, 64]}
        return replace(episode, seed=None, observations=observations, env_kwargs=env_kwargs)

    copy_episodes(demonstrations, "recordings", convert_to_recording)
    in_millimetres = finetune(small_policy, demonstrations="recordings")
    assert "its normalization is fitted again" in caplog.text
    in_metres = finetune(small_policy, "metres", demonstrations=demonstrations)
    assert in_millimetres["validation"][0]["loss"] == pytest.approx(in_metres["validation"][0]["loss"], rel=0.05)
    policy = touchgym.load_policy("run")
    env = gym.make(policy.env_id, **policy.env_kwargs)
    assert env.observation_space["camera_wrist"].shape == (32, 64, 3)
    assert env.action_space.contains(policy(env.reset(seed=0)[0]))

    with pytest.raises(ValueError, match="different units"):
        finetune(
            small_policy,
            "mixed",
            demonstrations="recordings",
            source_fraction=0.5,
            source_demonstrations=demonstrations,
        )
    with pytest.raises(ValueError, match="camera '3'"):
        finetune(small_policy, "simulated", demonstrations="recordings", corrections=1)


def test_a_finetuned_policy_can_be_finetuned_and_a_changed_input_is_refused(small_policy, demonstrations):
    shutil.copytree(demonstrations, "recordings")
    finetune(small_policy, "first", demonstrations="recordings")
    finetune("first", "second", demonstrations="recordings")
    assert not list_changed_modules("second/step-0", "first")
    Path("recordings/episode_000002.hdf5").unlink()
    with pytest.raises(FileExistsError, match="the contents of demonstrations changed"):
        finetune(small_policy, "first", demonstrations="recordings")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"policy": "cloth-affordance"}, "is a policy for touchgym/ClothEdgeGrasp-v0"),
        ({"domain": "moved"}, "moved-camera"),
        ({"domain": "worn-gel", "demonstrations": "one"}, "not both"),
        ({"episodes": 0}, "episodes = 0 needs corrections"),
        ({"episodes": 1, "validation": "loss"}, "holds out one demonstration"),
        ({"corrections": 3}, "corrections"),
        ({"from_scratch": True, "frozen": "encoders"}, "frozen must be none"),
        ({"source_demonstrations": "one"}, "needs a source_fraction"),
        ({"demonstrations": "one"}, "needs two usable episodes"),
        ({"demonstrations": "missing"}, "missing holds no episodes"),
        ({"policy": "usb-act", "env": {"sensor": "beadsight"}}, "sensor is gelsight, but that of the target env is"),
    ],
)
def test_an_invalid_run_is_refused_before_anything_is_written(small_policy, demonstrations, values, message):
    Path("one").mkdir()
    shutil.copy(Path(demonstrations, "episode_000000.hdf5"), "one")
    with pytest.raises(ValueError, match=message):
        finetune(**{"policy": small_policy} | values)
    assert not Path("run").exists()
