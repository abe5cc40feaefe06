"""A window in which to label tactile frames: two clicks on an edge, or a key for a frame without one."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path

from matplotlib.backend_bases import Event, KeyEvent, MouseButton, MouseEvent
from matplotlib.figure import Figure

from touchgym.data.external.tactile_labels import (
    COLUMNS,
    MIN_POINT_DISTANCE,
    POINT_COLUMN_NAMES,
    find_labels_file,
    read_depth_image,
    read_labels,
)
from touchgym.storage.atomic import write_atomically
from touchgym.storage.filenames import IMAGE_SUFFIXES, FileResolver, list_files
from touchgym.storage.tables import encode_with_row

CLASS_BY_KEY = {"n": "no fabric", "b": "all fabric"}
HELP_TEXT = "Click two points on the edge.  n: no fabric,  b: all fabric,  space: skip,  u: undo"
CSV_HEADER = ",".join(column.name for column in COLUMNS).encode() + b"\r\n"


@dataclass(frozen=True)
class FileEdit:
    before: bytes
    after: bytes


class LabellingWindow:
    """Shows the images that labels.csv lacks. Each label is saved at once, and existing rows are not changed."""

    def __init__(self, directory: Path, figure: Figure) -> None:
        self._path = find_labels_file(directory)
        self._figure = figure
        rows = read_labels(self._path).rows if self._has_content() else []
        resolver = FileResolver(directory, IMAGE_SUFFIXES)
        paths = [resolver.find_path(row.get_text("file"), row.location) for row in rows if row.get_text("file")]
        labelled_paths = {path.absolute() for path in paths if path}
        self._images = [path for path in list_files(directory, IMAGE_SUFFIXES) if path.absolute() not in labelled_paths]
        if not self._images:
            raise ValueError(f"{directory} has no images left to label")
        self._edits: list[FileEdit | None] = []  # one for each image shown so far; None if it was skipped
        self._axes = figure.add_subplot()
        figure.canvas.mpl_connect("button_press_event", self._handle_click)
        figure.canvas.mpl_connect("key_press_event", self._handle_key)
        self._show_image()

    @property
    def label_count(self) -> int:
        return sum(edit is not None for edit in self._edits)

    @property
    def _is_finished(self) -> bool:
        return len(self._edits) == len(self._images)

    def _has_content(self) -> bool:
        return self._path.exists() and self._path.stat().st_size > 0

    def _show_image(self, message: str = HELP_TEXT) -> None:
        self._coordinates: list[float] = []
        self._axes.clear()
        title = "All done; close the window, or press u" if message == HELP_TEXT else message
        if not self._is_finished:
            path = self._images[len(self._edits)]
            self._axes.imshow(read_depth_image(path), cmap="gray")
            title = f"{path.name} ({len(self._edits) + 1} of {len(self._images)})\n{message}"
        self._axes.set_title(title, fontsize=9, parse_math=False)
        self._figure.canvas.draw_idle()

    def _handle_click(self, event: Event) -> None:
        if not isinstance(event, MouseEvent) or event.xdata is None or event.ydata is None:
            return
        is_zooming = getattr(self._figure.canvas.toolbar, "mode", "")
        if event.button != MouseButton.LEFT or event.dblclick or is_zooming or self._is_finished:
            return
        point = [round(event.xdata, 1), round(event.ydata, 1)]
        if self._coordinates and math.dist(self._coordinates, point) < MIN_POINT_DISTANCE:
            return
        self._coordinates += point
        self._axes.plot(*point, "r+", scalex=False, scaley=False)
        self._figure.canvas.draw_idle()
        if len(self._coordinates) == len(POINT_COLUMN_NAMES):
            self._save_label("edge", dict(zip(POINT_COLUMN_NAMES, self._coordinates, strict=True)))

    def _handle_key(self, event: Event) -> None:
        key = event.key if isinstance(event, KeyEvent) else None
        if key == "u":
            self._undo_label()
        elif key in CLASS_BY_KEY and not self._is_finished:
            self._save_label(CLASS_BY_KEY[key], {})
        elif key == " " and not self._is_finished:
            self._edits.append(None)
            self._show_image()

    def _save_label(self, class_name: str, coordinates: dict[str, float]) -> None:
        """Append a row to the file's current content, which another program may have changed."""
        # The "./" keeps a spreadsheet from interpreting the name as a formula.
        name = f"./{self._images[len(self._edits)].name}"
        values: dict[str, str | float] = {"file": name, "class": class_name, **coordinates}
        try:
            if not self._has_content():
                self._write_file(CSV_HEADER)
            edit = FileEdit(self._path.read_bytes(), encode_with_row(read_labels(self._path), values))
            self._write_file(edit.after)
        except (OSError, ValueError) as error:
            self._show_image(f"The label was not saved: {error}")
            return
        self._edits.append(edit)
        self._show_image()

    def _undo_label(self) -> None:
        """Discard a pending first click, or else the last label or skip."""
        if self._edits and not self._coordinates:
            if edit := self._edits[-1]:
                if self._path.read_bytes() != edit.after:
                    self._show_image(f"Cannot undo: another program changed {self._path.name}")
                    return
                self._write_file(edit.before)
            self._edits.pop()
        self._show_image()

    def _write_file(self, content: bytes) -> None:
        """Replace the file's content, keeping its permissions and any symbolic link to it."""
        path = self._path.resolve()
        with write_atomically(path, overwrite=True) as temporary_path:
            temporary_path.write_bytes(content)
            if path.exists():
                shutil.copymode(path, temporary_path)


def label_frames(directory: Path) -> int:
    """Open the window, and return how many images were labelled in it."""
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(9, 7))
    window = LabellingWindow(directory, figure)
    if figure.canvas.required_interactive_framework is None:
        raise ValueError("labelling needs a display, and a toolkit that matplotlib can use, such as Tk")
    pyplot.show()
    return window.label_count
