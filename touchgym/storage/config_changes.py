"""Every config field and env option that was added or renamed, oldest first.

Each reader applies these to any file that needs them, so they need no format version. An added field's value
reproduces the old behaviour, and need not be the field's default. For example:

    AddField("max_gradient_norm", 1.0, table_keys=("learning_rate", "warmup", "schedule"))
    RenameField("warmup", "warmup_steps", table_keys=("learning_rate", "schedule"))
"""

from touchgym.storage.migrations import AddField, RenameField

_ARMS_ENV_KEYS = ("tactile_size", "tactile_field", "randomize", "privileged")

CONFIG_CHANGES: tuple[AddField | RenameField, ...] = (
    AddField("wrappers", [], table_keys=("policy", "task", "env", "episodes")),
    AddField("grip_force", 10.0, table_keys=("port", "holder", "cameras", "sensor")),
    AddField("obstacles", [], table_keys=("port", "holder", "cameras", "sensor")),
    AddField("camera", "resnet", table_keys=("widths", "stem", "imagenet")),
    AddField("touch", "resnet", table_keys=("widths", "stem", "imagenet")),
    AddField("camera_options", {}, table_keys=("widths", "stem", "imagenet")),
    AddField("touch_options", {}, table_keys=("widths", "stem", "imagenet")),
    AddField("options", {}, table_keys=("method", "senses", "chunk")),
    AddField("camera_configs", None, table_keys=("cameras", "antialias", "bead_drift")),
    AddField("image_latency", 0, table_keys=("cameras", "antialias", "bead_drift")),
    AddField("vision", True, table_keys=("cameras", "touch", "motion")),
    AddField("wrench", True, table_keys=("cameras", "touch", "motion")),
    AddField("fingers", [], table_keys=("cameras", "touch", "motion")),
    AddField("block", "residual", table_keys=("widths", "stem", "imagenet")),
    AddField("patch", 4, table_keys=("widths", "stem", "imagenet")),
    AddField("warp_touch", True, table_keys=("perspective", "crop", "touch")),
    AddField("tokens", "position", table_keys=("feed_forward", "latent_layers")),
    AddField("touch_dropout", 0.0, table_keys=("method", "senses", "chunk")),
    AddField("task", "UsbInsert-v0", table_keys=("episodes", "pace", "env")),
    AddField("teacher", "expert", table_keys=("episodes", "pace", "env")),
    AddField("perturbation", 0.0, table_keys=("episodes", "pace", "env")),
    AddField("textures", [0.0, 0.0], table_keys=("friction", "gains", "latency", "camera_angle")),
    AddField("distractors", [0.0, 0.0], table_keys=("friction", "gains", "latency", "camera_angle")),
    AddField("background", [0.0, 0.0], table_keys=("friction", "gains", "latency", "camera_angle")),
    AddField("exposure", [0.0, 0.0], table_keys=("friction", "gains", "latency", "camera_angle")),
    AddField("blur", [0.0, 0.0], table_keys=("friction", "gains", "latency", "camera_angle")),
    AddField("noise", [0.0, 0.0], table_keys=("friction", "gains", "latency", "camera_angle")),
    AddField("orientation", None, table_keys=("position", "target", "fovy")),
    AddField("intrinsics", None, table_keys=("position", "target", "fovy")),
    AddField("distortion", [], table_keys=("position", "target", "fovy")),
    AddField("flying", 0.0, table_keys=("baseline", "grazing", "noise")),
    AddField("rgb", False, table_keys=("image_size", "camera", "gripper", "aim_error")),
    AddField(
        "scene",
        {"gripper": False, "wall": False, "table": False},
        table_keys=("image_size", "camera", "gripper", "aim_error"),
    ),
    AddField("jitter", {"position": 0.0, "angle": 0.0}, table_keys=("image_size", "camera", "gripper", "aim_error")),
    AddField(
        "garment",
        {"source": "towel", "scale": [1.0, 1.0], "stiffness": 1.0, "edge_names": []}
        | dict.fromkeys(("hang", "hang_point", "spacing", "units")),
        table_keys=("towel", "engine", "viewing"),
    ),
    AddField("image_size", None, table_keys=("dataset", "drape_count", "held_out_hash")),
    AddField("garment_size", None, table_keys=("dataset", "drape_count", "held_out_hash")),
    AddField("prefers_shipped_drapes", True, table_keys=("dataset", "drape_count", "held_out_hash")),
    AddField("drape_fraction", 0.0, table_keys=("network", "frames", "touches")),
    AddField("adaptive", False, table_keys=("kind", "widths", "patch")),
    AddField("garments", 0, table_keys=("views", "warp", "rectangles")),
    AddField("max_aim_error", 0.0, table_keys=("views", "warp", "rectangles")),
    AddField("held_out", 0.0, table_keys=("exploring", "steps_per_grasp", "replay")),
    AddField("aim_learning_rate", 0.05, table_keys=("exploring", "steps_per_grasp", "replay")),
    AddField("adaptive_rate_factor", 0.05, table_keys=("exploring", "steps_per_grasp", "replay")),
    AddField("env_version", 0, table_keys=("slides", "seed")),
    AddField("env_version", 0, table_keys=("direction", "controller", "dynamics", "edge")),
    AddField("varied_towels", False, _ARMS_ENV_KEYS, excluded_keys=("cameras",)),
    AddField("fast_physics", False, _ARMS_ENV_KEYS, excluded_keys=("cameras",)),
    AddField("substeps", 4, _ARMS_ENV_KEYS, excluded_keys=("cameras",)),
    AddField("min_open_fraction", 0.0, _ARMS_ENV_KEYS, excluded_keys=("cameras", "direction")),
    AddField("reward", "sparse", _ARMS_ENV_KEYS, excluded_keys=("cameras", "direction")),
    AddField("start", "pick", _ARMS_ENV_KEYS, excluded_keys=("cameras", "direction")),
    AddField("refractive_index", None, table_keys=("beads", "bead_radius", "bead_colour")),
    AddField("homographies", {}, table_keys=("method", "senses", "chunk")),
    AddField("alignment_steps", 0, table_keys=("source_fraction", "frozen", "from_scratch")),
)
