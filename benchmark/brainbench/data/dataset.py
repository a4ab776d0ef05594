"""A dataset as the rest of the package sees it. BOLD stays on disk until it is asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from brainbench.data.stories import story_names
from brainbench.errors import UsageError
from brainbench.files import digest
from brainbench.stimulus import Stimulus

Role = Literal["tune", "fit", "test"]


@dataclass(frozen=True, eq=False)
class Run:
    """One run or story. Only the volumes in `rows` are fitted and scored.

    `censored` volumes, counted as `rows` are, keep their place and are left out of fit and score.
    """

    name: str
    stimulus: Stimulus
    rows: range
    role: Role | None = None
    censored: tuple[int, ...] = ()

    @property
    def fingerprint(self) -> str:
        parts = (self.name, self.rows.start, self.rows.stop, self.role, self.stimulus.fingerprint)
        return digest(*parts, *self.censored)


@dataclass(frozen=True, eq=False)
class Subject:
    """One participant's units (voxels, vertices or parcels), which are the same in every run.

    `read(run_name, units)` gives BOLD as it is stored: (n_repeats, len(run.rows), len(units)).
    It may hold NaN and constant units. `read` can be pickled, for other processes.
    `confounds` maps a run's name to each repeat's (len(run.rows), n_confounds), where it has any.
    For brain maps, units are the `grid_indices` of the image `grid_file`, or the labels from 1
    up of `parcels_file`, or the columns of the voxel-to-fsaverage matrix in `mapper_file`.
    `flatmap_file` holds the subject's own `Flatmap`.
    """

    label: str
    scored: NDArray[np.bool_]
    regions: Mapping[str, NDArray[np.bool_]]
    read: Callable[[str, NDArray[np.intp]], NDArray[np.float32]]
    grid_file: Path | None = None
    grid_indices: NDArray[np.intp] | None = None
    parcels_file: Path | None = None
    mapper_file: Path | None = None
    flatmap_file: Path | None = None
    confounds: Mapping[str, Sequence[NDArray[np.float64]]] = field(default_factory=dict)

    @property
    def n_units(self) -> int:
        return len(self.scored)


@dataclass(frozen=True, eq=False)
class Cohort:
    """Subjects who had the same runs with the same timing, and so share one design matrix."""

    runs: tuple[Run, ...]
    subjects: tuple[Subject, ...]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Recordings in one language.

    `data_hash` is the same wherever the same sources were imported, and goes in the record.
    `files_hash` follows the bytes on this disk, and keys the cache. Both cover the chosen subjects.
    `subset` marks fewer subjects or other units than the full published dataset has.
    `notes` are shown with every score, such as that an importer is unchecked on the real release.
    `high_pass_seconds` is the cut-off period of the filter that scoring applies; 0 for none.
    With `reliable_units`, each fold scores that many of a subject's `scored` units: those that the
    other subjects predict best on its training rows. `with_all_subjects` reopens a subset whole.
    """

    name: str
    language: str
    cohorts: tuple[Cohort, ...]
    data_hash: str
    files_hash: str
    simulated: bool = False
    subset: bool = False
    notes: tuple[str, ...] = ()
    high_pass_seconds: float = 0.0
    reliable_units: int | None = None
    with_all_subjects: Callable[[], "Dataset"] | None = None

    @property
    def subjects(self) -> tuple[Subject, ...]:
        return tuple(subject for cohort in self.cohorts for subject in cohort.subjects)

    @property
    def runs(self) -> tuple[Run, ...]:
        return tuple(run for cohort in self.cohorts for run in cohort.runs)

    @property
    def texts(self) -> list[Stimulus]:
        """Each distinct sequence of words once, however many subjects and runs had it."""
        first: dict[str, Stimulus] = {}
        for run in self.runs:
            first.setdefault(run.stimulus.text_hash, run.stimulus)
        return list(first.values())

    @property
    def n_rows(self) -> int:
        """The most that any subject has."""
        return max(sum(len(run.rows) for run in cohort.runs) for cohort in self.cohorts)

    def story_of(self, run: Run) -> str:
        """The same for runs that share much of their text, whatever their names and timing."""
        return self._stories[run.stimulus.text_hash]

    @cached_property
    def _stories(self) -> dict[str, str]:
        return story_names(self.texts)

    def with_runs(self, names: Sequence[str]) -> "Dataset":
        """Only these runs, in the dataset's own order. Subjects who had none of them go."""
        present = list(dict.fromkeys(run.name for run in self.runs))
        if unknown := [name for name in names if name not in present]:
            raise UsageError(
                f"{self.name} has no run {unknown[0]!r}. Its runs: {', '.join(present)}."
            )
        if len(kept := sorted(set(names))) == len(present):
            return self
        cohorts = (
            replace(c, runs=tuple(r for r in c.runs if r.name in kept)) for c in self.cohorts
        )
        whole = self.with_all_subjects
        return replace(
            self,
            cohorts=tuple(cohort for cohort in cohorts if cohort.runs),
            data_hash=digest(self.data_hash, kept),
            files_hash=digest(self.files_hash, kept),
            subset=True,
            notes=(*self.notes, f"Only {len(kept)} of the {len(present)} runs are used."),
            with_all_subjects=partial(_with_runs, whole, kept) if whole else None,
        )


def _with_runs(open_whole: Callable[[], Dataset], names: Sequence[str]) -> Dataset:
    return open_whole().with_runs(names)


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
