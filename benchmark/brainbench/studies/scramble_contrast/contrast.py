"""Merlin & Toneva's four conditions: a base and a tuned model, each intact and scrambled."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Protocol, Self, get_args

import numpy as np
from numpy.typing import NDArray

from brainbench.alignment.design import Design
from brainbench.alignment.maps import UnitValues, other_units
from brainbench.alignment.scorer import Fit, Scorer, Scoring
from brainbench.alignment.splits import Splits
from brainbench.alignment.tally import Tally
from brainbench.encoding.folds import Fold
from brainbench.encoding.scoring import HeldOut
from brainbench.errors import DataError, UsageError
from brainbench.models.conditions import FIRST_SCRAMBLE, INTACT, Condition
from brainbench.results.contrast import ScrambledReadout, UnitSelection
from brainbench.stimulus import Stimulus
from brainbench.studies.scramble_contrast.significance import unit_scores

# Block -> the nats and the tokens in it.
BlockLosses = dict[str, NDArray[np.float64]]
# One of the four conditions, and the scramble draw.
Key = tuple[str, int]


class Reader(Protocol):
    """A model's features and losses, as `ModelFeatures` gives them."""

    def __call__(self, stimulus: Stimulus) -> Mapping[int, NDArray[np.float32]]: ...

    def under(self, condition: Condition, layers: Sequence[int] | None = None) -> Self: ...

    def fill(self, stimuli: Sequence[Stimulus], with_losses: bool = False) -> None: ...

    def losses(self, stimulus: Stimulus) -> NDArray[np.float64]: ...


@dataclass(frozen=True)
class Analysis:
    """The choices that need no new tuning."""

    units: UnitSelection = "independent"
    scrambled_readout: ScrambledReadout = "refit"

    def __post_init__(self) -> None:
        if self.units not in get_args(UnitSelection):
            raise UsageError(f"unknown units {self.units!r}. Choose independent or paper.")
        if self.scrambled_readout not in get_args(ScrambledReadout):
            raise UsageError(
                f"unknown scrambled readout {self.scrambled_readout!r}. Choose refit or intact."
            )


@dataclass
class Measured:
    """What the cohorts add up to. Maps are keyed "<measure>/<subject>".

    With the paper's units, `where_significant` has each condition in its own significant units.
    """

    analysis: Analysis
    tallies: dict[Key, Tally] = field(default_factory=lambda: defaultdict(Tally))
    where_significant: dict[Key, Tally] = field(default_factory=lambda: defaultdict(Tally))
    losses: dict[str, BlockLosses] = field(default_factory=lambda: defaultdict(dict))
    n_units: dict[str, int] = field(default_factory=dict)
    maps: dict[str, UnitValues] = field(default_factory=dict)


def measure_contrast(
    scoring: Scoring,
    base: Reader,
    tuned_for: Callable[[Splits, Fold], Reader],
    analysis: Analysis,
) -> Measured:
    """In plain r, as the paper has it. Each fold has a tuned model of its own.

    All four conditions use the layer that the base model chose on intact text. A tuned model that
    chose the next layer would gain that layer's r, and it would pass for an effect of tuning.
    """
    found, n_draws = Measured(analysis), scoring.protocol.n_draws(scoring.dataset.n_rows)
    everywhere = scoring.chosen_units is not None
    for design in scoring.designs():
        has_others = everywhere or not all(subject.scored.all() for subject in design.subjects)
        scored: dict[Key, list[tuple[Scorer, HeldOut]]] = defaultdict(list)
        kept: dict[Key, list[Fit]] = defaultdict(list)
        for scorer in scoring.scorers_of(design):
            parts: dict[Key, list[HeldOut]] = defaultdict(list)
            of_base = scorer.fit(design.candidates(base))
            for model, reader, intact in _models(scorer, base, of_base, tuned_for):
                folds = [fold for fit in intact for fold in fit.selections]
                for key, fits in _fits(scorer, model, reader, intact, n_draws, analysis).items():
                    parts[key].append(scorer.held_out(fits, "plain", with_null=True))
                    if has_others:
                        kept[key] += fits
                found.losses[model] |= _block_losses(design, reader, folds)
                scrambled = reader.under(FIRST_SCRAMBLE)
                found.losses[f"{model}_scrambled"] |= _block_losses(design, scrambled, folds)
            for key, per_fold in parts.items():
                scored[key].append((scorer, reduce(add, per_fold)))
        _add_cohort(found, design, scored, kept, everywhere)
    if not any(found.n_units.values()):
        raise DataError("no unit is significant under the tuned model. Use --units independent.")
    return found


def _models(
    scorer: Scorer, base: Reader, of_base: list[Fit], tuned_for: Callable[[Splits, Fold], Reader]
) -> Iterator[tuple[str, Reader, list[Fit]]]:
    """The base model and then each fold's tuned one, with their fits of intact text."""
    yield "base", base, of_base
    design, layers = scorer.design, {f: fit.candidate for fit in of_base for f in fit.selections}
    for fold in scorer.folds:
        tuned = tuned_for(design.splits, fold).under(INTACT, [layers[fold]])
        held_out = [design.splits.run_of(segment).stimulus for segment in fold.test]
        # Losses come from the same pass as features, and are needed of held-out text alone.
        for reader in (tuned, tuned.under(FIRST_SCRAMBLE)):
            reader.fill(list(dict.fromkeys(held_out)), with_losses=True)
            reader.fill([run.stimulus for run in design.runs])
        yield "tuned", tuned, scorer.fit(design.candidates(tuned), folds=[fold])


def _fits(
    scorer: Scorer, model: str, reader: Reader, intact: list[Fit], n_draws: int, analysis: Analysis
) -> dict[Key, list[Fit]]:
    design, folds = scorer.design, [fold for fit in intact for fold in fit.selections]
    layers = {scorer.key(fold): fit.candidate for fit in intact for fold in fit.selections}
    fits = {(model, 0): intact}
    for draw in range(n_draws):
        scrambled = reader.under(Condition("scrambled", draw), list(layers.values()))
        if analysis.scrambled_readout == "refit":
            found = scorer.fit_at(design.candidates(scrambled), layers, folds)
        else:
            found = _tested_on_scrambled(design, intact, reader, scrambled)
        fits[f"{model}_scrambled", draw] = found
    return fits


def _tested_on_scrambled(
    design: Design, fits: Sequence[Fit], intact: Reader, scrambled: Reader
) -> list[Fit]:
    """The same fits, with scrambled text in each fold's held-out rows alone."""
    swapped = []
    for fit in fits:
        own, like = (
            [reader(run.stimulus)[fit.candidate] for run in design.runs]
            for reader in (scrambled, intact)
        )
        other = design.matrix(own, scaled_like=like)
        for fold, selection in fit.selections.items():
            matrix = fit.matrix.clone()
            matrix[fold.test_rows] = other[fold.test_rows]
            swapped.append(Fit(fit.candidate, matrix, {fold: selection}))
    return swapped


def _block_losses(design: Design, reader: Reader, folds: Sequence[Fold]) -> BlockLosses:
    """The loss on held-out text alone."""
    sums: BlockLosses = defaultdict(lambda: np.zeros(2))
    for segment in (segment for fold in folds for segment in fold.test):
        stimulus, blocks = design.splits.run_of(segment).stimulus, design.blocks.of_row[segment]
        losses, volumes = reader.losses(stimulus), design.splits.volume_of_row[segment]
        for block in np.unique(blocks).tolist():
            inside = np.isin(stimulus.word_volumes, volumes[blocks == block])
            sums[design.blocks.names[block]] += losses[inside, :2].sum(0)
    return sums


def _add_cohort(
    found: Measured,
    design: Design,
    scored: Mapping[Key, Sequence[tuple[Scorer, HeldOut]]],
    fits: Mapping[Key, Sequence[Fit]],
    everywhere: bool,
) -> None:
    per_unit = {key: unit_scores(own) for key, own in scored.items()}
    is_scored = {label: ~np.isnan(own.r) for label, own in per_unit["base", 0].items()}
    for subject, units, responses in other_units(design, everywhere):
        for key, own_fits in fits.items():
            per_unit[key][subject.label].fill(design, own_fits, units, responses)
        del responses
    significant = {
        name: {s: own.significant(len(design.splits.folds) > 1) for s, own in subjects.items()}
        for (name, draw), subjects in per_unit.items()
        if draw == 0
    }
    among = significant["tuned"] if found.analysis.units == "paper" else None
    for key, own in scored.items():
        for scorer, held_out in own:
            found.tallies[key] += scorer.tally(held_out, among)
            if among:
                found.where_significant[key] += scorer.tally(held_out, significant[key[0]])
    for label, counts in is_scored.items():
        found.n_units[label] = int((counts & among[label] if among else counts).sum())
        maps = {
            name: np.mean([own[label].r for key, own in per_unit.items() if key[0] == name], 0)
            for name in significant
        }
        base = maps["base"]
        maps["contrast"] = maps["tuned"] - maps["tuned_scrambled"] - (base - maps["base_scrambled"])
        for name, masks in significant.items():
            maps[f"significant_{name}"] = np.where(np.isnan(base), base, masks[label])
        found.maps |= {f"{name}/{label}": values for name, values in maps.items()}
