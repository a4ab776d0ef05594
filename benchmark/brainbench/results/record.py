"""The result record: everything that one evaluation of one model found."""

from datetime import datetime
from typing import Annotated, Final, Literal

from pydantic import Field

from brainbench.protocol import Protocol
from brainbench.results.contrast import Contrast
from brainbench.results.downstream import DownstreamScore, Track
from brainbench.results.scores import Label, Record, RegionalScore, Score, Sha256

SCHEMA_VERSION: Final = 1
ModelKind = Literal["causal", "masked", "encoder-decoder", "encoder"]
ControlName = Literal["word_rate", "static", "untrained"]
Note = Annotated[str, Field(max_length=1000)]


class ModelInfo(Record):
    """`commit` is set only for a model from the Hub, and `name` is then its full Hub id.

    `tuned_on` names the datasets that `brainbench tune` showed it. `n_layers` counts embeddings.
    """

    name: Label
    commit: Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")] | None = None
    weights_hash: Sha256
    kind: ModelKind
    architecture: Label
    n_parameters: Annotated[int, Field(ge=0)]
    n_layers: Annotated[int, Field(ge=1)]
    remote_code: bool = False
    tuned_on: list[Label] = Field(default_factory=list)


class Environment(Record):
    packages: dict[Label, Label]
    dtype: Label
    device: Label


class Choice(Record):
    """What the inner folds chose for one outer fold. Per-unit penalties show as their median."""

    fold: Label
    layer: int
    penalty: float | None
    at_grid_edge: bool = False


class Alignment(RegionalScore):
    """Held-out Pearson r. `layer_curve` maps layer to r, and only describes: it chose nothing."""

    beyond_word_rate: RegionalScore
    layer_curve: dict[int, float]
    choices: list[Choice]


class Control(Score):
    """`beyond_word_rate` is None for the word-rate control itself."""

    beyond_word_rate: Score | None = None


class Scramble(Score):
    """Alignment under scrambling. Each `effect` is intact minus scrambled, paired."""

    effect: RegionalScore
    beyond_word_rate: Score
    effect_beyond_word_rate: Score


class Ceiling(Score):
    method: Literal["repeats", "across_subjects"]


class Likelihood(Record):
    nats_per_token: float
    perplexity: float
    bits_per_byte: float
    n_tokens: int
    n_bytes: int


class Perplexity(Likelihood):
    """Causal and pseudo-likelihood values must never be ranked together."""

    method: Literal["causal", "pseudo"]
    scrambled: Likelihood


class DatasetResult(Record):
    """Two records can be paired where protocol, `data_hash` and `split_hash` all agree.

    `split_hash` covers the rows that were fitted and held out, which a tuned model narrows.
    `n_units` counts the scored units used; `n_dead_units` those left out as NaN or constant.
    """

    simulated: bool
    subset: bool
    language: Label
    data_hash: Sha256
    split_hash: Sha256
    subjects: list[Label]
    n_units: int | None = None
    n_dead_units: int | None = None
    unknown_word_rate: float = 0.0
    notes: list[Note] = Field(default_factory=list)
    alignment: Alignment | None = None
    ceiling: Ceiling | None = None
    controls: dict[ControlName, Control] = Field(default_factory=dict)
    scramble: Scramble | None = None
    perplexity: Perplexity | None = None
    contrast: Contrast | None = None


class Declaration(Record):
    """The submitter's word on whether the model was trained on these stimuli or recordings."""

    trained_on_stimuli: bool
    trained_on_recordings: bool
    details: Note = ""


class Result(Record):
    """`earlier_environments` belong to earlier runs whose scores `submit` merged into this one."""

    schema_version: Literal[1]
    created: datetime
    model: ModelInfo
    protocol: Protocol
    protocol_hash: Sha256
    environment: Environment
    earlier_environments: list[Environment] = Field(default_factory=list)
    timings: dict[Label, float]
    notes: list[Note] = Field(default_factory=list)
    datasets: dict[Label, DatasetResult] = Field(default_factory=dict)
    downstream: dict[Track, dict[Label, DownstreamScore]] = Field(default_factory=dict)
    declaration: Declaration | None = None
