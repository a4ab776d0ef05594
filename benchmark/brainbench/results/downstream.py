"""The record of one GLUE or CLUE task."""

from typing import Annotated, Literal

from pydantic import Field

from brainbench.results.scores import Label, Record, Sha256

Track = Literal["finetune", "probe"]


class DownstreamScore(Record):
    """Fractions, not percentages. `score` is the mean of `seeds`, each in the task's `metric`.

    `spread` is their standard deviation; `standard_error` is that of the validation set.
    `partial` marks other data than the task's official rows. `data_revision` is a Hub commit.
    """

    score: float
    metric: Label
    metrics: dict[Label, float]
    seeds: Annotated[list[float], Field(min_length=1)]
    spread: float | None
    standard_error: float
    baseline: float
    beats_baseline: bool
    n_examples: int
    n_train: int
    partial: bool
    data_hash: Sha256
    data_revision: Label | None = None


def clears_baseline(score: float, standard_error: float, baseline: float) -> bool:
    """Only a score whose whole 95% interval lies above the baseline beats it."""
    return score - 1.96 * standard_error > baseline
