"""Merlin & Toneva's study: tune a model per fold, then score four conditions."""

import shutil
import time
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from brainbench.alignment.splits import Splits
from brainbench.compute import exact_float32
from brainbench.data.dataset import Dataset
from brainbench.encoding.folds import Fold
from brainbench.errors import ModelError
from brainbench.models.source import ModelSource, resolve_model
from brainbench.protocol import Protocol
from brainbench.results.contrast import Contrast, TuningChoice
from brainbench.results.maps import Maps
from brainbench.results.record import Result
from brainbench.run.dataset_job import Setting
from brainbench.run.features import ModelFeatures
from brainbench.run.model_facts import model_features
from brainbench.run.pipeline import run_plan
from brainbench.run.plan import Plan
from brainbench.run.resident import release_model
from brainbench.studies.scramble_contrast.contrast import Analysis, measure_contrast
from brainbench.studies.scramble_contrast.fold_tuning import FoldTuning
from brainbench.studies.scramble_contrast.summary import contrast_record
from brainbench.studies.scramble_contrast.tuning import StimulusSettings
from brainbench.training.exposure import tuning_history

BASE_TASKS = frozenset({"alignment", "scramble", "perplexity"})


def run_study(
    source: ModelSource,
    datasets: list[Dataset],
    protocol: Protocol,
    settings: StimulusSettings,
    analysis: Analysis,
) -> Result:
    """The base model's record, with a `contrast` for each dataset."""
    start = time.perf_counter()
    result = run_plan(source, Plan(protocol, BASE_TASKS, [datasets]))
    scored, maps = dict(result.datasets), dict(result.maps)
    for dataset in (dataset for dataset in datasets if dataset.name in scored):
        if scored[dataset.name].perplexity is None:
            raise ModelError(
                f"the study needs a causal or masked LM head, and {source.name} has none."
            )
        history, hardware = tuple(tuning_history(source)), result.environment.device
        setting = Setting(dataset, protocol, source.device, hardware, history)
        entry = setting.entry("contrast", source.key, asdict(settings), asdict(analysis))
        if not entry.is_intact():
            entry.write_record(*_contrast(source, setting, settings, analysis))
        contrast, own_maps = entry.read_record(Contrast)
        scored[dataset.name] = scored[dataset.name].model_copy(update={"contrast": contrast})
        maps |= {f"{dataset.name}/{name}": values for name, values in own_maps.items()}
    timings = result.timings | {"total": round(time.perf_counter() - start, 2)}
    return result.model_copy(update={"datasets": scored, "timings": timings}).with_maps(maps)


def _contrast(
    source: ModelSource, setting: Setting, settings: StimulusSettings, analysis: Analysis
) -> tuple[Contrast, Maps]:
    choices: list[TuningChoice] = []
    try:
        base = model_features(source, setting.dataset, setting.protocol)
        tuned_for = partial(_tuned_features, base, setting.dataset, settings, choices)
        with exact_float32():
            found = measure_contrast(setting.scoring(), base, tuned_for, analysis)
    finally:
        release_model()
    return contrast_record(found, settings, choices), found.maps


def _tuned_features(
    base: ModelFeatures,
    dataset: Dataset,
    settings: StimulusSettings,
    choices: list[TuningChoice],
    splits: Splits,
    fold: Fold,
) -> ModelFeatures:
    release_model()
    tuning = FoldTuning(base.source, dataset, splits, fold, settings)
    folder = tuning.entry(tuning.step.model_dump()).path.with_suffix("")
    # The cache holds the model; its checksum, kept beside it, tells whether it is still whole.
    seal, tuned = tuning.entry("seal", folder.name), None
    with suppress(ModelError):
        tuned = resolve_model(folder) if seal.is_intact() else None
    if tuned is None or tuned.key not in seal.names():
        shutil.rmtree(folder, ignore_errors=True)
        tuning.run(folder)
        tuned = resolve_model(folder)
        seal.write({tuned.key: np.zeros(0)})
    outcome = tuning_history(tuned)[-1].outcome
    choices.append(TuningChoice.model_validate({"fold": fold.name, **outcome}))
    return replace(base, source=tuned.run_like(base.source))
