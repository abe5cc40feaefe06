"""An Intel RealSense."""

import numpy as np

from touchgym.sim2real.devices import Frame
from touchgym.sim2real.lab import CameraConfig
from touchgym.sim2real.site import Site


class RealSense:
    """Depth is aligned to the colour image. A frame's age is known under global time, the default."""

    def __init__(self, config: CameraConfig, site: Site) -> None:
        rs = site.load_sdk("pyrealsense2", "franka")
        self._rs = rs
        self._clock = site.clock
        height, width = config.size
        streams = rs.config()
        streams.enable_device(config.address)
        streams.enable_stream(rs.stream.color, width, height, rs.format.rgb8, config.rate)
        streams.enable_stream(rs.stream.depth, width, height, rs.format.z16, config.rate)
        self._pipeline = rs.pipeline()
        self._align = rs.align(rs.stream.color)
        profile = self._pipeline.start(streams)
        self._depth_scale = np.float32(profile.get_device().first_depth_sensor().get_depth_scale())
        lens = profile.get_stream(rs.stream.color).as_video_stream_profile().get_intrinsics()
        self.lens = np.array([(lens.fx, 0, lens.ppx), (0, lens.fy, lens.ppy), (0, 0, 1)]), np.array(lens.coeffs)

    def read(self) -> Frame | None:
        has_frames, frames = self._pipeline.try_wait_for_frames(200)
        if not has_frames:
            return None
        frames = self._align.process(frames)
        colour = frames.get_color_frame()
        depth = frames.get_depth_frame()
        age = 0.0
        if colour.get_frame_timestamp_domain() != self._rs.timestamp_domain.hardware_clock:
            age = max(self._clock.get_unix_time() - colour.get_timestamp() / 1000, 0.0)
        # Copying returns the buffer to the SDK's small pool.
        return Frame(np.array(colour.get_data()), np.asarray(depth.get_data()) * self._depth_scale, age)

    def close(self) -> None:
        self._pipeline.stop()
