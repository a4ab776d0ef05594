"""Turns words into token ids, and remembers which tokens belong to which word."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainbench.errors import ModelError
from brainbench.models.language_model import LanguageModel
from brainbench.stimulus import word_separator

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Tokens:
    """Token i covers words `first_word[i]` to `last_word[i]`; both are -1 for a special token."""

    ids: Integers
    first_word: Integers
    last_word: Integers

    def __len__(self) -> int:
        return len(self.ids)

    def membership(self, n_words: int) -> NDArray[np.bool_]:
        """(n_words, n_tokens). A token that spans words counts for each."""
        words = np.arange(n_words)[:, None]
        return (self.first_word <= words) & (words <= self.last_word)


def tokenize(
    model: LanguageModel,
    texts: Sequence[Sequence[str]],
    language: str,
    keep_last: int | None = None,
) -> list[Tokens]:
    """Tokenise each list of words as one text, between the model's own special tokens."""
    before, after = special_frame(model)
    padding = (np.full(len(before), -1), np.full(len(after), -1))
    framed = []
    for bare in tokenize_bare(model.tokenizer, texts, language):
        kept = slice(-keep_last if keep_last else None, None)
        framed.append(
            Tokens(
                np.concatenate([before, bare.ids[kept], after]),
                np.concatenate([padding[0], bare.first_word[kept], padding[1]]),
                np.concatenate([padding[0], bare.last_word[kept], padding[1]]),
            )
        )
    _check_fit(model, framed)
    return framed


def special_frame(model: LanguageModel) -> tuple[Integers, Integers]:
    """The tokens before and after a text. A causal model gets one BOS and no EOS."""
    tokenizer = model.tokenizer
    encoded = tokenizer("a", return_special_tokens_mask=True)
    ids = np.array(encoded["input_ids"], dtype=np.int64)
    text = np.flatnonzero(np.logical_not(encoded["special_tokens_mask"]))
    before, after = (ids[: text[0]], ids[text[-1] + 1 :]) if len(text) else (ids[:1], ids[1:])
    if model.kind != "causal":
        return before, after
    starts = [*before, tokenizer.bos_token_id, tokenizer.eos_token_id]
    return np.array([i for i in starts if i is not None][:1], dtype=np.int64), after[:0]


def tokenize_bare(tokenizer: Any, texts: Sequence[Sequence[str]], language: str) -> list[Tokens]:
    if not texts:
        return []
    separator = word_separator(language)
    if not tokenizer.is_fast:
        return [_word_by_word(tokenizer, words, separator) for words in texts]
    encoded = encode_plain(
        tokenizer, [separator.join(w) for w in texts], return_offsets_mapping=True
    )
    tokens = []
    for words, ids, spans in zip(
        texts, encoded["input_ids"], encoded["offset_mapping"], strict=True
    ):
        # A space belongs to the word after it.
        ends = np.cumsum([len(word) + len(separator) for word in words])[:-1] - len(separator)
        starts, stops = np.array(spans, dtype=np.int64).reshape(-1, 2).T
        first = np.searchsorted(ends, starts, side="right")
        last = np.searchsorted(ends, np.maximum(stops - 1, starts), side="right")
        tokens.append(Tokens(np.array(ids, dtype=np.int64), first, last))
    return tokens


def tokenize_alone(tokenizer: Any, words: Sequence[str], language: str) -> list[list[int]]:
    """Each word's ids out of context, spelled as in running text: after a space, if any."""
    separator = word_separator(language)
    ids: list[list[int]] = encode_plain(tokenizer, [separator + word for word in words])[
        "input_ids"
    ]
    return ids


def unknown_word_rate(tokenizer: Any, words: Sequence[str], language: str) -> float:
    """The share of words of which the tokenizer keeps nothing but `[UNK]` and blanks."""
    distinct = sorted(set(words))
    unknown = {
        word
        for word, ids in zip(distinct, tokenize_alone(tokenizer, distinct, language), strict=True)
        if not ids or (tokenizer.unk_token_id in ids and not _legible(tokenizer, ids))
    }
    return sum(word in unknown for word in words) / len(words)


def _legible(tokenizer: Any, ids: list[int]) -> bool:
    known = [i for i in ids if i != tokenizer.unk_token_id and tokenizer.decode([i]).strip()]
    return len(known) > ids.count(tokenizer.unk_token_id)


def encode_plain(tokenizer: Any, texts: list[str], **options: bool) -> Any:
    # A word that spells a special token, such as "[MASK]", stays text.
    return tokenizer(
        texts, add_special_tokens=False, split_special_tokens=True, verbose=False, **options
    )


def _word_by_word(tokenizer: Any, words: Sequence[str], separator: str) -> Tokens:
    """For tokenizers that report no character offsets."""
    pieces = encode_plain(tokenizer, [words[0], *(separator + word for word in words[1:])])[
        "input_ids"
    ]
    owners = np.repeat(np.arange(len(words)), [len(piece) for piece in pieces])
    return Tokens(np.array([i for piece in pieces for i in piece], dtype=np.int64), owners, owners)


def _check_fit(model: LanguageModel, texts: Sequence[Tokens]) -> None:
    longest = max(map(len, texts), default=0)
    if model.max_tokens and longest > model.max_tokens:
        raise ModelError(
            f"a window has {longest} tokens, and {model.name} reads at most {model.max_tokens}.\n"
            "Check the word timings, or use a protocol with a smaller `window_size`."
        )
    n_embeddings = len(model.network.get_input_embeddings().weight)
    if any(len(text) and text.ids.max() >= n_embeddings for text in texts):
        raise ModelError(
            f"the tokenizer gives ids beyond the {n_embeddings} embeddings of {model.name}.\n"
            "Use the tokenizer that the model was trained with."
        )
