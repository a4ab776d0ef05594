"""Which rows are held out, outside and inside. Rows are never shuffled."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from brainbench.errors import DataError

Rows = NDArray[np.int64]
MIN_ROWS = 10
_FEWEST_STORIES = 3
_MOST_FOLDS = 10
_GROUPS_OF_MANY_STORIES = 5


@dataclass(frozen=True)
class Segment:
    """Contiguous design rows of one run. Runs of the same `story` are held out together."""

    run: int
    story: str
    rows: range


@dataclass(frozen=True)
class Piece:
    """What is held out at once."""

    name: str
    segments: tuple[Segment, ...]

    @property
    def rows(self) -> Rows:
        return np.concat([np.arange(s.rows.start, s.rows.stop) for s in self.segments])


@dataclass(frozen=True, eq=False)
class Fold:
    """`inner` has (training, validation) rows, all within `train`.

    `splits_runs` marks a fold that holds out only part of a run.
    """

    test: Piece
    train: Rows
    inner: tuple[tuple[Rows, Rows], ...]
    splits_runs: bool


@dataclass(frozen=True)
class Splitter:
    """Cuts `runs`, each one whole segment, into folds. `gap` rows are taken from training."""

    runs: tuple[Piece, ...]
    n_blocks: int
    gap: int

    def pieces(self) -> list[Piece]:
        """Whole stories where there are enough, else contiguous blocks."""
        stories: dict[str, list[Piece]] = {}
        for run in self.runs:
            stories.setdefault(run.segments[0].story, []).append(run)
        if len(stories) < _FEWEST_STORIES:
            return self.blocks([s for run in self.runs for s in run.segments])
        return [merge(runs) for runs in stories.values()]

    def blocks(self, segments: Sequence[Segment]) -> list[Piece]:
        """Block k is the k-th part of every segment."""
        parts = [
            [Segment(s.run, s.story, rows) for rows in cut(s.rows, self.n_blocks)] for s in segments
        ]
        return [Piece(f"block {k + 1}", block) for k, block in enumerate(zip(*parts, strict=True))]

    def cross_validation(self, most_folds: int = _MOST_FOLDS) -> list[Fold]:
        pieces = self.pieces()
        if len(pieces) > max(most_folds, self.n_blocks):
            pieces = _deal(pieces, _GROUPS_OF_MANY_STORIES)
        return [self.fold(test, [p for p in pieces if p is not test]) for test in pieces]

    def fold(self, test: Piece, training: Sequence[Piece]) -> Fold:
        train = self.away_from(test, np.sort(merge(training).rows))
        if len(training) == 1:
            training = self.blocks(training[0].segments)
        elif len(training) > max(_MOST_FOLDS, self.n_blocks):
            training = _deal(training, _MOST_FOLDS)
        inner = tuple(
            (self.away_from(piece, train), validation)
            for piece in training
            if len(validation := np.intersect1d(piece.rows, train))
        )
        sizes = [len(train), *(len(s.rows) for s in test.segments), *(len(t) for t, _ in inner)]
        if min(sizes) < MIN_ROWS:
            raise DataError(
                f"holding out {test.name} leaves {min(sizes)} volumes to fit or to score, and at "
                f"least {MIN_ROWS} are needed.\nUse longer runs, or leave the shortest out."
            )
        splits_runs = any(s.rows != self.runs[s.run].segments[0].rows for s in test.segments)
        return Fold(test, train, inner, splits_runs)

    def away_from(self, held_out: Piece, rows: Rows) -> Rows:
        """`rows` without the held-out ones and their neighbours in the same run."""
        for segment in held_out.segments:
            run = self.runs[segment.run].segments[0].rows
            start = max(segment.rows.start - self.gap, run.start)
            stop = min(segment.rows.stop + self.gap, run.stop)
            rows = rows[(rows < start) | (rows >= stop)]
        return rows


def cut(rows: range, n_parts: int) -> list[range]:
    edges = [rows.start + round(k * len(rows) / n_parts) for k in range(n_parts + 1)]
    return [range(start, stop) for start, stop in pairwise(edges)]


def merge(pieces: Sequence[Piece]) -> Piece:
    name = pieces[0].name if len(pieces) == 1 else f"{pieces[0].name} and {len(pieces) - 1} more"
    return Piece(name, tuple(segment for piece in pieces for segment in piece.segments))


def _deal(pieces: Sequence[Piece], n_groups: int) -> list[Piece]:
    return [merge(pieces[start::n_groups]) for start in range(n_groups)]
