"""A container may mount the package and the home directory read-only.

Permission bits do not stop root, so these tests put a regular file where each cache directory would be created.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
from helpers import ROOT

from touchgym.cli.main import main

KERNEL_MODULE = """
from touchgym.render.kernels import compile_kernel

@compile_kernel
def double_value(value):
    return 2 * value
"""
KERNEL_PROGRAM = "from doubling import double_value as f; print(f(21), sum(f.stats.cache_hits.values()))"


@pytest.fixture
def run_read_only(tmp_path):
    site = tmp_path / "site"
    shutil.copytree(ROOT / "touchgym", site / "touchgym", ignore=shutil.ignore_patterns("__pycache__", "assets"))
    (site / "doubling.py").write_text(KERNEL_MODULE)
    for directory in {path.parent for path in site.rglob("*.py")}:
        (directory / "__pycache__").touch()
    (site / "touchgym/assets").symlink_to(ROOT / "touchgym/assets")
    (tmp_path / "home").touch()
    (tmp_path / "tmp").mkdir()
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "NUMBA_", "MPL"))}
    variables |= {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "tmp"), "PYTHONPATH": str(site)}

    def run_program(program):
        process = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout.split()

    return run_program


def test_every_env_is_made_and_a_chart_is_drawn(run_read_only, tmp_path):
    program = """
import gymnasium as gym, touchgym
from matplotlib.figure import Figure
for env_id in [env_id for env_id in gym.registry if env_id.startswith("touchgym/")]:
    gym.make(env_id)
figure = Figure()
figure.suptitle("title")
figure.savefig("chart.png")
print(touchgym.__path__[0])
"""
    assert run_read_only(program) == [str(tmp_path / "site/touchgym")]
    assert Path("chart.png").stat().st_size > 0


def test_a_second_process_loads_kernels_from_the_temporary_directory(run_read_only):
    assert run_read_only(KERNEL_PROGRAM) == ["42", "0"]
    assert run_read_only(KERNEL_PROGRAM) == ["42", "1"]


def test_kernels_are_not_cached_in_a_directory_that_others_can_write(run_read_only, tmp_path):
    directory = tmp_path / f"tmp/touchgym-kernels-{os.getuid()}"
    directory.mkdir()
    directory.chmod(0o777)
    assert run_read_only(KERNEL_PROGRAM) == ["42", "0"]
    assert not list(directory.iterdir())


@pytest.mark.parametrize("error_class", [ImportError, RuntimeError])
def test_doctor_advises_reinstalling_only_if_an_import_fails(error_class, monkeypatch, capsys):
    def raise_error(*args, **kwargs):
        raise error_class("the cause")

    monkeypatch.setattr(gym, "make", raise_error)
    monkeypatch.setenv("TOUCHGYM_BLENDER", "missing-python")
    assert main(["doctor"]) == 1
    message = capsys.readouterr().err
    assert "the cause" in message
    assert ("pip install" in message) == (error_class is ImportError)
