"""A ranking per protocol and dataset that claims no order the data do not show."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brainbench.leaderboard.rules import BOARD_DATASETS
from brainbench.leaderboard.validation import Entry
from brainbench.protocol import PROTOCOLS, STANDARD
from brainbench.results.intervals import holm, pairwise_p_values
from brainbench.results.record import Alignment, DatasetResult
from brainbench.results.scores import Score

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Standing:
    entry: Entry
    dataset: DatasetResult
    alignment: Alignment
    rank: int | None = None


@dataclass(frozen=True)
class Board:
    """`trained` saw these stimuli or recordings; `unpaired` used other data than most entries."""

    protocol: str
    dataset: str
    ranked: list[Standing]
    trained: list[Standing]
    unpaired: list[Standing]


def ranks(scores: Sequence[Score]) -> list[int]:
    """One plus the number of entries that are significantly better: paired, and Holm-corrected."""
    if len(scores) < 2:
        return [1] * len(scores)
    others = ~np.eye(len(scores), dtype=bool)
    shape = (len(scores), len(scores) - 1)
    means = np.array([score.score for score in scores])
    significant = holm(pairwise_p_values(scores)[others].reshape(shape)) < SIGNIFICANCE
    better = (means > means[:, None])[others].reshape(shape)
    return [1 + int(count) for count in (significant & better).sum(1)]


def make_boards(entries: Sequence[Entry]) -> list[Board]:
    """Every dataset under `standard`, and under other protocols those that have entries."""
    boards = [_board(protocol, name, entries) for protocol in PROTOCOLS for name in BOARD_DATASETS]
    return [b for b in boards if b.protocol == STANDARD.name or b.ranked or b.trained]


def _board(protocol: str, name: str, entries: Sequence[Entry]) -> Board:
    standings = [
        Standing(entry, dataset, dataset.alignment)
        for entry in entries
        if entry.result.protocol.name == protocol
        and (dataset := entry.result.datasets.get(name))
        and dataset.alignment
    ]
    standings.sort(key=lambda standing: -standing.alignment.beyond_word_rate.score)
    trained, groups = [], defaultdict(list)
    for standing in standings:
        declared, dataset = standing.entry.result.declaration, standing.dataset
        if declared and (declared.trained_on_stimuli or declared.trained_on_recordings):
            trained.append(standing)
        else:
            blocks = standing.alignment.beyond_word_rate.blocks
            layout = frozenset((label, len(values)) for label, values in blocks.items())
            groups[dataset.data_hash, dataset.split_hash, layout].append(standing)
    paired, *rest = sorted(groups.values(), key=_precedence) or [[]]
    places = ranks([standing.alignment.beyond_word_rate for standing in paired])
    ranked = [
        Standing(s.entry, s.dataset, s.alignment, r) for s, r in zip(paired, places, strict=True)
    ]
    return Board(
        protocol, name, ranked, trained, [standing for group in rest for standing in group]
    )


def _precedence(group: Sequence[Standing]) -> tuple[int, float]:
    return -len(group), min(standing.entry.result.created.timestamp() for standing in group)
