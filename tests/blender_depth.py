"""Runs in Blender 4. Renders the depth pass of the mesh and camera in ./scene.npz, at one sample, to ./depth.npy.

It then prints the seconds per view, without and with Cycles' persistent data.
"""

import time
from pathlib import Path

import bpy
import numpy as np

inputs = np.load("scene.npz")
bpy.ops.wm.read_factory_settings(use_empty=True)
scene = bpy.context.scene
mesh = bpy.data.meshes.new("towel")
mesh.from_pydata(inputs["vertices"].tolist(), [], inputs["faces"].tolist())
towel = bpy.data.objects.new("towel", mesh)
scene.collection.objects.link(towel)

scene.camera = bpy.data.objects.new("camera", bpy.data.cameras.new("camera"))
scene.collection.objects.link(scene.camera)
camera_pose = np.eye(4)
camera_pose[:3, :3] = inputs["rotation"] * (1, -1, -1)
camera_pose[:3, 3] = inputs["position"]
scene.camera.matrix_world = camera_pose.T.tolist()
scene.camera.data.sensor_fit = "VERTICAL"
scene.camera.data.angle_y = float(inputs["fovy"])

scene.render.engine = "CYCLES"
scene.render.filepath = str(Path("depth.exr").resolve())
scene.render.image_settings.file_format = "OPEN_EXR"
scene.render.resolution_y, scene.render.resolution_x = inputs["size"].tolist()
scene.cycles.samples = 1
scene.cycles.max_bounces = 0
scene.cycles.use_denoising = False
scene.cycles.filter_width = 0.01
scene.view_layers[0].use_pass_z = True
scene.use_nodes = True
nodes = scene.node_tree.nodes
scene.node_tree.links.new(nodes["Render Layers"].outputs["Depth"], nodes["Composite"].inputs["Image"])
bpy.ops.render.render(write_still=True)
pixels = np.array(bpy.data.images.load(scene.render.filepath).pixels).reshape(*inputs["size"], 4)
np.save("depth.npy", pixels[::-1, :, 0])

scene.use_nodes = False  # the timed views are neither composited nor saved
timed_view_count = int(inputs["timed"])
for use_persistent_data in (False, True):
    scene.render.use_persistent_data = use_persistent_data
    bpy.ops.render.render()
    start_time = time.perf_counter()
    for view_index in range(timed_view_count):
        towel.rotation_euler.z = np.radians(15 * view_index)
        bpy.ops.render.render()
    print("\nseconds", (time.perf_counter() - start_time) / max(timed_view_count, 1))
