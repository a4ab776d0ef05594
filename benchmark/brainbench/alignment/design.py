"""The seam. Before it there are words in time or in sentences; after it, only rows."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from brainbench.alignment import low_level
from brainbench.alignment.blocks import Blocks
from brainbench.alignment.resampling import add_delays, delay_indices
from brainbench.alignment.responses import ResponseReader
from brainbench.alignment.splits import Splits
from brainbench.data.dataset import Cohort, Dataset
from brainbench.encoding.matrices import standardise
from brainbench.encoding.nuisance import Nuisance
from brainbench.protocol import Protocol
from brainbench.stimulus import Stimulus

Measure = Literal["plain", "beyond_word_rate", "beyond_low_level"]
MEASURES: tuple[Measure, ...] = ("plain", "beyond_word_rate", "beyond_low_level")
RANKED: Measure = "beyond_low_level"
# Gives layer -> (n_volumes, n_features): word features, resampled but not yet delayed.
VolumeFeatures = Callable[[Stimulus], Mapping[int, NDArray[np.float32]]]
# Layer, or whatever else the inner folds choose among -> makes its (n_rows, n_columns).
Candidates = Mapping[int, Callable[[], Tensor]]


class Design:
    """A cohort's rows: their nuisance columns, the groups held out, and the blocks resampled."""

    def __init__(
        self, dataset: Dataset, cohort: Cohort, protocol: Protocol, device: torch.device
    ) -> None:
        self.subjects, self.runs, self.device = cohort.subjects, cohort.runs, device
        self.splits = Splits(dataset, cohort, protocol)
        self.protocol, self._texts = self.splits.protocol, dataset.texts
        self.reader = ResponseReader(self.splits, dataset.high_pass_seconds, cohort.subjects[0])
        self._delayed = delay_indices(
            [run.stimulus.n_volumes for run in self.runs],
            [run.rows for run in self.runs],
            self.splits.delays,
        )
        self._nuisances: dict[Measure, Nuisance] = {}

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(self.splits)

    def matrix(
        self,
        per_run: Iterable[NDArray[np.float32]],
        scaled_like: Iterable[NDArray[np.float32]] = (),
    ) -> Tensor:
        """Each run's (n_volumes, n_features), standardised and delayed: (n_rows, n_columns).

        Columns are scaled so that the kernel is their mean product: one grid of penalties fits all.
        With `scaled_like`, the means and spreads are those of these other features.
        """
        values = np.concat([*scaled_like, *per_run])
        start = len(values) - sum(run.stimulus.n_volumes for run in self.runs)
        # Powers of two are exact, and keep the squares of huge or tiny features in range.
        values = np.ldexp(values, -np.frexp(np.maximum(values.max(0), -values.min(0)))[1])
        reference = torch.arange(start, device=self.device) if start else None
        volumes = standardise(torch.from_numpy(values).to(self.device), reference)[start:]
        volumes *= (len(self._delayed) * volumes.shape[1]) ** -0.5
        return add_delays(volumes, self._delayed)

    def candidates(self, features: VolumeFeatures) -> Candidates:
        per_run = [features(run.stimulus) for run in self.runs]

        def builder(layer: int) -> Callable[[], Tensor]:
            return lambda: self.matrix(layers[layer] for layers in per_run)

        return {layer: builder(layer) for layer in per_run[0]}

    @cached_property
    def word_rate(self) -> Tensor:
        return self.matrix(low_level.word_rate(run.stimulus, self.protocol) for run in self.runs)

    @cached_property
    def low_level(self) -> Tensor:
        """Within a run that is cut, position cannot be learnt, and the filter removes it."""
        counts = low_level.word_counts(self._texts)
        columns = self.matrix(
            low_level.word_properties(run.stimulus, self.protocol, counts) for run in self.runs
        )
        if self.splits.held_out == "blocks":
            return columns
        position = torch.from_numpy(np.concat([low_level.position(run) for run in self.runs]))
        scaled = standardise(position).to(columns) * columns.shape[1] ** -0.5
        return torch.cat([columns, scaled], dim=1)

    def nuisance(self, measure: Measure) -> Nuisance:
        if measure not in self._nuisances:
            if measure == "plain":
                found = Nuisance(torch.zeros(len(self.splits.usable), 0, device=self.device))
            else:
                columns = self.word_rate if measure == "beyond_word_rate" else self.low_level
                found = Nuisance(columns, self.reader.filtered_alike(columns))
            self._nuisances[measure] = found
        return self._nuisances[measure]
