from dataclasses import replace
from pathlib import Path

import pytest

import touchgym
from touchgym.cli.main import main
from touchgym.data.demonstrations import scan_episodes
from touchgym.studies.runner import run_study
from touchgym.studies.runner.cell_configs import FinetuningCellConfig
from touchgym.studies.runner.study_config import load_study_config

STUDY_TOML = """
run = "usb-finetune"
first_seed = 10000
comparisons = [{ title = "A", cells = ["corrected"], floor = "zero-shot", ceiling = "source", baselines = ["same"] }]

[cells]
source = { run = "usb-zero-shot", policy = "POLICY", TEST }
zero-shot = { run = "usb-zero-shot", policy = "POLICY", domain = "other-connector", TEST }

[cells.corrected]
policy = "POLICY"
domain = "other-connector"
validation = "loss"
episode_counts = [3, 5]
corrections = 1
steps = 4
alignment_steps = 2
optimiser.batch_size = 4
TEST

[cells.same]
run = "usb-zero-shot"
uses.policy = "corrected"
TEST
"""
POLICY_TOML = """
preset = "connector-occluded"
steps = 2
corrections = 0
optimiser.batch_size = 4
collecting.episodes = 2
model.senses = { image_size = [32, 32], tactile_size = [32, 32] }
"""


def test_a_connector_policy_gets_a_curve_over_exactly_the_stated_numbers_of_target_episodes():
    Path("policy.toml").write_text(POLICY_TOML)
    assert main(["usb", "train", "act", "--config", "policy.toml", "--workers", "1", "--out", "policy"]) == 0
    test_table = "test = { episodes = 1, env.time_limit = 0.3 }"
    Path("study.toml").write_text(STUDY_TOML.replace("POLICY", "policy").replace("TEST", test_table))
    report = run_study("study.toml", "out", workers=1)
    assert [record.get("cause") for record in report.records] == [None] * 4
    source, zero_shot, corrected, same = report.records
    assert corrected["median peak force, N"] == same["median peak force, N"]
    assert source["median peak force, N"] != zero_shot["median peak force, N"]
    (chart,) = report.charts
    assert [point.x for point in chart.lines["corrected"]] == [3, 5]
    assert list(chart.levels) == ["zero-shot", "source", "same"]

    directory = next(Path("out/cells").glob("corrected-*/seed-0"))
    assert touchgym.load_policy(directory).env_kwargs["connector"] == "usb-c"
    for run_directory, expected_counts in ((directory / "episodes-3", [2, 1]), (directory, [3, 2])):
        groups = [scan_episodes(run_directory / name) for name in ("demonstrations", "step-2")]
        assert list(map(len, groups)) == expected_counts
        assert {episode.env_kwargs["connector"] for group in groups for episode in group} == {"usb-c"}
    assert run_study("study.toml", "out", workers=1).records == report.records


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"episode_counts": [10, 5]}, "must increase"),
        ({"episode_counts": [2], "corrections": 2}, "must exceed corrections"),
        ({"episode_counts": [1], "validation": "loss"}, "holds out one demonstration"),
        ({"episode_counts": [5], "demonstrations": "recordings"}, "demonstrations must be unset"),
    ],
)
def test_invalid_episode_counts_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        FinetuningCellConfig(**values)


def test_the_transfer_study_gives_every_method_one_budget_and_one_test():
    study = load_study_config("usb-transfer")
    cells = {cell.name: cell for cell in study.cells}
    assert len({repr(cell.config.test) for cell in study.cells}) == 1
    for comparison in study.comparisons:
        configs = [cells[name].config for name in comparison.cells]
        assert len(set(map(repr, configs))) == 5
        assert {(config.episode_counts, config.steps, config.validation) for config in configs} == {
            ((5, 10, 20), configs[0].steps, "loss")
        }
        names = [*comparison.cells, comparison.floor, *comparison.baselines]
        assert {cells[name].config.domain for name in names} == {comparison.title}
    assert cells["source, randomised"].config.domain is None
    assert len(load_study_config("usb-transfer", quick=True).cells) == len(cells)


def test_the_connector_pretraining_study_pairs_policies_that_differ_only_in_their_encoders():
    study = load_study_config("connector-pretraining")
    cells = {cell.name: cell for cell in study.cells}
    pairs = [(cells[first], cells[second]) for claim in study.claims for first, second in claim.pairs]
    assert [cell.uses["demonstrations"].config.collecting.episodes for cell, _ in pairs] == [25, 50, 100] * 2
    for pretrained, control in pairs:
        assert replace(pretrained.config, encoders=None) == control.config
        assert pretrained.uses["encoders"].uses["demonstrations"] == control.uses["demonstrations"]
        assert control.config.model.senses.touch == "none"
    assert len(load_study_config("connector-pretraining", quick=True).cells) == len(cells)
