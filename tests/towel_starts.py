"""Constructed initial states for ClothUnfold-v0, which replace the crumpled towel of `reset`."""

import gymnasium as gym
import numpy as np
from helpers import UNFOLD

from touchgym.envs.cloth.arms import simulation
from touchgym.envs.cloth.arms.backend import Command
from touchgym.specs.cloth_gripper import MAX_WIDTH
from touchgym.specs.workcell_geometry import DOWN, HANG_POSITION, LEFTWARD, TOWEL_SIDE

CLOSED_WIDTH = 1.5e-3


def reset_with_state(monkeypatch, make_vertices, positions, rotations, is_clamped, step_count=15, **options):
    """Return an env and its observation, after `step_count` periods from the given towel and grippers."""

    def initialize_state(physics, options, rng):
        widths = np.where(is_clamped, CLOSED_WIDTH, MAX_WIDTH)
        physics.reset(make_vertices(physics.towel), np.array(positions), np.array(rotations), widths)
        for _ in range(step_count):
            physics.step_period(Command(np.zeros((2, 6)), widths, is_clamped))

    monkeypatch.setattr(simulation, "initialize_unfolding", initialize_state)
    env = gym.make(UNFOLD, privileged=True, **options)
    return env, env.reset(seed=0)[0]


def reset_with_top_edge_clamped(monkeypatch, left_offset, right_offset):
    """The flat towel hangs from both grippers, which are at these distances along its top edge."""

    def make_flat_vertices(towel):
        along, down = towel.vertex_uvs.T
        return HANG_POSITION + np.column_stack([along - TOWEL_SIDE / 2, np.zeros_like(along), 0.008 - down])

    positions = [HANG_POSITION + np.array([offset - TOWEL_SIDE / 2, 0, 0]) for offset in (left_offset, right_offset)]
    return reset_with_state(monkeypatch, make_flat_vertices, positions, [DOWN, DOWN], (True, True))


def reset_with_side_edge_clamped(monkeypatch, span, **options):
    """The left gripper holds a corner at HANG_POSITION, and the right holds the edge `span` metres below it."""

    def make_flat_vertices(towel):
        inward, down = towel.vertex_uvs.T
        ripple = 0.004 * np.sin(25 * inward) * (inward > 0.05)
        return HANG_POSITION + np.column_stack([0.005 - inward, ripple, 0.008 - down])

    positions = [HANG_POSITION, HANG_POSITION - (0, 0, span)]
    return reset_with_state(monkeypatch, make_flat_vertices, positions, [DOWN, LEFTWARD], (True, True), 40, **options)
