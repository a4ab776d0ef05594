"""Arrays from .npy files and from tables of numbers. Loading one never runs its code."""

import codecs
import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from brainbench.data.text import parse_number, read_text, require_content, split_lines
from brainbench.errors import DataError, first_line

MAX_TABLE_BYTES = 2_000_000_000
_TIME_COLUMNS = frozenset({"time", "t", "tr", "volume", "frame", "index", "onset", "timepoint"})
_RECONSTRUCT = np.zeros(0).__reduce__()[0]
_PLAIN_DATA = {
    ("numpy.core.multiarray", "_reconstruct"): _RECONSTRUCT,
    ("numpy._core.multiarray", "_reconstruct"): _RECONSTRUCT,
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("_codecs", "encode"): lambda text, _: codecs.encode(text, "latin1"),
}


class _DataOnlyUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _PLAIN_DATA:
            raise pickle.UnpicklingError(f"loading it would run code ({module}.{name})")
        return _PLAIN_DATA[module, name]


def load_npy(path: Path) -> NDArray[Any]:
    """Numbers are mapped, not read. Pickled objects may be plain containers and arrays only."""
    try:
        with require_content(path).open("rb") as file:
            is_first_format = np.lib.format.read_magic(file) == (1, 0)
            formats = np.lib.format
            header = (
                formats.read_array_header_1_0 if is_first_format else formats.read_array_header_2_0
            )
            if header(file)[2].hasobject:
                return np.asarray(_DataOnlyUnpickler(file, encoding="latin1").load())
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    except (ValueError, TypeError, EOFError, pickle.UnpicklingError) as error:
        raise DataError(
            f"{path} was not loaded: {first_line(error)}.\nSave a plain array with numpy.save."
        ) from error


def read_number_table(path: Path) -> tuple[NDArray[np.float32], list[str] | None]:
    """A volumes-by-units table, and its column names if any. An index or time column is dropped."""
    lines = split_lines(read_text(path, MAX_TABLE_BYTES))
    lines = [line for line in lines if line.strip('\t,; "') and not line.startswith("#")]
    last = lines[-1] if lines else ""
    separator = next((mark for mark in ("\t", ";", ", ") if mark in last), None)
    separator = separator or ("," if "," in last and " " not in last.strip() else None)
    first = next((i for i, line in enumerate(lines) if _is_data(line, separator)), None)
    if first is None:
        raise DataError(f"{path} holds no rows of numbers.")
    body = "\n".join(lines[first:])
    try:
        frame = pd.read_csv(
            io.StringIO(body),
            sep=separator[0] if separator else r"\s+",
            header=None,
            skipinitialspace=True,
            decimal="," if "," in body and not (separator or "").startswith(",") else ".",
            dtype=float,
        )
    except ValueError as error:
        raise DataError(f"{path} is not a table of numbers: {first_line(error)}") from error
    values = frame.to_numpy()
    names = _cells(lines[first - 1], separator) if first else []
    if values.shape[1] > 1 and _counts_up(values[0, 1:], step=1):
        values = values[1:]  # the column numbers that pandas writes as a header
    named = len(names) == values.shape[1]
    keep = ~np.isnan(values).all(0) | np.array([bool(name) for name in names] if named else False)
    keep[: max(np.flatnonzero(keep), default=0)] = True
    for column in range(min(2, len(keep) - 1)):
        if _counts_up(values[:, column]) or (named and names[column].lower() in _TIME_COLUMNS):
            keep[column] = False
    kept_names = [name for name, kept in zip(names, keep, strict=True) if kept] if named else None
    return values[:, keep].astype(np.float32), kept_names


def _cells(line: str, separator: str | None) -> list[str]:
    return [cell.strip(' "') for cell in line.split(separator and separator[0])]


def _is_data(line: str, separator: str | None) -> bool:
    return all(parse_number(cell) is not None for cell in _cells(line, separator))


def _counts_up(values: NDArray[np.float64], step: float | None = None) -> bool:
    steps = np.diff(values)
    return (
        len(steps) > 0 and steps[0] > 0 and np.allclose(steps, step or steps[0], rtol=1e-3, atol=0)
    )
