"""How surprising the scored words are: next-token loss, or pseudo-likelihood if masked."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from brainbench.models.batching import run_in_batches
from brainbench.models.language_model import LanguageModel
from brainbench.models.tokens import Integers, Tokens
from brainbench.models.windows import Window


def scored_positions(model: LanguageModel, window: Window, tokens: Tokens) -> Integers:
    """The tokens that end in a scored word. Nothing predicts a causal model's first token."""
    # Special tokens have word -1, which picks the appended False.
    scored = np.array([*(word.scored for word in window), False])[tokens.last_word]
    if model.kind == "causal":
        scored[:1] = False
    return np.flatnonzero(scored)


def causal_nats(
    model: LanguageModel, ids: Tensor, positions: Sequence[Integers]
) -> tuple[NDArray[np.float64], tuple[Tensor, ...]]:
    """Each sequence's summed loss at its positions, and the hidden states of the same pass."""
    owners = np.repeat(np.arange(len(ids)), [len(scored) for scored in positions])
    rows, columns = (torch.from_numpy(a).to(ids.device) for a in (owners, np.concat(positions)))
    logits, states = model.logits_at(ids, (rows, columns - 1))
    nats = cross_entropy(logits, ids[rows, columns].to(logits.device), reduction="none")
    return np.bincount(owners, nats.cpu().numpy(), len(ids)).astype(np.float64), states


def pseudo_nats(
    model: LanguageModel, texts: Sequence[Tokens], positions: Sequence[Integers], description: str
) -> NDArray[np.float64]:
    """Each text's summed loss with one token hidden at a time, and the rest of its word with it."""
    owners = np.repeat(np.arange(len(texts)), [len(scored) for scored in positions])
    targets = np.concat([np.zeros(0, np.int64), *positions])
    nats = np.zeros(len(targets))

    def process(batch: list[int]) -> None:
        ids = np.stack([texts[owner].ids for owner in owners[batch]])
        words = np.stack([texts[owner].last_word for owner in owners[batch]])
        at = (np.arange(len(batch)), targets[batch])
        hidden = (words == words[at][:, None]) & (np.arange(ids.shape[1]) >= at[1][:, None])
        masked, rows, columns = (
            torch.from_numpy(array).to(model.device)
            for array in (np.where(hidden, model.tokenizer.mask_token_id, ids), *at)
        )
        logits, _ = model.logits_at(masked, (rows, columns))
        answers = torch.from_numpy(ids[at]).to(logits.device)
        nats[batch] = cross_entropy(logits, answers, reduction="none").cpu().numpy()

    run_in_batches(
        [len(texts[owner]) for owner in owners.tolist()], process, model.device, description
    )
    return np.bincount(owners, nats, len(texts)).astype(np.float64)
