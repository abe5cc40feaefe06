import ast
import inspect
import os
import re
import sys
import tarfile
from types import SimpleNamespace

import cv2
import numpy as np
import pyrealsense2
import pytest
from drills import open_drill_lab
from helpers import write_lab_file

from touchgym.errors import RobotStopped
from touchgym.sim2real.devices import Grip
from touchgym.sim2real.lab import load_lab
from touchgym.sim2real.rehearsal import cameras, uvc
from touchgym.sim2real.rehearsal.dynamixel import MockServo, make_sdk_without_timeout
from touchgym.sim2real.site import Site


def get_method_parameters(mock_class):
    """Return the parameters of each public method of `mock_class`, without `self`."""
    public_methods = {name: value for name, value in vars(mock_class).items() if callable(value) and name[0] != "_"}
    return {name: list(inspect.signature(method).parameters.values())[1:] for name, method in public_methods.items()}


@pytest.mark.parametrize(
    ("mock_class", "sdk_class"),
    [
        (cameras.RealSenseConfig, pyrealsense2.config),
        (cameras.RealSensePipeline, pyrealsense2.pipeline),
    ],
)
def test_a_mock_has_the_signatures_of_its_sdk(mock_class, sdk_class):
    for name, parameters in get_method_parameters(mock_class).items():
        overloads = re.findall(rf"{name}\(self: [\w.]+(.*)\) ->", getattr(sdk_class, name).__doc__)
        sdk_signatures = [re.findall(r", (\w+): [^,=]+(?:= ([\d.]+))?", overload) for overload in overloads]
        assert [(p.name, "" if p.default is p.empty else str(p.default)) for p in parameters] in sdk_signatures, name


def test_other_attributes_of_the_camera_mocks_exist_in_their_sdks():
    rs = pyrealsense2
    for name, members in cameras.REALSENSE_ENUMS.items():
        assert set(members.__members__) <= set(getattr(rs, name).__members__)
    mocked_attributes = {
        rs.pipeline_profile: "get_device get_stream",
        rs.device: "first_depth_sensor",
        rs.depth_sensor: "get_depth_scale",
        rs.stream_profile: "as_video_stream_profile",
        rs.video_stream_profile: "get_intrinsics",
        rs.intrinsics: "fx fy ppx ppy coeffs",
        rs.composite_frame: "get_color_frame get_depth_frame",
        rs.frame: "get_data get_timestamp get_frame_timestamp_domain",
        rs.align: "process",
    }
    assert all(hasattr(kind, name) for kind, names in mocked_attributes.items() for name in names.split())
    for name, parameters in get_method_parameters(uvc.VideoCapture).items():
        assert f"{name}({', '.join(p.name for p in parameters)}" in getattr(cv2.VideoCapture, name).__doc__
    assert f"imdecode({', '.join(inspect.signature(uvc.imdecode).parameters)})" in cv2.imdecode.__doc__


@pytest.mark.skipif(not os.environ.get("PYK4A_SOURCE") and not os.environ.get("CI"), reason="needs pyk4a's archive")
def test_the_kinect_mock_has_the_signatures_of_pyk4as_source():
    with tarfile.open(os.environ["PYK4A_SOURCE"]) as archive:
        sources = [archive.extractfile(m).read() for m in archive if re.search(r"/pyk4a/\w+\.py$", m.name)]
    classes = {node.name: node for text in sources for node in ast.parse(text).body if isinstance(node, ast.ClassDef)}

    def get_method_arguments(name):
        functions = [node for node in classes[name].body if isinstance(node, ast.FunctionDef)]
        return {function.name: [argument.arg for argument in function.args.args[1:]] for function in functions}

    assert all(
        [p.name for p in parameters] == get_method_arguments("PyK4A")[name]
        for name, parameters in get_method_parameters(cameras.PyK4A).items()
    )
    assert get_method_arguments("PyK4A")["__init__"][:2] == ["config", "device_id"]
    assert {"serial", "calibration"} < set(get_method_arguments("PyK4A"))
    assert {"color_resolution", "depth_mode", "camera_fps", "synchronized_images_only"} < set(
        get_method_arguments("Config")["__init__"]
    )
    assert {"ir", "depth", "depth_system_timestamp_nsec"} < set(get_method_arguments("PyK4ACapture"))
    assert {"get_camera_matrix", "get_distortion_coefficients"} < set(get_method_arguments("Calibration"))
    for name, enum in cameras.KINECT_ENUMS.items():
        assert set(enum.__members__) <= {n.targets[0].id for n in classes[name].body if isinstance(n, ast.Assign)}


@pytest.mark.parametrize(
    ("module", "key", "extra"),
    [("franky", "usb.arm", "franka"), ("rtde_control", "cloth.left.arm", "ur5"), ("pyk4a", "cloth.kinect", "kinect")],
)
def test_a_missing_sdk_names_its_extra(monkeypatch, module, key, extra):
    monkeypatch.setitem(sys.modules, module, None)
    site = Site.from_lab(write_lab_file())
    with pytest.raises(ValueError, match=rf'{key}: cannot load {module} .*pip install "\.\[{extra}\]"'):
        site.open_device(key, site.lab.get_devices()[key])


def test_a_dynamixel_is_only_read_until_its_first_grip_which_comes_under_the_current_limit():
    servo = MockServo()
    key = "cloth.left.gripper"
    lab = load_lab(write_lab_file({f"{key}.address": servo.port, f"{key}.closed": 100, f"{key}.open": 1100}))
    servo.write_register(132, 4, 600)
    gripper = Site(lab, mock_sdks={"dynamixel_sdk": make_sdk_without_timeout()}).open_device(
        key, lab.cloth.left.gripper
    )
    initial_table = bytes(servo.table)
    assert gripper.exchange(None) == pytest.approx(0.02)
    assert servo.table == initial_table
    gripper.exchange(Grip(0.01))
    assert (servo.read_register(11, 1), servo.read_register(64, 1), servo.goal) == (5, 1, 350)
    assert servo.read_register(102, 2) * 2.69e-3 == pytest.approx(0.15, abs=0.002)
    assert servo.read_register(112, 4) * 0.229 / 60 * 4096 / 25_000 == pytest.approx(0.08, rel=0.01)
    gripper.exchange(Grip(0.0, clamped=True))
    assert servo.goal < 0
    servo.write_register(132, 4, -131073)  # its bytes are a packet's header, so they are stuffed on the wire
    assert gripper.exchange(None) == pytest.approx(-131173 / 25_000)
    gripper.close()

    servo.table[7] = 2
    unanswered_gripper = Site(lab).open_device(key, lab.cloth.left.gripper)
    with pytest.raises(RobotStopped, match="no status packet"):
        unanswered_gripper.exchange(None)
    unanswered_gripper.close()
    servo.close()


def test_a_ur5_whose_pendant_has_another_tool_is_refused():
    with open_drill_lab("ur5", "episodes") as (env, hardware):
        object.__setattr__(hardware.site.lab.cloth.right.arm, "tool", 0.2)
        with pytest.raises(ValueError, match=r"the TCP of .* set it to 0.2"):
            env.reset()
        assert not np.any(hardware.commands)
        assert not any(controller.is_running for controller in hardware.controllers)


def test_a_spacemouses_queue_is_drained_at_each_step(monkeypatch):
    import pyspacemouse

    from touchgym.sim2real.drivers.spacemouse import MAX_STEP, SpaceMouse

    reports = [pyspacemouse.SpaceMouseState(x=x, buttons=[down, 0]) for x, down in ((1, 0), (1, 1), (-0.5, 0))]

    class Device(SimpleNamespace):
        def __enter__(self):
            return self

        def __exit__(self, *exception):
            pass

    device = Device(read=lambda: reports.pop(0) if len(reports) > 1 else reports[0])
    signature = inspect.signature(pyspacemouse.open)
    monkeypatch.setattr(pyspacemouse, "open", lambda **kwargs: signature.bind(**kwargs) and device)
    with SpaceMouse().gestures() as gestures:
        gesture = next(gestures)
    assert gesture.closed
    assert gesture.motion == pytest.approx([-MAX_STEP / 4, 0, 0])
