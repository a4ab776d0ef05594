"""Held-out correlation per unit, and how much each block of time contributed to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import ndtr
from torch import Tensor

from brainbench.encoding.folds import Fold, Segment, cut
from brainbench.encoding.responses import Responses
from brainbench.encoding.ridge import Confounds


class Readout(Protocol):
    def predict(self, units: slice, training: Tensor) -> Tensor: ...

    def pull_back(self, units: slice, gradient: Tensor) -> Tensor | None: ...


class TimeBlocks:
    """The held-out rows, cut into stretches of about `rows_per_block` for the intervals."""

    def __init__(self, segments: Sequence[Segment], n_rows: int, rows_per_block: float) -> None:
        self.keys: list[tuple[str, int]] = []
        shares, counts = [], dict.fromkeys((segment.story for segment in segments), 0)
        of_row = torch.full((n_rows,), -1)
        for segment in sorted(segments, key=lambda segment: segment.rows.start):
            for rows in cut(segment.rows, max(round(len(segment.rows) / rows_per_block), 1)):
                of_row[rows.start : rows.stop] = len(self.keys)
                self.keys.append((segment.story, counts[segment.story]))
                counts[segment.story] += 1
                shares.append(len(rows) / len(segment.rows) / len(segments))
        self.shares = np.array(shares)
        # Rows that are never held out share a last bin, which is dropped.
        self.of_row = of_row % (len(self.keys) + 1)


@dataclass(frozen=True)
class HeldOut:
    """Sums over held-out segments, per unit. Those of different folds add up."""

    n_segments: int
    r_sum: Tensor
    block_sums: Tensor
    null_variance_sum: Tensor

    def __add__(self, other: "HeldOut") -> "HeldOut":
        return HeldOut(
            self.n_segments + other.n_segments,
            self.r_sum + other.r_sum,
            self.block_sums + other.block_sums,
            self.null_variance_sum + other.null_variance_sum,
        )

    @property
    def r(self) -> NDArray[np.float32]:
        return (self.r_sum / self.n_segments).numpy()

    def block_deviations(self, units: NDArray[np.int64], blocks: TimeBlocks) -> NDArray[np.float64]:
        """How far each block pulls the mean r of these units: (n_blocks,), summing to zero."""
        contributions = self.block_sums[:, units].double().mean(1).numpy() / self.n_segments
        return np.asarray(contributions - blocks.shares * contributions.sum(), dtype=np.float64)

    def p_values(self, cross_validated: bool) -> NDArray[np.float64]:
        """One-sided, against the spread of r over circular shifts, which keep autocorrelation."""
        variance = self.null_variance_sum.double().numpy() * (2 if cross_validated else 1)
        statistic = self.r_sum.numpy() / np.sqrt(np.maximum(variance, 1e-30))
        return np.asarray(ndtr(-statistic), dtype=np.float64)


def score_fold(
    readout: Readout,
    responses: Responses,
    fold: Fold,
    *,
    confounds: Confounds | None = None,
    blocks: TimeBlocks | None = None,
    with_null: bool = False,
) -> HeldOut:
    """Correlate predictions with the held-out responses, less the confounds' part of them."""
    device = responses.weights.device
    test, train = (torch.from_numpy(rows).to(device) for rows in (fold.test.rows, fold.train))
    lengths = [len(segment.rows) for segment in fold.test.segments]
    r_sum, null_sum = torch.zeros(2, responses.n_units, device=device)
    block_sums = r_sum.new_zeros(len(blocks.keys) + 1 if blocks else 1, responses.n_units)
    for units, chunk in responses.scaled_for(fold).chunks():
        recorded, training = chunk.index_select(0, test), chunk.index_select(0, train)
        if confounds:
            recorded = confounds.residuals(recorded, test, training)
        predicted = readout.predict(units, training)
        influences, gradients = [], []
        for guess, truth in zip(predicted.split(lengths), recorded.split(lengths), strict=True):
            scale = _normalise(guess)
            _normalise(truth)
            products = guess * truth
            r = products.sum(0)
            r_sum[units] += r
            if with_null:
                null_sum[units] += _circular_variance(guess, truth)
            if blocks:
                # A row's influence on r, plus its even share of r.
                spread = (guess.square() + truth.square()).mul_(0.5).sub_(1 / len(guess))
                influences.append(products.addcmul_(spread, r, value=-1))
                gradients.append(torch.addcmul(truth, guess, r, value=-1).mul_(scale))
        if blocks:
            of_row = blocks.of_row.to(device)
            sums = r_sum.new_zeros(len(block_sums), chunk.shape[1])
            sums.index_add_(0, of_row[test], torch.cat(influences))
            # A block also moves r as training data of the other folds. Without that part, the
            # intervals are too narrow.
            trains_on_blocks = bool((of_row[train] < len(blocks.keys)).any())
            pulled = readout.pull_back(units, torch.cat(gradients)) if trains_on_blocks else None
            if pulled is not None:
                pulled *= training
                sums.index_add_(0, of_row[train], pulled)
            block_sums[:, units] = sums
    return HeldOut(len(lengths), r_sum.cpu(), block_sums[:-1].cpu(), null_sum.cpu())


def summed_r(readout: Readout, n_readouts: int, responses: Responses, fold: Fold) -> Tensor:
    """`score_fold`'s r_sum alone, for several stacked readouts: (n_readouts, n_units)."""
    device = responses.weights.device
    test, train = (torch.from_numpy(rows).to(device) for rows in (fold.test.rows, fold.train))
    lengths = [len(segment.rows) for segment in fold.test.segments]
    r_sum = torch.zeros(n_readouts, responses.n_units, device=device)
    for units, chunk in responses.scaled_for(fold).chunks():
        recorded = chunk.index_select(0, test).split(lengths)
        for truth in recorded:
            _normalise(truth)
        stacked = readout.predict(units, chunk.index_select(0, train))
        for index, predicted in enumerate(stacked.split(len(test))):
            for guess, truth in zip(predicted.split(lengths), recorded, strict=True):
                r_sum[index, units] += _centre(guess) * guess.mul_(truth).sum(0)
    return r_sum.cpu()


def _normalise(columns: Tensor) -> Tensor:
    """Centre and scale to unit length in place, and return the scale."""
    scale = _centre(columns)
    columns.mul_(scale)
    return scale


def _centre(columns: Tensor) -> Tensor:
    """Centre in place, and return one over each column's length; zero for a constant one."""
    mean = columns.mean(0)
    norm = columns.sub_(mean).square().sum(0).sqrt_()
    return torch.where(norm > 1e-5 * mean.abs() * len(columns) ** 0.5 + 1e-18, 1 / norm, 0)


def _circular_variance(first: Tensor, second: Tensor) -> Tensor:
    """The mean squared correlation of unit-length columns over all circular shifts."""
    powers = (
        torch.fft.fft(first, dim=0).abs().square() * torch.fft.fft(second, dim=0).abs().square()
    )
    variance: Tensor = powers.sum(0) / len(first) ** 2
    return variance
