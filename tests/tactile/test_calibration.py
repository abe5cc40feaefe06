import json
from dataclasses import replace

import pytest

from touchgym.tactile.calibration import load_calibration, save_calibration, to_json_fields
from touchgym.tactile.gelsight import GelSight

CALIBRATION = load_calibration("gelsight")


def test_file_round_trips_and_is_not_overwritten(tmp_path):
    path = tmp_path / "my gel é.json"
    modified = replace(CALIBRATION, markers=[], background=[[[200, 10, 10]]])
    save_calibration(modified, path)
    loaded = load_calibration(path)
    assert to_json_fields(loaded) == to_json_fields(modified)
    assert (GelSight(loaded, (240, 320)).render_observation(None)["tactile"] == (200, 10, 10)).all()
    with pytest.raises(FileExistsError):
        save_calibration(CALIBRATION, path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 20.3}, "width must be a number from 0.002 to 0.1 m"),
        ({"widht": 0.02}, "unknown gelsight option 'widht'; choose from height, width"),
        ({"response": [[1, 2]]}, "response must be a 3 x 10 x 4 array"),
        ({"background": [[[1, 2, float("nan")]]]}, "finite"),
        ({"markers": [[100, 100]]}, "markers must lie on the gel"),
        ({"kind": "digit"}, "unknown sensor kind 'digit'"),
        ({"format_version": 2}, "upgrade touchgym"),
        ({"format": "other"}, "is not a touchgym sensor file"),
    ],
)
def test_invalid_file_error_names_the_file_and_the_cause(tmp_path, change, message):
    path = tmp_path / "gel.json"
    save_calibration(CALIBRATION, path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=f"gel.json.*{message}"):
        load_calibration(path)


def test_truncated_file_is_reported(tmp_path):
    save_calibration(CALIBRATION, tmp_path / "gel.json")
    (tmp_path / "truncated.json").write_text((tmp_path / "gel.json").read_text()[:900])
    with pytest.raises(ValueError, match=r"truncated\.json is cut short"):
        load_calibration(tmp_path / "truncated.json")
