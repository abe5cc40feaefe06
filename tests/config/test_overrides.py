import re

import pytest

from touchgym.config import overrides
from touchgym.policies.affordance.settings import FINETUNING_PRESETS, TRAINING_PRESETS


def test_values_override_a_preset_and_keep_its_other_fields():
    values = {"preset": "paper", "steps": 7, "optimiser": {"batch-size": 2}, "model.network.kind": "fcn"}
    config = overrides.load_preset(TRAINING_PRESETS, values)
    assert (config.steps, config.optimiser.batch_size, config.model.network.kind) == (7, 2, "fcn")
    assert config.model.network.widths == TRAINING_PRESETS["paper"].model.network.widths
    assert config.optimiser.learning_rate == TRAINING_PRESETS["paper"].optimiser.learning_rate


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"grasp": 5}, "Did you mean 'grasps'?"),
        ({"optimiser": {"learning_rat": 1}}, "Did you mean 'optimiser.learning_rate'?"),
        ({"optimizer": {"warmup": 1}}, "Did you mean 'optimiser'?"),
        ({"learning_rate": 0.1}, "Did you mean 'optimiser.learning_rate'?"),
        ({"preset": "smal"}, "Did you mean 'small'?"),
        ({"grasps": "many"}, "grasps must be an integer"),
        ({"replay": "false"}, "replay must be True or False"),
        ({"frozen": "all"}, "choose from none, encoder"),
        ({"start": 3}, "start must be a string"),
        ({"optimiser": 3}, "optimiser must be a table"),
        ({"label_noise": float("nan")}, "label_noise must be a number"),
        ({"label_noise": 0.1, "label-noise": 0.2}, "given twice"),
    ],
)
def test_an_invalid_override_is_named(values, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        overrides.load_preset(FINETUNING_PRESETS, values)


def test_toml_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "a.toml").write_bytes("\ufeff# größe\r\nsteps = 5\r\n[model]\r\nthreshold = 0.5".encode())
    assert overrides.read_toml(tmp_path / "a.toml") == {"steps": 5, "model": {"threshold": 0.5}}


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"a = 1\nb = True", "line 2"), (b"PK\x03\x04" + bytes(range(256)), "not a text file"), (b"#" * 2**21, "limit")],
    ids=["syntax", "encoding", "size"],
)
def test_unreadable_toml_is_refused_with_the_cause(tmp_path, data, message):
    (tmp_path / "a.toml").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        overrides.read_toml(tmp_path / "a.toml")
