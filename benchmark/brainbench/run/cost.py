"""Turns work into seconds, by timing one pass of the model and one product on this machine."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from brainbench.compute import exact_float32, matmul, solver_device
from brainbench.downstream.examples import sample
from brainbench.downstream.inputs import encode_examples
from brainbench.models.source import ModelSource
from brainbench.progress import say
from brainbench.run.dataset_job import DatasetJob, Features
from brainbench.run.downstream_job import DownstreamJob
from brainbench.run.features import ModelFeatures
from brainbench.run.operations import token_operations
from brainbench.run.resident import resident_model
from brainbench.run.schedule import schedule

# A training step is a forward pass, a backward pass of twice its cost, dropout and the update.
TRAINING_FACTOR = 4.5
_SAMPLE_SIZE = 100


@dataclass(frozen=True)
class Speed:
    """Seconds per operation, as `operations` counts them."""

    reading: float
    fitting: float

    @classmethod
    def of(cls, features: Features, device: str) -> "Speed":
        where = solver_device(device)
        square = torch.ones(size := 1024 if where.type == "cpu" else 4096, size, device=where)
        with exact_float32():
            fitting = _quickest(lambda: matmul(square, square)) / (2 * size**3)
        if not isinstance(features, ModelFeatures):
            return cls(fitting, fitting)
        return cls(seconds_per_token(features.source) / token_operations(features.shape), fitting)


def seconds_per_token(source: ModelSource) -> float:
    model = resident_model(source)
    ids = torch.ones(
        16 if model.device.type == "cpu" else 256, 32, dtype=torch.long, device=model.device
    )
    with model.inference():
        return _quickest(lambda: model.hidden_states(ids)[-1]) / ids.numel()


def _quickest(compute: Callable[[], Tensor]) -> float:
    timings = []
    for _ in range(3):
        start = time.perf_counter()
        # Reading a value waits for a GPU to finish.
        float(compute().sum())
        timings.append(time.perf_counter() - start)
    return min(timings)


def dataset_seconds(job: DatasetJob, speed: Speed) -> float:
    """Of the parts that are not in the cache."""
    rates = {"features": speed.reading, "fits": speed.fitting}
    return sum(rates[phase.stage] * step.cost for phase in schedule(job) for step in phase.steps)


def downstream_seconds(
    source: ModelSource, jobs: Sequence[DownstreamJob], remaining: bool = True
) -> float:
    if not jobs:
        return 0
    n_tokens = 0.0
    for job in jobs:
        encoded = encode_examples(
            resident_model(source), job.task, sample(job.training, _SAMPLE_SIZE)
        )
        per_example = sum(e.n_tokens * len(e.choices) for e in encoded) / len(encoded)
        n_validation = sum(map(len, job.data.validation.values()))
        n_seeds = len(job.missing_seeds(source)) if remaining else job.settings.n_seeds
        if job.settings.track == "probe":
            n_tokens += per_example * (len(job.training) + n_validation)
        else:
            n_passes = len(job.training) * job.task.epochs * TRAINING_FACTOR + n_validation
            n_tokens += per_example * n_passes * n_seeds
    return n_tokens * seconds_per_token(source)


def say_plan(stages: Mapping[str, float]) -> None:
    """`stages` has each one's seconds, by its description."""
    lines = [f"{stage}: {duration(seconds)}" for stage, seconds in stages.items()]
    say("\n".join([*lines, f"In all {duration(sum(stages.values()))} on this machine."]))


def duration(seconds: float) -> str:
    if seconds < 90:
        return "a minute or less"
    return (
        f"about {seconds / 60:.0f} minutes"
        if seconds < 5400
        else f"about {seconds / 3600:.1f} hours"
    )
