"""Timed words, and what is done to them between an aligner's file and the scan's clock."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from brainbench.errors import DataError
from brainbench.stimulus import Stimulus

_NOT_A_WORD = re.compile(
    r"|sp|sil|spn|lg|<(sil|sp|eps|s|/s|p:)>|sentence[ _](start|end)|\{.*|.*\}", re.IGNORECASE
)
_FIRST_PERSON = re.compile(r"^(\W*)i(?=('(m|d|ll|ve))?\W*$)")
_HAN = re.compile("[\u3400-\u9fff]")
# Aligners' onsets can step back a little; a longer step means rows out of order.
_JITTER_SECONDS = 1.0
_MOST_WORDS_PER_SECOND = 25


@dataclass(frozen=True, eq=False)
class WordTable:
    """Words in the order of the text, with onsets and ends in seconds; NaN where unknown."""

    words: tuple[str, ...]
    onsets: NDArray[np.float64]
    ends: NDArray[np.float64]

    @classmethod
    def of(cls, rows: Iterable[tuple[str, float, float]]) -> "WordTable":
        listed = list(rows)
        times = np.array([row[1:] for row in listed], dtype=float).reshape(-1, 2)
        return cls(tuple(row[0] for row in listed), times[:, 0], times[:, 1])

    def rows(self) -> list[tuple[str, float, float]]:
        return list(zip(self.words, self.onsets.tolist(), self.ends.tolist(), strict=True))

    def shifted(self, seconds: float) -> "WordTable":
        return WordTable(self.words, self.onsets + seconds, self.ends + seconds)


def tidy(table: WordTable, origin: object) -> WordTable:
    """Drop pauses and noise tags, time the untimed words, and lower an all-capitals transcript."""
    rows = [(" ".join(word.split()), onset, end) for word, onset, end in table.rows()]
    table = WordTable.of(row for row in rows if not _NOT_A_WORD.fullmatch(row[0]))
    if not np.isfinite(table.onsets).any():
        raise DataError(f"{origin} holds no word with a time.")
    cased = [word for word in table.words if word.lower() != word.upper()]
    if len(cased) > len(table.words) / 2 and sum(map(str.isupper, cased)) > 0.95 * len(cased):
        lowered = (_FIRST_PERSON.sub(r"\1I", word.lower()) for word in table.words)
        table = replace(table, words=tuple(lowered))
    return _with_all_times(table, origin)


def _with_all_times(table: WordTable, origin: object) -> WordTable:
    onsets, timed = table.onsets.copy(), np.flatnonzero(np.isfinite(table.onsets))
    latest = np.maximum.accumulate(onsets[timed])
    if (backwards := timed[latest - onsets[timed] > _JITTER_SECONDS]).size:
        index = backwards[0]
        raise DataError(
            f"{origin}: word {index + 1} ({table.words[index]!r}) begins at {onsets[index]:g} s, "
            "before the words above it.\nSort the rows by time, and give each run its own file."
        )
    onsets[timed] = latest
    ends = np.fmax(table.ends, onsets)
    # An untimed word lies between the previous word's end and the next word's onset.
    for before, after in zip([-1, *timed], [*timed, len(onsets)], strict=True):
        if after - before > 1:
            stop = onsets[after] if after < len(onsets) else ends[before]
            start = min(ends[before], stop) if before >= 0 else stop
            edges = np.linspace(start, stop, after - before)
            onsets[before + 1 : after], ends[before + 1 : after] = edges[:-1], edges[1:]
    return WordTable(table.words, onsets, ends)


def guess_language(words: Iterable[str]) -> str:
    """Chinese where most words are written in it, else English."""
    is_han = [bool(_HAN.search(word)) for word in words]
    return "zh" if 2 * sum(is_han) > len(is_han) else "en"


def on_scan(table: WordTable, tr: float, n_volumes: int, language: str, origin: object) -> Stimulus:
    """The stimulus of a run, unless these times cannot belong to that scan."""
    onsets, seconds = table.onsets.round(7), n_volumes * tr
    found = f"{origin} has words from {onsets[0]:g} to {onsets[-1]:g} s"
    if np.mean((onsets >= 0) & (onsets < seconds)) < 0.5:
        in_milliseconds = onsets[-1] > 100 * seconds
        advice = (
            "They look like milliseconds: divide by 1000, or name the column onset_ms."
            if in_milliseconds
            else "Check the TR and the offset, and that the rows of the BOLD are volumes."
        )
        raise DataError(f"{found}, mostly outside the scan's {seconds:g} s.\n{advice}")
    if len(onsets) > _MOST_WORDS_PER_SECOND * (onsets[-1] - onsets[0] + 1):
        raise DataError(
            f"{found}: {len(onsets)} words, faster than speech.\nGive times in seconds."
        )
    return Stimulus(
        table.words, onsets, (table.ends - table.onsets).round(7), tr, n_volumes, language
    )
