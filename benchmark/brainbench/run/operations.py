"""Rough counts of floating-point operations, for the progress bar and for `--plan`."""

from brainbench.data.dataset import Dataset
from brainbench.models.conditions import STATIC
from brainbench.run.features import ModelFeatures
from brainbench.stimulus import Stimulus

TOKENS_PER_WORD = 1.2
# What any step costs besides its products.
OVERHEAD = 2e10
_TYPICAL_VOCABULARY = 50_000


def token_operations(shape: tuple[int, int]) -> float:
    """Of one token through a model of this depth and width."""
    depth, width = shape
    return 24 * depth * width**2


def head_operations(shape: tuple[int, int]) -> float:
    return 2 * shape[1] * _TYPICAL_VOCABULARY


def reading_operations(features: ModelFeatures, stimulus: Stimulus, with_losses: bool) -> float:
    if features.condition == STATIC:
        return 0
    protocol, n_words = features.protocol.applied_to(stimulus), len(stimulus.words)
    n_windows, per_window = {
        "words": (min(stimulus.n_volumes, n_words), protocol.window_size),
        "tokens": (n_words, protocol.window_size),
        "trs": (stimulus.n_volumes, protocol.window_size * n_words / stimulus.n_volumes),
        "sliding": (2 * n_words / protocol.window_size, protocol.window_size),
    }[protocol.window]
    window = per_window * TOKENS_PER_WORD * token_operations(features.shape)
    total = n_windows * window if features.layers or features.is_causal else 0
    if with_losses:
        share = len(features.sample[stimulus.text_hash]) / n_windows if features.sample else 1
        # A masked model reads the window again for each token that it predicts.
        per_token = head_operations(features.shape) + (0 if features.is_causal else window)
        total += share * n_words * TOKENS_PER_WORD * per_token
    return total


def fit_operations(dataset: Dataset, width: int, n_fits: float) -> float:
    """A fit is one layer of this width, in all folds."""
    size = min(0.6 * dataset.n_rows, 4 * width)
    n_units = sum(dataset.reliable_units or int(s.scored.sum()) for s in dataset.subjects)
    per_fit = 10 * size**3 + 50 * size**2 * min(n_units, dataset.n_rows)
    return OVERHEAD + n_fits * (OVERHEAD + per_fit)


def map_operations(dataset: Dataset, width: int) -> float:
    """Of predicting the units that are mapped but not scored, once in every fold."""
    n_units = sum(
        subject.n_units if dataset.reliable_units else int((~subject.scored).sum())
        for subject in dataset.subjects
    )
    return 2 * dataset.n_rows * min(dataset.n_rows, 8 * width) * n_units
