"""A lab file's own driver class is imported only after the operator approves its module."""

import sys
from pathlib import Path

import gymnasium as gym
import pytest
from helpers import NO_IMAGE_OPTIONS, USB, write_lab_file

from touchgym.cli.main import main
from touchgym.errors import RobotStopped
from touchgym.sim2real.lab import iterate_devices, load_lab
from touchgym.sim2real.site import Operator, Site

MODULE_SOURCE = """
from pathlib import Path

Path("imported").touch()


class Driver:
    def __init__(self, config, site):
        pass

    def find_setup_problems(self):
        return ["enable remote control"]

    def state(self):
        raise OSError("no state")

    def exchange(self, grip):
        raise OSError("no width")

    def read(self):
        raise OSError("no frame")

    def close(self):
        pass
"""


@pytest.fixture
def lab_path(tmp_path, monkeypatch):
    """A lab whose every driver is a class in a module that creates the file `imported`."""
    Path("custom_driver.py").write_text(MODULE_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    keys = [key.removeprefix(".") for key, _ in iterate_devices(load_lab(write_lab_file()), "")]
    yield write_lab_file({f"{key}.driver": "custom_driver:Driver" for key in keys})
    sys.modules.pop("custom_driver", None)


@pytest.mark.parametrize("has_terminal", [False, True])
def test_no_entry_point_imports_a_driver_without_approval(lab_path, has_terminal, monkeypatch, capsys):
    if has_terminal:
        monkeypatch.setattr(Operator, "ask_question", lambda self, question: False)
    gym.make(USB, twin=lab_path, **NO_IMAGE_OPTIONS).close()
    with (
        gym.make(USB, lab=lab_path, **NO_IMAGE_OPTIONS) as env,
        pytest.raises(RobotStopped, match="module 'custom_driver'"),
    ):
        env.reset()
    for arguments in (["real", "check"], ["real", "calibrate", "lab.toml", "port"]):
        assert main(arguments) == 1
        assert "module 'custom_driver'" in capsys.readouterr().err
    assert not Path("imported").exists()


def test_the_operator_is_asked_once_before_the_import(lab_path, monkeypatch):
    questions = []

    def approve(self, question):
        assert not Path("imported").exists()
        questions.append(question)
        return True

    monkeypatch.setattr(Operator, "ask_question", approve)
    site = Site.from_lab(lab_path)
    site.open_device("usb.arm", site.lab.usb.arm)
    site.open_device("usb.hand", site.lab.usb.hand)
    (question,) = questions
    assert "usb.arm.driver" in question
    assert "'custom_driver'" in question
    assert Path("imported").exists()


def test_check_reports_setup_problems_even_if_reading_fails(lab_path, monkeypatch, capsys):
    monkeypatch.setattr(Operator, "ask_question", lambda self, question: True)
    assert main(["real", "check"]) == 1
    assert "usb.arm: enable remote control; no state" in capsys.readouterr().err
