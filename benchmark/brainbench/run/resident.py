"""The one model that a process keeps in memory between jobs."""

import gc
import weakref
from typing import TYPE_CHECKING

from brainbench.models.source import ModelSource

if TYPE_CHECKING:
    from brainbench.models.language_model import LanguageModel

_resident: dict[tuple[ModelSource, int | None], "LanguageModel"] = {}


def resident_model(source: ModelSource, untrained_seed: int | None = None) -> "LanguageModel":
    from brainbench.models.loading import load_model, load_untrained

    key = (source, untrained_seed)
    if key not in _resident:
        release_model()
        trained = untrained_seed is None
        _resident[key] = (
            load_model(source) if trained else load_untrained(source, untrained_seed or 0)
        )
    return _resident[key]


def release_model() -> None:
    if _resident:
        import torch

        network = weakref.ref(_resident.popitem()[1].network)
        # A collection is slow, and only a network with reference cycles needs one.
        if network() is not None:
            gc.collect()
        # The next model is placed by the memory that the driver reports as free.
        torch.cuda.empty_cache()
