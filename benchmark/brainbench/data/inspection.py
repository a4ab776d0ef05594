"""What `data check` finds: how a dataset was understood, and what looks wrong in it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from brainbench.data.dataset import Dataset, Run, live_units
from brainbench.data.timing import PLAUSIBLE_SECONDS, Timing, judge, lag_curve
from brainbench.progress import track

_LEAST_SHARE_OF_SCAN_WITH_WORDS = 0.6


@dataclass
class Findings:
    """`problems` would make a score wrong; `remarks` deserve a look."""

    timing: Timing
    n_scored: int = 0
    problems: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def inspect_dataset(dataset: Dataset) -> Findings:
    curves: dict[str, list[NDArray[np.float64]]] = {}
    dead, n_scored = {}, 0
    pairs = [(cohort, subject) for cohort in dataset.cohorts for subject in cohort.subjects]
    for cohort, subject in track(pairs, f"Checking {dataset.name}"):
        alive = np.ones(subject.scored.sum(), dtype=bool)
        for run in cohort.runs:
            bold = subject.read(run.name, np.flatnonzero(subject.scored))
            live = live_units(bold)
            alive &= live
            if live.any():
                curve = lag_curve(run, bold[:, :, live].mean(0))
                for scope in ("the data", f"run {run.name}", f"sub-{subject.label}"):
                    curves.setdefault(scope, []).append(curve)
        dead[subject.label] = (int((~alive).sum()), len(alive))
        n_scored += len(alive)
    tr = dataset.runs[0].stimulus.tr
    timings = {
        scope: judge(np.mean(found, axis=0), tr, scope != "the data")
        for scope, found in curves.items()
    }
    findings = Findings(timings.get("the data", Timing(0.0, "unclear")), n_scored)
    _note_timing(findings, timings)
    for label, (n_dead, n_units) in dead.items():
        if n_dead:
            notes = findings.problems if n_dead == n_units else findings.remarks
            notes.append(
                f"sub-{label}: {n_dead} of {n_units} scored units are dead (NaN or constant)."
            )
    findings.remarks += dict.fromkeys(note for run in dataset.runs for note in _coverage(run))
    return findings


def _note_timing(findings: Findings, timings: dict[str, Timing]) -> None:
    low, high = PLAUSIBLE_SECONDS
    wrong = [scope for scope, timing in timings.items() if timing.verdict == "wrong"]
    for scope in wrong[:1] if findings.timing.verdict == "wrong" else wrong:
        lag = timings[scope].lag_seconds
        findings.problems.append(
            f"In {scope}, BOLD follows the words by {lag:g} s, not by {low:g} to {high:g} s. The "
            f"word times are probably off: add about {lag - (low + high) / 2:+.0f} s (--offset)."
        )
    if findings.timing.verdict == "unclear":
        findings.remarks.append(
            "Word rate predicts BOLD at no lag clearly, so the timing is unconfirmed. Check the "
            "TR and the offset. Words shown at a fixed pace also give this."
        )


def _coverage(run: Run) -> list[str]:
    stimulus, notes = run.stimulus, []
    inside = stimulus.words_in(range(stimulus.n_volumes))
    if n_outside := len(stimulus.words) - len(inside):
        notes.append(
            f"Run {run.name}: {n_outside} words lie outside the scan ({inside.start} before it)."
        )
    volumes = stimulus.word_volumes.clip(run.rows.start, run.rows.stop)
    if (share := (volumes[-1] - volumes[0]) / len(run.rows)) < _LEAST_SHARE_OF_SCAN_WITH_WORDS:
        notes.append(
            f"Run {run.name}: words span only {share:.0%} of the scored volumes. Check the TR, "
            "and that the array is not transposed."
        )
    return notes
