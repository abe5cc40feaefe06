"""HDF5 files as this package writes and reads them."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
from isal import isal_zlib

from touchgym.storage.atomic import write_atomically
from touchgym.storage.formats import FileFormat
from touchgym.storage.migrations import Fields
from touchgym.storage.versions import get_package_versions

VECTOR_ROWS_PER_CHUNK = 64


def write_header(file: h5py.File, file_format: FileFormat, versions: Mapping[str, str] | None = None) -> None:
    """Write the format's name and version, and `versions`; by default those of this process's packages."""
    file.attrs.update(file_format.make_header() | {"versions": json.dumps(versions or get_package_versions())})


@contextmanager
def create_file(path: Path, file_format: FileFormat, versions: Mapping[str, str] | None = None) -> Iterator[h5py.File]:
    """Yield a new file with its header. It is built in memory, because HDF5 does not recover from a full disk."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        write_header(file, file_format, versions)
        yield file
    with write_atomically(path) as partial_path:
        partial_path.write_bytes(buffer.getbuffer())


@contextmanager
def open_file(path: Path, file_format: FileFormat) -> Iterator[h5py.File]:
    """Yield a file of `file_format`, open for reading. Damage found in the block raises a ValueError naming `path`."""
    path.open("rb").close()  # raises the specific OSError for a missing or unreadable file
    if not h5py.is_hdf5(path):
        raise ValueError(f"{path} is not a touchgym {file_format.name} file: it is not HDF5")
    try:
        with h5py.File(path, "r") as file:
            file_format.get_pending_migrations(path, file.attrs)
            yield file
    except (OSError, KeyError, RuntimeError, json.JSONDecodeError, isal_zlib.error) as error:  # type: ignore[misc]
        raise ValueError(f"{path} is cut short or damaged: {error}") from None


def read_attributes(file: h5py.File, file_format: FileFormat, json_keys: Iterable[str] = ()) -> Fields:
    """Return the attributes of `file`, validated and migrated. `json_keys` names those that are stored as JSON text."""
    attributes = dict(file.attrs)
    for key in ("versions", *json_keys):
        attributes[key] = json.loads(str(attributes[key]))
    return file_format.migrate_fields(Path(file.filename), attributes)


def write_array(file: h5py.File, name: str, array: np.ndarray) -> None:
    """Store an array with checksums. A stack of images gets one gzip chunk per frame, for random access.

    HDF5's compressor would take as long as simulating the images; ISA-L writes the same format several times faster.
    """
    if array.ndim <= 2:
        file.create_dataset(name, data=array, fletcher32=True)
        return
    dataset = file.create_dataset(name, array.shape, array.dtype, chunks=(1, *array.shape[1:]), compression="gzip")
    for index, frame in enumerate(np.ascontiguousarray(array)):
        _write_frame(dataset, index, frame)


def create_resizable_dataset(file: h5py.File, name: str, row: np.ndarray) -> h5py.Dataset:
    """Return an empty dataset for rows with the shape and dtype of `row`, in the layout of `write_array`."""
    is_image = row.ndim >= 2
    filters = {"compression": "gzip"} if is_image else {"fletcher32": True}
    chunks = (1 if is_image else VECTOR_ROWS_PER_CHUNK, *row.shape)
    return file.create_dataset(name, (0, *row.shape), row.dtype, maxshape=(None, *row.shape), chunks=chunks, **filters)


def append_row(dataset: h5py.Dataset, row: np.ndarray) -> None:
    index = len(dataset)
    dataset.id.set_extent((index + 1, *row.shape))
    if row.ndim >= 2:
        _write_frame(dataset, index, np.ascontiguousarray(row, dataset.dtype))
    else:
        dataset[index] = row


def _write_frame(dataset: h5py.Dataset, index: int, frame: np.ndarray) -> None:
    compressed = isal_zlib.compress(frame.data.cast("B"), 1)
    dataset.id.write_direct_chunk(_get_chunk_offset(index, frame), compressed)


def read_array(dataset: h5py.Dataset, row: int | None = None) -> np.ndarray:
    """Return all of `dataset`, or one `row`. ISA-L decompresses per-frame chunks several times faster than HDF5."""
    shape = dataset.shape
    has_gzip_frames = (
        dataset.chunks == (1, *shape[1:])
        and dataset.id.get_create_plist().get_nfilters() == 1
        and dataset.compression == "gzip"
    )
    if not has_gzip_frames:
        return dataset[() if row is None else row]
    indices = range(shape[0]) if row is None else [row]
    frames = np.empty((len(indices), *shape[1:]), dataset.dtype)
    for frame, index in zip(frames, indices, strict=True):
        skipped_filter_mask, chunk = dataset.id.read_direct_chunk(_get_chunk_offset(index, frame))
        if not skipped_filter_mask:
            chunk = isal_zlib.decompress(chunk, bufsize=frame.nbytes)
        frame.ravel()[:] = np.frombuffer(chunk, frame.dtype)
    return frames if row is None else frames[0]


def _get_chunk_offset(index: int, frame: np.ndarray) -> tuple[int, ...]:
    return (index,) + (0,) * frame.ndim
