"""The AdamW readout's training influence, against training again without each story."""

from dataclasses import replace

import numpy as np
import pytest

from brainbench.alignment.scorer import Scorer
from brainbench.protocol import STANDARD
from tests.support.planted import autocorrelated, delayed, fit, make_cohort, make_runs

ADAMW = {"readout": "adamw", "layer": 0, "delays": (2,), "head_trials": 1, "head_epochs": 2}


def test_a_storys_influence_is_what_training_without_it_loses():
    generator = np.random.default_rng(0)
    features = [autocorrelated(generator, (60, 10)) for _ in range(15)]
    weights = 0.05 * generator.standard_normal((10, 30))
    bold = [delayed(own, 2) @ weights + autocorrelated(generator, (60, 30)) for own in features]
    cohort = make_cohort(make_runs(generator, [60] * 15), [bold])
    scorer, (fitted,) = fit(cohort, [features], STANDARD.model_copy(update=ADAMW))

    def held_out(fold):
        own = Scorer(scorer.design, [fold], scorer.wanted)
        return own.held_out(own.fit({0: fitted.matrix.clone}, "plain"), "plain")

    fold, story_of_row = scorer.folds[0], scorer.design.blocks.of_row
    whole, stories = held_out(fold), np.unique(story_of_row[fold.train])
    smaller = (replace(fold, train=fold.train[story_of_row[fold.train] != s]) for s in stories)
    lost = np.array([whole.tested.sum(0) - held_out(own).tested.sum(0) for own in smaller])
    influence = whole.trained[stories].numpy()
    # Each training has its own order of batches, whose noise is the same for all stories' losses.
    lost, influence = lost - lost.mean(0), influence - influence.mean(0)
    assert np.corrcoef(lost.ravel(), influence.ravel())[0, 1] > 0.7
    assert influence.std() / lost.std() == pytest.approx(1, abs=0.3)
