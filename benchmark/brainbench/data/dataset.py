"""A dataset as the rest of the package sees it. BOLD stays on disk until it is asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from brainbench.errors import UsageError
from brainbench.files import digest
from brainbench.stimulus import Stimulus

Role = Literal["tune", "fit", "test"]


@dataclass(frozen=True, eq=False)
class Run:
    """One run or story. Only the volumes in `rows` are fitted and scored."""

    name: str
    stimulus: Stimulus
    rows: range
    role: Role | None = None

    @property
    def story(self) -> str:
        """The same for runs of the same words, whatever their names and timing."""
        return digest(self.stimulus.words)[:16]

    @property
    def fingerprint(self) -> str:
        return digest(
            self.name, self.rows.start, self.rows.stop, self.role, self.stimulus.fingerprint
        )


@dataclass(frozen=True, eq=False)
class Subject:
    """One participant's units (voxels, vertices or parcels), which are the same in every run.

    `read(run_name, units)` gives filtered, unscaled BOLD: (n_repeats, len(run.rows), len(units)).
    It may hold NaN and constant units. `read` can be pickled, for other processes.
    For brain maps, units are the `grid_indices` of the image `grid_file`, or the labels from 1
    up of `parcels_file`, or the columns of the voxel-to-fsaverage matrix in `mapper_file`.
    """

    label: str
    scored: NDArray[np.bool_]
    regions: Mapping[str, NDArray[np.bool_]]
    read: Callable[[str, NDArray[np.intp]], NDArray[np.float32]]
    grid_file: Path | None = None
    grid_indices: NDArray[np.intp] | None = None
    parcels_file: Path | None = None
    mapper_file: Path | None = None

    @property
    def n_units(self) -> int:
        return len(self.scored)


@dataclass(frozen=True, eq=False)
class Cohort:
    """Subjects who had the same runs with the same timing, and so share one design matrix.

    `units_chosen_on_bold`: the scored units were picked on every run but the test story.
    """

    runs: tuple[Run, ...]
    subjects: tuple[Subject, ...]
    units_chosen_on_bold: bool = False


@dataclass(frozen=True, eq=False)
class Dataset:
    """Recordings in one language.

    `data_hash` is the same wherever the same sources were imported, and goes in the record.
    `files_hash` follows the bytes on this disk, and keys the cache. Both cover the chosen subjects.
    `subset` marks fewer subjects or other units than the full published dataset has.
    `notes` are shown with every score, such as that an importer is unchecked on the real release.
    """

    name: str
    language: str
    cohorts: tuple[Cohort, ...]
    data_hash: str
    files_hash: str
    simulated: bool = False
    subset: bool = False
    notes: tuple[str, ...] = ()

    @property
    def subjects(self) -> tuple[Subject, ...]:
        return tuple(subject for cohort in self.cohorts for subject in cohort.subjects)

    @property
    def runs(self) -> tuple[Run, ...]:
        return tuple(run for cohort in self.cohorts for run in cohort.runs)


def choose_subjects(name: str, present: Sequence[str], wanted: Sequence[str] | None) -> list[str]:
    """The wanted labels, or all, in the dataset's own order."""
    labels = {str(label).removeprefix("sub-") for label in wanted or present}
    if unknown := sorted(labels - set(present)):
        raise UsageError(
            f"{name} has no subject {', '.join(unknown)}. Its subjects: {', '.join(present)}."
        )
    return [label for label in present if label in labels]


def live_units(bold: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The units of (n_repeats, n_rows, n_units) that are finite and vary in every repeat."""
    low, high = bold.min(1), bold.max(1)
    return np.asarray((np.isfinite(low) & np.isfinite(high) & (low < high)).all(0))
