"""The migrations of the checkpoint format. Renames apply in order, so a later path uses the earlier new names."""

from collections.abc import Mapping

from touchgym.storage.migrations import Migration, RenameModule

VERSION_2_ENCODER_NAMES = {"resnet": "backbone", "merge": "frame_merger", "deviation": "std"}
_VERSION_2_HEAD_NAMES = {
    # ACT
    "tokens": "map_projections",
    "state": "state_projection",
    "style": "latent_projection",
    "action": "action_projection",
    "stylist": "vae_encoder",
    "stylist_state": "vae_state_projection",
    "stylist_actions": "vae_action_projection",
    "posterior": "posterior_projection",
    # Diffusion Policy
    "seen": "image_projection",
    "summary": "condition_mlp",
}
_VERSION_2_UNET_NAMES = {
    "step": "timestep_mlp",
    "down": "down_stages",
    "shrink": "downsamplers",
    "middle": "middle_stage",
    "up": "up_stages",
    "grow": "upsamplers",
    "last": "output_layers",
}
_VERSION_2_FILM_BLOCK_NAMES = {"first": "conv1", "second": "conv2"}


def _rename_children(checkpoint_kind: str, parent_path: str, new_names: Mapping[str, str]) -> list[RenameModule]:
    return [RenameModule(checkpoint_kind, f"{parent_path}.{old}", new) for old, new in new_names.items()]


TO_VERSION_2 = Migration(
    module_renames=(
        *_rename_children("cloth-affordance", "decoder.*", {"grow": "upsampler", "mix": "convolutions"}),
        *_rename_children("usb-encoders", "*", VERSION_2_ENCODER_NAMES),
        RenameModule("usb-encoders", "positions", "position_normalizer"),
        *_rename_children("usb-imitator", "cameras.*", VERSION_2_ENCODER_NAMES),
        *_rename_children("usb-imitator", "touch", VERSION_2_ENCODER_NAMES),
        RenameModule("usb-imitator", "states", "state_normalizer"),
        RenameModule("usb-imitator", "actions", "action_normalizer"),
        # `head.summary` is a parameter in ACT, and a module in Diffusion Policy.
        RenameModule("usb-imitator", "head.summary", "cls_token", is_tensor=True),
        *_rename_children("usb-imitator", "head", _VERSION_2_HEAD_NAMES),
        *_rename_children("usb-imitator", "head.unet", _VERSION_2_UNET_NAMES),
        *_rename_children("usb-imitator", "head.unet.*.*.*", _VERSION_2_FILM_BLOCK_NAMES),
        *_rename_children("usb-imitator", "head.unet.middle_stage.*", _VERSION_2_FILM_BLOCK_NAMES),
    )
)
