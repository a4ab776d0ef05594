"""The stretches of text that a model reads, intact or scrambled."""

from dataclasses import dataclass

import numpy as np

from brainbench.files import digest
from brainbench.protocol import Protocol
from brainbench.stimulus import Stimulus

UNPOOLED = -1


@dataclass(frozen=True)
class Word:
    """`slot` is the output vector that the word is averaged into; `scored` is for perplexity."""

    text: str
    slot: int
    scored: bool
    in_own_tr: bool


Window = tuple[Word, ...]


def n_slots(protocol: Protocol) -> int:
    return protocol.window_size if protocol.window == "trs" else 1


def window_volumes(stimulus: Stimulus, protocol: Protocol) -> np.ndarray:
    """The volume that each of `make_windows`' windows belongs to."""
    return stimulus.word_volumes if protocol.window == "tokens" else np.arange(stimulus.n_volumes)


def make_windows(stimulus: Stimulus, protocol: Protocol) -> list[Window]:
    """One window per volume, empty where it has nothing to read; or one per word."""
    if protocol.window == "tokens":
        return [_word_window(stimulus, i, protocol.window_size) for i in range(len(stimulus.words))]
    build = _recent_trs_window if protocol.window == "trs" else _tr_window
    return [build(stimulus, volume, protocol.window_size) for volume in range(stimulus.n_volumes)]


def _tr_window(stimulus: Stimulus, volume: int, size: int) -> Window:
    own = stimulus.words_in(range(volume, volume + 1))
    if not own:
        return ()
    start = max(min(own.start, own.stop - size), 0)
    return tuple(
        Word(stimulus.words[i], 0 if i in own else UNPOOLED, i in own, i in own)
        for i in range(start, own.stop)
    )


def _recent_trs_window(stimulus: Stimulus, volume: int, size: int) -> Window:
    indices = stimulus.words_in(range(volume + 1 - size, volume + 1))
    ages = [volume - int(stimulus.word_volumes[i]) for i in indices]
    return tuple(
        Word(stimulus.words[i], age, age == 0, age == 0)
        for i, age in zip(indices, ages, strict=True)
    )


def _word_window(stimulus: Stimulus, last: int, size: int) -> Window:
    volumes = stimulus.word_volumes
    return tuple(
        Word(
            stimulus.words[i],
            0 if i == last else UNPOOLED,
            i == last,
            bool(volumes[i] == volumes[last]),
        )
        for i in range(max(last + 1 - size, 0), last + 1)
    )


def scramble(window: Window, protocol: Protocol, draw: int) -> Window:
    """Permute a window's words. The order depends on the text and the draw alone."""
    seed = digest([word.text for word in window], protocol.seed, draw)
    keys = np.random.default_rng(int(seed[:16], 16)).random(len(window))
    within = protocol.scramble == "within"
    order = sorted(
        range(len(window)),
        key=lambda i: (within and window[i].in_own_tr, within and window[i].scored, keys[i]),
    )
    return tuple(window[i] for i in order)
