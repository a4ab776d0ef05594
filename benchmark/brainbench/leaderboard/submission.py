"""Puts a record at its place among the submissions, or adds its scores to the entry there."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from brainbench.errors import RecordError
from brainbench.files import write_text
from brainbench.leaderboard.rules import (
    BOARD_DATASETS,
    declaration_problems,
    eligibility_problems,
    entry_path,
)
from brainbench.leaderboard.validation import MAX_ENTRY_BYTES
from brainbench.progress import say
from brainbench.results.record import DatasetResult, Declaration, Result
from brainbench.results.storage import read_result, to_json


def submittable(result: Result) -> Result:
    """The record without a lab's own datasets, which stay private. Raises if it is not eligible."""
    kept = {name: d for name, d in result.datasets.items() if name in BOARD_DATASETS or d.simulated}
    if own := [name for name in result.datasets if name not in kept]:
        say(f"Left out, as not published datasets: {', '.join(own)}")
    public = result.model_copy(update={"datasets": kept, "notes": []})
    _refuse(eligibility_problems(public))
    return public


def submit(result: Result, declaration: Declaration, folder: Path, replace: bool = False) -> Path:
    entry = submittable(result).model_copy(update={"declaration": declaration})
    path = folder / entry_path(entry)
    if path.exists() and not replace:
        entry = _merged(read_result(path), entry)
    _refuse([*eligibility_problems(entry), *declaration_problems(entry)])
    if len((text := to_json(entry)).encode()) > MAX_ENTRY_BYTES:
        _refuse([f"it is larger than {MAX_ENTRY_BYTES} bytes"])
    write_text(path, text)
    return path


def git_commands(result: Result, path: Path) -> list[str]:
    branch = f"submit/{path.parent.name}-{path.stem[:8]}"
    commands = (
        ["git", "switch", "-c", branch],
        ["git", "add", "--", str(path)],
        ["git", "commit", "-m", f"Submit {result.model.name}"],
        ["git", "push", "-u", "origin", branch],
    )
    return [shlex.join(command) for command in commands]


def _refuse(problems: Iterable[str]) -> None:
    if found := list(problems):
        raise RecordError("this record cannot be submitted:\n" + "\n".join(f"  {p}" for p in found))


def _merged(old: Result, new: Result) -> Result:
    """Scores already in the entry stay as they are."""
    differing = [
        name
        for name, differs in (
            ("weights", old.model.weights_hash != new.model.weights_hash),
            ("dtype", old.environment.dtype != new.environment.dtype),
            ("protocol version", old.protocol_hash != new.protocol_hash),
            *(
                (f"data for {name}", _rests_on(d) != _rests_on(new.datasets.get(name, d)))
                for name, d in old.datasets.items()
            ),
        )
        if differs
    ]
    if differing:
        raise RecordError(f"the existing entry has other {', '.join(differing)}. Use --replace.")
    datasets = new.datasets | {
        name: new.datasets.get(name, found).model_copy(
            update={k: v for k, v in found if v or v == 0}
        )
        for name, found in old.datasets.items()
    }
    downstream = {
        track: new.downstream.get(track, {}) | old.downstream.get(track, {})
        for track in old.downstream | new.downstream
    }
    if (datasets, downstream) == (old.datasets, old.downstream):
        say("The entry already has all of these scores, and keeps them. To overwrite: --replace")
        return old.model_copy(update={"declaration": new.declaration})
    earlier = [e for e in (*old.earlier_environments, old.environment) if e != new.environment]
    return new.model_copy(
        update={"datasets": datasets, "downstream": downstream, "earlier_environments": earlier}
    )


def _rests_on(dataset: DatasetResult) -> tuple[str, str]:
    return dataset.data_hash, dataset.split_hash
