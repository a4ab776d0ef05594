"""Negi et al.'s study: brain-tune per participant and language, then test brains and tasks."""

from dataclasses import asdict
from datetime import UTC, datetime

import numpy as np

from brainbench.data.dataset import Dataset
from brainbench.downstream.scoring import labels_of, paired_gain
from brainbench.files import require_writable
from brainbench.models.source import ModelSource, resolve_model
from brainbench.protocol import NEGI2025
from brainbench.results.bilingual import BilingualStudy, LanguageStudy, TaskChange
from brainbench.results.intervals import difference, summarise
from brainbench.results.record import Result
from brainbench.results.scores import Score
from brainbench.run.pipeline import run_plan
from brainbench.run.plan import Plan
from brainbench.studies.bilingual.plan import BilingualPlan
from brainbench.studies.bilingual.transfer import transfer
from brainbench.training.checkpoints import is_finished


def run_bilingual(plan: BilingualPlan) -> BilingualStudy:
    # A folder that is unusable or taken should stop the study now, not after hours of tuning.
    require_writable(plan.out / "record.json")
    for dataset in plan.participants:
        for folder, tuning in plan.tunings(dataset).items():
            is_finished(folder, tuning.step)
    languages, maps = {}, {}
    notes: list[str] = []
    for dataset in plan.participants:
        source, tuned = plan.models[dataset.language], {}
        for folder, tuning in plan.tunings(dataset).items():
            tuning.run(folder)
            tuned[tuning.subject.label] = resolve_model(folder).run_like(source)
        scoring = Plan(NEGI2025, frozenset({"alignment"}), [[dataset]])
        vanilla = run_plan(source, scoring)
        changes = {}
        for label, model in tuned.items():
            result = run_plan(model, scoring)
            changes[label] = difference(_alignment(result, dataset), _alignment(vanilla, dataset))
            for key in (key for key in result.maps if "/alignment/" in key):
                change = result.maps[key] - vanilla.maps[key]
                maps[key.replace("/alignment/", f"/change_from_{label}/")] = change
        languages[dataset.language] = LanguageStudy(
            dataset=dataset.name,
            data_hash=dataset.data_hash,
            simulated=dataset.simulated,
            model=vanilla.model,
            vanilla=summarise(
                _alignment(vanilla, dataset).subjects, _alignment(vanilla, dataset).blocks
            ),
            same_participant=_pooled(changes, same=True),
            other_participants=_pooled(changes, same=False) if len(dataset.subjects) > 1 else None,
            tasks=[
                c
                for language in plan.models
                for c in _task_changes(plan, dataset.language, tuned, language)
            ],
        )
        notes += dataset.notes
    study = BilingualStudy(
        study="bilingual",
        schema_version=1,
        created=datetime.now(UTC),
        protocol_hash=NEGI2025.hash,
        environment=vanilla.environment,
        tuning=asdict(plan.tuning),
        transfer="change" if plan.only_change else "encoder",
        track=plan.downstream.track,
        n_seeds=plan.downstream.n_seeds,
        notes=list(dict.fromkeys(notes)),
        languages=languages,
    )
    return study.with_maps(maps)


def _alignment(result: Result, dataset: Dataset) -> Score:
    alignment = result.datasets[dataset.name].alignment
    assert alignment
    return alignment


def _pooled(changes: dict[str, Score], same: bool) -> Score:
    """Per subject, the change under its own tuned model, or the mean under those of the others."""
    subjects, blocks = {}, {}
    for subject in next(iter(changes.values())).subjects:
        if chosen := [change for label, change in changes.items() if (label == subject) == same]:
            subjects[subject] = float(np.mean([change.subjects[subject] for change in chosen]))
            if chosen[0].blocks:
                blocks[subject] = np.mean([change.blocks[subject] for change in chosen], axis=0)
    return summarise(subjects, blocks)


def _task_changes(
    plan: BilingualPlan, tuned_in: str, tuned: dict[str, ModelSource], language: str
) -> list[TaskChange]:
    """Across languages, vanilla is the untuned encoder after the same transfer."""
    if not (jobs := plan.tasks_in(language)):
        return []
    base, target = plan.models[tuned_in], plan.models[language]
    models = {"vanilla": base} | {f"sub-{label}": model for label, model in tuned.items()}
    if target.key != base.key:
        for name, model in models.items():
            folder = plan.out / "models" / f"{tuned_in}-{name}-into-{language}"
            transfer(model, target, folder, plan.only_change, base)
            models[name] = resolve_model(folder).run_like(target)
    results = [run_plan(model, Plan(NEGI2025, frozenset(), [], jobs)) for model in models.values()]
    changes = []
    for job in jobs:
        for name, examples in job.data.validation.items():
            vanilla, *scores = (result.downstream[job.settings.track][name] for result in results)
            before, *after = (job.predictions(model, name) for model in models.values())
            changes.append(
                TaskChange(
                    task=name,
                    across=language != tuned_in,
                    vanilla=vanilla.score,
                    tuned=round(float(np.mean([score.score for score in scores])), 6),
                    baseline=vanilla.baseline,
                    gain=paired_gain(job.task, labels_of(examples), after, before),
                    partial=vanilla.partial,
                )
            )
    return changes
