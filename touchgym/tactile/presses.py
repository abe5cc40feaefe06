"""Loading of a directory of images of a ball pressed on a real gel, with their contact circles."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np

from touchgym.storage.filenames import IMAGE_SUFFIXES, FileResolver, list_files
from touchgym.storage.table_headers import PIXEL_UNITS, Column, set_column_titles
from touchgym.storage.tables import Row, read_table
from touchgym.tactile.press_detection import Circle, detect_press

BLANK_NAMES = ("blank", "background")
WORKING_WIDTH = 640  # wider images are reduced to this
MAX_IMAGES = 1000
MIN_RADIUS = 3  # pixels
COLUMNS = (
    Column("file", ("filename", "image", "photo", "name", "path", "img", "img name", "image name", "image path")),
    Column("x", ("centre x", "center x", "x centre", "x center", "cx"), PIXEL_UNITS),
    Column("y", ("centre y", "center y", "y centre", "y center", "cy"), PIXEL_UNITS),
    Column("radius", ("r",), PIXEL_UNITS),
)


@dataclass(frozen=True)
class Press:
    name: str
    image: np.ndarray  # uint8 RGB
    circle: Circle


@dataclass(frozen=True)
class PressDataset:
    blank: np.ndarray
    presses: list[Press]
    undetected_names: list[str]  # of the images that show no press
    has_table: bool  # False if the circles were detected


def read_presses(
    directory: Path, table: Path | None = None, blank: Path | None = None, columns: Mapping[str, str] | None = None
) -> PressDataset:
    """Load the images at working size. Circles come from `table`, the directory's one CSV file, or else detection.

    `columns` maps names in COLUMNS to the table's own titles.
    """
    image_paths = list_files(directory, IMAGE_SUFFIXES)
    if len(image_paths) > MAX_IMAGES:
        raise ValueError(f"{directory} holds {len(image_paths)} images, over the limit of {MAX_IMAGES}")
    blank_path = _find_blank(directory, image_paths, blank)
    table = table or _find_table(directory)
    if columns and table is None:
        raise ValueError(f"--columns needs a table, and {directory} has no CSV file; name it with --table")
    original_blank = _read_image(blank_path)
    height, width = original_blank.shape[:2]
    blank_image = _reduce_image(original_blank)
    circles = _read_circles(table, columns or {}, directory, blank_path, (height, width)) if table else {}
    presses = []
    undetected_names = []
    for path in circles if table else [path for path in image_paths if not path.samefile(blank_path)]:
        image = _read_image(path)
        if image.shape != original_blank.shape:
            size = f"{image.shape[1]} x {image.shape[0]}"
            raise ValueError(f"{path} is {size}, but {blank_path.name} is {width} x {height}")
        image = _reduce_image(image)
        name = str(path.relative_to(directory) if path.is_relative_to(directory) else path)
        if circle := circles[path].scale_by(image.shape[1] / width) if table else detect_press(image, blank_image):
            presses.append(Press(name, image, circle))
        else:
            undetected_names.append(name)
    return PressDataset(blank_image, presses, undetected_names, has_table=table is not None)


def _find_blank(directory: Path, image_paths: list[Path], blank: Path | None) -> Path:
    if blank is not None:
        return blank if blank.is_file() else FileResolver(directory, IMAGE_SUFFIXES).resolve_path(str(blank), "--blank")
    candidates = [path for path in image_paths if path.stem.lower() in BLANK_NAMES]
    if len(candidates) != 1:
        raise ValueError(
            f"{directory} has {len(candidates)} images named {' or '.join(BLANK_NAMES)}; "
            "name the image of the untouched gel with --blank"
        )
    return candidates[0]


def _find_table(directory: Path) -> Path | None:
    paths = list_files(directory, (".csv",))
    if len(paths) > 1:
        raise ValueError(f"{directory} holds several CSV files; name the one with the presses by --table")
    return paths[0] if paths else None


def _read_image(path: Path) -> np.ndarray:
    data = np.fromfile(path, np.uint8)
    image = cv2.imdecode(data, cv2.IMREAD_COLOR_RGB) if data.size else None
    if image is None:
        raise ValueError(f"{path} is truncated or is not an image")
    return image


def _reduce_image(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    if width <= WORKING_WIDTH:
        return image
    return cv2.resize(image, (WORKING_WIDTH, round(height * WORKING_WIDTH / width)), interpolation=cv2.INTER_AREA)


def _read_circles(
    table: Path, titles: Mapping[str, str], directory: Path, blank_path: Path, image_size: tuple[int, int]
) -> dict[Path, Circle]:
    advice = "name the table's own titles with --columns, as in --columns x=u y=v"
    rows = read_table(table, set_column_titles(COLUMNS, titles), missing_column_advice=advice).rows
    if len(rows) > MAX_IMAGES:
        raise ValueError(f"{table} has {len(rows)} rows, over the limit of {MAX_IMAGES}")
    resolver = FileResolver(directory, IMAGE_SUFFIXES)
    circles = {}
    for row in rows:
        name = row.get_text("file")
        if PureWindowsPath(name).stem.lower() in BLANK_NAMES:
            continue
        path = resolver.resolve_path(name, row.location)
        if path in circles:
            raise ValueError(f"{row.location}: {name!r} is listed twice")
        if not path.samefile(blank_path):
            circles[path] = _parse_circle(row, image_size)
    return circles


def _parse_circle(row: Row, image_size: tuple[int, int]) -> Circle:
    height, width = image_size
    circle = Circle(*map(row.parse_number, Circle._fields))
    if not (0 <= circle.x <= width and 0 <= circle.y <= height and MIN_RADIUS <= circle.radius <= min(image_size) / 2):
        raise ValueError(
            f"{row.location}: a circle at ({circle.x:g}, {circle.y:g}) of radius {circle.radius:g} does not fit a "
            f"{width} x {height} image; use pixels"
        )
    return circle
