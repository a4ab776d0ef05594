"""One model, or one set of features, on one dataset: what is measured, part by part.

Each part is cached alone, so adding a task or a baseline repeats nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from brainbench.alignment.parts import ControlsPart, ModelPart
from brainbench.alignment.perplexity import measure_perplexity
from brainbench.alignment.splits import split_hash
from brainbench.data.dataset import Dataset
from brainbench.models.conditions import FIRST_SCRAMBLE, STATIC, Condition
from brainbench.models.windows import sampled_windows
from brainbench.protocol import Protocol
from brainbench.results.intervals import difference
from brainbench.results.maps import Maps
from brainbench.results.record import (
    Alignment,
    Control,
    ControlName,
    DatasetResult,
    Gain,
    Perplexity,
    Scramble,
)
from brainbench.run.cache import Cached
from brainbench.run.features import ModelFeatures
from brainbench.run.own_features import OwnFeatures
from brainbench.run.resident import release_model
from brainbench.training.exposure import TuningStep

if TYPE_CHECKING:
    from brainbench.alignment.scorer import Scoring

Features = ModelFeatures | OwnFeatures


@dataclass(frozen=True)
class Setting:
    """What scores depend on besides the features. `history` is what tuned models have read."""

    dataset: Dataset
    protocol: Protocol
    device: str
    hardware: str
    history: tuple[TuningStep, ...] = ()

    @property
    def n_draws(self) -> int:
        return self.protocol.n_draws(self.dataset.n_rows)

    @cached_property
    def split_hash(self) -> str:
        return split_hash(self.dataset, self.protocol, self.history)

    def entry(self, *key: object) -> Cached:
        data = (self.dataset.data_hash, self.dataset.files_hash, self.split_hash)
        return Cached("scores", data, self.protocol.hash, self.hardware, key)

    @property
    def units_entry(self) -> Cached:
        """Neither a model nor how it reads can change which units are chosen."""
        data = (self.dataset.data_hash, self.dataset.files_hash)
        return Cached("scores", "units", data, split_hash(self.dataset, self.protocol))

    def choose_units(self) -> None:
        from brainbench.alignment.unit_choice import choose_units

        if self.dataset.reliable_units and not (entry := self.units_entry).is_intact():
            entry.write(choose_units(self._all_units(), self.dataset.reliable_units))

    def scoring(self) -> "Scoring":
        if not self.dataset.reliable_units:
            return self._all_units()
        self.choose_units()
        entry = self.units_entry
        chosen = {name: entry.read(name) for name in entry.names()}
        return replace(self._all_units(), chosen_units=chosen)

    def _all_units(self) -> "Scoring":
        from brainbench.alignment.scorer import Scoring
        from brainbench.compute import solver_device

        release_model()
        return Scoring(self.dataset, self.protocol, solver_device(self.device), self.history)


@dataclass(frozen=True)
class DatasetJob:
    """`tasks` holds only what applies to these features. `notes` are shown with the scores."""

    setting: Setting
    features: Features
    tasks: frozenset[str]
    baselines: Mapping[str, Features]
    unknown_word_rate: float = 0.0
    notes: tuple[str, ...] = ()

    @cached_property
    def parts(self) -> dict[str, Cached]:
        entry, own, parts = self.setting.entry, self.features.key, {}
        if "alignment" in self.tasks:
            parts = {"model": entry("model", own), "ceiling": entry("ceiling")}
            if "controls" in self.tasks:
                parts["low-level features"] = entry("low-level features")
            for name, baseline in self.baselines.items():
                parts[f"gain over {name}"] = entry("gain", own, baseline.key)
        if isinstance(self.features, ModelFeatures):
            read = [step.text_hashes for step in self.setting.history]
            for name in self.tasks & {"controls", "scramble", "perplexity"}:
                parts[name] = entry(name, own, read)
        return parts

    @cached_property
    def model(self) -> ModelFeatures:
        assert isinstance(self.features, ModelFeatures)
        if self.features.is_causal or "perplexity" not in self.tasks:
            return self.features
        sample = sampled_windows(self.setting.dataset.texts, self.setting.protocol)
        return replace(self.features, sample=sample)

    def draws(self, name: Literal["scrambled", "untrained"]) -> list[ModelFeatures]:
        return [self.model.under(Condition(name, draw)) for draw in range(self.setting.n_draws)]

    def compute(self, part: str) -> None:
        """Measure one of `parts`, and cache it."""
        setting, entry = self.setting, self.parts[part]
        if part == "perplexity":
            losses = (self.model.losses, self.model.under(FIRST_SCRAMBLE).losses)
            method: Literal["causal", "pseudo"] = "causal" if self.model.is_causal else "pseudo"
            entry.write_record(
                measure_perplexity(setting.dataset, *losses, method, setting.history)
            )
            return
        from brainbench.alignment import ceiling, gain, measures
        from brainbench.compute import exact_float32

        with exact_float32():
            scoring = setting.scoring()
            if part == "model":
                entry.write_record(*measures.measure_model(scoring, self.features))
            elif part == "ceiling":
                entry.write_record(ControlsPart(ceiling=ceiling.measure_ceiling(scoring)))
            elif part == "low-level features":
                entry.write_record(ControlsPart(controls=measures.measure_low_level(scoring)))
            elif part == "controls":
                controls = measures.measure_controls(
                    scoring,
                    {"static": [self.model.under(STATIC)], "untrained": self.draws("untrained")},
                )
                entry.write_record(ControlsPart(controls=controls))
            elif part == "scramble":
                fitted = self.parts["model"].read_record(ModelPart)[0]
                layers = list(fitted.layers.values())
                draws = [draw.under(draw.condition, layers) for draw in self.draws("scrambled")]
                entry.write_record(measures.measure_scramble(scoring, draws, fitted))
            else:
                chosen = self.parts["model"].read_record(ModelPart)[0].layers
                baseline = self.baselines[part.removeprefix("gain over ")]
                entry.write_record(gain.measure_gain(scoring, self.features, chosen, baseline))

    def result(self) -> tuple[DatasetResult, Maps]:
        """From the cached parts."""
        dataset, parts = self.setting.dataset, self.parts
        result = DatasetResult(
            simulated=dataset.simulated,
            subset=dataset.subset,
            language=dataset.language,
            data_hash=dataset.data_hash,
            split_hash=self.setting.split_hash,
            subjects=[subject.label for subject in dataset.subjects],
            unknown_word_rate=self.unknown_word_rate,
            notes=[*dataset.notes, *self.notes],
            scramble=parts["scramble"].read_record(Scramble)[0] if "scramble" in parts else None,
            perplexity=parts["perplexity"].read_record(Perplexity)[0]
            if "perplexity" in parts
            else None,
        )
        if "model" not in parts:
            return result, {}
        fitted, maps = parts["model"].read_record(ModelPart)
        gains = {name: parts[f"gain over {name}"].read_record(Gain)[0] for name in self.baselines}
        controls: dict[ControlName, Control] = {}
        for name in ("low-level features", "controls"):
            if name in parts:
                controls |= parts[name].read_record(ControlsPart)[0].controls
        fields = {
            "n_units": fitted.n_units,
            "n_dead_units": fitted.n_dead_units,
            "notes": [*fitted.notes, *result.notes],
            "split": fitted.split,
            "alignment": fitted.alignment.model_copy(update={"gain_over": gains}),
            "ceiling": parts["ceiling"].read_record(ControlsPart)[0].ceiling,
            "controls": _paired(controls, fitted.alignment),
        }
        return result.model_copy(update=fields), {f"{dataset.name}/{k}": r for k, r in maps.items()}


def _paired(
    controls: Mapping[ControlName, Control], model: Alignment
) -> dict[ControlName, Control]:
    paired = {}
    for name, control in controls.items():
        ranked = control.beyond_low_level
        found = difference(model.ranked, ranked) if ranked else difference(model, control)
        paired[name] = control.model_copy(update={"difference": found})
    return paired
