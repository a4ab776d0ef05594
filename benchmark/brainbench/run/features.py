"""A model's features and losses per run and condition, computed once and kept in the cache."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from brainbench.files import digest
from brainbench.models.conditions import INTACT, STATIC, Condition
from brainbench.models.source import ModelSource
from brainbench.protocol import Protocol
from brainbench.run.cache import Cached
from brainbench.run.resident import resident_model
from brainbench.stimulus import Stimulus

if TYPE_CHECKING:
    from brainbench.models.language_model import LanguageModel

_VALUES = "values"


@dataclass(frozen=True)
class _StoredLayers(Mapping[int, NDArray[np.float32]]):
    """Reads a layer from disk when it is asked for."""

    entries: Mapping[int, Cached]

    def __getitem__(self, layer: int) -> NDArray[np.float32]:
        return self.entries[layer].read(_VALUES)

    def __iter__(self) -> Iterator[int]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)


@dataclass(frozen=True)
class ModelFeatures:
    """A model reading under one condition. Called with a stimulus, it gives its `VolumeFeatures`.

    `shape` is the model's depth and width.
    `sample` has, per text hash, the only windows that pseudo-likelihood scores.
    """

    source: ModelSource
    protocol: Protocol
    layers: tuple[int, ...]
    is_causal: bool
    shape: tuple[int, int]
    condition: Condition = INTACT
    sample: Mapping[str, Sequence[int]] | None = None

    @property
    def key(self) -> tuple[object, ...]:
        return self.source.key, str(self.condition), self.layers

    def under(self, condition: Condition, layers: Sequence[int] | None = None) -> "ModelFeatures":
        kept = [0] if condition == STATIC else self.layers if layers is None else layers
        return replace(self, condition=condition, layers=tuple(sorted(set(kept))))

    def __call__(self, stimulus: Stimulus) -> Mapping[int, NDArray[np.float32]]:
        self.fill([stimulus])
        return _StoredLayers(self._entries(stimulus))

    def losses(self, stimulus: Stimulus) -> NDArray[np.float64]:
        """(n_words, 3): nats, tokens and bytes."""
        replace(self, layers=()).fill([stimulus], with_losses=True)
        return self._losses_entry(stimulus).read(_VALUES)

    def word_vectors(self, stimulus: Stimulus) -> NDArray[np.float32]:
        """Of the only layer, before any resampling: (n_words, width)."""
        (layer,) = self.layers
        entry = Cached("features", self._reading(stimulus), layer, "words")
        if not entry.is_intact():
            from brainbench.models.features import read_stimuli

            protocol = self.protocol.applied_to(stimulus)
            (reading,) = read_stimuli(self._model(), [stimulus], protocol, [layer])
            entry.write({_VALUES: reading.layers[layer]})
        return entry.read(_VALUES)

    def least_context(self, stimulus: Stimulus) -> int:
        """The fewest words before a word of a sliding window, a story's start aside."""
        entry = Cached("features", self._reading(stimulus), "context")
        if not entry.is_intact():
            from brainbench.models.window_tokens import tokenize_windows

            later = tokenize_windows(self._model(), stimulus, self.protocol)[1:]
            counts = [int((own.window.slots != 0).sum()) for own in later]
            entry.write({_VALUES: np.array(min(counts, default=self.protocol.window_size // 2))})
        return int(entry.read(_VALUES))

    def fill(self, stimuli: Sequence[Stimulus], with_losses: bool = False) -> None:
        """Compute whatever is missing or damaged, for some of one dataset's stimuli."""
        unscored = [s for s in stimuli if with_losses and not self._losses_entry(s).is_intact()]
        unread, layers = [], set[int]()
        for stimulus in stimuli:
            missing = {k for k, entry in self._entries(stimulus).items() if not entry.is_intact()}
            layers |= missing
            if missing or (self.is_causal and any(stimulus is other for other in unscored)):
                unread.append(stimulus)
        if unread and self.condition == STATIC:
            self._look_up(unread)
        elif unread:
            self._read(unread, sorted(layers), with_losses=self.is_causal and bool(unscored))
        if unscored and not self.is_causal:
            self._score_masked(unscored)

    def _look_up(self, stimuli: Sequence[Stimulus]) -> None:
        from brainbench.alignment.resampling import resample
        from brainbench.models.features import static_vectors

        for stimulus in stimuli:
            protocol = self.protocol.applied_to(stimulus)
            vectors = static_vectors(self._model(), stimulus, protocol)
            self._entries(stimulus)[0].write({_VALUES: resample(vectors, stimulus, protocol)})

    def _read(self, stimuli: Sequence[Stimulus], layers: list[int], with_losses: bool) -> None:
        from brainbench.alignment.resampling import resampling
        from brainbench.models.features import read_stimuli

        model, protocol = self._model(), self.protocol.applied_to(stimuli[0])
        mixings = [resampling(stimulus, protocol) for stimulus in stimuli]
        readings = read_stimuli(
            model, stimuli, protocol, layers, mixings, draw=self._draw, with_losses=with_losses
        )
        for stimulus, reading in zip(stimuli, readings, strict=True):
            entries = self._entries(stimulus)
            for layer, values in reading.layers.items():
                entries[layer].write({_VALUES: values.reshape(stimulus.n_volumes, -1)})
            if reading.losses is not None:
                self._losses_entry(stimulus).write({_VALUES: reading.losses})

    def _score_masked(self, stimuli: Sequence[Stimulus]) -> None:
        from brainbench.models.likelihood import pseudo_nats, word_losses
        from brainbench.models.window_tokens import tokenize_windows

        model, per_run = self._model(), []
        for stimulus in stimuli:
            own = tokenize_windows(model, stimulus, self.protocol.applied_to(stimulus), self._draw)
            kept = range(len(own)) if self.sample is None else self.sample[stimulus.text_hash]
            per_run.append([own[index] for index in kept])
        nats = pseudo_nats(model, list(chain(*per_run)))
        for stimulus, losses in zip(
            stimuli, word_losses(model, stimuli, per_run, nats), strict=True
        ):
            self._losses_entry(stimulus).write({_VALUES: losses})

    @property
    def _draw(self) -> int | None:
        return self.condition.draw if self.condition.name == "scrambled" else None

    def _model(self) -> "LanguageModel":
        is_untrained = self.condition.name == "untrained"
        seed = self.protocol.seed + self.condition.draw if is_untrained else None
        return resident_model(self.source, seed)

    def _reading(self, stimulus: Stimulus) -> tuple[object, ...]:
        """All that a model's reading depends on: which words share a volume, not their times."""
        protocol = self.protocol.applied_to(stimulus)
        settings = protocol.model_dump(include={"window", "window_size", "word_vector"})
        if self.condition.name in ("scrambled", "untrained"):
            settings |= protocol.model_dump(include={"scramble", "seed"})
        text = (stimulus.text_hash, stimulus.word_volumes.tolist(), stimulus.passages)
        return self.source.key, str(self.condition), settings, digest(text, stimulus.language)

    def _entries(self, stimulus: Stimulus) -> dict[int, Cached]:
        uses_times = self.protocol.applied_to(stimulus).window == "tokens"
        key = (self._reading(stimulus), stimulus.fingerprint if uses_times else stimulus.n_volumes)
        return {layer: Cached("features", key, layer) for layer in self.layers}

    def _losses_entry(self, stimulus: Stimulus) -> Cached:
        sample = None if self.sample is None else self.sample[stimulus.text_hash]
        return Cached("losses", self._reading(stimulus), sample)
