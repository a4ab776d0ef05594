"""How well any model could do, from repeats; or at least do, from other subjects.

Neither depends on a model, and scores are not divided by them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from brainbench.alignment.other_subjects import (
    SharedRows,
    Summary,
    components,
    predictors_from_others,
)
from brainbench.alignment.responses import Units, evenly
from brainbench.alignment.scorer import Scorer, Scoring
from brainbench.data.dataset import Subject
from brainbench.encoding.folds import Rows
from brainbench.encoding.matrices import standardise
from brainbench.encoding.nuisance import Residuals
from brainbench.encoding.predictors import Predictors
from brainbench.encoding.systems import Spectrum, System
from brainbench.progress import track
from brainbench.results.intervals import summarise
from brainbench.results.record import Ceiling

# The value is a mean over units, which an even sample of them gives as well.
_MOST_UNITS = 5000
_UNITS_TO_CHOOSE_ON = 200
_COMPONENTS_PER_SUBJECT = 200
_COMPONENTS_IN_ALL = 400


@dataclass(frozen=True)
class _Member:
    scorer: Scorer
    subject: Subject
    units: Units

    def responses(self) -> tuple[Tensor, np.ndarray]:
        """(n_rows, n_units), with zeros for the dead units, and which are alive."""
        design = self.scorer.design
        matrix = torch.zeros(len(design.splits.usable), len(self.units))
        alive = np.zeros(len(self.units), dtype=bool)
        for units, part in design.reader.parts(self.subject, self.units):
            columns = np.searchsorted(self.units, units)
            matrix[:, columns], alive[columns] = part, True
        return matrix.to(design.device), alive


def measure_ceiling(scoring: Scoring) -> Ceiling | None:
    """From repeats where a held-out run has them, else from other subjects, if there are any."""
    # Where each fold has its own units, subjects speak for each other fold by fold.
    groups: dict[object, list[_Member]] = defaultdict(list)
    for scorer in scoring.scorers():
        name = scoring.chosen_units and scorer.design.splits.identity(scorer.folds[0])
        for subject, units in zip(scorer.design.subjects, scorer.wanted, strict=True):
            groups[name].append(_Member(scorer, subject, evenly(units, _MOST_UNITS)))
    members = [member for group in groups.values() for member in group]
    if repeated := [(m.subject.label, *found) for m in members for found in _from_repeats(m)]:
        score = _means([(label, value, 1) for label, _, value in repeated])
        runs = list(dict.fromkeys(run for _, run, _ in repeated))
        return Ceiling(**dict(summarise(score)), method="repeats", runs=runs)
    values = [found for group in groups.values() for found in _from_others(group)]
    return Ceiling(**dict(summarise(_means(values))), method="across_subjects") if values else None


def repeat_ceiling(repeats: Tensor) -> Tensor:
    """Schoppe's CC_max for the mean of z-scored (n_repeats, n_rows, n_units): (n_units,)."""
    n_repeats = len(repeats)
    of_mean = repeats.mean(0).var(0)
    signal_power = (n_repeats * of_mean - repeats.var(1).mean(0)) / (n_repeats - 1)
    return (signal_power / of_mean).nan_to_num(0).clamp(0, 1).sqrt()


def _means(values: Sequence[tuple[str, float, float]]) -> dict[str, float]:
    """Per subject, from its label, value and weight."""
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for label, value, weight in values:
        sums[label] += (value * weight, weight)
    return {label: float(total / weight) for label, (total, weight) in sums.items()}


def _from_repeats(member: _Member) -> Iterator[tuple[str, float]]:
    design, subject = member.scorer.design, member.subject
    segments = [segment for fold in member.scorer.folds for segment in fold.test]
    for run in design.runs:
        own = [segment for segment in segments if design.splits.run_of(segment) is run]
        if own and len(subject.read(run.name, member.units[:1])) > 1:
            bold = subject.read(run.name, member.units)
            for segment in own:
                repeats, alive = design.reader.repeats(subject, segment, bold)
                if alive.any():
                    yield run.name, float(repeat_ceiling(repeats).numpy()[alive].mean())


def _from_others(members: Sequence[_Member]) -> Iterator[tuple[str, float, float]]:
    """Each held-out segment's mean r and weight, from the others' components and unit means."""
    if len(members) < 2:
        return
    shared = SharedRows({member.scorer.design.splits: None for member in members})
    units_agree = all(np.array_equal(member.units, members[0].units) for member in members)
    total = torch.zeros(shared.count, len(members[0].units), device=members[0].scorer.design.device)
    summaries = []
    for member in members:
        own, splits = member.responses()[0], member.scorer.design.splits
        among = torch.from_numpy(splits.usable).to(own.device)
        found = components([own].copy, own.shape[1], among, _COMPONENTS_PER_SUBJECT)
        summaries.append(Summary(member.subject.label, splits, found))
        if units_agree:
            total[shared.numbers[splits]] += own
    pairs = list(zip(members, summaries, strict=True))
    for member, summary in track(pairs, "Predicting from other subjects"):
        others = predictors_from_others(summary, summaries, shared, _COMPONENTS_IN_ALL)
        own, alive = member.responses()
        if others is not None and alive.any():
            summed = total[shared.numbers[summary.splits]] - own if units_agree else own * 0
            scores = _held_out_r(member.scorer, others, own[:, alive], summed[:, alive])
            weights = (weight for fold in member.scorer.folds for weight in fold.weights)
            for r, weight in zip(scores, weights, strict=True):
                yield member.subject.label, r, weight


def _held_out_r(scorer: Scorer, others: Tensor, own: Tensor, mean: Tensor) -> Iterator[float]:
    """The inner folds choose the penalty by r, which favours a larger one than error does."""
    predictors = Predictors(others, scorer.design.nuisance("plain"), scorer.folds)
    penalties = others.new_tensor(scorer.design.protocol.penalties)
    sample = evenly(np.arange(own.shape[1]), _UNITS_TO_CHOOSE_ON)
    sampled = (predictors, own[:, sample], mean[:, sample])
    for fold in scorer.folds:
        inner = [_mean_r(*sampled, train, [rows], penalties) for train, rows in fold.inner]
        best = penalties[torch.cat(inner).sum(0).argmax(), None]
        yield from _mean_r(predictors, own, mean, fold.train, fold.test, best)[:, 0].tolist()


def _mean_r(
    predictors: Predictors,
    own: Tensor,
    mean: Tensor,
    train: Rows,
    segments: Sequence[Rows],
    penalties: Tensor,
) -> Tensor:
    """(n_segments, n_penalties). The others' mean has no penalty; ridge predicts what it leaves."""
    weight = (mean[train] * own[train]).sum() / mean[train].square().sum().clamp(min=1e-30)
    fitted_on = predictors.rows(train)
    spectrum = Spectrum(System.of(predictors, fitted_on))
    rest = Residuals(
        slice(None), own - weight * mean, predictors.nuisance.projections(fitted_on)[1]
    )
    shrunk = spectrum.lifted(rest) / (spectrum.values + penalties[:, None])[..., None]
    r = []
    for rows in segments:
        predicted = spectrum.at(predictors.rows(rows)) @ shrunk + weight * mean[rows]
        r.append(
            (standardise(predicted.transpose(0, 1)) * standardise(own[rows])[:, None]).mean((0, 2))
        )
    return torch.stack(r)
