"""Faster forms of a model's layers that compute the same function."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from brainbench.compute import linear


@contextmanager
def fast_kernels(network: nn.Module) -> Iterator[None]:
    """Use the faster forms inside the block, and leave the network as it was."""
    # A module with a forward of its own is already wrapped, by accelerate or an outer block.
    replaced = [
        (module, forward)
        for module in network.modules()
        if "forward" not in vars(module) and (forward := _faster_forward(module))
    ]
    for module, forward in replaced:
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module, _ in replaced:
            vars(module).pop("forward", None)


def _faster_forward(module: nn.Module) -> Callable[[Tensor], Tensor] | None:
    if type(module) is nn.Linear:
        return lambda inputs: linear(inputs, module.weight, module.bias)
    if type(module) is Conv1D:
        return lambda inputs: linear(inputs, module.weight.T, module.bias)
    if type(module) is NewGELUActivation:
        return partial(nn.functional.gelu, approximate="tanh")
    return None
