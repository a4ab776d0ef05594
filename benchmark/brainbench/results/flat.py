"""A record as a flat list of named values, for exports and for checking one run against another."""

from collections.abc import Iterator
from dataclasses import dataclass

from brainbench.results.record import DatasetResult, Result
from brainbench.results.scores import Estimate, RegionalScore


@dataclass(frozen=True)
class Value:
    """`dataset` is a dataset or a GLUE or CLUE task; `measure` is the path within its record."""

    dataset: str
    measure: str
    region: str
    estimate: Estimate
    simulated: bool = False


def flatten(result: Result, with_regions: bool = True) -> Iterator[Value]:
    for name, dataset in result.datasets.items():
        for measure, found in dataset_measures(dataset):
            yield Value(name, measure, "", found, dataset.simulated)
            if with_regions and isinstance(found, RegionalScore):
                for region, score in found.regions.items():
                    yield Value(name, measure, region, score, dataset.simulated)
    for track, scores in result.downstream.items():
        for name, task in scores.items():
            measure = f"{track}.{task.metric}" + ".partial" * task.partial
            yield Value(name, measure, "", Estimate(score=task.score))


def dataset_measures(dataset: DatasetResult) -> Iterator[tuple[str, Estimate]]:
    for name in ("alignment", "ceiling", "scramble", "contrast"):
        if found := getattr(dataset, name):
            yield from _nested(name, found)
    for name, control in dataset.controls.items():
        yield from _nested(f"controls.{name}", control)
    for name, condition in dataset.contrast.conditions.items() if dataset.contrast else ():
        yield f"contrast.conditions.{name}", condition.alignment
    if found := dataset.perplexity:
        prefix = "perplexity" if found.method == "causal" else "pseudo_perplexity"
        yield f"{prefix}.bits_per_byte", Estimate(score=found.bits_per_byte)
        yield f"{prefix}.scrambled.bits_per_byte", Estimate(score=found.scrambled.bits_per_byte)


def _nested(name: str, found: Estimate) -> Iterator[tuple[str, Estimate]]:
    yield name, found
    for field, value in found:
        if isinstance(value, Estimate):
            yield f"{name}.{field}", value
