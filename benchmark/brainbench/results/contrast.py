"""The record of the cross-perturbation contrast (Merlin & Toneva)."""

from typing import Literal

from pydantic import Field

from brainbench.results.scores import Estimate, Label, Record, RegionalScore, Score

ConditionName = Literal["base", "base_scrambled", "tuned", "tuned_scrambled"]
UnitSelection = Literal["independent", "paper"]
ScrambledReadout = Literal["refit", "intact"]
ChangeName = Literal["gain", "contrast", "base_drop", "tuned_drop"]


class Condition(Record):
    """With the paper's units, `where_significant` is r in those that this condition predicts."""

    alignment: RegionalScore
    nats_per_token: float
    where_significant: RegionalScore | None = None


class TuningChoice(Record):
    """What the random search chose for one outer fold."""

    fold: Label
    learning_rate: float
    weight_decay: float
    epochs: int
    validation_loss: float


class Contrast(RegionalScore):
    """(tuned - tuned scrambled) - (base - base scrambled), in held-out r.

    `loss_rise_difference` is the same double difference in nats per token, signed as the tuned
    model's rise under scrambling minus the base model's. The contrast controls for next-word
    prediction only if it is near zero.

    `percent` holds, per region, `gain` and `contrast` as a percentage of the base model's r, and
    each drop as one of that model's r on scrambled text. `overall_percent` has them over all
    units. There is no entry where that r is near zero.
    """

    conditions: dict[ConditionName, Condition]
    gain: RegionalScore
    base_drop: RegionalScore
    tuned_drop: RegionalScore
    loss_gain: Estimate
    base_loss_rise: Estimate
    tuned_loss_rise: Estimate
    loss_rise_difference: Estimate
    percent: dict[ChangeName, dict[Label, Score]] = Field(default_factory=dict)
    overall_percent: dict[ChangeName, Score] = Field(default_factory=dict)
    unit_selection: UnitSelection
    scrambled_readout: ScrambledReadout = "refit"
    n_units: dict[Label, int]
    trials: int
    max_epochs: int
    lora_rank: int | None = None
    seed: int
    tuning: list[TuningChoice]
