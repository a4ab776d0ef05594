"""Small operations on matrices that the solver and its callers share."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from torch import Tensor

from brainbench.compute import matmul

_FEWEST_ROWS_PER_STRIPE = 192
_MOST_STRIPES = 12
_SMALLEST_FOR_SCIPY = 512
_POWER_STEPS = 3


def standardise(values: Tensor, on: Tensor | None = None) -> Tensor:
    """Z-score columns by the mean and spread of the rows `on`. Constant columns become zero."""
    mean = (values if on is None else values[on]).mean(0)
    centred = values - mean
    spread = (centred if on is None else centred[on]).square().mean(0).sqrt()
    # What varies less than this is rounding error in the mean, not signal.
    varies = spread > 8 * torch.finfo(values.dtype).eps * mean.abs()
    return centred.mul_(torch.where(varies, 1 / spread, 0))


def orthonormal(columns: Tensor, smallest: float = 1e-4) -> Tensor:
    """A basis of the columns' span, without directions whose singular value is below `smallest`."""
    basis: Tensor
    basis, values, _ = torch.linalg.svd(columns.double(), full_matrices=False)
    return basis[:, values > smallest].to(columns.dtype)


def gram(chunks: Iterable[Tensor]) -> Tensor:
    """The sum of Y Y' over chunks of columns."""
    total = None
    for chunk in chunks:
        if total is None:
            total = chunk.new_zeros(len(chunk), len(chunk))
        for stripe, block in _lower_triangle(chunk):
            total[stripe, : stripe.stop] += block
    assert total is not None
    for stripe in _stripes(len(total)):
        total[: stripe.start, stripe] = total[stripe, : stripe.start].T
    return total


def quadratic_forms(matrices: Sequence[Tensor], vectors: Tensor) -> Tensor:
    """For each symmetric M, the sum of v'Mv over the columns v: (n_matrices,), in float64."""
    sums = vectors.new_zeros(len(matrices), dtype=torch.double)
    for stripe, block in _lower_triangle(vectors):
        block[:, : stripe.start] *= 2
        sums += torch.stack([(matrix[stripe, : stripe.stop] * block).sum() for matrix in matrices])
    return sums


def _lower_triangle(values: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Y Y' in stripes of rows, each as far as the diagonal."""
    for stripe in _stripes(len(values)):
        yield stripe, matmul(values[stripe], values[: stripe.stop].T)


def _stripes(n_rows: int) -> list[slice]:
    size = max(_FEWEST_ROWS_PER_STRIPE, -(-n_rows // _MOST_STRIPES))
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def cholesky_solver(matrix: Tensor) -> Callable[[Tensor], Tensor] | None:
    """Multiplies by a symmetric matrix's inverse, and may overwrite it. None unless it is positive.

    SciPy's LAPACK is twice as fast as torch's on AMD processors, but waking its threads only pays
    for large matrices.
    """
    if not matrix.is_cpu or len(matrix) < _SMALLEST_FOR_SCIPY:
        lower, failed = torch.linalg.cholesky_ex(matrix)
        return None if failed else lambda values: torch.cholesky_solve(values, lower)
    try:
        factor = cho_factor(matrix.numpy().T, lower=True, overwrite_a=True, check_finite=False)
    except LinAlgError:
        return None
    return lambda values: torch.from_numpy(cho_solve(factor, values.numpy(), check_finite=False))


def leading_space(square: Tensor, count: int) -> Tensor:
    """Orthonormal columns that nearly span a positive matrix's leading eigenvectors."""
    basis = _random_columns(len(square), count).to(square)
    for _ in range(2):
        basis = torch.linalg.qr(matmul(square, basis)).Q
    return basis


def _random_columns(n_rows: int, count: int) -> Tensor:
    return torch.randn(n_rows, count, generator=torch.Generator().manual_seed(0))


def leading_components(chunks: Callable[[], Iterable[Tensor]], among: Tensor, count: int) -> Tensor:
    """The main time courses of a matrix given in chunks of columns, each at its own strength.

    Only the rows `among` (n_rows,) are read; the others are zero in the (n_rows, count) result.
    """
    basis = _random_columns(len(among), count).to(among.device) * among[:, None]
    for _ in range(_POWER_STEPS):
        product = torch.zeros_like(basis)
        for chunk in chunks():
            product += matmul(chunk, matmul(basis.T, chunk).T)
        basis, powers, _ = torch.linalg.svd(product * among[:, None], full_matrices=False)
        basis *= among[:, None]
    return basis.mul_(powers.sqrt())
