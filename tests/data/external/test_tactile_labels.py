import imageio.v3 as iio
import numpy as np
import pytest
from tactile_images import write_frames

from touchgym.data.external.tactile_labels import load_tactile_samples
from touchgym.specs.cloth_gripper import PAD_SIZE

HEADER = "file,class,x1,y1,x2,y2"


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\n0.png,edge,99.5,10,99.5,100\n1.png,no fabric,,,,",
        "file,class,x1 (px),y1 (px),x2 (px),y2 (px)\n0.PNG,edge,99.5,10,99.5,100\n./1,no fabric,,,,",
        "file,class,x_start,y_start,x_end,y_end\nmine/0.png,edge,99.5,10,99.5,100\n1.png,no fabric,NA,NA,NA,NA",
        "My towel\n\nFile;Label;X1;Y1;X2;Y2\nC:\\frames\\0.PNG;;99,5;100;99,5;10\n1.png;No_Fabric;;;;",
    ],
)
def test_two_clicks_in_either_order_give_the_edge_with_the_fabric_behind_it(text):
    samples = load_tactile_samples(write_frames(text), "edge", (60, 80))
    assert samples.classes.tolist() == [1, 0] and samples.edges[0] == pytest.approx([PAD_SIZE[1] / 8, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("7.png,edge", "line 2: '7.png' is not in"),
        ("day2/1.png,edge", "line 2: 'day2/1.png' is not in"),
        ("0.png,edge\n0.png,edge", "line 3: '0.png' is labelled twice"),
        ("0.png,egde", "Did you mean 'edge'"),
        ("0.png,edge,1,2,,", "line 2: x2 must be a plain number"),
        ("0.png,edge,1,2,900,4", "at least 2 pixels apart, inside this 160 x 120"),
        ("0.png,no fabric,1,2,30,40", "two points mark an edge"),
    ],
)
def test_an_invalid_label_is_reported_with_its_row(rows, message):
    with pytest.raises(ValueError, match=message):
        load_tactile_samples(write_frames(f"{HEADER}\n{rows}"), "edge", (60, 80))


@pytest.mark.parametrize(
    ("header", "message"),
    [("file,class,x1,y1,x2,y_2nd", "no column y2"), ("file,class,p,q,r,s", "Rename 'p', 'q', 'r', 's'")],
)
def test_coordinates_under_unknown_titles_are_rejected(header, message):
    with pytest.raises(ValueError, match=message):
        load_tactile_samples(write_frames(f"{header}\n0.png,edge,99.5,10,99.5,100"), "edge", (60, 80))


def test_rows_name_files_in_subdirectories_and_files_that_start_with_a_hash():
    directory = write_frames("")
    (directory / "day2").mkdir()
    for name, level in (("day2/1.png", 51), ("#4.png", 255)):
        (directory / name).write_bytes(iio.imwrite("<bytes>", np.full((6, 8), level, np.uint8), extension=".png"))
    (directory / "Labels.CSV").write_text("file,class\nday2\\1.png,no fabric\n#4.png,all fabric")
    assert load_tactile_samples(directory, "edge", (6, 8)).depth[:, 0, 0, 0] == pytest.approx([0.2, 1], abs=1e-3)
