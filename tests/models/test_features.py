from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from brainbench.alignment.resampling import resample, resampling
from brainbench.datasets.demo import demo_datasets
from brainbench.errors import ModelError
from brainbench.models import batching
from brainbench.models.features import read_stimuli, static_vectors
from brainbench.models.in_memory import wrap_loaded
from brainbench.models.language_model import LanguageModel
from brainbench.models.likelihood import pseudo_nats, word_losses
from brainbench.models.loading import load_model
from brainbench.models.source import resolve_model
from brainbench.models.tokens import tokenize
from brainbench.models.window_tokens import tokenize_windows
from brainbench.models.windows import make_windows, sampled_windows, scramble, sliding_windows
from brainbench.protocol import LONG, MERLIN2022, NEGI2025, STANDARD
from brainbench.stimulus import Stimulus
from tests.support import tiny_models
from tests.support.planted import story

ENGLISH, CHINESE = (dataset.runs[0].stimulus for dataset in demo_datasets())
SHORT = story(np.random.default_rng(0), 14)
LAYERS = [0, 1, 2]


def load(folder):
    return load_model(resolve_model(folder))


def spoken(words, volumes, language="en"):
    onsets = 2.0 * np.array(volumes)
    return Stimulus(tuple(words), onsets, np.zeros(len(words)), 2.0, max(volumes) + 1, language)


def words_of(model, stimulus, protocol=STANDARD, layer=2, **options):
    return read_stimuli(model, [stimulus], protocol, [layer], **options)[0].layers[layer]


def volumes_of(model, stimulus, protocol=STANDARD, layer=2, **options):
    found = words_of(
        model, stimulus, protocol, layer, mixings=[resampling(stimulus, protocol)], **options
    )
    return found.reshape(stimulus.n_volumes, -1)


@pytest.mark.parametrize("family", ["gpt2", "llama", "bert", "t5", "byt5"])
def test_features_are_the_same_alone_and_in_any_batch(tiny, family, monkeypatch):
    model = load(tiny(family))
    together = read_stimuli(model, [ENGLISH], STANDARD, LAYERS, draw=1)[0].layers
    monkeypatch.setitem(batching._TOKENS_PER_BATCH, "cpu", 1)
    alone = read_stimuli(model, [ENGLISH], STANDARD, LAYERS, draw=1)[0].layers
    assert list(together) == LAYERS
    for layer, values in together.items():
        np.testing.assert_allclose(values, alone[layer], atol=2e-5)


@pytest.mark.parametrize("family", ["gpt2", "bert"])
@pytest.mark.parametrize("draw", [None, 0])
@pytest.mark.parametrize("protocol", [STANDARD, MERLIN2022, NEGI2025], ids=lambda p: p.name)
def test_later_volumes_never_change_earlier_features(tiny, family, protocol, draw):
    model, n_kept = load(tiny(family)), len(SHORT.words_in(range(8)))
    edited = replace(SHORT, words=SHORT.words[:n_kept] + ("zebra",) * (len(SHORT.words) - n_kept))
    before, after = (words_of(model, s, protocol, draw=draw) for s in (SHORT, edited))
    np.testing.assert_allclose(before[:n_kept], after[:n_kept], atol=2e-5)
    assert np.abs(before[n_kept:] - after[n_kept:]).max() > 0.01


@pytest.mark.parametrize(
    "stimulus", [story(np.random.default_rng(0), 400), CHINESE], ids=["en", "zh"]
)
def test_under_long_no_word_depends_on_later_ones_and_tokens_are_read_twice_at_most(stimulus):
    network, tokenizer = tiny_models.build("gpt2")
    model, n_read = load_model(wrap_loaded(network, tokenizer)), []
    network.get_input_embeddings().register_forward_pre_hook(
        lambda _, ids: n_read.append(ids[0].numel())
    )
    before, words = words_of(model, stimulus, LONG), stimulus.words
    n_tokens = sum(
        len(t) - 1 for t in tokenize(model, [[word] for word in words], stimulus.language)
    )
    assert n_tokens <= sum(n_read) <= 2.1 * n_tokens
    for n_kept in (1, len(words) // 3, len(words) - 7):
        edited = replace(stimulus, words=words[:n_kept] + ("xqzjv鱻",) * (len(words) - n_kept))
        after = words_of(model, edited, LONG)
        np.testing.assert_allclose(before[:n_kept], after[:n_kept], atol=2e-5)
        assert np.abs(before[n_kept] - after[n_kept]).max() > 0.01


@given(st.lists(st.integers(1, 4), min_size=1, max_size=200), st.sampled_from([None, 24, 1000]))
def test_sliding_windows_score_each_word_once_after_half_a_window(counts, room):
    counts = np.array(counts)
    windows = sliding_windows(np.arange(len(counts)), counts, 32, room)
    assert np.concat([w.words[w.slots == 0] for w in windows]).tolist() == list(range(len(counts)))
    assert np.bincount(np.concat([w.words for w in windows])).max() <= 2
    assert all(counts[w.words].sum() <= (room or 128) and len(w.words) <= 32 for w in windows)
    if room != 24:
        assert all((window.slots != 0).sum() == 16 for window in windows[1:])


def test_long_refuses_a_model_that_sees_ahead(tiny):
    with pytest.raises(ModelError, match="causal"):
        words_of(load(tiny("bert")), SHORT, LONG)


def test_a_tr_is_the_mean_of_its_words_and_a_word_of_its_tokens_as_in_running_text(tiny):
    model = load(tiny("gpt2"))
    found = volumes_of(model, spoken(["The", "quixotic", "man"], [0, 2, 2]))
    pieces = [model.tokenizer(text)["input_ids"] for text in (" The", " quixotic", " man")]
    ids = torch.tensor([[0, *pieces[0], *pieces[1], *pieces[2]]])
    states = model.network(ids, output_hidden_states=True).hidden_states[2][0, 1:].detach()
    first, second, third = (part.mean(0) for part in states.split(list(map(len, pieces))))
    assert len(pieces[1]) > 1
    np.testing.assert_allclose(found, [first, 0 * first, (second + third) / 2], atol=1e-5)


def test_merlins_row_has_the_five_trs_means_from_one_window(tiny):
    model, stimulus = load(tiny("bert")), spoken(["the", "old", "man", "sea"], [0, 3, 3, 4])
    ids = torch.tensor([model.tokenizer("the old man sea")["input_ids"]])
    states = model.network(ids, output_hidden_states=True).hidden_states[2][0].detach()
    expected = torch.cat([states[4], states[2:4].mean(0), 0 * states[0], 0 * states[0], states[1]])
    np.testing.assert_allclose(volumes_of(model, stimulus, MERLIN2022)[4], expected, atol=1e-5)


def test_negis_window_is_the_last_twenty_tokens_and_ends_in_the_word(tiny):
    model = load(tiny("bert"))
    ids = model.tokenizer(" ".join(ENGLISH.words[:41]), add_special_tokens=False)["input_ids"]
    states = model.network(torch.tensor([[2, *ids[-20:], 3]]), output_hidden_states=True)
    expected = states.hidden_states[2][0, -2].detach()
    np.testing.assert_allclose(words_of(model, ENGLISH, NEGI2025)[40], expected, atol=1e-5)


def test_a_sentence_is_read_with_its_own_passage_only_up_to_twenty_words():
    sentences = [
        [f"{name}{i}" for i in range(size)]
        for name, size in zip("abcde", (15, 9, 3, 25, 2), strict=True)
    ]
    stimulus = Stimulus.of_sentences(sentences, ["p", "p", "q", "q", "r"], "en")
    for protocol in (STANDARD, MERLIN2022, NEGI2025):
        texts = [
            window.text(stimulus)
            for window in make_windows(stimulus, protocol.applied_to(stimulus))
        ]
        assert texts == [sentences[0], sentences[0][4:] + sentences[1], *sentences[2:]]


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize("protocol", [STANDARD, LONG], ids=lambda p: p.name)
def test_causal_loss_equals_transformers_own(tiny, family, protocol):
    model, words = load(tiny(family)), ENGLISH.words[:15]
    stimulus, text = spoken(words, [i // 4 for i in range(15)]), " " + " ".join(words)
    losses = read_stimuli(model, [stimulus], protocol, [], with_losses=True)[0].losses
    ids = torch.tensor([[0, *model.tokenizer(text, add_special_tokens=False)["input_ids"]]])
    nats, n_tokens, n_bytes = losses.sum(0)
    assert (n_tokens, n_bytes) == (ids.shape[1] - 1, len(text))
    assert nats / n_tokens == pytest.approx(model.network(ids, labels=ids).loss.item(), abs=1e-5)


def test_pseudo_likelihood_hides_the_later_pieces_of_a_word(tiny):
    model, stimulus = load(tiny("bert")), spoken(["the", "xqz", "man"], [0, 1, 1])
    windows = tokenize_windows(model, stimulus, STANDARD)[1:]
    losses = word_losses(model, [stimulus], [windows], pseudo_nats(model, windows))[0]
    ids, expected = torch.tensor(model.tokenizer("the xqz man")["input_ids"]), 0
    for position, word_end in ((2, 5), (3, 5), (4, 5), (5, 6)):
        masked = ids.clone()
        masked[position:word_end] = model.tokenizer.mask_token_id
        logits = model.network(masked[None]).logits[0, position]
        expected -= logits.log_softmax(0)[ids[position]].item()
    assert losses.sum(0) == pytest.approx([expected, 4, 8], abs=1e-4)


def test_pseudo_likelihood_samples_300_windows_of_a_dataset():
    texts = [story(np.random.default_rng(seed), 200) for seed in range(3)]
    sample = sampled_windows(texts, STANDARD)
    assert sum(map(len, sample.values())) == 300 and min(map(len, sample.values())) > 60
    assert sample == sampled_windows(texts, STANDARD)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_causal_window_has_exactly_one_bos_even_if_a_word_spells_it(tiny, family):
    (tokens,) = tokenize(load(tiny(family)), [["a", "<s>", "b"]], "en")
    assert np.flatnonzero(tokens.ids == 0).tolist() == [0]


@pytest.mark.parametrize("family", ["gpt2", "bert-zh"])
def test_chinese_is_joined_without_spaces_and_every_word_gets_tokens(tiny, family):
    model, words = load(tiny(family)), [*CHINESE.words[:12], "鱻"]
    (tokens,) = tokenize(model, [words], "zh")
    expected = model.tokenizer("".join(words), add_special_tokens=False)["input_ids"]
    assert tokens.ids[tokens.last_word >= 0].tolist() == expected
    assert tokens.membership(len(words)).any(1).all()


def test_a_word_without_tokens_has_a_zero_vector_and_changes_no_other(tiny):
    model = load(tiny("bert"))
    with_it, without = (
        words_of(model, spoken(words, [0] * len(words)))
        for words in (["the", "\u200b", "man"], ["the", "man"])
    )
    np.testing.assert_allclose(with_it, np.insert(without, 1, 0, axis=0), atol=1e-6)


@given(st.integers(0, 10_000), st.integers(0, 2))
def test_scrambling_keeps_context_and_own_words_apart(seed, draw):
    stimulus = story(np.random.default_rng(seed), 12)
    for window in make_windows(stimulus, STANDARD):
        mixed, n_context = scramble(window, stimulus, STANDARD, draw), (window.slots != 0).sum()
        assert np.array_equal(mixed.words, scramble(window, stimulus, STANDARD, draw).words)
        for part in (slice(n_context), slice(n_context, None)):
            assert sorted(mixed.words[part]) == sorted(window.words[part])


def test_scrambling_leaves_models_without_word_order_unchanged():
    """Layer 0 of BERT, with one kind of embedding zeroed, knows position alone or words alone."""
    stimulus = story(np.random.default_rng(1), 40, vocabulary=["the", "man", "boat", "sea", "old"])
    for zeroed in ("word_embeddings", "position_embeddings"):
        network, tokenizer = tiny_models.build("bert")
        getattr(network.bert.embeddings, zeroed).weight.data.zero_()
        model = LanguageModel("plain", network, tokenizer, "masked", has_head=False)
        intact, mixed = (volumes_of(model, stimulus, layer=0, draw=draw) for draw in (None, 0))
        np.testing.assert_allclose(intact, mixed, atol=1e-5)


def test_the_static_control_does_not_know_the_order_of_words(tiny):
    model, order = load(tiny("gpt2")), np.lexsort((-SHORT.onsets, SHORT.word_volumes))
    backwards = replace(SHORT, words=tuple(SHORT.words[i] for i in order))
    before, after = (
        resample(static_vectors(model, s, STANDARD), s, STANDARD) for s in (SHORT, backwards)
    )
    assert before.any()
    np.testing.assert_allclose(before, after, atol=1e-6)


def test_merlins_scramble_crosses_trs_and_that_of_long_does_not(tiny):
    model = load(tiny("gpt2"))
    mixed = [own.window for own in tokenize_windows(model, SHORT, MERLIN2022, draw=0)]
    assert any(window.slots[0] == 0 and window.slots[-1] != 0 for window in mixed)
    (only,) = tokenize_windows(model, SHORT, LONG, draw=0)
    assert np.array_equal(SHORT.word_volumes[only.window.words], SHORT.word_volumes)
    assert (np.diff(only.window.words) < 0).any()


def test_a_batch_that_runs_out_of_memory_is_retried_smaller():
    network, tokenizer = tiny_models.build("gpt2")
    model, limit = load_model(wrap_loaded(network, tokenizer)), [10**9]
    expected = read_stimuli(model, [ENGLISH], STANDARD, LAYERS, with_losses=True)[0]

    def refuse_large(_, inputs):
        if inputs[0].numel() > limit[0]:
            raise torch.OutOfMemoryError("out of memory")

    network.get_input_embeddings().register_forward_pre_hook(refuse_large)
    limit[0] = 70
    found = read_stimuli(model, [ENGLISH], STANDARD, LAYERS, with_losses=True)[0]
    np.testing.assert_allclose(found.layers[2], expected.layers[2], atol=2e-5)
    np.testing.assert_allclose(found.losses, expected.losses, rtol=1e-5)
    limit[0] = 5
    with pytest.raises(ModelError, match="single input"):
        read_stimuli(model, [ENGLISH], STANDARD, LAYERS)[0]
