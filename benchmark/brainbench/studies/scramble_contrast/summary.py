"""The record of the contrast: differences between the conditions, in r, in loss and in percent."""

from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np

from brainbench.alignment.tally import Tally, regional_score, without_regional_blocks
from brainbench.results.contrast import ChangeName, Condition, ConditionName, Contrast, TuningChoice
from brainbench.results.intervals import estimate, regional_difference, summarise
from brainbench.results.scores import Estimate, RegionalScore, Score
from brainbench.studies.scramble_contrast.contrast import BlockLosses, Key, Measured
from brainbench.studies.scramble_contrast.tuning import StimulusSettings

_SMALLEST_BASELINE = 0.02


def contrast_record(
    found: Measured, settings: StimulusSettings, tuning: Sequence[TuningChoice]
) -> Contrast:
    losses = found.losses
    r = {name: regional_score(*_draws(found.tallies, name)) for name in losses}
    gain = regional_difference(r["tuned"], r["base"])
    base_drop = regional_difference(r["base"], r["base_scrambled"])
    tuned_drop = regional_difference(r["tuned"], r["tuned_scrambled"])
    contrast = regional_difference(tuned_drop, base_drop)
    ratios: dict[ChangeName, tuple[RegionalScore, RegionalScore]] = {
        "gain": (gain, r["base"]),
        "contrast": (contrast, r["base"]),
        "base_drop": (base_drop, r["base_scrambled"]),
        "tuned_drop": (tuned_drop, r["tuned_scrambled"]),
    }
    return Contrast(
        **dict(without_regional_blocks(contrast)),
        conditions={
            name: Condition(
                alignment=without_regional_blocks(r[name]),
                nats_per_token=_loss(losses, **{name: 1}).score,
                where_significant=_where_significant(found, name),
            )
            for name in get_args(ConditionName)
        },
        gain=without_regional_blocks(gain),
        base_drop=without_regional_blocks(base_drop),
        tuned_drop=without_regional_blocks(tuned_drop),
        loss_gain=_loss(losses, base=1, tuned=-1),
        base_loss_rise=_loss(losses, base_scrambled=1, base=-1),
        tuned_loss_rise=_loss(losses, tuned_scrambled=1, tuned=-1),
        loss_rise_difference=_loss(losses, tuned_scrambled=1, tuned=-1, base_scrambled=-1, base=1),
        percent={name: _regional_percent(*pair) for name, pair in ratios.items()},
        overall_percent={
            name: share for name, pair in ratios.items() if (share := percent_of(*pair))
        },
        unit_selection=found.analysis.units,
        scrambled_readout=found.analysis.scrambled_readout,
        n_units=found.n_units,
        trials=settings.trials,
        max_epochs=settings.epochs,
        lora_rank=settings.lora_rank,
        seed=settings.seed,
        tuning=list(tuning),
    )


def percent_of(change: Score, baseline: Score) -> Score | None:
    """As a share of the group's baseline, unless that is near zero.

    The ratio is linearised, so that its interval counts the baseline's error too.
    """
    if baseline.score < _SMALLEST_BASELINE or not baseline.interval or baseline.interval[0] <= 0:
        return None

    def linearised(own: object, of_baseline: object) -> np.ndarray:
        excess = np.asarray(of_baseline) / baseline.score - 1
        return np.asarray(100 * (np.asarray(own) - change.score * excess) / baseline.score)

    draws = []
    if change.draws:
        draws = linearised(change.draws, baseline.draws or baseline.score).tolist()
    return summarise(
        {s: float(linearised(own, baseline.subjects[s])) for s, own in change.subjects.items()},
        {s: linearised(own, baseline.blocks[s]) for s, own in change.blocks.items()},
        draws,
    ).model_copy(update={"blocks": {}})


def _regional_percent(change: RegionalScore, baseline: RegionalScore) -> dict[str, Score]:
    shares = {name: percent_of(own, baseline.regions[name]) for name, own in change.regions.items()}
    return {name: share for name, share in shares.items() if share}


def _draws(tallies: Mapping[Key, Tally], condition: str) -> list[Tally]:
    return [tally for (name, _), tally in tallies.items() if name == condition]


def _where_significant(found: Measured, condition: str) -> RegionalScore | None:
    draws = _draws(found.where_significant, condition)
    return without_regional_blocks(regional_score(*draws)) if draws and draws[0].blocks else None


def _loss(losses: dict[str, BlockLosses], **signs: int) -> Estimate:
    """A signed sum of conditions' nats per token, with its interval over time blocks."""
    keys = list(losses["base"])
    mean, influence = 0.0, np.zeros(len(keys))
    for name, sign in signs.items():
        nats, tokens = np.array([losses[name][key] for key in keys]).T
        per_token = nats.sum() / tokens.sum()
        mean += sign * float(per_token)
        influence += sign * (nats - per_token * tokens) / tokens.sum()
    freedom = len(keys) - 1
    return estimate(mean, float(influence @ influence) * len(keys) / max(freedom, 1), freedom)
