"""The operator's prompts, and teleoperation."""

import os
import sys
import tty
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import NO_IMAGE_OPTIONS

from touchgym.data.episodes import load_episode
from touchgym.envs.connector.options import UsbOptions
from touchgym.sim2real.rehearsal.usb import MockUsbHardware
from touchgym.sim2real.site import Operator
from touchgym.sim2real.teleoperation import Gesture, open_teleoperator
from touchgym.studies.collect.teleoperation import collect_teleoperated


@pytest.fixture
def terminal(monkeypatch):
    controller_fd, terminal_fd = os.openpty()
    with open(terminal_fd) as stdin:  # noqa: PTH123
        monkeypatch.setattr(sys, "stdin", stdin)
        yield lambda text: os.write(controller_fd, text.encode())
    os.close(controller_fd)


def test_input_typed_before_a_question_is_discarded(terminal, monkeypatch):
    terminal("y\n")
    answers = ["\n", "n\n"]
    monkeypatch.setattr("builtins.print", lambda *args, **kwargs: terminal(answers.pop(0)))
    with pytest.raises(OSError, match="did not let the robot move"):
        Operator().request_consent("It will move.")


def test_keys_become_motion_and_the_terminal_is_left_as_it_was(terminal):
    before = tty.tcgetattr(sys.stdin)
    with open_teleoperator("keyboard").gestures() as gestures:
        assert not next(gestures).motion.any()
        terminal("wwF \x1b[A")
        gesture = next(gesture for gesture in gestures if gesture.motion.any())
    assert gesture.closed
    assert gesture.motion == pytest.approx([0.001, 0, -0.003])
    assert tty.tcgetattr(sys.stdin) == before


class ScriptedTeleoperator:
    """Abandons the first episode. In the next, it moves straight down, seats the plug and releases it."""

    instructions = ""
    episode_count = 0

    @contextmanager
    def gestures(self):
        self.episode_count += 1
        down = Gesture(np.array([0, 0, -0.003]), closed=True, abandon=self.episode_count == 1)
        yield iter([down] * 40 + [Gesture(np.zeros(3), closed=False)] * 30)


@pytest.mark.parametrize("real", [False, True], ids=["simulated", "on the robot"])
def test_a_teleoperators_episodes_are_kept_unless_abandoned(real):
    options = {**NO_IMAGE_OPTIONS, "layout": "fixed", "start": "grasped"}
    teleoperator = ScriptedTeleoperator()
    with MockUsbHardware(UsbOptions(**options), "all", {"usb.judge": "operator"}) as hardware:
        results = collect_teleoperated(
            teleoperator, "kept", 1, lab=hardware.site if real else None, window=False, **options
        )
    assert [result["outcome"] for result in results] == ["success"]
    assert teleoperator.episode_count == 2
    assert (load_episode("kept/episode_000000.hdf5").seed is None) == real
