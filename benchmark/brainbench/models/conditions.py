"""The ways in which a model reads a stimulus."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Condition:
    name: Literal["intact", "scrambled", "static", "untrained"]
    draw: int | None = None

    def __str__(self) -> str:
        return self.name if self.draw is None else f"{self.name} {self.draw + 1}"


INTACT = Condition("intact")
STATIC = Condition("static")
UNTRAINED = Condition("untrained")
# Perplexity under scrambling is measured on this draw alone.
FIRST_SCRAMBLE = Condition("scrambled", 0)


def scrambles(n_draws: int) -> list[Condition]:
    return [Condition("scrambled", draw) for draw in range(n_draws)]
