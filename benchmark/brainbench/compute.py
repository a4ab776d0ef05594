"""Devices, seeds, and the fastest exact float32 matrix product that each device has."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from brainbench.errors import UsageError, first_line

_SMALLEST_ONEDNN_PRODUCT = 1 << 22
_FEWEST_ROWS_TO_PACK = 20
_TYPICAL_ROWS = 1024
# As in a vocabulary. MKL reaches only two thirds of its speed on such a layer in one piece.
_FEWEST_OUTPUTS_TO_SLICE = 20_000
_OUTPUTS_PER_SLICE_AND_THREAD = 1024
_HALF_PRECISION_INSTRUCTIONS = {
    torch.bfloat16: ("avx512_bf16", "amx_bf16", "bf16"),
    torch.float16: ("avx512_fp16", "amx_fp16"),
}


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.zeros(1, device=name).to(copy=True).add(1).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(
            f"device {name!r} cannot be used: {first_line(error)}\n"
            "Choose auto, cpu, cuda, cuda:N or mps."
        ) from error


def solver_device(name: str = "auto") -> torch.device:
    """Where ridge runs: only CUDA has the eigendecomposition that it needs."""
    device = choose_device(name)
    return device if device.type == "cuda" else torch.device("cpu")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch inside the block, and leave the caller's random state as it was."""
    kind = choose_device().type
    devices = range(0 if kind == "cpu" else torch.accelerator.device_count())
    with torch.random.fork_rng(devices, device_type=kind):
        torch.manual_seed(seed)
        yield


@contextmanager
def exact_float32() -> Iterator[None]:
    """Compute float32 in full inside the block: no TF32, and no autocast by the caller."""
    backends: Any = torch.backends
    operations = (
        backends.cuda.matmul,
        backends.cudnn.conv,
        backends.mkldnn.matmul,
        backends.mkldnn.conv,
    )
    precisions = [operation.fp32_precision for operation in operations]
    try:
        for operation in operations:
            operation.fp32_precision = "ieee"
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            yield
    finally:
        for operation, precision in zip(operations, precisions, strict=True):
            operation.fp32_precision = precision


def is_out_of_memory(error: BaseException) -> bool:
    # The wordings of GPUs, of Unix and of Windows.
    wordings = ("out of memory", "can't allocate memory", "not enough memory")
    is_typed = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return is_typed or any(wording in str(error).lower() for wording in wordings)


@cache
def uses_onednn() -> bool:
    """Whether large float32 products on the CPU go to oneDNN. BRAINBENCH_ONEDNN=0 or 1 overrides.

    torch sends them to MKL, which leaves AVX-512 unused on AMD processors. oneDNN, also inside
    torch, uses it on every make. Its operators are private, so they are tried before use.
    """
    switch = os.environ.get("BRAINBENCH_ONEDNN", "")
    if switch not in ("", "0", "1"):
        raise UsageError(f"BRAINBENCH_ONEDNN is {switch!r}. Set it to 0 or 1, or unset it.")
    if switch == "0" or not (switch or torch.backends.cpu.get_cpu_capability() == "AVX512"):
        return False
    # Small whole numbers, whose products are exact.
    weight = (torch.arange(32 * 32, dtype=torch.float32, device="cpu") % 7).view(32, 32)
    inputs, bias = weight.flip(0), weight[0]
    try:
        expected = torch.nn.functional.linear(inputs, weight, bias)
        forms = (weight, weight.T.contiguous().T, _packed(weight))
        return all(torch.equal(_onednn_product(inputs, form, bias), expected) for form in forms)
    except (AttributeError, RuntimeError, TypeError):
        return False


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, gradients included: (..., n_in), (n_out, n_in)."""
    if not _suits_onednn(inputs, weight):
        return torch.nn.functional.linear(inputs, weight, bias)
    product: Tensor = _OneDnnLinear.apply(inputs, weight, bias)  # type: ignore[no-untyped-call]
    return product


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """(n_rows, n_inner) @ (n_inner, n_columns)."""
    return linear(left, right.T)


def fixed_linear(
    weight: Tensor, bias: Tensor | None, may_copy: bool = True
) -> Callable[[Tensor], Tensor]:
    """`linear` without gradients, for a weight that stays as it is.

    If it `may_copy`, it keeps the weight in oneDNN's own layout too, which otherwise is made again
    for every product.
    """
    packed = cache(lambda: _packed(weight))

    def forward(inputs: Tensor) -> Tensor:
        is_tall = inputs.shape[:-1].numel() >= _FEWEST_ROWS_TO_PACK
        if may_copy and is_tall and _suits_onednn(inputs, weight):
            return _onednn_product(inputs, packed(), bias)
        if _suits_slices(inputs, weight):
            return _sliced_product(inputs, weight, bias)
        return linear(inputs, weight, bias)

    return forward


def _are_plain_on_cpu(inputs: Tensor, weight: Tensor) -> bool:
    are_plain = all(type(t.data) is Tensor and t.is_cpu for t in (inputs, weight))
    return are_plain and inputs.dtype == weight.dtype


def _suits_onednn(inputs: Tensor, weight: Tensor) -> bool:
    return (
        uses_onednn()
        and _are_plain_on_cpu(inputs, weight)
        and weight.dtype == torch.float32
        and inputs.numel() * len(weight) >= _SMALLEST_ONEDNN_PRODUCT
    )


def _suits_slices(inputs: Tensor, weight: Tensor) -> bool:
    if not _are_plain_on_cpu(inputs, weight):
        return False
    if weight.dtype == torch.float32:
        return len(weight) >= _FEWEST_OUTPUTS_TO_SLICE and not uses_onednn()
    return _lacks_products_in(weight.dtype)


@cache
def _lacks_products_in(dtype: torch.dtype) -> bool:
    """Whether torch would emulate this half precision, several times slower than float32."""
    if dtype not in _HALF_PRECISION_INSTRUCTIONS:
        return False
    if not hasattr(torch.cpu, "get_capabilities"):
        return torch.backends.cpu.get_cpu_capability() != "AVX512"
    has_them = any(map(torch.cpu.get_capabilities().get, _HALF_PRECISION_INSTRUCTIONS[dtype]))
    return not (has_them and torch.backends.mkldnn.is_available())


def _sliced_product(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """In float32, a few outputs at a time. Half-precision products also add up in float32."""
    # With the weights on the left, MKL is a fifth faster on a batch's few hundred rows.
    right = inputs.reshape(-1, weight.shape[1]).float().T.contiguous()
    # NumPy asks for huge pages, which spares a large result most of its page faults.
    product = torch.from_numpy(np.empty((right.shape[1], len(weight)), np.float32))
    size = _OUTPUTS_PER_SLICE_AND_THREAD * torch.get_num_threads()
    for part, columns in zip(weight.split(size), product.split(size, dim=1), strict=True):
        columns.copy_((part.float() @ right).T)
    if bias is not None:
        product += bias
    return product.to(inputs.dtype).view(*inputs.shape[:-1], len(weight))


def _packed(weight: Tensor) -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), _TYPICAL_ROWS)
    return packed


def _onednn_product(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return product


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        # oneDNN falls back to a very slow loop for weights with gaps in memory.
        dense = weight if weight.T.is_contiguous() else weight.contiguous()
        return _onednn_product(inputs, dense, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        upstream = gradients[0].reshape(-1, len(weight))
        flat = inputs.reshape(len(upstream), -1)
        needs_inputs, needs_weight, needs_bias = ctx.needs_input_grad
        of_weight = None
        if needs_weight:
            # In the weight's own memory layout, which spares the optimiser a transposing copy.
            as_stored = weight.is_contiguous()
            of_weight = matmul(upstream.T, flat) if as_stored else matmul(flat.T, upstream).T
        return (
            matmul(upstream, weight).view(inputs.shape) if needs_inputs else None,
            of_weight,
            upstream.sum(0) if needs_bias else None,
        )
