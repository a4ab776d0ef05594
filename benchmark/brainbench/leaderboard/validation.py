"""Reads a submissions folder and checks every file in it. Nothing there is ever run."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from brainbench.errors import RecordError
from brainbench.leaderboard.rules import declaration_problems, eligibility_problems, entry_path
from brainbench.results.record import Result
from brainbench.results.storage import read_result

MAX_ENTRY_BYTES = 2_000_000
SCHEMA_FILE = "schema.json"
_MOST_PROBLEMS_SHOWN = 100


@dataclass(frozen=True)
class Entry:
    path: Path
    result: Result
    sha256: str


def schema_text() -> str:
    return json.dumps(Result.model_json_schema(), indent=1) + "\n"


def load_entries(path: Path) -> list[Entry]:
    """The entries of a submissions folder, or one entry's file. Raises with every problem found."""
    if not path.exists() and not path.is_symlink():
        raise RecordError(f"{path} does not exist.")
    is_folder = path.is_dir() and not path.is_symlink()
    entries, problems = [], []
    # rglob lists a link to a folder without following it.
    for file in sorted(path.rglob("*")) if is_folder else [path]:
        if file.is_symlink():
            problems.append(f"{file}: it is a symbolic link")
        elif not file.is_dir() and file != path / SCHEMA_FILE:
            try:
                entries.append(_entry(file, path if is_folder else None))
            except RecordError as error:
                problems.append(str(error))
    first_with: dict[tuple[str, str], Entry] = {}
    for entry in entries:
        for identity in (entry.result.model.weights_hash, str(entry.path).lower()):
            if (
                first := first_with.setdefault((entry.result.protocol.name, identity), entry)
            ) is not entry:
                problems.append(f"{entry.path}: it is a duplicate of {first.path}")
    if problems:
        raise RecordError(
            "not fit for the leaderboard:\n" + "\n".join(problems[:_MOST_PROBLEMS_SHOWN])
        )
    return entries


def _entry(file: Path, root: Path | None) -> Entry:
    if not file.is_file() or file.suffix != ".json":
        raise RecordError(f"{file}: only result records (.json) belong here")
    if file.stat().st_size > MAX_ENTRY_BYTES:
        raise RecordError(f"{file}: it is larger than {MAX_ENTRY_BYTES} bytes")
    result = read_result(file)
    problems = [*eligibility_problems(result), *declaration_problems(result)]
    expected = entry_path(result).parts
    found = file.relative_to(root).parts if root else file.absolute().parts[-len(expected) :]
    if not problems and found != expected:
        problems.append(f"it is misplaced; its path is submissions/{entry_path(result)}")
    if problems:
        raise RecordError("\n".join(f"{file}: {problem}" for problem in problems))
    return Entry(file, result, hashlib.sha256(file.read_bytes()).hexdigest())
