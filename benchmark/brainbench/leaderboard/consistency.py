"""Recomputes a record's headlines from the values stored beneath them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from brainbench.results.downstream import DownstreamScore, clears_baseline
from brainbench.results.flat import dataset_measures
from brainbench.results.intervals import infer
from brainbench.results.record import DatasetResult, Likelihood
from brainbench.results.scores import RegionalScore, Score

_ROUNDING = 1e-5
# Blocks are stored to fewer decimals, and merged runs may come from different machines.
_LOOSE = 5e-4


def dataset_inconsistencies(dataset: DatasetResult) -> Iterator[str]:
    # The paper's choice of units can leave a subject with none.
    may_lack_subjects = dataset.contrast and dataset.contrast.unit_selection == "paper"
    problems = []
    for measure, found in dataset_measures(dataset):
        if not isinstance(found, Score):
            continue
        if not (may_lack_subjects and measure.startswith("contrast")):
            if sorted(found.subjects) != sorted(dataset.subjects):
                problems.append(f"{measure} does not cover exactly the dataset's subjects")
            if not found.blocks and measure != "ceiling":
                problems.append(f"{measure} lacks its time blocks")
        problems += _score_problems(measure, found)
        for region, score in found.regions.items() if isinstance(found, RegionalScore) else ():
            problems += _score_problems(f"{measure} in {region}", score)
    yield from problems or _difference_problems(dataset)
    if found_perplexity := dataset.perplexity:
        for likelihood in (found_perplexity, found_perplexity.scrambled):
            if not _adds_up(likelihood):
                yield "perplexity does not follow from its nats, tokens and bytes"


def task_inconsistencies(score: DownstreamScore) -> Iterator[str]:
    if abs(score.score - np.mean(score.seeds)) > _ROUNDING or max(map(abs, score.seeds)) > 1:
        yield f"the score is {score.score}, but its seeds give {np.mean(score.seeds):.6f}"
    if score.beats_baseline != clears_baseline(score.score, score.standard_error, score.baseline):
        yield "beats_baseline does not follow from the score, its error and the baseline"


def _score_problems(name: str, score: Score) -> Iterator[str]:
    values = np.array(list(score.subjects.values()))
    if not len(values) or np.abs(values).max() > 2:
        yield f"{name} has no per-subject values, or some beyond any correlation"
        return
    if abs(score.score - values.mean()) > _ROUNDING:
        yield f"{name} is {score.score}, but its per-subject values give {values.mean():.6f}"
    if not score.blocks:
        return
    if (
        score.blocks.keys() != score.subjects.keys()
        or len({*map(len, score.blocks.values())} - {0}) != 1
        or not all(score.blocks.values())
    ):
        yield f"{name} has not the same time blocks for every subject"
        return
    table = np.array([score.blocks[label] for label in score.subjects])
    expected = infer(values, table, score.draws)
    if np.abs(table.mean(1) - values).max() > _LOOSE:
        yield f"{name} has per-subject values that are not the means of their time blocks"
    elif not _close(score.interval, expected.interval) or not _close(
        [score.p_value or 0], [expected.p_value or 0]
    ):
        yield f"{name} has the interval {score.interval}, but its values give {expected.interval}"


def _close(stated: Sequence[float] | None, expected: Sequence[float] | None) -> bool:
    if stated is None or expected is None:
        return stated is expected
    return all(
        math.isclose(a, b, rel_tol=1e-3, abs_tol=_ROUNDING)
        for a, b in zip(stated, expected, strict=True)
    )


def _difference_problems(dataset: DatasetResult) -> Iterator[str]:
    triples: dict[str, tuple[Score, Score, Score]] = {}
    if (scramble := dataset.scramble) and (intact := dataset.alignment):
        triples["scramble.effect"] = (scramble.effect, intact, scramble)
        beyond = (
            scramble.effect_beyond_word_rate,
            intact.beyond_word_rate,
            scramble.beyond_word_rate,
        )
        triples["scramble.effect_beyond_word_rate"] = beyond
    if contrast := dataset.contrast:
        triples["contrast"] = (contrast, contrast.tuned_drop, contrast.base_drop)
    for name, (stated, first, second) in triples.items():
        if abs(stated.score - (first.score - second.score)) > _LOOSE:
            yield f"{name} is not the difference of the scores that it compares"


def _adds_up(found: Likelihood) -> bool:
    if min(found.n_tokens, found.n_bytes, found.perplexity) <= 0:
        return False
    bits = found.nats_per_token * found.n_tokens / found.n_bytes / math.log(2)
    return _close([found.bits_per_byte, math.log(found.perplexity)], [bits, found.nats_per_token])
