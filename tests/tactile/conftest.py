import numpy as np
import pytest

from touchgym.tactile.press_detection import Circle
from touchgym.tactile.presses import Press, PressDataset


@pytest.fixture(scope="session")
def real_dataset():
    """Presses of a 4 mm ball on a real GelSight, from the taxim package."""
    import taxim

    data = np.load(taxim.CALIB_GELSIGHT / "dataPack.npz")
    circles = np.column_stack([data["touch_center"], data["touch_radius"]])
    presses = [
        Press(str(index), image[..., ::-1].copy(), Circle(*circles[index])) for index, image in enumerate(data["imgs"])
    ]
    return PressDataset(data["f0"][..., ::-1].copy(), presses, undetected_names=[], has_table=True)
