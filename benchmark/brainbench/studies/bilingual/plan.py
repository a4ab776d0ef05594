"""What the bilingual study will do, and about how long that takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from brainbench.data.dataset import Dataset, choose_subjects
from brainbench.downstream.catalog import LANGUAGES
from brainbench.errors import UsageError
from brainbench.figures.wording import counted
from brainbench.models.source import ModelSource
from brainbench.progress import say
from brainbench.protocol import NEGI2025
from brainbench.run.cost import TRAINING_FACTOR, Speed, downstream_seconds, seconds_per_token
from brainbench.run.downstream_job import DownstreamJob, DownstreamSettings
from brainbench.run.model_facts import model_facts, model_features, words_of
from brainbench.run.operations import fit_operations, map_operations, reading_operations
from brainbench.run.resident import release_model
from brainbench.studies.bilingual.subject_tuning import SubjectTuning, tuning_rows
from brainbench.studies.bilingual.tuning import BrainSettings

# A batch also reads the words before it that reach its first rows, a quarter more.
_TOKENS_PER_WORD = 1.25 * (NEGI2025.window_size + 2)


def assign_models(
    sources: Sequence[ModelSource], datasets: Sequence[Dataset]
) -> dict[str, ModelSource]:
    """Two models are the English and the Chinese one, in that order; one serves all it reads."""
    if len(sources) > len(LANGUAGES):
        raise UsageError("give one model, or the English model and then the Chinese one.")
    if len(sources) == len(LANGUAGES):
        return dict(zip(LANGUAGES.values(), sources, strict=True))
    facts = model_facts(sources[0], {dataset.name: words_of(dataset) for dataset in datasets})
    readable = [d for d in datasets if not facts.cannot_read(sources[0], d.name)] or datasets
    return {dataset.language: sources[0] for dataset in readable}


def participants_of(datasets: Sequence[Dataset], wanted: Sequence[str]) -> dict[Dataset, list[str]]:
    """Those to tune on. A dataset that has none of the wanted ones is left out."""
    present = {dataset: [subject.label for subject in dataset.subjects] for dataset in datasets}
    everyone = list(dict.fromkeys(label for labels in present.values() for label in labels))
    chosen = choose_subjects(" with ".join(d.name for d in datasets), everyone, wanted)
    found = {}
    for dataset, labels in present.items():
        if own := [label for label in labels if label in chosen]:
            found[dataset] = own
        else:
            say(f"Skipped {dataset.name}: --subjects names none of its participants.")
    return found


def tuning_seconds(tunings: Sequence[SubjectTuning]) -> float:
    """All are of one model."""
    n_words = 0.0
    for tuning in tunings:
        stretches = (tuning.splits.stretches(rows) for rows in tuning_rows(tuning.splits))
        trained, checked = (
            sum(len(run.stimulus.words_in(volumes)) for run, volumes in own) for own in stretches
        )
        n_words += tuning.settings.epochs * (TRAINING_FACTOR * trained + checked)
    try:
        return n_words * _TOKENS_PER_WORD * seconds_per_token(tunings[0].source)
    finally:
        release_model()


@dataclass(frozen=True)
class BilingualPlan:
    """Each dataset's `participants` are tuned on; all of its subjects are scored."""

    models: dict[str, ModelSource]
    participants: dict[Dataset, list[str]]
    tuning: BrainSettings
    tasks: Sequence[DownstreamJob]
    downstream: DownstreamSettings
    only_change: bool
    out: Path

    def tunings(self, dataset: Dataset) -> dict[Path, SubjectTuning]:
        source, models = self.models[dataset.language], self.out / "models"
        return {
            models / f"{dataset.language}-sub-{label}": SubjectTuning.of(
                source, dataset, label, self.tuning
            )
            for label in self.participants[dataset]
        }

    def tasks_in(self, language: str) -> list[DownstreamJob]:
        return [job for job in self.tasks if LANGUAGES[job.task.benchmark] == language]

    def stages(self) -> dict[str, float]:
        """Each stage's seconds, by its description."""
        stages: dict[str, float] = {}
        epochs = counted(self.tuning.epochs, "epoch")
        of_tasks = sum(
            downstream_seconds(source, self.tasks_in(language), remaining=False)
            for language, source in self.models.items()
        )
        for dataset, labels in self.participants.items():
            source, n_models = self.models[dataset.language], len(labels) + 1
            scoring = n_models * _scoring_seconds(source, dataset)
            own = {
                f"Tune {source.name} on {', '.join(labels)}, {epochs} each": tuning_seconds(
                    list(self.tunings(dataset).values())
                ),
                f"Score {n_models} models on {counted(len(dataset.subjects), 'subject')}": scoring,
            }
            if self.tasks:
                tasks = f"{counted(len(self.tasks), 'task')} ({self.downstream.track})"
                own[f"Run {tasks} on {n_models} models"] = n_models * of_tasks
            stages |= {f"{dataset.name}. {stage}": seconds for stage, seconds in own.items()}
        return stages


def _scoring_seconds(source: ModelSource, dataset: Dataset) -> float:
    features = model_features(source, dataset, NEGI2025)
    speed = Speed.of(features, source.device)
    reading = sum(reading_operations(features, text, False) for text in dataset.texts)
    width = features.shape[1]
    fitting = fit_operations(dataset, width, 2) + map_operations(dataset, width)
    return reading * speed.reading + fitting * speed.fitting
