"""Stimulus-tunes a model for one outer fold. Every trial is remembered, so a rerun resumes."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from brainbench.alignment.splits import Piece, Splits
from brainbench.data.dataset import Dataset, Run
from brainbench.encoding.folds import Fold, Rows
from brainbench.errors import UsageError
from brainbench.models.loading import load_for_training
from brainbench.models.source import ModelSource
from brainbench.protocol import Protocol
from brainbench.run.cache import Cached
from brainbench.run.model_facts import require_readable
from brainbench.studies.censoring import with_censored
from brainbench.studies.scramble_contrast.tuning import (
    StimulusSettings,
    Trial,
    TuningText,
    refit,
    run_trial,
    trial_recipes,
)
from brainbench.training.checkpoints import is_finished, save_tuned
from brainbench.training.exposure import TuningStep, hash_passages, tuning_history
from brainbench.training.loop import Recipe


@dataclass(frozen=True)
class FoldTuning:
    source: ModelSource
    dataset: Dataset
    splits: Splits
    fold: Fold
    settings: StimulusSettings

    @cached_property
    def text(self) -> TuningText:
        """The last inner fold's rows validate the search. The held-out text is never touched."""
        parts = (self._passages(rows) for rows in (*self.fold.inner[-1], self.fold.train))
        training, validation, everything = (list(passages.values()) for passages in parts)
        return TuningText(training, validation, everything, self.dataset.language)

    @cached_property
    def step(self) -> TuningStep:
        passages = self._passages(self.fold.train)
        return TuningStep(
            method="stimulus",
            base_model=self.source.pinned_name,
            base_weights_hash=self.source.weights_hash,
            dataset=self.dataset.name,
            simulated=self.dataset.simulated,
            passages=list(passages),
            settings=asdict(self.settings),
            text_hashes=hash_passages([*passages.values(), *self._sentences()]),
        )

    def entry(self, *part: object) -> Cached:
        return Cached("tuning", self.source.key, asdict(self.text), asdict(self.settings), part)

    def run(self, folder: Path) -> None:
        if is_finished(folder, self.step):
            return
        trials = [
            self._trial(n, recipe) for n, recipe in enumerate(trial_recipes(self.settings), 1)
        ]
        model, label = load_for_training(self.source), f"Without {self.fold.name}, final fit"
        best = refit(model, self.text, self.settings, trials, label, self.entry().checkpoint)
        outcome = {
            "learning_rate": best.recipe.learning_rate,
            "weight_decay": best.recipe.weight_decay,
        }
        outcome |= {"epochs": best.epochs, "validation_loss": best.loss}
        save_tuned(model, folder, self.step.model_copy(update={"outcome": outcome}))

    def _trial(self, number: int, recipe: Recipe) -> Trial:
        entry, label = self.entry(number), f"Without {self.fold.name}, trial {number}"
        if not entry.is_intact():
            model = load_for_training(self.source)
            trial = run_trial(model, self.text, self.settings, recipe, label, entry.checkpoint)
            entry.write({"epochs": np.array(trial.epochs), "loss": np.array(trial.loss)})
        return Trial(recipe, int(entry.read("epochs")), float(entry.read("loss")))

    def _passages(self, rows: Rows) -> dict[str, tuple[str, ...]]:
        passages = {}
        for run, volumes in self._stretches(rows):
            words = run.stimulus.words_in(volumes)
            passages[f"{run.name}, words {words.start}:{words.stop}"] = _text(run, volumes)
        return passages

    def _stretches(self, rows: Rows) -> Iterator[tuple[Run, range]]:
        """Volumes or sentences whose words read as one text."""
        splits = self.splits
        if splits.held_out != "passages":
            rows = splits.away_from(Piece("", self.fold.test), with_censored(splits, rows))
        for run, volumes in splits.stretches(rows):
            if names := run.stimulus.passages:
                for _, group in groupby(volumes, names.__getitem__):
                    sentences = list(group)
                    yield run, range(sentences[0], sentences[-1] + 1)
            else:
                # Words in a run's trimmed ends belong with the rows next to them.
                start = 0 if volumes.start == run.rows.start else volumes.start
                stop = run.stimulus.n_volumes if volumes.stop == run.rows.stop else volumes.stop
                yield run, range(start, stop)

    def _sentences(self) -> list[tuple[str, ...]]:
        """Of sentence data, which another dataset may have in another order."""
        return [
            _text(run, range(sentence, sentence + 1))
            for run, sentences in self.splits.stretches(self.fold.train)
            if not run.stimulus.is_timed
            for sentence in sentences
        ]


def _text(run: Run, volumes: range) -> tuple[str, ...]:
    words = run.stimulus.words_in(volumes)
    return run.stimulus.words[words.start : words.stop]


def fold_tunings(
    source: ModelSource,
    datasets: list[Dataset],
    protocol: Protocol,
    settings: StimulusSettings,
    out: Path,
    only_fold: int | None = None,
) -> dict[Path, FoldTuning]:
    """By the folder of each. A single one goes in `out` itself."""
    dataset = require_readable(source, datasets)
    splits = Splits(dataset, dataset.cohorts[0], protocol)
    folds = splits.unread_folds(tuning_history(source))
    if only_fold is not None:
        if not 1 <= only_fold <= len(folds):
            raise UsageError(f"--fold must be from 1 to {len(folds)}.")
        folds = [folds[only_fold - 1]]
    folders = [out] if len(folds) == 1 else [out / f"fold-{n + 1}" for n in range(len(folds))]
    return {
        folder: FoldTuning(source, dataset, splits, fold, settings)
        for folder, fold in zip(folders, folds, strict=True)
    }


def tune_folds(tunings: Mapping[Path, FoldTuning]) -> None:
    # A folder that is taken should stop the command now, not after the folds before it.
    for folder, tuning in tunings.items():
        is_finished(folder, tuning.step)
    for folder, tuning in tunings.items():
        tuning.run(folder)
