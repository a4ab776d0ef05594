"""Spares a pass the work that nothing reads, where a trial shows that the rest stays the same."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from brainbench.compute import is_out_of_memory
from brainbench.models.kernels import is_linear, replacing_forward
from brainbench.models.language_model import LanguageModel
from brainbench.models.trial import calls_of, rounding, stacks_of_blocks, texts_that_part

# What the trial reads of its two texts, flattened. Unread tokens come before and after each.
_TRIAL_TOKENS = (2, 5, 6, 12)


@dataclass(frozen=True)
class Shortcut:
    """Of `blocks`, only the first `n_run` are run. The `narrowed` layers see read tokens alone."""

    blocks: Sequence[nn.Module] = ()
    n_run: int = 0
    narrowed: Sequence[nn.Module] = ()

    def run(
        self, compute: Callable[[], list[Tensor]], shape: torch.Size, read: Tensor
    ) -> list[Tensor]:
        """`compute` makes one pass over ids of this shape. `read` indexes the flattened ids.

        Unread tokens get NaN, so a pass that does use them is found out, and made again whole.
        """
        with self.taken(shape, read):
            found = compute()
        return compute() if self.narrowed and any(v.isnan().any() for v in found) else found

    @contextmanager
    def taken(self, shape: torch.Size, read: Tensor) -> Iterator[None]:
        forwards: dict[nn.Module, Callable[..., Any]] = {
            layer: partial(_at_tokens, layer.forward, shape, read) for layer in self.narrowed
        }
        with calls_of(self.blocks[self.n_run - 1 : self.n_run]) as calls:
            for block in self.blocks[self.n_run :]:
                forwards[block] = lambda *_, **__: calls[self.blocks[self.n_run - 1]][1]
            with replacing_forward(forwards):
                yield


_found: WeakKeyDictionary[LanguageModel, dict[int, Shortcut]] = WeakKeyDictionary()


def find_shortcut(model: LanguageModel, top: int | None) -> Shortcut:
    """For passes of which nothing above layer `top` is read. None stands for the logits.

    Call it inside `model.inference()`.
    """
    stacks = stacks_of_blocks(model)
    if model.is_altered or len(stacks) != 1:
        return Shortcut()
    blocks = list(stacks[0])
    n_run = len(blocks) if top is None else min(max(top, 1), len(blocks))
    found = _found.setdefault(model, {})
    if n_run not in found:
        found[n_run] = _longest_shortcut(model, blocks, n_run)
    return found[n_run]


def _at_tokens(
    forward: Callable[[Tensor], Tensor], shape: torch.Size, read: Tensor, inputs: Tensor
) -> Tensor:
    if inputs.shape[:-1] != shape:
        return forward(inputs)
    values = forward(inputs.flatten(0, 1)[read.to(inputs.device)])
    outputs = values.new_full((shape.numel(), values.shape[-1]), torch.nan)
    return outputs.index_copy_(0, read.to(values.device), values).view(*shape, -1)


def _longest_shortcut(model: LanguageModel, blocks: list[nn.Module], n_run: int) -> Shortcut:
    """The last block's layers after its mixing of tokens are narrowed: as many as pass."""
    ids, read = texts_that_part(model), torch.tensor(_TRIAL_TOKENS)
    layers = list(filter(is_linear, blocks[n_run - 1].modules()))
    with calls_of(layers) as calls:
        expected = model.hidden_states(ids)[: n_run + 1]

    def holds(shortcut: Shortcut) -> bool:
        try:
            with shortcut.taken(ids.shape, read):
                states = model.hidden_states(ids)[: n_run + 1]
        except (RuntimeError, ValueError, TypeError, AttributeError, LookupError) as error:
            if is_out_of_memory(error):
                raise
            return False
        pairs = (
            (plain.flatten(0, 1)[read].float(), short.flatten(0, 1)[read].float())
            for plain, short in zip(expected, states, strict=True)
        )
        limit = rounding(model.network.dtype)
        return all(((a - b).norm(dim=1) <= limit * a.norm(dim=1)).all() for a, b in pairs)

    # Where experts pick their tokens, one token's NaN could push another out unseen.
    is_dense = all(
        layer in calls and calls[layer][1].shape[:-1] == ids.shape for layer in layers
    ) and all(is_linear(part) or _has_no_matrix(part) for part in blocks[n_run - 1].modules())
    order = list(calls) if is_dense else []
    # The first layer feeds the mixing.
    shortcuts = [Shortcut(blocks, n_run, order[first + 1 :]) for first in range(len(order) or 1)]
    return next(filter(holds, shortcuts), Shortcut())


def _has_no_matrix(module: nn.Module) -> bool:
    return all(weight.ndim < 2 for weight in module.parameters(recurse=False))
