"""The `touchgym doctor` command."""

import platform
import re
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, requires, version

from rich.console import Console
from rich.table import Table
from rich.text import Text


@dataclass(frozen=True)
class DependencyGroup:
    extra: str | None  # None for the core dependencies
    purpose: str
    system_requirements: str = ""  # what pip cannot install

    @property
    def install_command(self) -> str:
        return f'pip install ".[{self.extra}]"' if self.extra else "pip install ."


DEPENDENCY_GROUPS = (
    DependencyGroup(None, "simulation, rendering, touch and episode files"),
    DependencyGroup("learn", "training policies, and Stable-Baselines3"),
    DependencyGroup(
        "blender",
        "draping cloth in Blender",
        "on Python 3.11 or 3.13, or set TOUCHGYM_BLENDER; on Debian also libgl1 libxi6 libxrender1 libxfixes3 "
        "libxkbcommon0 libsm6",
    ),
    DependencyGroup("franka", "a real Franka and RealSense cameras", "on Debian also libusb-1.0-0"),
    DependencyGroup("ur5", "real UR5 arms and Dynamixel grippers"),
    DependencyGroup("spacemouse", "teleoperating with a SpaceMouse", "on Debian also libhidapi-dev"),
    DependencyGroup("kinect", "an Azure Kinect", "after Microsoft's Azure Kinect SDK"),
    DependencyGroup("lerobot", "exporting LeRobot datasets"),
    DependencyGroup("cluster", "batch work on Dask or Slurm"),
    DependencyGroup("docs", "building the manual as a site"),
    DependencyGroup("test", "the tests and linters"),
)


def run_doctor_command() -> None:
    """Show what is installed, what each missing package is for, and how to install it."""
    table = Table("Part", "For", "Installed", "Missing", show_lines=True)
    for group in DEPENDENCY_GROUPS:
        versions = {name: _get_installed_version(name) for name in _list_required_packages(group.extra)}
        installed = [f"{name} {package_version}" for name, package_version in versions.items() if package_version]
        missing = [name for name, package_version in versions.items() if not package_version]
        advice = ""
        if missing:
            advice = "\n".join([", ".join(missing), group.install_command, group.system_requirements]).strip()
        table.add_row(group.extra or "core", group.purpose, ", ".join(installed), Text(advice))
    console = Console()
    console.print(f"touchgym {version('touchgym')} on Python {platform.python_version()}, {platform.platform()}")
    console.print(table)
    console.print("Run pip in touchgym's source directory. The simulated tasks need only the core.")
    console.print(Text(f"Blender: {_probe_blender()}"))
    console.print(f"Simulation: {_probe_simulation()}")


def _list_required_packages(extra: str | None) -> list[str]:
    """Return the package names that touchgym's metadata lists for `extra`, or for the core if it is None."""
    expected_extras = [extra] if extra else []
    names = []
    for requirement in requires("touchgym") or []:
        if re.findall(r"extra == .(\w+)", requirement) == expected_extras:
            names.append(re.split(r"[^\w-]", requirement)[0])
    return list(dict.fromkeys(names))


def _get_installed_version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def _probe_blender() -> str:
    """Start Blender, and return its version or the reason for its failure."""
    from touchgym.envs.cloth.blender import BlenderProcess

    with closing(BlenderProcess()) as blender:
        try:
            return f"{blender.get_version()} starts"
        except OSError as error:
            return str(error)


def _probe_simulation() -> str:
    """Step the USB env with cameras and touch, and return a status line. This also compiles its kernels."""
    import gymnasium as gym

    try:
        import imageio_ffmpeg

        with gym.make("touchgym/UsbInsert-v0", start="grasped") as env:
            env.reset(seed=0)
            env.step(env.action_space.sample())
        return f"the USB env steps, with cameras and touch; videos use ffmpeg {imageio_ffmpeg.get_ffmpeg_version()}"
    except ImportError as error:
        raise OSError(f"the core install is broken ({error}); run pip install . again") from error
    except RuntimeError as error:  # every package loads, so reinstalling would not help
        raise OSError(f"the simulation check failed: {error}") from error
