"""Alignment from the text to the score, against the pipelines that researchers use."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

from brainbench import Result, load_dataset
from brainbench.alignment.scorer import Scoring
from brainbench.datasets.catalog import open_datasets
from brainbench.models.source import resolve_model
from brainbench.protocol import STANDARD
from brainbench.run.model_facts import model_features
from tests.speed import peer
from tests.speed.measure import Measured, cold, timed
from tests.speed.workloads import DISTILGPT2, GPT2, install_simulated, paced_runs, real
from tests.support.planted import CPU


def alignment(folder, model, dataset, *options):
    resolve_model(model)
    os.sync()
    chosen = ("--model", model, "--dataset", dataset.name, "--tasks", "alignment", *options)
    return cold("evaluate", *chosen, "--out", folder, "--json")


def against_himalaya(folder, model, dataset, n_runs, n_folds, **choices):
    """The peer reads the first runs, and fits the first folds at one layer each; both are scaled.

    It is given the filtered responses, designs and kernels, and its start-up is not counted.
    """
    found = alignment(folder, model, dataset)
    record = Result.model_validate_json(found.value).datasets[dataset.name]
    features = model_features(resolve_model(model).placed(), dataset, STANDARD)
    texts = dataset.texts[:n_runs]
    loaded = peer.AutoModel.from_pretrained(model), peer.AutoTokenizer.from_pretrained(model)
    reading = timed(peer.tr_features, model, texts, loaded)
    for text, theirs in zip(texts, reading.value, strict=True):
        np.testing.assert_allclose(list(features(text).values()), theirs, atol=2e-3, rtol=1e-3)
    share = sum(text.n_volumes for text in texts) / sum(text.n_volumes for text in dataset.texts)

    (scorer,) = Scoring(dataset, STANDARD, CPU).scorers()
    design, settings, seconds = scorer.design, None, []
    targets = scorer.responses.columns(range(scorer.responses.n_units)).numpy()
    columns = (design.low_level, design.reader.filtered_alike(design.low_level))
    bases = [peer.nuisance_basis(own.double().numpy()) for own in columns]
    ours = np.mean(list(record.alignment.ranked.held_out.values()), axis=0)
    shares = np.mean(list(record.split.shares.values()), axis=0)
    for fold, choice in zip(scorer.folds[:n_folds], record.alignment.choices, strict=False):
        matrix = design.candidates(features)[choice.layer]().numpy()
        fit = peer.Fit.of(matrix, targets, bases, fold)
        settings = settings or peer.fastest_settings(fit.inner_scores, **choices)
        run = timed(fit.held_out, settings)
        for segment, r in zip(fold.test, run.value[1], strict=True):
            names = [design.blocks.names[k] for k in np.unique(design.blocks.of_row[segment])]
            own = np.isin(record.split.blocks, names)
            np.testing.assert_allclose(np.average(ours[own], weights=shares[own]), r, atol=1e-4)
        assert run.value[0] == choice.penalty
        seconds.append(run.seconds)
    fits = np.mean(seconds) * len(scorer.folds) * len(features.layers)
    expected = Measured(None, reading.seconds / share + fits)
    compared = f"transformers + {settings} {expected.time}, scaled"
    return found.stages, compared, found.speedup_over(expected)


def moth_stories(folder):
    columns = against_himalaya(folder, DISTILGPT2, real("lebel-pcs"), 4, 1, n_targets=[1000])
    yield "distilgpt2's alignment on `lebel-pcs`, cold", *columns, "15x"


def harry_potter_size(folder):
    install_simulated("large", paced_runs(), 8, 26_000, 5_000)
    columns = against_himalaya(folder, GPT2, open_datasets("large")[0], 2, 4, is_dual=[True])
    work = "GPT-2's alignment, cold; simulated, 1,211 rows, 8 x 26,000 voxels, 40,000 scored"
    yield work, *columns, "7.5x"


def sentences(folder):
    """BRAINSCORE_PYTHON is the Python of an environment with brainscore-language."""
    dataset, data = real("tuckute"), load_dataset("tuckute")
    text = data.words.groupby("sentence").word.agg(" ".join).tolist()
    responses = np.hstack([data.responses(subject) for subject in data.subjects])
    (folder / "sentences.json").write_text(json.dumps([text, responses.tolist()]))
    script = (os.environ["BRAINSCORE_PYTHON"], Path(__file__).with_name("brain_score.py"))
    for label, options, blocks in (
        ("last layer", ("--layer", 12), [11]),
        ("all layers", (), range(12)),
    ):
        found = alignment(folder, GPT2, dataset, *options)
        arguments = (folder / "sentences.json", resolve_model(GPT2).folder, *map(str, blocks))
        expected = timed(subprocess.run, (*script, *arguments), check=True)
        yield (
            f"GPT-2's alignment on `tuckute`, {label}, cold",
            found.time,
            f"Brain-Score Language {expected.time}",
            found.speedup_over(expected),
            "10x",
        )


BENCHMARKS = (moth_stories, harry_potter_size, sentences)
