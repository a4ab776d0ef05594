"""A protocol fixes every setting that can move a score. Its hash is in every result."""

import math
import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, ValidationError

from brainbench.errors import UsageError, invalid_fields
from brainbench.files import digest


class Protocol(BaseModel):
    """The defaults are those of `standard`, version 1. They never change: the hash omits them."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
    version: Annotated[int, Field(ge=1)]
    # What `window_size` counts. "words" and "trs" give a window per TR; "tokens" gives one per
    # word, brought to TRs by Lanczos resampling.
    window: Literal["words", "trs", "tokens"] = "words"
    window_size: Annotated[int, Field(ge=1, le=4096)] = 20
    word_vector: Literal["mean", "last"] = "mean"
    # In TRs. None stands for 1 to ceil(delay_seconds / TR).
    delays: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1, max_length=64)] | None = None
    delay_seconds: Annotated[float, Field(gt=0, le=60)] = 8.0
    layer: Literal["nested", "last", "three_quarters"] | NonNegativeInt = "nested"
    readout: Literal["ridge", "ridge_per_unit", "adamw"] = "ridge"
    penalties: Annotated[tuple[PositiveFloat, ...], Field(min_length=1, max_length=100)] = tuple(
        float(f"{10 ** (step / 2):.3g}") for step in range(-4, 9)
    )
    # The random search of the "adamw" readout.
    head_trials: Annotated[int, Field(ge=1, le=1000)] = 10
    head_epochs: Annotated[int, Field(ge=1, le=1000)] = 40
    split: Literal["dataset", "leave_one_run_out", "roles"] = "dataset"
    n_blocks: Annotated[int, Field(ge=3, le=20)] = 5
    gap_seconds: Annotated[float, Field(ge=10, le=120)] = 20.0
    interval_block_seconds: Annotated[float, Field(ge=10, le=600)] = 30.0
    scramble: Literal["within", "window"] = "within"
    scramble_draws: Annotated[int, Field(ge=2, le=100)] = 3
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0

    @property
    def hash(self) -> str:
        return digest(self.model_dump(mode="json", exclude_defaults=True))

    def delays_at(self, tr: float) -> tuple[int, ...]:
        return self.delays or tuple(range(1, math.ceil(self.delay_seconds / tr - 1e-9) + 1))

    def candidate_layers(self, n_layers: int) -> list[int]:
        """The layers that the readout may use. `n_layers` counts the embeddings, as layer 0."""
        depth = n_layers - 1
        if self.layer == "nested":
            return list(range(n_layers))
        if self.layer == "last":
            return [depth]
        if self.layer == "three_quarters":
            return [round(0.75 * depth)]
        if self.layer > depth:
            raise UsageError(f"the protocol asks for layer {self.layer}; the last is {depth}.")
        return [self.layer]


STANDARD = Protocol(name="standard", version=1)
MERLIN2022 = Protocol(
    name="merlin2022",
    version=1,
    window="trs",
    window_size=5,
    delays=(0,),
    layer="last",
    readout="ridge_per_unit",
    split="leave_one_run_out",
    scramble="window",
)
NEGI2025 = Protocol(
    name="negi2025",
    version=1,
    window="tokens",
    word_vector="last",
    delays=(1, 2, 3, 4),
    layer="three_quarters",
    readout="ridge_per_unit",
    split="roles",
)
PROTOCOLS = {protocol.name: protocol for protocol in (STANDARD, MERLIN2022, NEGI2025)}


def load_protocol(choice: str | Path | Protocol) -> Protocol:
    """A built-in protocol by name, or a TOML file of changes to one (`base`, else `standard`)."""
    if isinstance(choice, Protocol):
        return choice
    if str(choice).lower() in PROTOCOLS:
        return PROTOCOLS[str(choice).lower()]
    path, names = Path(choice), ", ".join(PROTOCOLS)
    if not path.is_file():
        raise UsageError(f"unknown protocol {str(choice)!r}. Choose {names} or a .toml file.")
    try:
        changes = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"{path} is not valid UTF-8 TOML: {error}") from error
    base = str(changes.pop("base", STANDARD.name))
    if base not in PROTOCOLS:
        raise UsageError(f"{path} has the unknown base {base!r}. Choose one of {names}.")
    try:
        protocol = Protocol.model_validate(
            PROTOCOLS[base].model_dump() | {"name": f"{base}-custom"} | changes
        )
    except ValidationError as error:
        raise UsageError(f"{path} is not a valid protocol: {invalid_fields(error)}") from error
    if PROTOCOLS.get(protocol.name, protocol) != protocol:
        raise UsageError(f"{path} changes {protocol.name!r} but keeps its name. Give it another.")
    return protocol
