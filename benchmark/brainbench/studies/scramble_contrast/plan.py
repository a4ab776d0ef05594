"""About how long stimulus-tuning and its study will take."""

from collections.abc import Sequence
from statistics import geometric_mean

from brainbench.alignment.splits import Splits
from brainbench.data.dataset import Dataset
from brainbench.figures.wording import counted
from brainbench.models.source import ModelSource
from brainbench.protocol import Protocol
from brainbench.run.cost import TRAINING_FACTOR, Speed
from brainbench.run.features import ModelFeatures
from brainbench.run.model_facts import model_features
from brainbench.run.operations import (
    TOKENS_PER_WORD,
    fit_operations,
    head_operations,
    map_operations,
    reading_operations,
    token_operations,
)
from brainbench.run.pipeline import plan_seconds
from brainbench.run.plan import Plan
from brainbench.run.resident import release_model
from brainbench.studies.scramble_contrast.fold_tuning import FoldTuning
from brainbench.studies.scramble_contrast.study import BASE_TASKS
from brainbench.studies.scramble_contrast.tuning import StimulusSettings
from brainbench.training.exposure import tuning_history

# One fold alone shares no products with the others, so it costs more than its share of a fit.
_SHARE_OF_ONE_FOLD = 0.4


def tuning_stages(tunings: Sequence[FoldTuning], protocol: Protocol) -> dict[str, float]:
    source, settings = tunings[0].source, tunings[0].settings
    features, speed = _timed(source, tunings[0].dataset, protocol)
    # Early stopping decides the epochs. This mean is off by the least factor, at worst.
    in_trial, in_final = (
        geometric_mean([min(fewest, settings.epochs), settings.epochs]) for fewest in (2, 1)
    )
    n_words = 0.0
    for text in (tuning.text for tuning in tunings):
        training, validation, everything = (
            sum(map(len, passages))
            for passages in (text.training, text.validation, text.everything)
        )
        n_words += settings.trials * in_trial * (TRAINING_FACTOR * training + validation)
        n_words += in_final * TRAINING_FACTOR * everything
    per_token = token_operations(features.shape) + head_operations(features.shape)
    stage = (
        f"Tune {counted(len(tunings), 'model')}, each after {counted(settings.trials, 'trial')} "
        f"of at most {counted(settings.epochs, 'epoch')}"
    )
    return {stage: n_words * TOKENS_PER_WORD * per_token * speed.reading}


def study_stages(
    source: ModelSource, datasets: list[Dataset], protocol: Protocol, settings: StimulusSettings
) -> dict[str, float]:
    stages: dict[str, float] = {}
    of_base = plan_seconds(source, Plan(protocol, BASE_TASKS, [datasets]))
    for dataset in (dataset for dataset in datasets if dataset.name in of_base):
        splits = Splits(dataset, dataset.cohorts[0], protocol)
        folds = splits.unread_folds(tuning_history(source))
        tunings = [FoldTuning(source, dataset, splits, fold, settings) for fold in folds]
        own = {"Score the base model": of_base[dataset.name]} | tuning_stages(tunings, protocol)
        own["Score the four conditions"] = _scoring_seconds(source, dataset, protocol, len(folds))
        stages |= {f"{dataset.name}. {stage}": seconds for stage, seconds in own.items()}
    return stages


def _scoring_seconds(
    source: ModelSource, dataset: Dataset, protocol: Protocol, n_folds: int
) -> float:
    features, speed = _timed(source, dataset, protocol)
    n_draws = protocol.n_draws(dataset.n_rows)
    plain, with_losses = (
        sum(reading_operations(features, text, scored) for text in dataset.texts)
        for scored in (False, True)
    )
    # Each text is held out once, and only then are its losses needed, intact and scrambled.
    # A masked base model has so far been scored on a sample of windows only.
    n_losses = 2 if features.is_causal else 4
    reading = n_folds * (1 + n_draws) * plain + n_losses * (with_losses - plain)
    n_fits = len(features.layers) + (2 + 2 * n_draws) * (1 + n_folds * _SHARE_OF_ONE_FOLD)
    fitting = len(dataset.cohorts) * fit_operations(dataset, features.shape[1], n_fits)
    fitting += 2 * (1 + n_draws) * map_operations(dataset, features.shape[1])
    return reading * speed.reading + fitting * speed.fitting


def _timed(
    source: ModelSource, dataset: Dataset, protocol: Protocol
) -> tuple[ModelFeatures, Speed]:
    try:
        features = model_features(source, dataset, protocol)
        return features, Speed.of(features, source.device)
    finally:
        release_model()
