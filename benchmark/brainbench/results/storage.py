"""Result records on disk, and the per-unit maps that lie beside them."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from brainbench.errors import RecordError, invalid_fields
from brainbench.files import atomic_path, digest, write_text
from brainbench.results.bilingual import BilingualStudy
from brainbench.results.record import SCHEMA_VERSION, Result
from brainbench.results.scores import Record

MAX_RECORD_BYTES = 20_000_000
# Keyed "<dataset>/<measure>/<subject>"; one value per unit, NaN where a unit has none.
Maps = Mapping[str, NDArray[np.float32]]
# JSON strings hold no raw newline, so this can match nothing inside one.
_NUMBER_LIST = re.compile(r"\[\n[-+.,0-9e\s]+\]")
_OWNER = "record"


def to_json(record: Record) -> str:
    """Indented JSON with each list of numbers on one line."""
    text = record.model_dump_json(indent=1)
    return _NUMBER_LIST.sub(lambda match: "".join(match[0].split()), text) + "\n"


def write_result(
    result: Result | BilingualStudy, path: str | Path, maps: Maps | None = None
) -> None:
    path = Path(path)
    if maps:
        with atomic_path(maps_path(path)) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, **maps, **{_OWNER: np.array(_identity(result))})
    write_text(path, to_json(result))


def read_result(path: str | Path) -> Result:
    record = read_record(Path(path))
    if not isinstance(record, Result):
        raise RecordError(f"{path} is a bilingual study, which only `brainbench report` reads.")
    return record


def read_record(path: Path) -> Result | BilingualStudy:
    try:
        if path.stat().st_size > MAX_RECORD_BYTES:
            raise RecordError(f"{path} is larger than a record may be ({MAX_RECORD_BYTES} bytes).")
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise RecordError(f"cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise RecordError(f"{path} is not JSON: {error}") from error
    version = content.get("schema_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > SCHEMA_VERSION:
        raise RecordError(
            f"{path} has schema version {version}, and this brainbench reads up to "
            f"{SCHEMA_VERSION}. Upgrade brainbench."
        )
    try:
        is_study = version is not None and "study" in content
        return (BilingualStudy if is_study else Result).model_validate(content)
    except ValidationError as error:
        raise RecordError(f"{path} is not a result record: {invalid_fields(error)}") from error


def result_path(result: Result, folder: Path) -> Path:
    """A name of its own for each model, protocol and content: only a rerun replaces a record."""
    content = result.model_dump(mode="json", include={"datasets", "downstream"})
    tag = digest(result.model.weights_hash, result.protocol_hash, result.environment.dtype, content)
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", result.model.name.replace("/", "__")).lstrip(".-")
    return folder / f"{name[:100]}-{tag[:8]}.json"


def study_path(study: BilingualStudy, folder: Path) -> Path:
    return folder / f"bilingual-{digest(study.model_dump(exclude={'created'}))[:8]}.json"


def maps_path(record_path: Path) -> Path:
    return record_path.with_suffix(".maps.npz")


def read_maps(result: Result | BilingualStudy, record_path: Path) -> Maps:
    """The maps written with this record; empty if there are none, or they are another run's."""
    path = maps_path(record_path)
    if not path.is_file():
        return {}
    try:
        with np.load(path, allow_pickle=False) as archive:
            maps = dict(archive)
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise RecordError(f"{path} is damaged. Delete it, or run the evaluation again.") from error
    return maps if str(maps.pop(_OWNER, "")) == _identity(result) else {}


def _identity(result: Result | BilingualStudy) -> str:
    return digest(result.protocol_hash, result.created.isoformat())
