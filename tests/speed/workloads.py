"""Simulated recordings at the sizes of the published datasets."""

import os
from pathlib import Path

import numpy as np
import transformers
from scipy.stats import zscore

from brainbench.data.bids.installation import SubjectSource, install
from brainbench.data.bids.manifest import Manifest
from brainbench.data.bids.writer import Grid, SubjectData
from brainbench.data.dataset import Run
from brainbench.datasets.catalog import open_datasets
from brainbench.datasets.published import get_dataset
from brainbench.stimulus import Stimulus
from tests.support import tiny_models
from tests.support.planted import delayed
from tests.support.releases import RUN_VOLUMES

GPT2, BERT = "openai-community/gpt2", "google-bert/bert-base-uncased"
DISTILGPT2, MINILM = "distilbert/distilgpt2", "sentence-transformers/all-MiniLM-L6-v2"
HIGH_PASS_SECONDS = 128.0
HARRY_POTTER_ROWS = tuple(n - 35 for n in RUN_VOLUMES)


def real(name):
    """Installs one of the core datasets from the files in BRAINBENCH_TEST_DATA."""
    get_dataset(name, source=Path(os.environ["BRAINBENCH_TEST_DATA"]) / name.replace("-", "_"))
    return open_datasets(name)[0]


def prose(n_words, seed):
    """The demo's words in random order. Runs that shared sentences would count as one story."""
    words = tiny_models.demo_text("en").split()
    return tuple(np.random.default_rng(seed).choice(words, n_words).tolist())


def paced_runs(volumes=RUN_VOLUMES):
    """A word every half second from volume 10 on, trimmed as Harry Potter is."""
    runs = []
    for index, n_volumes in enumerate(volumes):
        onsets = np.arange(20, 2 * n_volumes - 8, 0.5)
        stimulus = Stimulus(
            prose(len(onsets), index), onsets, 0 * onsets + 0.5, 2.0, n_volumes, "en"
        )
        runs.append(Run(f"run {index + 1}", stimulus, range(20, n_volumes - 15)))
    return runs


def word_driven_bold(run, subject, n_units):
    stimulus = run.stimulus
    meanings = np.array(
        [np.random.default_rng(list(w.encode())).standard_normal(8) for w in stimulus.words]
    )
    drive = np.zeros((stimulus.n_volumes, 8), np.float32)
    np.add.at(drive, stimulus.word_volumes, meanings)
    mixing = 0.08 * np.random.default_rng(subject).standard_normal((8, n_units), dtype=np.float32)
    generator = np.random.default_rng([subject, int(stimulus.text_hash, 16)])
    return delayed(drive, 2)[run.rows] @ mixing + generator.standard_normal(
        (len(run.rows), n_units), dtype=np.float32
    )


def install_simulated(name, runs, n_subjects, n_units, n_scored):
    """Like cortex, the units fill a third of their box."""
    side = int(np.ceil((3 * n_units) ** (1 / 3)))
    mask = (np.random.default_rng(0).permutation(side**3) < n_units).reshape(side, side, side)
    scored = np.random.default_rng(1).permutation(n_units) < n_scored
    regions = {f"region {k}": scored & (np.arange(n_units) % 8 == k) for k in range(8)}

    def subject(number):
        recordings = ((run, word_driven_bold(run, number, n_units)[None]) for run in runs)
        return SubjectData(recordings, Grid(mask, np.eye(4)), regions, scored)

    subjects = {
        f"{n:02}": SubjectSource(str(n), lambda n=n: subject(n)) for n in range(1, n_subjects + 1)
    }
    manifest = Manifest(
        name=name,
        importer="benchmark",
        importer_version=1,
        simulated=True,
        high_pass_seconds=HIGH_PASS_SECONDS,
    )
    return install(manifest, subjects)


def regression_problem(lengths, n_units, width=768):
    """A design with a language model's falling spectrum, z-scored BOLD, and each row's run."""
    generator = np.random.default_rng(0)
    latent = generator.standard_normal((sum(lengths), width), dtype=np.float32)
    spectrum = np.arange(1, width + 1, dtype=np.float32)[:, None] ** -0.5
    mixing = spectrum * generator.standard_normal((width, width), dtype=np.float32)
    features = zscore((latent + 0.2 * generator.standard_normal(latent.shape)) @ mixing)
    design = np.hstack([delayed(features, lag) for lag in (1, 2, 3, 4)]) / (4 * width) ** 0.5
    weights = 0.15 * generator.random(n_units) * generator.standard_normal((20, n_units))
    bold = delayed(latent[:, :20], 2) @ weights.astype(np.float32)
    bold += generator.standard_normal(bold.shape, dtype=np.float32)
    return design.astype(np.float32), zscore(bold), np.repeat(np.arange(len(lengths)), lengths)


def shallow_gpt2(folder, width=768):
    """One untrained block, by default as wide as GPT-2, where the model is not what is tested."""
    tokenizer = tiny_models.byte_tokenizer()
    config = transformers.GPT2Config(
        n_layer=1,
        n_embd=width,
        n_inner=width,
        vocab_size=len(tokenizer),
        bos_token_id=0,
        eos_token_id=0,
    )
    return tiny_models.save(
        folder / f"shallow-{width}", transformers.GPT2LMHeadModel(config), tokenizer
    )
