"""Reruns what a record says was run, and lists where the two differ."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from brainbench.data.dataset import Dataset
from brainbench.datasets.published import members
from brainbench.downstream.catalog import expand_tasks
from brainbench.errors import RecordError, UsageError
from brainbench.models.source import ModelSource, resolve_model
from brainbench.progress import say
from brainbench.protocol import STANDARD
from brainbench.reports.marks import marks
from brainbench.results.flat import Value, flatten
from brainbench.results.record import DatasetResult, Result
from brainbench.results.scores import Score
from brainbench.run.downstream_job import DownstreamSettings, plan_downstream
from brainbench.run.pipeline import run_plan
from brainbench.run.plan import BRAIN_TASKS, Plan, find_datasets

# In r, or in bits per byte. Half precision and training are less repeatable across machines.
_TOLERANCE = {"float32": 0.002, "bfloat16": 0.01, "float16": 0.01}
_CONTRAST_TOLERANCE = 0.01
_UNTRAINED_TOLERANCE = 0.06
_BLOCK_FACTOR = 10
_MODEL_FACTS = {"kind", "architecture", "n_parameters", "n_layers", "tuned_on", "tuning"}
_DATASET_FACTS = ("split_hash", "n_units", "n_dead_units")


@dataclass(frozen=True)
class Verification:
    """Of `n_values` scores, `largest_gap` is the furthest that one lay from its rerun."""

    n_values: int
    largest_gap: float
    differences: list[str]


def choose_parts(known: Sequence[str], choices: Sequence[str]) -> tuple[list[str], list[str]]:
    """Sorts `--dataset`'s values into `known` parts (all, if it names none) and folders."""
    named, folders = set(), []
    for choice in choices:
        # As `core` stands for its datasets, `glue` does for its tasks.
        wanted = members(choice)
        if found := {n for n in known if n in wanted or n.startswith(f"{choice}:")}:
            named |= found
        elif Path(choice).expanduser().is_dir():
            folders.append(choice)
        else:
            raise UsageError(
                f"{choice!r} is neither a folder nor in the record, which has: {', '.join(known)}."
            )
    return [name for name in known if name in named or not named], folders


def verify(
    record: Result,
    parts: Sequence[str],
    *,
    model: str | None = None,
    folders: Sequence[str] = (),
    space: str | None = None,
    downstream_data: Path | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
) -> Verification:
    """Rerun these datasets and tasks of a record. `model` and `folders` are local copies."""
    _require_rerunnable(record, parts, has_folder=model is not None)
    source = resolve_model(
        model or f"{record.model.name}@{record.model.commit}",
        dtype=record.environment.dtype,
        device=device,
        trust_remote_code=trust_remote_code,
    )
    if source.weights_hash != record.model.weights_hash:
        raise RecordError(f"the weights of {source.name} are not those that the record names.")
    local = {d.name: folder for folder in folders for d in find_datasets(folder, None, space)[0]}
    reruns: list[Result] = []
    differences: list[str] = []
    for name, stated in record.datasets.items():
        if name not in parts:
            continue
        (found,) = find_datasets(local.get(name, name), stated.subjects, space)
        dataset = next((d for d in found if d.data_hash == stated.data_hash), None)
        if dataset is None:
            raise RecordError(f"the data of {name} here is not the data that the record used.")
        reruns.append(_rerun_dataset(source, record, dataset, stated))
        differences += _dataset_differences(name, record, reruns[-1])
    reruns += _rerun_tasks(source, record, parts, downstream_data)
    if (actual := reruns[0].model.model_dump(include=_MODEL_FACTS)) != record.model.model_dump(
        include=_MODEL_FACTS
    ):
        differences.append(f"the model is described otherwise: {actual}")
    fresh = {(v.dataset, v.measure, v.region): v for rerun in reruns for v in flatten(rerun)}
    values = [value for value in flatten(record) if value.dataset in parts]
    if gains := [value for value in values if value.measure.startswith("alignment.gain_over")]:
        say("Gains over baselines are not verified: a record does not hold its baselines.")
        values = [value for value in values if value not in gains]
    gaps = [0.0]
    for value in values:
        again = fresh.get((value.dataset, value.measure, value.region))
        differences += _differences(value, again, _tolerance(record, value, reruns[0]))
        if again:
            gaps.append(abs(value.estimate.score - again.estimate.score))
    return Verification(len(values), max(gaps), differences)


def _require_rerunnable(record: Result, parts: Sequence[str], has_folder: bool) -> None:
    if record.model.kind == "features":
        raise RecordError("the record scores your own features. Evaluate them again instead.")
    if record.protocol.version != STANDARD.version:
        raise RecordError(
            f"the record has protocol version {record.protocol.version}, and this brainbench runs "
            f"version {STANDARD.version}.\nVerify it with the release that made it, or evaluate "
            "the model again."
        )
    if not parts:
        raise RecordError("the record holds no scores to verify.")
    if not has_folder and record.model.commit is None:
        raise RecordError(f"{record.model.name} is not from the Hub. Give its folder with --model.")


def _rerun_dataset(
    source: ModelSource, record: Result, dataset: Dataset, stated: DatasetResult
) -> Result:
    tasks = frozenset(name for name in BRAIN_TASKS if getattr(stated, name))
    result = run_plan(source, Plan(record.protocol, tasks, [[dataset]], []))
    if not (contrast := stated.contrast):
        return result
    from brainbench.studies.scramble_contrast.contrast import Analysis
    from brainbench.studies.scramble_contrast.study import run_study
    from brainbench.studies.scramble_contrast.tuning import StimulusSettings

    settings = StimulusSettings(
        contrast.trials, contrast.max_epochs, contrast.lora_rank, seed=contrast.seed
    )
    analysis = Analysis(contrast.unit_selection, contrast.scrambled_readout)
    study = run_study(source, [dataset], record.protocol, settings, analysis)
    update = {"contrast": study.datasets[dataset.name].contrast}
    return result.model_copy(
        update={"datasets": {dataset.name: result.datasets[dataset.name].model_copy(update=update)}}
    )


def _rerun_tasks(
    source: ModelSource, record: Result, parts: Sequence[str], folder: Path | None
) -> Iterator[Result]:
    for track, scores in record.downstream.items():
        # One run gives both of MNLI's scores.
        n_seeds = {
            name.removesuffix("_mismatched"): len(score.seeds)
            for name, score in scores.items()
            if name in parts
        }
        for name, count in n_seeds.items():
            settings = DownstreamSettings(track, count, None)
            jobs = plan_downstream(expand_tasks([name]), settings, folder)
            yield run_plan(source, Plan(record.protocol, frozenset(), [], jobs))


def _tolerance(record: Result, value: Value, rerun: Result) -> float:
    if value.measure.startswith("probe"):
        return 0.01
    if value.measure.startswith("finetune"):
        # The record's own spread is not used: a wider one would buy a looser test.
        return 0.01 + 1 / math.sqrt(max(record.downstream["finetune"][value.dataset].n_examples, 1))
    if value.measure.startswith("contrast"):
        return _CONTRAST_TOLERANCE
    # Another library version may draw other fresh weights from the same seed.
    if "untrained" in value.measure and rerun.environment.packages != record.environment.packages:
        return _UNTRAINED_TOLERANCE
    return _TOLERANCE[rerun.environment.dtype]


def _dataset_differences(name: str, record: Result, rerun: Result) -> Iterator[str]:
    """In all that is not a score: the rows, the units, the layer curve and the board's marks."""
    stated, (fresh,) = record.datasets[name], rerun.datasets.values()
    for fact in _DATASET_FACTS:
        if (ours := getattr(stated, fact)) != (theirs := getattr(fresh, fact)):
            yield f"{name} {fact}: the record has {ours}, the rerun {theirs}"
    if stated.split and fresh.split:
        layouts = [d.model_dump(exclude={"shares"}) for d in (stated.split, fresh.split)]
        if layouts[0] != layouts[1] or not _agree(stated.split.shares, fresh.split.shares, 1e-4):
            yield f"{name} split: the folds or blocks differ from the rerun's"
    if stated.alignment and fresh.alignment:
        curves = stated.alignment.layer_curve, fresh.alignment.layer_curve
        if not _agree(*curves, _TOLERANCE[rerun.environment.dtype]):
            yield f"{name} layer_curve: it differs from the rerun's"
    for mark in set(marks(record, [fresh])) - set(marks(record, [stated])):
        yield f"{name}: the rerun is marked '{mark.label}', and the record is not"


def _differences(stated: Value, fresh: Value | None, tolerance: float) -> Iterator[str]:
    name = " ".join(filter(None, (stated.dataset, stated.measure, stated.region)))
    if fresh is None:
        yield f"{name}: the rerun has no such value"
        return
    old, new = stated.estimate, fresh.estimate
    if abs(old.score - new.score) > tolerance:
        yield f"{name}: the record has {old.score}, the rerun {new.score}"
    # Ranks and intervals rest on the blocks, and comparisons with tuned models on `held_out`.
    elif isinstance(old, Score) and isinstance(new, Score):
        for field in ("subjects", "blocks", "held_out"):
            if not _agree(getattr(old, field), getattr(new, field), _BLOCK_FACTOR * tolerance):
                yield f"{name}: its {field} differ from the rerun's"
                return


def _agree(
    stated: Mapping[Any, ArrayLike], fresh: Mapping[Any, ArrayLike], tolerance: float
) -> bool:
    return stated.keys() == fresh.keys() and all(
        np.shape(stated[key]) == np.shape(values) and np.allclose(stated[key], values, 0, tolerance)
        for key, values in fresh.items()
    )
