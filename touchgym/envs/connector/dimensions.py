"""Dimensions of the scene's parts, in metres. Widths are along x, thicknesses along y, and insertion is along -z.

The connector follows USB 1.1, figure 6-7. The overmould, hub, holder and fingers are this project's designs.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class PortSpec:
    """A USB Type-A receptacle. Its origin is the centre of its opening."""

    width: float = 12.5e-3
    thickness: float = 5.12e-3
    depth: float = 8.9e-3
    lead_in: float = 0.5e-3  # a 45 degree chamfer around the opening
    tongue_width: float = 11.1e-3
    tongue_thickness: float = 1.84e-3
    tongue_length: float = 8.38e-3
    tongue_chamfer: float = 0.29e-3  # 30 degrees, over the length of the lead-in
    friction: float = 0.4
    retention_force: float = 6.0  # N of sliding friction from the two leaf springs


@dataclass(frozen=True)
class PlugSpec:
    """A USB Type-A plug. Its origin is the centre of its tip; the insulator fills the -y half of the shell."""

    width: float = 12e-3
    thickness: float = 4.5e-3
    shell_length: float = 12e-3
    sheet_thickness: float = 0.3e-3
    mould_width: float = 16e-3
    mould_thickness: float = 8e-3
    mould_length: float = 28e-3
    mould_corner_radius: float = 2e-3
    strain_relief_length: float = 7e-3
    cable_radius: float = 1.9e-3
    mass: float = 0.015  # kg, including the suspended part of the cable
    grip_height: float = 27e-3  # from the tip to the nominal tool point

    @property
    def cavity_thickness(self) -> float:
        """The thickness of the slot that receives the tongue."""
        return self.thickness / 2 - self.sheet_thickness

    @property
    def length(self) -> float:
        return self.shell_length + self.mould_length + self.strain_relief_length


@dataclass(frozen=True)
class HubSpec:
    """A row of upward ports along +x. Its origin is that of port 0, the one nearest the robot's base."""

    port_count: int = 4
    pitch: float = 22e-3
    end_margin: float = 18e-3  # from an outer port's centre to the end of the hub
    thickness: float = 32e-3
    height: float = 60e-3  # the excess is below the table's surface


@dataclass(frozen=True)
class HolderSpec:
    """A block with a loose slot for the plug's shell. Its origin is the centre of the slot's opening."""

    width: float = 34e-3
    thickness: float = 26e-3
    height: float = 30e-3
    depth: float = 8e-3
    clearance: float = 0.2e-3  # on each side of the shell


@dataclass(frozen=True)
class FingerSpec:
    """A flat pad on a housing. Every pad ends `overhang` below the tool point, so motions transfer between fingers."""

    pad_width: float
    pad_height: float
    rim_width: float
    thickness: float
    colour: tuple[float, float, float]
    overhang: float = 8e-3
    gel_thickness: float = 2e-3  # how far the pad protrudes from the housing

    @property
    def pad_centre_height(self) -> float:
        """The height of the pad's centre above the tool point."""
        return self.pad_height / 2 - self.overhang


PORT = PortSpec()
PLUG = PlugSpec()
HUB = HubSpec()
HOLDER = HolderSpec()
FINGERS = {
    "gelsight": FingerSpec(22e-3, 17e-3, rim_width=3.5e-3, thickness=22e-3, colour=(0.2, 0.21, 0.24)),
    "beadsight": FingerSpec(41e-3, 41e-3, rim_width=2.5e-3, thickness=20e-3, colour=(0.25, 0.42, 0.68)),
    "plain": FingerSpec(18e-3, 17e-3, rim_width=1e-3, thickness=9e-3, colour=(0.3, 0.3, 0.32)),
}
NOMINAL_GRIP_FORCE = 10.0  # N, as in panda.xml
PAD_FRICTION = 1.2  # silicone on the friction tape that the USB paper wraps around the plug
PAD_STIFFNESS = 14e3  # N/m: the 10 N grip indents the gel by 0.7 mm
CABLE_ANCHOR = (0.70, -0.27, PLUG.cable_radius)
