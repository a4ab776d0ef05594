"""Features, pseudo-likelihood and fine-tuning against transformers and minicons."""

from dataclasses import replace

import numpy as np
import transformers

from brainbench.alignment.resampling import resampling
from brainbench.downstream.catalog import TASKS
from brainbench.downstream.examples import Example, Text
from brainbench.downstream.finetune import finetune
from brainbench.downstream.inputs import encode_examples
from brainbench.models.features import read_stimuli
from brainbench.models.likelihood import pseudo_nats
from brainbench.models.loading import load_for_training, load_model
from brainbench.models.source import resolve_model
from brainbench.models.window_tokens import tokenize_windows
from brainbench.protocol import STANDARD
from brainbench.stimulus import Stimulus
from brainbench.studies.bilingual.transfer import encoder_weights
from tests.speed import peer
from tests.speed.measure import fastest, peak_flops, timed
from tests.speed.workloads import BERT, GPT2, paced_runs, prose


def features(_):
    stimulus, peak = paced_runs()[3].stimulus, peak_flops()
    for name in (GPT2, BERT):
        model = load_model(resolve_model(name))
        loaded = (
            transformers.AutoModel.from_pretrained(name),
            transformers.AutoTokenizer.from_pretrained(name),
        )
        layers, mixing = range(len(model.probe_states())), resampling(stimulus, STANDARD)
        found = fastest(2, read_stimuli, model, [stimulus], STANDARD, layers, [mixing])
        expected = fastest(2, peer.tr_features, name, [stimulus], loaded)
        np.testing.assert_allclose(
            list(found.value[0].layers.values()), expected.value[0], atol=2e-3, rtol=1e-3
        )
        tokens = [window.tokens for window in tokenize_windows(model, stimulus, STANDARD)]
        flops = (
            2
            * sum(map(len, tokens))
            * sum(w.numel() for w in encoder_weights(model).values())
            / found.seconds
        )
        yield (
            f"{name.partition('/')[2]}, {len(tokens)} windows, all layers",
            f"{found.time}, {flops / 1e9:.0f} GFLOP/s",
            f"padded batches {expected.time}; peak {peak / 1e9:.0f} GFLOP/s",
            f"{found.speedup_over(expected)}; {flops / peak:.0%} of peak",
            "",
        )


def pseudo_likelihood(_):
    from minicons.scorer import MaskedLMScorer

    # minicons scores whole texts, so each window here is one TR of 20 words.
    # It also ends a word at an apostrophe, so the words here are letters alone.
    words = tuple("".join(filter(str.isalpha, word)).lower() for word in prose(800, 0))
    stimulus = Stimulus(words, np.arange(800) / 10, np.zeros(800), 2.0, 40, "en")
    texts = [" ".join(words[start : start + 20]) for start in range(0, 800, 20)]
    model, scorer = load_model(resolve_model(BERT)), MaskedLMScorer(BERT, "cpu")

    # minicons calls a method that transformers 5 has folded into the plain call.
    scorer.tokenizer.batch_encode_plus = scorer.tokenizer.__call__

    def theirs(size):
        batches = (texts[start : start + size] for start in range(0, len(texts), size))
        options = {"reduction": lambda x: -x.sum().item(), "PLL_metric": "within_word_l2r"}
        return [nats for batch in batches for nats in scorer.sequence_score(batch, **options)]

    found = timed(lambda: pseudo_nats(model, tokenize_windows(model, stimulus, STANDARD)))
    expected = min((timed(theirs, size) for size in (1, 4)), key=lambda run: run.seconds)
    np.testing.assert_allclose([nats.sum() for nats in found.value], expected.value, rtol=1e-3)
    yield (
        "BERT-base, 40 texts of 20 words",
        found.time,
        f"minicons {expected.time}",
        found.speedup_over(expected),
        "2x",
    )


def fine_tuning(folder):
    lengths = np.random.default_rng(0).gamma(4, 2.2, 384).astype(int) + 2
    sentences = [" ".join(prose(length, seed)) for seed, length in enumerate(lengths)]
    task, model = replace(TASKS["glue:cola"], epochs=1), load_for_training(resolve_model(BERT))
    encoded = encode_examples(
        model, task, [Example((Text(s),), i % 2) for i, s in enumerate(sentences)]
    )
    ours = len(encoded) / timed(finetune, model, task, encoded, {}, 0).seconds
    for label, padding, n_examples, target in (
        ("padded to 128", "max_length", 128, "2x"),
        ("dynamic padding", False, 384, "1x"),
    ):
        rows = [
            {**model.tokenizer(s, padding=padding, max_length=128, truncation=True), "label": i % 2}
            for i, s in enumerate(sentences[:n_examples])
        ]
        trainer = transformers.Trainer(
            transformers.AutoModelForSequenceClassification.from_pretrained(BERT),
            transformers.TrainingArguments(
                folder,
                per_device_train_batch_size=32,
                num_train_epochs=1,
                save_strategy="no",
                disable_tqdm=True,
                report_to=[],
            ),
            transformers.DataCollatorWithPadding(model.tokenizer),
            rows,
        )
        theirs = n_examples / timed(trainer.train).seconds
        yield (
            "BERT-base, batches of 32 short sentences",
            f"{ours:.1f} examples/s",
            f"`Trainer`, {label}: {theirs:.1f}",
            f"{ours / theirs:.1f}x",
            target,
        )


BENCHMARKS = (features, pseudo_likelihood, fine_tuning)
