"""The pipeline that a careful researcher would write: transformers in batches, then himalaya."""

import warnings
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from himalaya.backend import set_backend
from himalaya.kernel_ridge import (
    KernelRidgeCV,
    solve_multiple_kernel_ridge_random_search,
)
from himalaya.ridge import RidgeCV, solve_group_ridge_random_search
from himalaya.scoring import correlation_score, l2_neg_loss
from scipy.stats import zscore
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from transformers import AutoModel, AutoTokenizer

from brainbench.encoding.folds import Fold
from brainbench.protocol import STANDARD
from tests.speed.measure import timed


@dataclass(frozen=True)
class Settings:
    backend: str
    is_dual: bool
    n_targets: int

    @property
    def batches(self):
        return {"n_targets_batch": self.n_targets, "n_alphas_batch": 20}

    def __str__(self):
        return f"himalaya ({'kernel ridge' if self.is_dual else 'ridge'}, {self.backend})"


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
        volumes = stimulus.word_volumes
        pooled = np.zeros(
            (model.config.num_hidden_layers + 1, stimulus.n_volumes, model.config.hidden_size),
            np.float32,
        )
        spoken = np.intersect1d(volumes, np.arange(stimulus.n_volumes))
        for batch in np.split(spoken, range(32, len(spoken), 32)):
            owns = [np.flatnonzero(volumes == volume) for volume in batch]
            windows = [stimulus.words[max(min(o[0], o[-1] - 19), 0) : o[-1] + 1] for o in owns]
            encoded = tokenizer(
                [" ".join((prefix, *w)) for w in windows],
                padding=True,
                return_offsets_mapping=True,
                return_tensors="pt",
            )
            ends = encoded.pop("offset_mapping")[..., 1] - len(prefix)
            weights = torch.zeros(ends.shape)
            for row, (window, own) in enumerate(zip(windows, owns, strict=True)):
                edges = np.cumsum([0, *(len(word) + 1 for word in window)])
                for start, stop in zip(edges[-len(own) - 1 : -1], edges[-len(own) :], strict=True):
                    inside = (ends[row] > start) & (ends[row] <= stop)
                    weights[row] += inside / inside.sum() / len(own)
            with torch.inference_mode():
                states = torch.stack(model(**encoded, output_hidden_states=True).hidden_states)
                pooled[:, batch] = torch.einsum("bt,lbtd->lbd", weights, states)
        features.append(pooled)
    return features


def by_run(labels):
    """(train, validation) for each run."""
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in np.unique(labels)]


def summed_score(recorded, predicted):
    """Every validation row has an equal say; by himalaya's default, every run has."""
    return len(recorded) * l2_neg_loss(recorded, predicted)


def ridge_cv(design, targets, labels, unseen, penalties, per_unit, settings):
    """The predictions for the `unseen` rows of a design."""
    backend = set_backend(settings.backend)
    options = {"local_alpha": per_unit, "score_func": summed_score, **settings.batches}
    with warnings.catch_warnings(action="ignore"):
        model = (KernelRidgeCV if settings.is_dual else RidgeCV)(
            penalties, cv=by_run(labels), fit_intercept=True, solver_params=options
        )
        return backend.to_numpy(model.fit(design, targets).predict(unseen))


def fastest_settings(trial, is_dual=(True, False), n_targets=(1000, 4000)):
    """Times `trial(settings)` with each backend, and each of these forms and batch sizes."""
    candidates = (Settings(*own) for own in product(("torch", "numpy"), is_dual, n_targets))
    return min(candidates, key=lambda settings: timed(trial, settings).seconds)


def span(columns, least):
    vectors, values, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, values > least]


def nuisance_basis(columns):
    scaled = zscore(columns[:, columns.std(0) > 1e-9])
    return span(np.c_[np.ones(len(columns)), scaled] / len(columns) ** 0.5, 1e-4)


def residuals(values, basis, train):
    """Every row, less the fit on the training rows, in the directions that those rows cover."""
    left, strengths, right = np.linalg.svd(basis[train], full_matrices=False)
    kept = strengths**2 > 0.02 * len(train) / len(basis)
    spread = basis @ (right[kept].T / strengths[kept])
    return values - spread.astype(values.dtype) @ (
        left[:, kept].T.astype(values.dtype) @ values[train]
    )


@dataclass(frozen=True)
class Fit:
    """One layer's `design` and `kernel`, in one fold. The responses' residuals serve all layers."""

    design: np.ndarray
    kernel: np.ndarray
    bases: tuple[np.ndarray, np.ndarray]
    fold: Fold
    targets: list[np.ndarray]

    @classmethod
    def of(cls, design, targets, bases, fold):
        design = residuals(design, bases[0], np.arange(len(design)))
        sets = (*(train for train, _ in fold.inner), fold.train)
        return cls(
            design, design @ design.T, bases, fold, [residuals(targets, bases[1], s) for s in sets]
        )

    def predictors(self, train, settings):
        if not settings.is_dual:
            return residuals(self.design, self.bases[0], train)
        return residuals(residuals(self.kernel, self.bases[0], train).T, self.bases[0], train)

    def inner_scores(self, settings, split=0):
        """(n_penalties, n_units). A split has residuals of its own, and so its own call."""
        backend, scores = set_backend(settings.backend), []

        def keep(recorded, predicted):
            scores.append(summed_score(recorded, predicted))
            return scores[-1]

        search = (
            solve_multiple_kernel_ridge_random_search
            if settings.is_dual
            else solve_group_ridge_random_search
        )
        with warnings.catch_warnings(action="ignore"):
            search(
                self.predictors(self.fold.inner[split][0], settings)[None],
                self.targets[split],
                np.ones((1, 1), np.float32),
                alphas=np.array(STANDARD.penalties, np.float32),
                score_func=keep,
                cv=[self.fold.inner[split]],
                local_alpha=False,
                progress_bar=False,
                **settings.batches,
            )
        return np.hstack([backend.to_numpy(batch) for batch in scores])

    def held_out(self, settings):
        """The penalty that the inner splits choose, and each held-out run's partial correlation."""
        splits, train, test = range(len(self.fold.inner)), self.fold.train, self.fold.test_rows
        scores = sum(self.inner_scores(settings, split) for split in splits)
        penalty = STANDARD.penalties[np.nanargmax(scores.mean(1))]
        x, y = self.predictors(train, settings), self.targets[-1]
        # For one penalty, scikit-learn's Cholesky solver is several times faster than himalaya's.
        if settings.is_dual:
            x, model = x[:, train], KernelRidge(penalty, kernel="precomputed")
        else:
            model = Ridge(penalty, fit_intercept=False)
        predicted = model.fit(x[train], y[train]).predict(x[test])
        within = span(self.bases[1][test], 1e-3).astype(np.float32)
        edges = np.cumsum([len(rows) for rows in self.fold.test])[:-1]
        parts = (np.split(v - within @ (within.T @ v), edges) for v in (y[test], predicted))
        return penalty, [
            float(correlation_score(*pair).mean()) for pair in zip(*parts, strict=True)
        ]
