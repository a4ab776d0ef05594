"""Runs a plan on one model, or one set of features, as small jobs that resume."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial

import numpy as np
from numpy.typing import NDArray

from brainbench.data.dataset import Dataset
from brainbench.errors import UsageError
from brainbench.models.conditions import STATIC
from brainbench.models.hardware import hardware_name
from brainbench.models.source import ModelSource
from brainbench.progress import overall, paused, say
from brainbench.results.downstream import DownstreamScore, Track
from brainbench.results.maps import Maps
from brainbench.results.record import SCHEMA_VERSION, DatasetResult, Environment, ModelInfo, Result
from brainbench.run.cache import package_versions
from brainbench.run.dataset_job import DatasetJob, Features, Setting
from brainbench.run.downstream_job import DownstreamJob
from brainbench.run.execution import Stages
from brainbench.run.features import ModelFeatures
from brainbench.run.model_facts import ModelFacts, model_facts, model_features, readable, words_of
from brainbench.run.own_features import OwnFeatures
from brainbench.run.plan import Plan
from brainbench.run.resident import release_model
from brainbench.run.schedule import schedule
from brainbench.training.exposure import TuningStep, tuning_history

# Is told the model, and each dataset's name and result as soon as that is ready.
Listener = Callable[[ModelInfo, str, DatasetResult], None]
_NOTEWORTHY_UNKNOWN_WORDS = 0.02


def run_plan(
    source: ModelSource | OwnFeatures,
    plan: Plan,
    executor: Executor | None = None,
    listener: Listener | None = None,
) -> Result:
    start, stages = time.perf_counter(), Stages(executor)
    downstream: dict[Track, dict[str, DownstreamScore]] = {}
    try:
        if isinstance(source, OwnFeatures):
            info, notes, dtype = _describe(source), list[str](), "float32"
            (device,) = stages.run("load", [partial(hardware_name, plan.device)])
            jobs = [
                _own_job(source, dataset, plan, device, stages) for dataset in plan.each_dataset
            ]
            datasets, maps = _score(info, jobs, stages, listener)
        else:
            source = stages.place(source)
            facts, jobs, tasks, notes = _examine(source, plan, stages)
            info, dtype, device = facts.info(source), source.dtype, facts.device
            datasets, maps = _score(info, jobs, stages, listener)
            downstream = _downstream(source, tasks, stages)
    finally:
        release_model()
    result = Result(
        schema_version=SCHEMA_VERSION,
        created=datetime.now(UTC),
        model=info,
        protocol=plan.protocol,
        protocol_hash=plan.protocol.hash,
        environment=Environment(packages=package_versions(), dtype=dtype, device=device),
        timings=stages.timings | {"total": round(time.perf_counter() - start, 2)},
        notes=notes,
        datasets=datasets,
        downstream=downstream,
    )
    return result.with_maps(maps)


def plan_seconds(source: ModelSource | OwnFeatures, plan: Plan) -> dict[str, float]:
    """About how long each dataset, and GLUE and CLUE, would take to finish in this process."""
    from brainbench.run.cost import Speed, dataset_seconds, downstream_seconds

    stages, seconds = Stages(None), {}
    try:
        if isinstance(source, OwnFeatures):
            device = hardware_name(plan.device)
            jobs = [_own_job(source, data, plan, device, stages) for data in plan.each_dataset]
        else:
            _, jobs, tasks, _ = _examine(source, plan, stages)
            if unfinished := [task for task in tasks if task.missing_seeds(source)]:
                seconds["GLUE and CLUE"] = downstream_seconds(source, unfinished)
        if not jobs:
            return seconds
        speed = Speed.of(jobs[0].features, jobs[0].setting.device)
        return {job.setting.dataset.name: dataset_seconds(job, speed) for job in jobs} | seconds
    finally:
        release_model()


def _describe(features: OwnFeatures) -> ModelInfo:
    return ModelInfo(
        name=features.name,
        weights_hash=features.checksum,
        kind="features",
        architecture=f"{features.shape[1]} features per word",
        n_parameters=0,
        n_layers=1,
    )


def _own_job(
    features: OwnFeatures, dataset: Dataset, plan: Plan, hardware: str, stages: Stages
) -> DatasetJob:
    if "alignment" not in plan.brain_tasks:
        raise UsageError("features have alignment and controls. Other tasks need a model.")
    baselines = _baselines(features, dataset, plan, stages)
    setting = Setting(dataset, plan.protocol, plan.device, hardware, _history(*baselines.values()))
    return DatasetJob(setting, features, plan.brain_tasks & {"alignment", "controls"}, baselines)


def _examine(
    source: ModelSource, plan: Plan, stages: Stages
) -> tuple[ModelFacts, list[DatasetJob], list[DownstreamJob], list[str]]:
    """Load the model, and keep the part of the plan that it can read."""
    texts = {dataset.name: words_of(dataset) for dataset in plan.each_dataset}
    texts |= {job.task.name: job.sample_words for job in plan.downstream}
    (facts,) = stages.run("load", [partial(model_facts, source, texts)])
    groups = [[dataset.name for dataset in group] for group in plan.datasets]
    names, notes = readable(source, facts, [*groups, [job.task.name for job in plan.downstream]])
    jobs = [
        _model_job(source, facts, d, plan, stages) for d in plan.each_dataset if d.name in names
    ]
    return facts, jobs, [job for job in plan.downstream if job.task.name in names], notes


def _model_job(
    source: ModelSource, facts: ModelFacts, dataset: Dataset, plan: Plan, stages: Stages
) -> DatasetJob:
    features, protocol = facts.features(source, plan.protocol), plan.protocol
    baselines = _baselines(features, dataset, plan, stages)
    history = _history(features, *baselines.values())
    tasks, notes, rate = plan.brain_tasks, [], facts.unknown_word_rates[dataset.name]
    if "perplexity" in tasks and not facts.has_head:
        tasks -= {"perplexity"}
        notes.append("No perplexity: the model has no trained causal or masked LM head.")
    if rate > _NOTEWORTHY_UNKNOWN_WORDS:
        notes.append(f"{rate:.0%} of the words are [UNK], which flatters perplexity.")
    if history:
        notes.append("Tuned model: only text that its tuning never read is scored.")
    if protocol.applied_to(dataset.texts[0]).window == "sliding":
        least = min(stages.run("load", [partial(features.least_context, t) for t in dataset.texts]))
        if least < protocol.window_size // 2:
            notes.append(f"The model's context is short: some words have only {least} before them.")
    setting = Setting(dataset, protocol, source.device, facts.device, history)
    return DatasetJob(setting, features, tasks, baselines, rate, tuple(notes))


def _baselines(own: Features, dataset: Dataset, plan: Plan, stages: Stages) -> dict[str, Features]:
    found: dict[str, Features] = {}
    for name, baseline in plan.baselines.items():
        if isinstance(baseline, ModelSource):
            examine = partial(model_features, stages.place(baseline), dataset, plan.protocol)
            (found[name],) = stages.run("load", [examine])
        elif isinstance(baseline, OwnFeatures):
            found[name] = baseline
        elif isinstance(own, ModelFeatures):
            found[name] = own.under(STATIC)
        else:
            raise UsageError(
                "the baseline `static` is a model's own embeddings; features have none."
            )
    return found


def _history(*features: Features) -> tuple[TuningStep, ...]:
    """What the model, or any baseline, was tuned on. None of that text is held out."""
    models = (own.source for own in features if isinstance(own, ModelFeatures))
    return tuple(step for source in dict.fromkeys(models) for step in tuning_history(source))


def _score(
    model: ModelInfo, jobs: Sequence[DatasetJob], stages: Stages, listener: Listener | None
) -> tuple[dict[str, DatasetResult], Maps]:
    """The quickest dataset first."""
    by_size = sorted(jobs, key=lambda job: job.setting.dataset.n_rows)
    plans = [(job, schedule(job, side_by_side=stages.executor is not None)) for job in by_size]
    total = sum(step.cost for _, phases in plans for phase in phases for step in phase.steps)
    results, maps = {}, dict[str, NDArray[np.float32]]()
    with overall(total) if total and stages.executor is None else nullcontext():
        for job, phases in plans:
            for phase in phases:
                stages.run(phase.stage, phase.steps)
            dataset = job.setting.dataset.name
            results[dataset], own_maps = job.result()
            maps |= own_maps
            if listener:
                with paused():
                    listener(model, dataset, results[dataset])
    return {job.setting.dataset.name: results[job.setting.dataset.name] for job in jobs}, maps


def _downstream(
    source: ModelSource, tasks: Sequence[DownstreamJob], stages: Stages
) -> dict[Track, dict[str, DownstreamScore]]:
    if unfinished := [task for task in tasks if task.missing_seeds(source)]:
        from brainbench.run.cost import downstream_seconds, duration

        (seconds,) = stages.run("load", [partial(downstream_seconds, source, unfinished)])
        say(f"{len(unfinished)} GLUE or CLUE tasks to run: {duration(seconds)}. A rerun resumes.")
    stages.run("downstream", [step for task in unfinished for step in task.steps(source)])
    scores: dict[Track, dict[str, DownstreamScore]] = {}
    for task in tasks:
        scores.setdefault(task.settings.track, {}).update(task.scores(source))
    return scores
