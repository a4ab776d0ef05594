"""The pipeline that a careful researcher would write: transformers in batches, then himalaya."""

import json
import warnings
from itertools import product

import numpy as np
import torch
from himalaya.backend import set_backend
from himalaya.kernel_ridge import KernelRidgeCV
from himalaya.scoring import correlation_score
from scipy.stats import zscore
from transformers import AutoModel, AutoTokenizer

from tests.speed.measure import timed
from tests.support.planted import delayed


def tr_features(name, stimuli, loaded=None):
    """Per run, (n_layers, n_volumes, width), from right-padded batches of 32."""
    model, tokenizer = loaded or (
        AutoModel.from_pretrained(name),
        AutoTokenizer.from_pretrained(name),
    )
    prefix = "" if tokenizer.cls_token else tokenizer.bos_token
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    features = []
    for stimulus in stimuli:
        volumes = (stimulus.onsets // stimulus.tr).astype(int)
        pooled = np.zeros(
            (model.config.num_hidden_layers + 1, stimulus.n_volumes, model.config.hidden_size),
            np.float32,
        )
        spoken = np.unique(volumes)
        for batch in np.split(spoken, range(32, len(spoken), 32)):
            owns = [np.flatnonzero(volumes == volume) for volume in batch]
            windows = [stimulus.words[max(own[-1] - 19, 0) : own[-1] + 1] for own in owns]
            encoded = tokenizer(
                [prefix + " ".join(w) for w in windows],
                padding=True,
                return_offsets_mapping=True,
                return_tensors="pt",
            )
            ends = encoded.pop("offset_mapping")[..., 1] - len(prefix)
            weights = torch.zeros(ends.shape)
            for row, (window, own) in enumerate(zip(windows, owns, strict=True)):
                edges = np.cumsum([0, *(len(word) + 1 for word in window)])
                for start, stop in zip(edges[-len(own) - 1 : -1], edges[-len(own) :], strict=True):
                    inside = (ends[row] > start) & (ends[row] < stop)
                    weights[row] += inside / inside.sum() / len(own)
            with torch.inference_mode():
                states = torch.stack(model(**encoded, output_hidden_states=True).hidden_states)
                pooled[:, batch] = torch.einsum("bt,lbtd->lbd", weights, states)
        features.append(pooled)
    return features


def design_matrix(per_run, rows):
    stacked = np.concat(per_run)
    scaled = [(run - stacked.mean(0)) / stacked.std(0) for run in per_run]
    design = np.concat(
        [
            np.hstack([delayed(x, lag) for lag in (1, 2, 3, 4)])[kept]
            for x, kept in zip(scaled, rows, strict=True)
        ]
    )
    return design / np.float32(design.shape[1] ** 0.5)


def fit_fold(design, targets, labels, test_run, penalties, per_unit, settings):
    """The inner score, held-out r per unit, and the penalties chosen."""
    backend = set_backend(settings["backend"])
    train, inner = labels != test_run, labels[labels != test_run]
    splits = [
        (np.flatnonzero(inner != run), np.flatnonzero(inner == run)) for run in np.unique(inner)
    ]
    options = {"local_alpha": per_unit} | {k: v for k, v in settings.items() if k != "backend"}
    with warnings.catch_warnings(action="ignore"):
        model = KernelRidgeCV(penalties, cv=splits, fit_intercept=True, solver_params=options)
        model.fit(design[train], targets[train])
        r = correlation_score(targets[~train], model.predict(design[~train]))
    return float(model.cv_scores_.mean()), backend.to_numpy(r), backend.to_numpy(model.best_alphas_)


def nested(layers, bold, rows, test_runs, penalties, settings, per_unit=False):
    """Mean held-out r at each fold's best layer, and that of every layer."""
    targets = np.concat([zscore(run) for run in bold])
    labels = np.repeat(np.arange(len(bold)), [len(run) for run in bold])
    table = []
    for per_run in layers:
        design = design_matrix(per_run, rows)
        fits = (
            fit_fold(design, targets, labels, run, penalties, per_unit, settings)
            for run in test_runs
        )
        table.append([(inner, r.mean()) for inner, r, _ in fits])
    inner, r = np.array(table).transpose(2, 0, 1)
    return float(r[inner.argmax(0), np.arange(len(test_runs))].mean()), r.mean(1).tolist()


def fastest_settings(per_run, bold, rows, penalties, per_unit=False, backends=("torch", "numpy")):
    """Tries each backend and batch size on one fold of the first four runs, with all the units."""
    design, targets = (
        design_matrix(per_run[:4], rows[:4]),
        np.concat(bold[:4]),
    )
    labels = np.repeat(np.arange(4), [len(run) for run in bold[:4]])
    candidates = [
        {"backend": backend, "n_targets_batch": n_targets, "n_alphas_batch": n_alphas}
        for backend, n_targets, n_alphas in product(backends, (1000, 4000), (20,))
    ]
    return min(
        candidates,
        key=lambda settings: (
            timed(fit_fold, design, targets, labels, 0, penalties, per_unit, settings).seconds
        ),
    )


def whole_pipeline(name, folder, settings):
    """From arrays of the scored voxels on disk to one score."""
    from brainbench.protocol import STANDARD
    from tests.speed.workloads import paced_runs

    runs = paced_runs()
    features = tr_features(name, [run.stimulus for run in runs])
    bold = [np.load(f"{folder}/run-{index}.npy") for index in range(len(runs))]
    layers, rows = list(zip(*features, strict=True)), [run.rows for run in runs]
    print(
        json.dumps(
            nested(layers, bold, rows, range(4), np.array(STANDARD.penalties), json.loads(settings))
        )
    )
