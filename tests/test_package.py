import ast
import re
import subprocess
import sys

import pytest
from helpers import ROOT, run_python

import touchgym

# From the top down. A package imports only those of later rows, so envs and policies never import each other.
LAYERS = [
    {"cli"},
    {"export"},
    {"studies"},
    {"sim2real"},
    {"envs", "policies"},
    {"tactile"},
    {"render"},
    {"data"},
    {"specs"},
    {"cluster"},
    {"storage"},
    {"plugins"},
    {"config"},
    {"errors"},
]
EXAMPLE_OUTPUT_PATTERNS = {
    "branch_from_snapshot.py": r"the expert: success\nopening the gripper: dropped",
    "cloth_dataset.py": r"\(12, 256, 256\) (?!0\.0%)\d+\.\d% of cloth pixels",
    "own_camera.py": r"\d+ points; most are on the table, at z = 0\.000 m\npad friction in this episode: \d\.\d\d",
    "own_cell.py": r"(?s)Evaluated on tuning seeds 10000 to 10009.*damping = 1\.0",
    "episode_dataset.py": r"tactile \(16, 2, 32, 32, 3\) actions \(16, 8, 4\)",
    "own_encoder.py": r"tactile feature map: \(8, 4, 4\)",
    "own_method.py": r"loaded mlp {'hidden_size': 32}",
    "own_policy.py": r"(?s)Rightmost.* \d+ of 100.*cloth-sil.* \d+ of 100",
    "own_sensor.py": r"gelsight: indentation of 0\.[1-9]\d mm\nsoft: indentation of 1\.\d\d mm",
    "own_sensor_model.py": r"[1-9]\d* of 64 taxels are in contact with the plug",
    "own_study.py": r"(?s)action_noise = 0\.0 .*100\.0%.*0\.005",
    "own_task.py": r"(?s)50 of 50.*collected: \w+ \w+ \w+",
    "read_episodes.py": r"(success \(\d+, 4\) \(\d+, 60, 80, 3\)\n){2}",
    "run_expert.py": r"success: True",
    "sb3_extractor.py": r"^128 features",
    "train_sb3.py": r"2,048 steps: \d+% of the last 100 episodes succeeded\ntouchgym eval ",
    "train_sb3_touch.py": r"(?s)total_timesteps +\| 256 .*touchgym eval ",
    "vector_env.py": r"'tactile': \(8, 240, 320, 3\)",
}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES_WITH_PYTHON = [page for page in PAGES if "```python" in page.read_text()]


def list_imported_packages(path):
    module_names = []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            module_names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            module_names += [alias.name for alias in node.names]
    return {name.split(".")[1] for name in module_names if name.startswith("touchgym.")}


def test_every_package_has_a_layer():
    names = {path.stem for path in (ROOT / "touchgym").iterdir() if not path.name.startswith(("_", "."))}
    assert names == set().union(*LAYERS) | {"assets"}


@pytest.mark.parametrize("package", sorted(set().union(*LAYERS)))
def test_a_package_imports_only_lower_layers(package):
    layer_index = next(index for index, layer in enumerate(LAYERS) if package in layer)
    forbidden_packages = set().union(*LAYERS[: layer_index + 1]) - {package}
    for path in (ROOT / "touchgym" / package).rglob("*.py"):
        assert not list_imported_packages(path) & forbidden_packages, path


def test_importing_the_package_and_its_commands_loads_nothing_heavy():
    module_names = run_python("import sys, touchgym, touchgym.cli.main; print(*sys.modules)").split()
    assert not {"mujoco", "numba", "cv2", "h5py", "scipy", "torch"} & set(module_names)


def test_images_need_no_display_no_opengl_and_no_torch():
    code = """
import sys, gymnasium as gym, psutil, touchgym
env = gym.make("touchgym/UsbInsert-v0", render_mode="rgb_array")
obs, _ = env.reset(seed=0)
assert env.render().std() > 20 and obs["camera_front"].std() > 20
maps = psutil.Process().memory_maps() if sys.platform == "linux" else []
print(*sys.modules, *(entry.path.split("/")[-1].split(".")[0] for entry in maps))
"""
    assert not {"torch", "bpy", "libGL", "libEGL", "libOSMesa", "libOpenGL"} & set(run_python(code).split())


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_prints_its_expected_output(example):
    process = subprocess.run([sys.executable, example], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert re.search(EXAMPLE_OUTPUT_PATTERNS[example.name], process.stdout), process.stdout


@pytest.mark.parametrize("page", PAGES_WITH_PYTHON, ids=lambda path: path.name)
def test_python_blocks_of_a_manual_page_run(page):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert run_python("\n".join([*blocks, "print('finished')"])).endswith("finished")


def test_api_reference_lists_every_top_level_name():
    listed_names = set(re.findall(r"^::: touchgym\.(\w+)$", (ROOT / "docs/api.md").read_text(), re.MULTILINE))
    assert set(touchgym.__all__) - set(vars(touchgym.errors)) <= listed_names
    assert "errors" in listed_names


def test_shipped_sensor_files_match_their_generator(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/default_sensors.py", tmp_path], check=True)
    for name in ("gelsight.json", "beadsight.json"):
        generated = (tmp_path / name).read_text()
        shipped = (ROOT / "touchgym/assets/sensors" / name).read_text()
        assert re.sub('"versions".*', "", generated) == re.sub('"versions".*', "", shipped)
