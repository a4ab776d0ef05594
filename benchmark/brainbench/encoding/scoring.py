"""Held-out correlation per unit, and how much each block of rows contributed to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from brainbench.encoding.folds import Fold, Rows
from brainbench.encoding.nuisance import Nuisance, Residuals
from brainbench.encoding.responses import Responses


class Readout(Protocol):
    def predict(self, residuals: Residuals) -> Tensor:
        """From the training rows: (n_test, n_units)."""

    def pull_back(self, units: slice, gradient: Tensor) -> Tensor:
        """The transpose of `predict`: (n_test, n_units) -> (n_train, n_units)."""


@dataclass(frozen=True)
class HeldOut:
    """Weighted sums over held-out segments. Those of different folds add up.

    `tested` (n_blocks, n_units) splits the sum of r among the blocks, by their first-order
    influence as test data. `trained` is their influence as training data. `weights` (n_blocks,)
    sums the segments' weights in each block. `null_variance` (n_units,) is that of the sum of r.
    """

    tested: Tensor
    trained: Tensor
    weights: Tensor
    null_variance: Tensor

    def __add__(self, other: "HeldOut") -> "HeldOut":
        return HeldOut(
            self.tested + other.tested,
            self.trained + other.trained,
            self.weights + other.weights,
            self.null_variance + other.null_variance,
        )

    @property
    def r(self) -> Tensor:
        return self.tested.sum(0) / self.weights.sum()


def score_fold(
    readout: Readout,
    responses: Responses,
    fold: Fold,
    nuisance: Nuisance,
    block_of_row: Rows,
    with_null: bool = False,
) -> HeldOut:
    """`block_of_row` (n_rows,) numbers the blocks from 0, with -1 for rows that are in none."""
    device, n_blocks = responses.weights.device, int(block_of_row.max()) + 1
    # Rows without a block share a last bin, which is dropped.
    of_test, of_train = (
        torch.from_numpy(block_of_row[rows] % (n_blocks + 1)).to(device)
        for rows in (fold.test_rows, fold.train)
    )
    lengths = [len(segment) for segment in fold.test]
    tested, trained = torch.zeros(2, n_blocks + 1, responses.n_units, device=device)
    null_variance = tested.new_zeros(responses.n_units)
    basis = nuisance.within(torch.from_numpy(fold.test_rows).to(device))
    for residuals, recorded in _recorded(responses, fold, nuisance, basis):
        units, influences, gradients = residuals.units, [], []
        predicted = _without(basis, readout.predict(residuals)).split(lengths)
        for guess, truth, weight in zip(predicted, recorded, fold.weights, strict=True):
            scale = _normalise(guess) * weight
            products = guess * truth
            r = products.sum(0)
            if with_null:
                null_variance[units] += weight**2 * _circular_variance(guess, truth)
            # A row's influence on r, plus its even share of r.
            spread = (guess.square() + truth.square()).mul_(0.5).sub_(1 / len(guess))
            influences.append(products.addcmul_(spread, r, value=-1).mul_(weight))
            gradients.append(torch.addcmul(truth, guess, r, value=-1).mul_(scale))
        sums = tested.new_zeros(n_blocks + 1, residuals.responses.shape[1])
        tested[:, units] = sums.index_add(0, of_test, torch.cat(influences))
        if (of_train < n_blocks).any():
            pulled = readout.pull_back(units, torch.cat(gradients))
            trained[:, units] = sums.index_add_(0, of_train, pulled.mul_(residuals.training))
    shares = (torch.tensor(fold.weights) / torch.tensor(lengths)).repeat_interleave(
        torch.tensor(lengths)
    )
    weights = torch.bincount(of_test.cpu(), shares.double(), n_blocks).float()
    return HeldOut(tested[:-1].cpu(), trained[:-1].cpu(), weights, null_variance.cpu())


def summed_r(
    readouts: Sequence[Readout], responses: Responses, fold: Fold, nuisance: Nuisance
) -> Tensor:
    """r alone, in a weighted sum over the fold's segments: (n_readouts, n_units)."""
    r_sum = responses.weights.new_zeros(len(readouts), responses.n_units)
    lengths = [len(segment) for segment in fold.test]
    basis = nuisance.within(torch.from_numpy(fold.test_rows).to(r_sum.device))
    for residuals, recorded in _recorded(responses, fold, nuisance, basis):
        for index, readout in enumerate(readouts):
            predicted = _without(basis, readout.predict(residuals)).split(lengths)
            for guess, truth, weight in zip(predicted, recorded, fold.weights, strict=True):
                r_sum[index, residuals.units] += weight * _centre(guess) * guess.mul_(truth).sum(0)
    return r_sum.cpu()


def _recorded(
    responses: Responses, fold: Fold, nuisance: Nuisance, basis: Tensor
) -> Iterator[tuple[Residuals, Sequence[Tensor]]]:
    """Per chunk of units, its residuals, and each test segment's at unit length."""
    train, test = (torch.from_numpy(rows).to(basis.device) for rows in (fold.train, fold.test_rows))
    for residuals in nuisance.residuals(responses, train):
        recorded = _without(basis, residuals.at(test)).split([len(rows) for rows in fold.test])
        for truth in recorded:
            _normalise(truth)
        yield residuals, recorded


def _without(basis: Tensor, values: Tensor) -> Tensor:
    return values.addmm_(basis, basis.T @ values, alpha=-1)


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
