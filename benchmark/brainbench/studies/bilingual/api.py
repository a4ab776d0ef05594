"""The public functions of brain-informed fine-tuning and its study."""

from pathlib import Path
from typing import Any, Literal

from brainbench.data.dataset import Dataset
from brainbench.downstream.catalog import LANGUAGES, TASKS, expand_tasks
from brainbench.errors import UsageError
from brainbench.figures.wording import marked
from brainbench.models.source import ModelSource
from brainbench.progress import say
from brainbench.results.bilingual import BilingualStudy
from brainbench.results.storage import study_path, write_result
from brainbench.run.cost import say_plan
from brainbench.run.downstream_job import DownstreamSettings, plan_downstream
from brainbench.run.evaluation import as_source
from brainbench.run.model_facts import require_readable
from brainbench.run.plan import DatasetChoice, Names, OneDataset, find_one_dataset, split_names
from brainbench.studies.bilingual.plan import (
    BilingualPlan,
    assign_models,
    participants_of,
    tuning_seconds,
)
from brainbench.studies.bilingual.study import run_bilingual
from brainbench.studies.bilingual.subject_tuning import SubjectTuning
from brainbench.studies.bilingual.transfer import transfer
from brainbench.studies.bilingual.tuning import BrainSettings


def tune_brain(
    model: Any,
    dataset: OneDataset | None = None,
    *,
    subject: str,
    out: str | Path,
    epochs: int = 30,
    learning_rate: float = 1e-4,
    loss: Literal["nt-xent", "mse"] = "nt-xent",
    region: str | None = None,
    shuffled: bool = False,
    lora: int | None = None,
    accumulation: int = 1,
    seed: int = 0,
    space: str | None = None,
    tokenizer: Any = None,
    revision: str | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
    plan: bool = False,
) -> Path:
    """Tune a model to predict one subject's fMRI, on the `tune` stories only (Negi et al.).

    Parameters:
        model: A Hub id, a folder, or a loaded model with `tokenizer=`, which is left as it was.
        out: A new folder for the tuned model.
        plan: Only print about how long it will take. The folder is not made.

    The other parameters are the options of `brainbench tune brain`.

    Returns:
        That folder.
    """
    settings = BrainSettings(
        epochs, learning_rate, loss, region, shuffled, lora, accumulation, seed
    )
    by_name = dataset is None or isinstance(dataset, str | Path)
    datasets = find_one_dataset(dataset, [subject] if by_name else None, space)
    source = as_source(model, tokenizer, revision, None, device, trust_remote_code)
    chosen = require_readable(source, datasets)
    tuning = SubjectTuning.of(source, chosen, subject, settings)
    name = marked(chosen.name, SIMULATED=chosen.simulated)
    say_plan({f"Tuning on sub-{subject} of {name}": tuning_seconds([tuning])})
    if not plan:
        tuning.run(Path(out))
    return Path(out)


def transfer_tuning(
    model: Any,
    target: Any,
    *,
    out: str | Path,
    only_change: bool = False,
    base: Any = None,
    tokenizer: Any = None,
    target_tokenizer: Any = None,
) -> Path:
    """Put a tuned encoder into another language's model of the same shape.

    Parameters:
        model: The tuned model: a Hub id, a folder, or a loaded model, as the other two may be.
        target: The model that keeps its embeddings, tokenizer and head.
        only_change: Add what tuning changed to the target's weights, instead of replacing them.
        base: The model before tuning, if it is not on the Hub. It implies `only_change`.
        tokenizer, target_tokenizer: Of a loaded `model` or `base`, and of a loaded `target`.

    Returns:
        The folder `out`, which holds the new model.
    """
    tuned, receiver = _to_read(model, tokenizer), _to_read(target, target_tokenizer)
    before = None if base is None else _to_read(base, tokenizer)
    transfer(tuned, receiver, Path(out), only_change or before is not None, before)
    return Path(out)


def _to_read(model: Any, tokenizer: Any) -> ModelSource:
    """Moving weights needs no GPU. A loaded model stays where it is."""
    is_named = isinstance(model, str | Path)
    return as_source(model, device="cpu") if is_named else as_source(model, tokenizer)


def bilingual_study(
    models: Any,
    dataset: DatasetChoice = None,
    *,
    out: str | Path = "results/bilingual",
    language: str | None = None,
    subjects: Names | None = None,
    space: str | None = None,
    epochs: int = 30,
    learning_rate: float = 1e-4,
    loss: Literal["nt-xent", "mse"] = "nt-xent",
    region: str | None = None,
    shuffled: bool = False,
    lora: int | None = None,
    only_change: bool = False,
    tasks: Names | None = None,
    track: str = "finetune",
    downstream_data: str | Path | None = None,
    seeds: int | None = None,
    max_examples: int | None = None,
    tokenizer: Any = None,
    device: str = "auto",
    plan: bool = False,
) -> BilingualStudy | None:
    """Negi et al.'s study: tune per participant and language, then test alignment, GLUE and CLUE.

    Parameters:
        models: The English and then the Chinese model, or one: Hub ids, folders or loaded models.
        dataset: One in both languages, or a list with one per language. Their subjects may differ.
        subjects: The participants to tune on, of either language. Everyone is scored.
        tokenizer: A loaded model's; for two models, a list of two, with None for an id or folder.
        out: The folder for the tuned models and the record.
        plan: Only print about how long it will take.

    The other parameters are the options of `brainbench study bilingual`.

    Returns:
        The study's record; None with `plan`.
    """
    tuning = BrainSettings(epochs, learning_rate, loss, region, shuffled, lora)
    settings = DownstreamSettings.checked(track, seeds, max_examples)
    datasets = _one_per_language(dataset, space)
    sources = assign_models(_sources(models, tokenizer, device), datasets)
    chosen = [d for d in datasets if d.language in sources and language in (None, d.language)]
    if not chosen:
        spoken = ", ".join(d.language for d in datasets)
        raise UsageError(f"the dataset is in {spoken}, and no model or --language matches that.")
    participants = participants_of(chosen, split_names(subjects))
    names = expand_tasks(name.lower() for name in split_names(tasks) or LANGUAGES if name != "none")
    if unreadable := [name for name in names if LANGUAGES[TASKS[name].benchmark] not in sources]:
        say(f"Skipped, for want of a model in their language: {', '.join(unreadable)}")
    folder = Path(downstream_data) if downstream_data else None
    jobs = plan_downstream([name for name in names if name not in unreadable], settings, folder)
    planned = BilingualPlan(sources, participants, tuning, jobs, settings, only_change, Path(out))
    say_plan(planned.stages())
    if plan:
        return None
    study = run_bilingual(planned)
    write_result(study, study_path(study, Path(out)))
    return study


def _one_per_language(choice: DatasetChoice, space: str | None) -> list[Dataset]:
    choices = dict.fromkeys(_listed(choice) or [None])
    datasets = [dataset for own in choices for dataset in find_one_dataset(own, None, space)]
    if len({dataset.language for dataset in datasets}) < len(datasets):
        spoken = ", ".join(f"{dataset.name} is in {dataset.language}" for dataset in datasets)
        raise UsageError(f"give one dataset per language: {spoken}.")
    return datasets


def _sources(models: Any, tokenizer: Any, device: str) -> list[ModelSource]:
    listed: list[Any] = []
    for model in _listed(models):
        listed += split_names(model) if isinstance(model, str) else [model]
    tokenizers = [None] * len(listed) if tokenizer is None else _listed(tokenizer)
    if not listed or len(tokenizers) != len(listed):
        raise UsageError("give one or two models and, if any is loaded, as many tokenizers.")
    return [as_source(*pair, device=device) for pair in zip(listed, tokenizers, strict=True)]


def _listed(one_or_more: Any) -> list[Any]:
    return list(one_or_more) if isinstance(one_or_more, list | tuple) else [one_or_more]
