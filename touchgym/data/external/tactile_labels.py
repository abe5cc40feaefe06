"""A user's own tactile frames: a directory of depth images, and a CSV file of their labels."""

import math
import re
from pathlib import Path

import cv2
import imageio.v3 as iio
import numpy as np

from touchgym.config import validation
from touchgym.specs.cloth_gripper import PAD_SIZE
from touchgym.specs.tactile_samples import CLASSES_BY_NETWORK, FRAME_COUNTS, TactileSamples, get_pixel_coordinates
from touchgym.storage.filenames import IMAGE_SUFFIXES, FileResolver, list_files
from touchgym.storage.table_headers import PIXEL_UNITS, Column, describe_missing_columns, format_titles
from touchgym.storage.tables import PLAIN_NUMBER, Row, Table, read_table

LABELS_FILENAME = "labels.csv"
POINT_COLUMN_NAMES = ("x1", "y1", "x2", "y2")
MIN_POINT_DISTANCE = 2.0  # pixels
POINT_QUALIFIERS = {"1": ("start", "from", "a", "p1", "point 1"), "2": ("end", "to", "b", "p2", "point 2")}


def _make_point_column(axis: str, number: str) -> Column:
    qualifiers = POINT_QUALIFIERS[number]
    aliases = [*(axis + qualifier for qualifier in qualifiers), *(qualifier + axis for qualifier in qualifiers)]
    return Column(axis + number, aliases, PIXEL_UNITS, is_required=False)


COLUMNS = (
    Column("file", ("image", "filename", "name", "path", "image name", "image path", "file path")),
    Column("class", ("label", "category"), is_required=False),
    *(_make_point_column(axis, number) for number in "12" for axis in "xy"),
)


def read_depth_image(path: Path) -> np.ndarray:
    """Return a greyscale depth image, scaled to [0, 1]."""
    try:
        image = iio.imread(path, plugin="pillow", index=0, rotate=True)
    except (OSError, SyntaxError) as error:
        raise ValueError(f"{path} is not an image, or is cut short: {error}") from None
    if image.ndim == 3:
        if image.shape[2] > 2 and np.ptp(image[..., :3], axis=2).mean() > 2:
            raise ValueError(f"{path} is in colour; the networks take greyscale images of the gel's depth")
        image = image[..., 0]
    if image.dtype.kind != "u":
        raise ValueError(f"{path} holds {image.dtype} values; save it as an 8-bit or 16-bit PNG")
    return image.astype(np.float32) / np.iinfo(image.dtype).max


def find_labels_file(directory: Path) -> Path:
    """Return the path of labels.csv in any letter case, whether or not it exists."""
    return FileResolver(directory).find_path(LABELS_FILENAME, str(directory)) or directory / LABELS_FILENAME


def read_labels(path: Path) -> Table:
    """Read a labels file. Raise ValueError if it has coordinates under titles that are not recognized."""
    table = read_table(path, COLUMNS)
    missing = [name for name in POINT_COLUMN_NAMES if name not in table.matches]
    if 0 < len(missing) < len(POINT_COLUMN_NAMES):
        raise ValueError(describe_missing_columns(path, table.header, missing))
    if missing and (titles := _find_coordinate_titles(table)):
        raise ValueError(
            f"{path}, line {table.header.line_number}: the header has no columns {', '.join(POINT_COLUMN_NAMES)}. "
            f"Rename {format_titles(titles)} if they are the edge's points; otherwise add those four columns, empty"
        )
    return table


def _find_coordinate_titles(table: Table) -> list[str]:
    """Return the titles of the unmatched columns that may hold two points, as four numbers or in one cell each."""
    matched_indices = {match.index for match in table.header.matches}
    numeric_titles = []
    for index, title in enumerate(table.header.titles):
        if index in matched_indices:
            continue
        cells = [record[index] for record in table.records.values()]
        if any(re.fullmatch(r"[(\[].*\d\s*[,; ]\s*\d.*[)\]]", cell) for cell in cells):
            return [title]
        if any(map(PLAIN_NUMBER.fullmatch, cells)):
            numeric_titles.append(title)
    return numeric_titles if len(numeric_titles) >= len(POINT_COLUMN_NAMES) else []


def load_tactile_samples(directory: Path, network: str, size: tuple[int, int]) -> TactileSamples:
    """Load the labelled frames. For the grasp network, each row names a directory with one closing's five frames."""
    labels_path = find_labels_file(directory)
    if not labels_path.exists():
        raise ValueError(f"{directory} has no {LABELS_FILENAME}; write one, or run `touchgym cloth label {directory}`")
    table = read_labels(labels_path) if network == "edge" else read_table(labels_path, COLUMNS)
    if not table.records:
        raise ValueError(f"{table.path} has no rows")
    resolver = FileResolver(directory, IMAGE_SUFFIXES)
    labelled_paths = set()
    depths = []
    classes = []
    edges = []
    for row in table.rows:
        path = resolver.resolve_path(row.get_text("file"), row.location)
        if path in labelled_paths:
            raise ValueError(f"{row.location}: {row.get_text('file')!r} is labelled twice")
        labelled_paths.add(path)
        frame_paths = list_files(path, IMAGE_SUFFIXES) if path.is_dir() else [path]
        if len(frame_paths) != FRAME_COUNTS[network]:
            raise ValueError(
                f"{row.location}: the {network} network takes {FRAME_COUNTS[network]} images, "
                f"and {path} has {len(frame_paths)}"
            )
        frames = list(map(read_depth_image, frame_paths))
        has_points = not all(map(row.is_missing, POINT_COLUMN_NAMES))
        classes.append(_parse_class(row, network, has_points))
        edges.append(_parse_edge(row, frames[-1]) if has_points else (math.nan, math.nan))
        depths.append([cv2.resize(frame, size[::-1], interpolation=cv2.INTER_AREA) for frame in frames])
    return TactileSamples(np.array(depths, np.float16), np.array(classes), np.array(edges, np.float32))


def _parse_class(row: Row, network: str, has_points: bool) -> int:
    name = re.sub(r"[\s_-]+", " ", row.get_keyword("class"))
    if not name and not has_points:
        cause = "class is empty" if "class" in row.table.matches else "the header has no column class"
        raise ValueError(f"{row.location}: {cause}, and the row has no points")
    name = validation.validate_choice(f"class at {row.location},", name or "edge", CLASSES_BY_NETWORK[network])
    if has_points and name != "edge":
        raise ValueError(f"{row.location}: two points mark an edge, but the class is {name}")
    return CLASSES_BY_NETWORK[network].index(name)


def _parse_edge(row: Row, depth: np.ndarray) -> tuple[float, float]:
    """Return the offset and angle of the edge through the row's points. The fabric is on the deeper side."""
    pixels = np.array([row.parse_number(name) for name in POINT_COLUMN_NAMES]).reshape(2, 2)
    size = np.array(depth.shape[::-1])
    if (pixels < -1).any() or (pixels > size).any() or math.dist(*pixels) < MIN_POINT_DISTANCE:
        raise ValueError(
            f"{row.location}: the points must be at least {MIN_POINT_DISTANCE:g} pixels apart, "
            f"inside this {size[0]} x {size[1]} image"
        )
    start, end = ((pixels + 0.5) / size - 0.5) * PAD_SIZE[::-1]
    normal = (end - start)[::-1] * (1, -1) / math.dist(start, end)
    signed_distances = np.stack(get_pixel_coordinates(depth.shape), axis=2) @ normal - start @ normal
    is_near_line = np.abs(signed_distances) < PAD_SIZE[1] / 8
    negative_side_depths = depth[is_near_line & (signed_distances < 0)]
    positive_side_depths = depth[is_near_line & (signed_distances > 0)]
    if not negative_side_depths.size or not positive_side_depths.size:
        raise ValueError(f"{row.location}: the points lie along the image's border, so they mark no edge")
    if negative_side_depths.mean() < positive_side_depths.mean():
        normal = -normal
    return float(start @ normal), math.atan2(normal[1], normal[0])
