"""Held-out r and predictions for each unit, scored or not."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from brainbench.alignment.design import RANKED, Design, VolumeFeatures
from brainbench.alignment.responses import Units
from brainbench.alignment.scorer import Fit, Scorer, Scoring
from brainbench.data.dataset import Subject
from brainbench.encoding.folds import Fold
from brainbench.encoding.nested import Ridge
from brainbench.encoding.predictors import Predictors
from brainbench.encoding.responses import Responses
from brainbench.encoding.scoring import Readout, summed_r

UnitValues = NDArray[np.float32]


class UnitMaps:
    """Adds up a value per unit over held-out segments, though folds may score different units."""

    def __init__(self) -> None:
        self._sums: dict[str, NDArray[np.float64]] = {}

    def add(self, scorer: Scorer, sums: Tensor) -> None:
        """`sums` (n_units,) is weighted, and over all the scorer's segments."""
        weight = sum(sum(fold.weights) for fold in scorer.folds)
        for subject, units, columns in scorer.columns():
            own = self._sums.setdefault(subject.label, np.zeros((2, subject.n_units)))
            own[0, units] += sums[columns.start : columns.stop].numpy()
            own[1, units] += weight

    def totals(self, label: str) -> NDArray[np.float64]:
        return np.asarray(self._sums[label][0])

    def mean(self) -> float:
        return float(np.mean([total.sum() / count.sum() for total, count in self._sums.values()]))

    def values(self, others: Mapping[str, UnitValues] | None = None) -> dict[str, UnitValues]:
        """Means per subject, NaN where a unit has none. Values in `others` take their place."""
        maps = {}
        for label, (total, count) in self._sums.items():
            maps[label] = (total / np.where(count > 0, count, np.nan)).astype(np.float32)
            if others and label in others:
                maps[label] = np.where(np.isnan(others[label]), maps[label], others[label])
        return maps


def other_units(design: Design, everywhere: bool) -> Iterator[tuple[Subject, Units, Responses]]:
    """The live units that are not scored, or all, a subject at a time. AdamW fits no others."""
    if design.protocol.readout == "adamw":
        return
    for subject in design.subjects:
        wanted = np.flatnonzero(~subject.scored | everywhere)
        responses, (units,) = design.reader.load([(subject, wanted)], design.device)
        if len(units):
            yield subject, units, responses
        del responses


def readouts_of_others(
    design: Design, fits: Sequence[Fit], responses: Responses
) -> Iterator[tuple[Fold, Readout]]:
    """For plain r. These units share the layer, and the penalty unless every unit has its own."""
    ridge = Ridge(design.protocol.penalties, design.protocol.readout == "ridge_per_unit")
    for fit in fits:
        folds, selections = list(fit.selections), list(fit.selections.values())
        if ridge.per_unit:
            residual = Predictors(fit.matrix, design.nuisance(RANKED), folds)
            selections = ridge.select(residual, responses, folds)
        predictors = Predictors(fit.matrix, design.nuisance("plain"), folds)
        for fold, selection in zip(folds, selections, strict=True):
            yield fold, ridge.readout(predictors, responses, fold, selection)


def map_other_units(design: Design, fits: Sequence[Fit], everywhere: bool) -> dict[str, UnitValues]:
    """Plain r of the unscored units, or of all, from the same fits."""
    maps, weight = {}, total_weight(fits)
    for subject, units, responses in other_units(design, everywhere):
        r_sum = torch.zeros(responses.n_units)
        for fold, readout in readouts_of_others(design, fits, responses):
            r_sum += summed_r([readout], responses, fold, design.nuisance("plain"))[0]
        maps[subject.label] = np.full(subject.n_units, np.nan, dtype=np.float32)
        maps[subject.label][units] = (r_sum / weight).numpy()
        del responses
    return maps


def total_weight(fits: Sequence[Fit]) -> float:
    return sum(sum(fold.weights) for fit in fits for fold in fit.selections)


def held_out_predictions(scoring: Scoring, features: VolumeFeatures) -> dict[str, UnitValues]:
    """Per subject (n_rows, n_units), NaN where a row is never held out or a unit not scored."""
    predictions: dict[str, UnitValues] = {}
    for scorer in scoring.scorers():
        design = scorer.design
        for fold, readout in scorer.readouts(scorer.fit(design.candidates(features)), "plain"):
            train = torch.from_numpy(fold.train).to(design.device)
            chunks = design.nuisance("plain").residuals(scorer.responses, train)
            predicted = torch.cat([readout.predict(chunk) for chunk in chunks], 1).cpu().numpy()
            for subject, units, columns in scorer.columns():
                if subject.label not in predictions:
                    shape = (len(design.splits.usable), subject.n_units)
                    predictions[subject.label] = np.full(shape, np.nan, dtype=np.float32)
                predictions[subject.label][np.ix_(fold.test_rows, units)] = predicted[:, columns]
    return predictions
