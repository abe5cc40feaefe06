import pytest
from matplotlib.backend_bases import KeyEvent, MouseEvent
from matplotlib.figure import Figure
from tactile_images import write_frames

from touchgym.data.external.tactile_labels import load_tactile_samples
from touchgym.specs.cloth_gripper import PAD_SIZE
from touchgym.studies.cloth.labelling import LabellingWindow


def test_the_labeller_saves_each_label_undoes_and_resumes():
    directory = write_frames("")

    def press_key(key):
        KeyEvent("key_press_event", figure.canvas, key)._process()

    figure = Figure()
    labeller = LabellingWindow(directory, figure)
    figure.draw_without_rendering()
    for point in ((99.5, 10), (99.5, 100)):
        MouseEvent("button_press_event", figure.canvas, *figure.axes[0].transData.transform(point), 1)._process()
    for key in "nub":
        press_key(key)
    samples = load_tactile_samples(directory, "edge", (60, 80))
    assert samples.classes.tolist() == [1, 2] and samples.edges[0] == pytest.approx([PAD_SIZE[1] / 8, 0], abs=1e-4)
    figure = Figure()
    labeller = LabellingWindow(directory, figure)
    press_key("n")
    assert labeller.label_count == 1 and load_tactile_samples(directory, "edge", (60, 80)).classes.tolist() == [1, 2, 0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_labeller_appends_in_the_dialect_of_an_existing_file(encoding):
    directory = write_frames("")
    (directory / "1.png").rename(directory / "=1;é.png")
    (directory / "2.png").unlink()
    text = 'Série 007\nNote;File;Class\n"größer; =A1";0.PNG;no fabric\n'
    (directory / "Labels.CSV").write_bytes(text.encode(encoding))
    figure = Figure()
    labeller = LabellingWindow(directory, figure)
    KeyEvent("key_press_event", figure.canvas, "b")._process()
    assert labeller.label_count == 1
    assert (directory / "Labels.CSV").read_bytes() == f'{text};"./=1;é.png";all fabric\n'.encode(encoding)
    assert load_tactile_samples(directory, "edge", (60, 80)).classes.tolist() == [0, 2]
