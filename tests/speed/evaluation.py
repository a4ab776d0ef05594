"""Whole evaluations on the Moth stories, against what the machine allows."""

from dataclasses import replace

import numpy as np
import torch
import transformers

from brainbench.encoding.matrices import standardise
from brainbench.files import cache_dir
from brainbench.models import kernels
from brainbench.models.loading import load_model
from brainbench.models.source import resolve_model
from brainbench.models.window_tokens import tokenize_windows
from brainbench.protocol import STANDARD
from brainbench.run.model_facts import model_features
from brainbench.run.resident import release_model
from tests.speed.measure import brainbench, cold, peak_flops
from tests.speed.workloads import DISTILGPT2, GPT2, MINILM, real
from tests.support import tiny_models


def own_flops(name, dataset):
    """Of a causal model's weight products in the default tasks, with and without unread work.

    It reads the text intact, scrambled and untrained. The first two also predict each word.
    """
    model = load_model(resolve_model(name))
    head = model.network.get_output_embeddings().weight.numel()
    blocks = [m.weight.numel() for m in model.encoder.modules() if kernels.is_linear(m)]
    # What follows the last block's attention is needed only at tokens that are read.
    spared, whole, unread = sum(blocks[-3:]), 0, 0
    for draw, predicts in ((None, True), (0, True), (None, False)):
        for text in dataset.texts:
            for window in tokenize_windows(model, text, STANDARD, draw):
                n_tokens, n_scored = len(window.tokens), len(window.scored_positions(True))
                whole += n_tokens * sum(blocks) + predicts * n_scored * head
                unread += max(n_tokens - n_scored - predicts, 0) * spared
    return 2 * whole, 2 * (whole - unread)


def floor(folder):
    dataset = real("lebel-pcs")
    for name in (DISTILGPT2, GPT2):
        flops, before = own_flops(name, dataset), peak_flops()
        run = cold(
            "evaluate", "--model", name, "--dataset", dataset.name, "--out", folder, "--json"
        )
        peak = max(before, peak_flops())
        whole, needed = (count / peak for count in flops)
        cache = sum(path.stat().st_size for path in cache_dir().rglob("*")) / 1e9
        yield (
            f"{name.partition('/')[2]} on `lebel-pcs`, default tasks, cold",
            f"{run.stages}; cache {cache:.2f} GB",
            f"floor {whole:.0f} s at {peak / 1e9:.0f} GFLOP/s ({needed:.0f} s)",
            f"{run.seconds / whole:.2f}x the floor ({run.seconds / needed:.2f}x)",
            "1.5x; 4 GB; cache 1 GB",
        )


def hollow_model(folder, width, depth):
    """Its states have a large model's shape, and it has almost no weights."""
    tokenizer = tiny_models.byte_tokenizer()
    inner = {"intermediate_size": 8, "num_attention_heads": 1, "head_dim": 8}
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), hidden_size=width, num_hidden_layers=depth, **inner
    )
    return tiny_models.save(folder / "hollow", transformers.LlamaForCausalLM(config), tokenizer)


def wide_model(folder, width=4096, depth=32):
    """The cache is given a small model's features, widened by a random map for each layer."""
    dataset, model = real("lebel-pcs"), hollow_model(folder, width, depth)
    small, wide = (
        model_features(resolve_model(name).placed(), dataset, STANDARD) for name in (MINILM, model)
    )
    small.fill(dataset.texts)
    release_model()
    torch.manual_seed(0)
    for layer in wide.layers:
        source = layer * small.layers[-1] // depth
        per_run = [replace(small, layers=(source,))(text)[source] for text in dataset.texts]
        values = standardise(torch.from_numpy(np.concat(per_run)))
        widened = (values @ torch.randn(values.shape[1], width) / values.shape[1] ** 0.5).tanh()
        for text, own in zip(dataset.texts, widened.split(list(map(len, per_run))), strict=True):
            wide._entries(text)[layer].write({"values": own.numpy()})
    options = ("--dataset", dataset.name, "--tasks", "alignment", "--out", folder)
    yield (
        f"Alignment on `lebel-pcs` from simulated features, {width:,} wide, {depth} layers",
        brainbench("evaluate", "--model", model, *options).both,
        "",
        "",
        "12 GB",
    )


BENCHMARKS = (floor, wide_model)
