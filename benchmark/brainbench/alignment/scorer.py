"""Fits any features to a cohort's responses. Models, controls and baselines all come here."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np
import torch
from torch import Tensor

from brainbench.alignment.design import RANKED, Candidates, Design, Measure
from brainbench.alignment.gradient_head import GradientHead
from brainbench.alignment.responses import Units
from brainbench.alignment.tally import Tally
from brainbench.data.dataset import Dataset, Subject
from brainbench.encoding.folds import Fold
from brainbench.encoding.nested import Curve, ReadoutKind, Ridge, Selection, choose
from brainbench.encoding.predictors import Predictors
from brainbench.encoding.responses import Responses
from brainbench.encoding.scoring import HeldOut, Readout, score_fold
from brainbench.errors import DataError
from brainbench.progress import track
from brainbench.protocol import Protocol
from brainbench.training.exposure import TuningStep


@dataclass(frozen=True)
class Fit:
    """The folds that chose one candidate, and their settings. `matrix` is (n_rows, n_columns)."""

    candidate: int
    matrix: Tensor
    selections: Mapping[Fold, Selection]


class Scorer:
    """Some folds of a design, and each subject's `wanted` units in them."""

    def __init__(self, design: Design, folds: Sequence[Fold], wanted: Sequence[Units]) -> None:
        self.design, self.folds, self.wanted = design, folds, wanted

    @property
    def responses(self) -> Responses:
        return self._loaded[0]

    @property
    def units(self) -> list[Units]:
        """The wanted units that are alive. They are the columns of `responses`."""
        return self._loaded[1]

    def columns(self) -> Iterator[tuple[Subject, Units, range]]:
        start = 0
        for subject, units in zip(self.design.subjects, self.units, strict=True):
            yield subject, units, range(start, start + len(units))
            start += len(units)

    def key(self, fold: Fold) -> str:
        """Names a fold among those of all cohorts."""
        return fold_key(self.design.subjects[0], fold)

    @cached_property
    def kind(self) -> ReadoutKind:
        protocol = self.design.protocol
        if protocol.readout == "adamw":
            return GradientHead(protocol, [columns for _, _, columns in self.columns()])
        return Ridge(protocol.penalties, per_unit=protocol.readout == "ridge_per_unit")

    def fit(
        self,
        candidates: Candidates,
        measure: Measure = RANKED,
        folds: Sequence[Fold] | None = None,
        curve: Curve | None = None,
    ) -> list[Fit]:
        """Each fold's choice of candidate and penalty, made on what remains under the measure."""
        folds, nuisance = folds or self.folds, self.design.nuisance(measure)
        builders = list(candidates.items())
        predictors = (
            (key, Predictors(build(), nuisance, folds))
            for key, build in (track(builders, "Fitting layers") if curve else builders)
        )
        chosen: dict[int, dict[Fold, Selection]] = {}
        choices = choose(predictors, self.responses, folds, self.kind, curve)
        for fold, (key, selection) in zip(folds, choices, strict=True):
            chosen.setdefault(key, {})[fold] = selection
        return [Fit(key, candidates[key](), selections) for key, selections in chosen.items()]

    def fit_at(
        self, candidates: Candidates, layers: Mapping[str, int], folds: Sequence[Fold] | None = None
    ) -> list[Fit]:
        """With each fold's layer given, by the fold's key."""
        return [
            fit
            for layer, group in self.by_layer(layers, folds or self.folds).items()
            for fit in self.fit({layer: candidates[layer]}, folds=group)
        ]

    def by_layer(self, layers: Mapping[str, int], folds: Iterable[Fold]) -> dict[int, list[Fold]]:
        groups: dict[int, list[Fold]] = {}
        for fold in folds:
            groups.setdefault(layers[self.key(fold)], []).append(fold)
        return groups

    def readouts(self, fits: Sequence[Fit], measure: Measure) -> Iterator[tuple[Fold, Readout]]:
        for fit in fits:
            predictors = Predictors(fit.matrix, self.design.nuisance(measure), [*fit.selections])
            for fold, selection in fit.selections.items():
                yield fold, self.kind.readout(predictors, self.responses, fold, selection)

    def held_out(self, fits: Sequence[Fit], measure: Measure, with_null: bool = False) -> HeldOut:
        nuisance, blocks = self.design.nuisance(measure), self.design.blocks.of_row
        per_fold = (
            score_fold(readout, self.responses, fold, nuisance, blocks, with_null)
            for fold, readout in self.readouts(fits, measure)
        )
        return reduce(add, per_fold)

    def tally(self, held_out: HeldOut, among: Mapping[str, np.ndarray] | None = None) -> Tally:
        """Means over each subject's units and regions. `among` masks a subject's units further."""
        tally = Tally()
        for subject, units, columns in self.columns():
            kept = np.ones(len(units), dtype=bool) if among is None else among[subject.label][units]
            regions = {name: kept & mask[units] for name, mask in subject.regions.items()}
            tally.add(subject.label, held_out, self.design.blocks.names, columns, kept, regions)
        return tally

    @cached_property
    def _loaded(self) -> tuple[Responses, list[Units]]:
        subjects = self.design.subjects
        wanted = list(zip(subjects, self.wanted, strict=True))
        responses, alive = self.design.reader.load(wanted, self.design.device)
        for subject, units in zip(subjects, alive, strict=True):
            if not len(units):
                raise DataError(
                    f"every scored unit of sub-{subject.label} is constant or holds NaN.\n"
                    "Mend its files, or leave it out with --subjects."
                )
        return responses, alive


@dataclass(frozen=True)
class Scoring:
    """A dataset under a protocol. `chosen_units` has each fold's own units, by `fold_key`."""

    dataset: Dataset
    protocol: Protocol
    device: torch.device
    history: Sequence[TuningStep] = ()
    chosen_units: Mapping[str, Units] | None = None

    def designs(self) -> Iterator[Design]:
        for cohort in self.dataset.cohorts:
            yield Design(self.dataset, cohort, self.protocol, self.device)

    def scorers_of(self, design: Design) -> Iterator[Scorer]:
        """One for all folds or, where each has its own units, one for each."""
        folds = design.splits.unread_folds(self.history)
        if self.chosen_units is None:
            yield Scorer(design, folds, [np.flatnonzero(s.scored) for s in design.subjects])
            return
        for fold in folds:
            yield Scorer(
                design, [fold], [self.chosen_units[fold_key(s, fold)] for s in design.subjects]
            )

    def scorers(self) -> Iterator[Scorer]:
        for design in self.designs():
            yield from self.scorers_of(design)


def fold_key(subject: Subject, fold: Fold) -> str:
    return f"{subject.label}: {fold.name}"
