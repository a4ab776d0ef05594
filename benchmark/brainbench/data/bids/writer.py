"""Writes one subject's recordings, words and regions as BIDS files."""

import csv
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from mne_bids import BIDSPath
from numpy.typing import NDArray
from scipy import sparse

from brainbench.data.bids.manifest import REGION_JOINER, SIDECAR_KEY, RunNotes, geometry_paths
from brainbench.data.dataset import Run
from brainbench.data.flatmap import Flatmap
from brainbench.errors import DataError

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Grid:
    """Where units lie: the true voxels of `mask` (x, y, z), in file order, x fastest."""

    mask: Mask
    affine: NDArray[np.float64]

    @classmethod
    def flat(cls, n_units: int) -> "Grid":
        return cls(np.ones((n_units, 1, 1), dtype=bool), np.eye(4))

    def cropped(self) -> "Grid":
        corners = np.argwhere(self.mask)
        low, high = corners.min(0), corners.max(0) + 1
        affine = self.affine.copy()
        affine[:3, 3] += affine[:3, :3] @ low
        return Grid(self.mask[tuple(map(slice, low, high))], affine)

    def image(self, values: NDArray[Any]) -> Any:
        """(n_units,) as a volume, or (n_volumes, n_units) as a series."""
        painted = values
        if not self.mask.all():
            painted = np.zeros((*values.shape[:-1], self.mask.size), values.dtype)
            painted[..., self.mask.ravel(order="F")] = values
        data = painted.T.reshape(*self.mask.shape, *values.shape[:-1], order="F")
        # NIfTI-1 counts no further than 32767 along an axis.
        is_flat = self.mask.shape[1:] == (1, 1)
        kind: Any = nib.Nifti2Image if is_flat else nib.Nifti1Image
        image = kind(data, self.affine)
        image.header.set_xyzt_units("mm", "sec")
        return image


@dataclass(frozen=True)
class SubjectData:
    """`runs` yields unfiltered BOLD, (n_repeats, len(run.rows), n_units), one run at a time.

    A row that is NaN in every unit is censored, besides those in `run.censored`.
    `parcels` is an image whose label k marks unit k - 1. `mapper` is (n_vertices, n_units).
    """

    runs: Iterable[tuple[Run, NDArray[np.float32]]]
    grid: Grid
    regions: Mapping[str, Mask] = field(default_factory=dict)
    scored: Mask | None = None
    parcels: Any = None
    mapper: Any = None
    flatmap: Flatmap | None = None


def bids_label(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "", text)


def write_subject(root: Path, label: str, subject: SubjectData, bilingual: bool) -> None:
    grid = subject.grid.cropped()
    n_units = int(grid.mask.sum())
    for run, repeats in subject.runs:
        if repeats.shape[1:] != (len(run.rows), n_units):
            raise DataError(
                f"sub-{label}, {run.name} has {repeats.shape[1]} volumes of {repeats.shape[2]} "
                f"units, where {len(run.rows)} of {n_units} were expected."
            )
        for repeat, bold in enumerate(repeats, 1):
            path = _path(root, label, "func").update(
                task=bids_label(run.name),
                acquisition=bids_label(run.stimulus.language) if bilingual else None,
                run=repeat if len(repeats) > 1 else None,
            )
            blank = np.flatnonzero(np.isnan(bold).all(1)) + run.rows.start
            censored = sorted({*blank.tolist(), *filter(run.rows.__contains__, run.censored)})
            if len(censored) == len(run.rows):
                raise DataError(f"sub-{label}, {run.name}: every scored volume is censored.")
            image = grid.image(bold.astype(np.float32, copy=False))
            _write_run(path, replace(run, censored=tuple(censored)), image)
    _write_mask(root, label, "brain", grid.image(np.ones(n_units, np.uint8)))
    scored = np.ones(n_units, bool) if subject.scored is None else subject.scored
    _write_mask(root, label, "scored", grid.image(scored.astype(np.uint8)))
    if subject.regions:
        _write_regions(root, label, grid, subject.regions)
    parcels_path, mapper_path, flatmap_path = geometry_paths(root, label)
    if any(part is not None for part in (subject.parcels, subject.mapper, subject.flatmap)):
        parcels_path.parent.mkdir(parents=True, exist_ok=True)
    if subject.parcels is not None:
        subject.parcels.to_filename(parcels_path)
    if subject.mapper is not None:
        sparse.save_npz(mapper_path, sparse.csr_array(subject.mapper, dtype=np.float32))
    if subject.flatmap:
        subject.flatmap.save(flatmap_path)


def _path(root: Path, label: str, datatype: str) -> Any:
    return BIDSPath(root=root, subject=label, datatype=datatype, check=False).mkdir()


def _named(path: Any, description: str | None, suffix: str, extension: str) -> Path:
    path = path.copy().update(description=description, suffix=suffix, extension=extension)
    return Path(path.directory, path.basename)


def _anatomical(root: Path, label: str, description: str, suffix: str, extension: str) -> Path:
    return _named(_path(root, label, "anat"), description, suffix, extension)


def _write_run(path: Any, run: Run, image: Any) -> None:
    stimulus = run.stimulus
    image.header.set_zooms((*image.header.get_zooms()[:3], stimulus.tr))
    # Uncompressed, because unzipping would take longer than fitting a model.
    bold_file = _named(path, "preproc", "bold", ".nii")
    if bold_file.exists():
        raise DataError(
            f"the run {run.name!r} and an earlier one would both be stored as {bold_file.name}.\n"
            "Give them names that differ in their Latin letters or digits."
        )
    image.to_filename(bold_file)
    notes = RunNotes(
        name=run.name,
        n_volumes=stimulus.n_volumes,
        first_row=run.rows.start,
        role=run.role,
        censored=run.censored,
        passages=stimulus.passages,
    )
    _write_json(
        _named(path, "preproc", "bold", ".json"),
        TaskName=path.task,
        RepetitionTime=stimulus.tr,
        SkullStripped=True,
        NumberOfVolumesDiscardedByUser=run.rows.start,
        Language=stimulus.language,
        **{SIDECAR_KEY: notes.model_dump(exclude_defaults=True)},
    )
    # BIDS counts time from the first volume in the file.
    onsets = (stimulus.onsets - run.rows.start * stimulus.tr).round(8)
    rows = zip(onsets.tolist(), stimulus.durations.tolist(), stimulus.words, strict=True)
    _write_table(_named(path, None, "events", ".tsv"), ("onset", "duration", "word"), rows)
    _write_json(_named(path, None, "events", ".json"), word={"Description": "The word presented."})


def _write_mask(root: Path, label: str, description: str, image: Any) -> None:
    image.to_filename(_anatomical(root, label, description, "mask", ".nii.gz"))


def _write_regions(root: Path, label: str, grid: Grid, regions: Mapping[str, Mask]) -> None:
    names = np.array([name.replace(REGION_JOINER, "/") for name in regions])
    # The reversal numbers regions that do not overlap in their own order.
    membership = np.c_[np.zeros(len(names), bool), np.stack(list(regions.values()))][::-1].T
    combinations, indices = np.unique(membership, axis=0, return_inverse=True)
    image = grid.image(indices[1:].astype(np.int32))
    image.to_filename(_anatomical(root, label, "regions", "dseg", ".nii.gz"))
    rows = [(i, REGION_JOINER.join(names[row[::-1]])) for i, row in enumerate(combinations) if i]
    _write_table(_anatomical(root, label, "regions", "dseg", ".tsv"), ("index", "name"), rows)


def _write_table(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows([header, *rows])


def _write_json(path: Path, **fields: object) -> None:
    path.write_text(json.dumps(fields, indent=2) + "\n", encoding="utf-8")
