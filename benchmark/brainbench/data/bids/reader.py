"""Opens a BIDS tree, imported or a lab's own, as one dataset per language."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from brainbench.data.bids.cohorts import group_cohorts
from brainbench.data.bids.index import BidsIndex, Scan
from brainbench.data.bids.manifest import HIGH_PASS_SECONDS, Manifest, geometry_paths, read_manifest
from brainbench.data.bids.names import has_raw_name
from brainbench.data.bids.runs import (
    Recording,
    group_repeats,
    read_bold,
    read_recording,
    run_confounds,
    surveyed,
)
from brainbench.data.bids.units import find_units
from brainbench.data.dataset import Dataset, Run, Subject, choose_subjects
from brainbench.data.formats.word_files import NoWordsError
from brainbench.data.words import WordTable
from brainbench.errors import DataError
from brainbench.files import digest, file_digest
from brainbench.progress import say

# Raise it with any change to how a lab's own tree is read.
_IN_PLACE_VERSION = 2
RAW_NOTE = (
    "The BOLD is named as raw data is: unless it was preprocessed under that name, head motion "
    "is not corrected."
)


@dataclass(frozen=True)
class _Member:
    """`checksums` has every file read. `signatures` maps that of each scan's values to its file."""

    subject: Subject
    runs: tuple[Run, ...]
    checksums: dict[Path, str]
    signatures: dict[str, Path]


def read_bids(
    root: Path, subjects: Sequence[str] | None = None, space: str | None = None
) -> list[Dataset]:
    """One dataset per language, of these subjects or all. `space` chooses in a lab's own tree."""
    root = root.resolve()
    manifest = read_manifest(root)
    index = BidsIndex(root, None if manifest else space)
    name = manifest.name if manifest else root.name
    present = list(dict.fromkeys(scan.entities["sub"] for scan in index.scans))
    labels = choose_subjects(name, present, subjects)
    spoken = _recordings(index, [scan for scan in index.scans if scan.entities["sub"] in labels])
    subset = len(labels) < len({*present, *(manifest.subjects if manifest else ())})
    bilingual = len(spoken) > 1 or bool(manifest and manifest.bilingual)
    datasets = []
    for language, found in sorted(spoken.items()):
        members = [_member(index, manifest, label, own) for label, own in found.items()]
        part = f"{name}-{language}" if bilingual else name
        dataset = _dataset(part, index, manifest, members, subset)
        if len(labels) < len(present):
            dataset = replace(dataset, with_all_subjects=partial(_whole, root, space, language))
        datasets.append(dataset)
    return datasets


def _whole(root: Path, space: str | None, language: str) -> Dataset:
    return next(found for found in read_bids(root, None, space) if found.language == language)


def _recordings(index: BidsIndex, scans: Sequence[Scan]) -> dict[str, dict[str, list[Recording]]]:
    """Language -> subject -> the scans that have words."""
    found: dict[str, dict[str, list[Recording]]] = {}
    tables: dict[str, WordTable] = {}
    wordless: list[tuple[Scan, NoWordsError]] = []
    tasks = set()
    for scan in scans:
        try:
            recording = read_recording(index, scan, tables)
        except NoWordsError as error:
            wordless.append((scan, error))
            continue
        tasks.add(scan.entities.get("task"))
        by_subject = found.setdefault(recording.run.stimulus.language, {})
        by_subject.setdefault(scan.entities["sub"], []).append(recording)
    for scan, problem in wordless:
        # A whole task without words is rest or a localiser; one run without them is a fault.
        if not found or scan.entities.get("task") in tasks:
            raise problem
    if skipped := sorted({scan.entities.get("task", "") for scan, _ in wordless}):
        say(f"Left out, for having no words: task {', '.join(skipped)}")
    return found


def _member(
    index: BidsIndex, manifest: Manifest | None, label: str, recordings: Sequence[Recording]
) -> _Member:
    units = find_units(index, [recording.scan for recording in recordings])
    inputs = [*units.files, *(path for recording in recordings for path in recording.inputs)]
    with ThreadPoolExecutor() as pool:
        checksums = dict(zip(inputs, pool.map(file_digest, inputs), strict=True))
    if manifest is None:
        recordings = [surveyed(recording, units.in_files) for recording in recordings]
    runs = group_repeats(recordings)
    parcels, mapper, flatmap = (
        path if path.is_file() else None for path in geometry_paths(index.root, label)
    )
    ignores_mask = manifest is not None and manifest.mask_saw_scored_stories
    subject = Subject(
        label=label,
        scored=np.ones_like(units.scored) if ignores_mask else units.scored,
        regions=units.regions,
        read=partial(
            read_bold, {run.name: (run.rows, rs) for run, rs in runs.items()}, units.in_files
        ),
        grid_file=recordings[0].scan.files[0],
        grid_indices=units.in_files[0],
        parcels_file=parcels,
        mapper_file=mapper,
        flatmap_file=flatmap,
        confounds=run_confounds(runs),
    )
    signatures = {r.signature or checksums[r.scan.files[0]]: r.scan.files[0] for r in recordings}
    return _Member(subject, tuple(runs), checksums, signatures)


def _dataset(
    name: str, index: BidsIndex, manifest: Manifest | None, members: list[_Member], subset: bool
) -> Dataset:
    if len({run.stimulus.tr for member in members for run in member.runs}) > 1:
        raise DataError(f"the runs of {name} differ in their TR. Score each TR as its own dataset.")
    is_format_1 = manifest is not None and manifest.format_version == 1
    version = 1 if is_format_1 else _IN_PLACE_VERSION
    origins, contents, n_edited = [], [], 0
    for member in members:
        label, checksums = member.subject.label, list(member.checksums.values())
        design = digest([run.fingerprint for run in member.runs])
        contents.append((label, design, checksums))
        origin = _import_sources(index.root, manifest, member)
        origins.append((label, design, origin or (version, checksums)))
        if manifest and not origin:
            n_edited += 1
    notes = list(manifest.notes if manifest else ())
    if n_edited:
        notes.append(f"The files of {n_edited} subjects were changed after the import.")
    if has_raw_name(index.scans[0].entities):
        notes.append(RAW_NOTE)
    if duplicate := _duplicate(members):
        # What an earlier release imported must still open.
        if not is_format_1:
            raise DataError(f"{duplicate}\nGive each subject its own files, or leave one out.")
        notes.append(duplicate)
    high_pass = manifest.high_pass_seconds if manifest else HIGH_PASS_SECONDS
    reliable_units = manifest.reliable_units if manifest else None
    settings = (high_pass, reliable_units)
    return Dataset(
        name=name,
        language=members[0].runs[0].stimulus.language,
        cohorts=group_cohorts([(member.subject, member.runs) for member in members]),
        data_hash=digest(origins) if is_format_1 else digest(origins, settings),
        files_hash=digest(contents, settings),
        simulated=bool(manifest and manifest.simulated),
        subset=subset or bool(manifest and manifest.subset),
        notes=tuple(notes),
        high_pass_seconds=high_pass,
        reliable_units=reliable_units,
    )


def _duplicate(members: Sequence[_Member]) -> str | None:
    seen: dict[str, tuple[str, Path]] = {}
    for member in members:
        for signature, path in member.signatures.items():
            label, first = seen.setdefault(signature, (member.subject.label, path))
            if label != member.subject.label:
                return (
                    f"sub-{label} and sub-{member.subject.label} have identical BOLD "
                    f"({first.name} and {path.name})."
                )
    return None


def _import_sources(root: Path, manifest: Manifest | None, member: _Member) -> str | None:
    """The digest of a subject's sources, provided that its files are still as they were written."""
    if manifest is None or member.subject.label not in manifest.subjects:
        return None
    receipt = manifest.subjects[member.subject.label]
    written = {root / name: checksum for name, checksum in receipt.files.items()}
    intact = member.checksums.items() <= written.items() and all(map(Path.is_file, written))
    return receipt.sources if intact else None
