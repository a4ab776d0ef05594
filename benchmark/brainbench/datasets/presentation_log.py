"""Reads the Moth experiments' logs, which say when each word really appeared."""

import re
from pathlib import Path

from brainbench.data.formats.text import read_text, split_lines
from brainbench.data.formats.word_files import MAX_WORD_FILE_BYTES
from brainbench.data.words import WordTable, tidy
from brainbench.errors import DataError

_EVENT = re.compile(r"\s*(\d+(?:\.\d*)?)\s+(\S.*?)\s*")
_NO_EVENT = re.compile(r"\s*(\d+(\.\d*)?\s*)?")
_WORD = re.compile(r"(?:START: )?word (.*?)\s*[-+]?[\d.]+(?:e[-+]?\d+)?")
_TRIGGERS = ("trigger", "first trigger", "init-trigger")


def read_log(path: Path, tr: float, encoding: str | None = None) -> tuple[WordTable, int] | None:
    """The words on the scan's clock, and the number of volumes. None if it logs no words."""
    events = []
    for number, line in enumerate(split_lines(read_text(path, MAX_WORD_FILE_BYTES, encoding)), 1):
        if event := _EVENT.fullmatch(line):
            events.append((float(event[1]), event[2]))
        elif not _NO_EVENT.fullmatch(line):
            raise DataError(f"{path}, line {number} is not '<seconds> <label>': {line[:80]!r}.")
    triggers = [time for time, label in events if label in _TRIGGERS]
    shown = [(time, _WORD.fullmatch(label)) for time, label in events if label not in _TRIGGERS]
    ends = [time for time, _ in shown[1:] + shown[-1:]]
    rows = [(word[1], time, end) for (time, word), end in zip(shown, ends, strict=True) if word]
    if not rows:
        return None
    if not triggers:
        raise DataError(f"{path} logs no scanner trigger, so its words cannot be placed.")
    # Counting by time survives a trigger that the log missed.
    n_volumes = round((triggers[-1] - triggers[0]) / tr) + 1
    return tidy(WordTable.of(rows), path).shifted(-triggers[0]), n_volumes
