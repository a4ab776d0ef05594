"""A loaded model, and the two ways in which it is run."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from brainbench.errors import ModelError
from brainbench.models.kernels import fast_kernels

Kind = Literal["causal", "masked", "encoder-decoder", "encoder"]


@dataclass(frozen=True)
class LanguageModel:
    """`has_head` says that `network` can give likelihoods: a trained head, of a usable kind."""

    name: str
    network: Any
    tokenizer: Any
    kind: Kind
    has_head: bool

    @property
    def encoder(self) -> Any:
        """The part that turns tokens into hidden states."""
        if self.network.config.is_encoder_decoder:
            return self.network.get_encoder()
        return self.network.base_model

    @property
    def device(self) -> torch.device:
        device: torch.device = self.network.device
        return device

    @property
    def max_tokens(self) -> int | None:
        config = self.network.config.get_text_config()
        limit = getattr(config, "max_position_embeddings", None)
        return limit if isinstance(limit, int) and limit > 0 else None

    @contextmanager
    def inference(self) -> Iterator[None]:
        """No dropout and no gradients. A caller's own model goes back to the mode it was in."""
        modes = {module: module.training for module in self.network.modules()}
        self.network.eval()
        try:
            with torch.no_grad(), fast_kernels(self.network, frozen=True):
                yield
        finally:
            for module, training in modes.items():
                module.training = training

    def probe_states(self) -> tuple[Tensor, ...]:
        """The hidden states of a short input, which show the number and widths of the layers."""
        with self.inference():
            return self.hidden_states(torch.zeros(1, 4, dtype=torch.long, device=self.device))

    def check_finite(self, outputs: Iterable[np.ndarray]) -> None:
        if not all(np.isfinite(output).all() for output in outputs):
            raise ModelError(
                f"{self.name} gives NaN or infinite activations, so it has no valid score.\n"
                "Check its weights; in half precision, try --dtype float32."
            )

    def hidden_states(
        self, ids: Tensor, mask: Tensor | None = None, token_types: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        """Every layer, embeddings first: (n_sequences, n_tokens) -> (..., width) each."""
        options = {} if token_types is None else {"token_type_ids": token_types}
        return tuple(_run(self.encoder, ids, mask, **options).hidden_states)

    def logits_at(
        self, ids: Tensor, at: tuple[Tensor, Tensor], mask: Tensor | None = None
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Logits at (sequence, token) pairs only, (n_pairs, n_vocabulary), and hidden states."""
        narrowed = []

        def narrow(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            narrowed.append(True)
            return (inputs[0][at[0].to(inputs[0].device), at[1].to(inputs[0].device)][None],)

        with self.network.get_output_embeddings().register_forward_pre_hook(narrow):
            output = _run(self.network, ids, mask)
        # A few heads use the output layer's weights without calling it.
        logits = output.logits[0] if narrowed else output.logits[at]
        return logits.float(), tuple(output.hidden_states)


def _run(module: Any, ids: Tensor, mask: Tensor | None, **options: Tensor) -> Any:
    takes_cache = "use_cache" in inspect.signature(module.forward).parameters
    return module(
        input_ids=ids,
        # Without a mask, some models take any token equal to their pad token for padding.
        attention_mask=torch.ones_like(ids) if mask is None else mask,
        output_hidden_states=True,
        return_dict=True,
        **({"use_cache": False} if takes_cache else {}),
        **options,
    )
